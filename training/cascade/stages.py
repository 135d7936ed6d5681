"""Learning one stage of the cascade from its samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from firstpose._cascade.trees import FACENESS, LOG_ERROR, N_OUTPUTS, Trees
from firstpose.models.recipe import Stage

from .forests import Forest, Inputs, averaged, learn_forest


class Samples(NamedTuple):
    features: np.ndarray  # (samples, points, features)
    views_rad: np.ndarray  # yaw and pitch
    steps: np.ndarray  # to the truth
    step_weights: np.ndarray
    is_face: np.ndarray


def learn_stage(
    label: str,
    rng: np.random.Generator,
    draw: Callable[[int], Samples],
    points_mm: np.ndarray,
    stage: Stage,
    start: Forest | int,
) -> Trees:
    """A cascade of one stage. `start` is as for `learn_forest`.

    More samples help than fit in memory, so each batch gets its own leaves under the same splits, to be averaged.
    """
    forests, radii_mm = [], []
    for batch in range(stage.n_batches):
        forest, radius_mm = _learn_batch(label, rng, draw(batch), start)
        forests.append(forest)
        radii_mm.append(radius_mm)
        if isinstance(start, int):
            start = forest._replace(scales=0 * forest.scales, constants=0 * forest.constants)
    fields = stage.patch_px, stage.cell_mm, np.mean(radii_mm), *averaged(forests)
    return Trees(points_mm, *(np.array([field]) for field in fields))


def _learn_batch(label: str, rng: np.random.Generator, samples: Samples, start: Forest | int) -> tuple[Forest, float]:
    errors_mm = np.linalg.norm(samples.steps, axis=1)
    targets, sample_weights = np.zeros((2, len(errors_mm), N_OUTPUTS), np.float32)
    targets[:, :6], sample_weights[:, :6] = samples.steps, samples.step_weights[:, None]
    targets[:, LOG_ERROR], sample_weights[:, LOG_ERROR] = np.log(errors_mm + 0.5), samples.is_face * 0.5
    targets[:, FACENESS], sample_weights[:, FACENESS] = samples.is_face * 2.0 - 1, 0.7
    inputs = Inputs(samples.features, samples.views_rad, samples.is_face)
    forest = learn_forest(label, rng, inputs, targets, sample_weights, (slice(0, 3), slice(3, 6)), start)
    return forest, float(np.median(errors_mm[samples.is_face]))


def forest_of(trees: Trees, stage: int) -> Forest:
    return Forest(*(getattr(trees, name)[stage] for name in Forest._fields))


def joined(stages: list[Trees]) -> Trees:
    return Trees(stages[0].points_mm, *(np.concatenate(field) for field in list(zip(*stages, strict=True))[1:]))
