"""The sizes with which `firstpose rebuild-model` trains the shipped model."""

from typing import NamedTuple


class Stage(NamedTuple):
    patch_px: int
    cell_mm: float
    noise_mm: float  # added to what the earlier stages leave, for the sake of streams
    n_scenes: int


N_PORTRAITS = 240_000
PROPOSER_STEPS = 24_000
EYE_FINDER_STEPS = 30_000
N_DECOY_PICTURES = 25_000
N_POINTS = 56
STAGES = (
    Stage(64, 18.0, 6.0, 150_000),
    Stage(64, 13.0, 4.0, 240_000),
    Stage(80, 11.0, 3.0, 360_000),
    Stage(80, 8.5, 2.0, 400_000),
)
N_TUNING_FRAMES = 10_000
