"""The sizes of the shipped model's training, and of the presets of `firstpose train`."""

from typing import NamedTuple


class Stage(NamedTuple):
    patch_px: int
    cell_mm: float
    noise_mm: float  # added to what the earlier stages leave, for the sake of streams
    n_scenes: int
    context_epochs: int = 0  # without any there is no context network, which needs many scenes


class Recipe(NamedTuple):
    n_portraits: int
    proposer_steps: int
    eye_finder_steps: int
    n_decoy_pictures: int
    n_tuning_frames: int
    stages: tuple[Stage, ...]
    n_shape_scenes: int = 0
    n_perspective_pairs: int = 0
    n_classic_images: int = 0

    def scaled(self, effort: float) -> "Recipe":
        def less(count: int) -> int:
            return count and max(200, round(count * effort))

        counts = {name: less(value) for name, value in self._asdict().items() if name != "stages"}
        return Recipe(stages=tuple(stage._replace(n_scenes=less(stage.n_scenes)) for stage in self.stages), **counts)


def _stages(*sizes: tuple[int, ...]) -> tuple[Stage, ...]:
    looks = (64, 18.0, 6.0), (64, 13.0, 4.0), (80, 11.0, 3.0), (80, 8.5, 2.0)
    return tuple(Stage(*look, *size) for look, size in zip(looks, sizes, strict=True))


N_POINTS = 56
_SHIPPED_STAGES = _stages((110_000, 6), (140_000, 6), (220_000, 6), (440_000, 6))
SHIPPED = Recipe(250_000, 48_000, 60_000, 50_000, 12_000, _SHIPPED_STAGES, 60_000, 6_000)
PRESETS = {
    "quick": Recipe(3_000, 350, 350, 500, 400, _stages(*[(2_500,)] * 4), n_classic_images=240),
    "standard": Recipe(30_000, 3_000, 4_000, 4_000, 2_000, _stages(*[(30_000,)] * 4), n_classic_images=2_000),
}
