"""The sizes with which `firstpose rebuild-model` trains the shipped model."""

from typing import NamedTuple


class Stage(NamedTuple):
    patch_px: int
    cell_mm: float
    noise_mm: float  # added to what the earlier stages leave, for the sake of streams
    n_scenes: int


N_PORTRAITS = 200_000
PROPOSER_STEPS = 16_000
EYE_FINDER_STEPS = 18_000
N_DECOY_PICTURES = 25_000
N_POINTS = 40
STAGES = (
    Stage(64, 20.0, 6.0, 100_000),
    Stage(80, 15.0, 4.0, 100_000),
    Stage(80, 12.0, 2.5, 100_000),
    Stage(80, 11.0, 2.0, 100_000),
)
N_TUNING_FRAMES = 10_000
