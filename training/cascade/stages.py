"""Learning one stage of the cascade from its samples."""

import numpy as np

from firstpose._cascade.context import Context, no_context, read_context
from firstpose._cascade.features import N_FEATURES
from firstpose._cascade.trees import FACENESS, LOG_ERROR, N_OUTPUTS, Trees
from firstpose._compiling.jit import kernel
from firstpose.models.recipe import Stage

from .forests import Forest, Inputs, learn_forest
from .growing import split_kinds_for
from .samples import Samples

_TURN, _SHIFT = slice(0, 3), slice(3, 6)
_BY_STAGE = ("patch_px", "cell_mm", "radius_mm", *Forest._fields)


def learn_stage(
    label: str,
    rng: np.random.Generator,
    samples: Samples,
    points_mm: np.ndarray,
    stage: Stage,
    n_view_levels: int,
    earlier: Trees | None,
    base: Trees | None,
) -> Trees:
    """A cascade of one stage, to follow `earlier`. `base` is one to adapt: only its leaves change."""
    context = no_context(1)
    split_kinds = split_kinds_for(n_view_levels, has_context=stage.context_epochs > 0)
    if base is not None:
        context, split_kinds = base.context, base.split_kinds
    elif stage.context_epochs:
        from .context import learn_context  # imported here, since only it needs PyTorch

        context = learn_context(label, rng, samples, stage.context_epochs, earlier.context if earlier else None)
    forest = _learn_trees(label, rng, split_kinds, context, samples, forest_of(base, 0) if base else None)
    radius_mm = np.median(np.linalg.norm(samples.steps[samples.step_weights > 0], axis=1))
    patch_px, cell_mm, radii_mm = np.array([stage.patch_px]), np.array([stage.cell_mm]), np.array([radius_mm])
    return Trees(points_mm, patch_px, cell_mm, radii_mm, context, split_kinds, *(field[None] for field in forest))


def _learn_trees(
    label: str,
    rng: np.random.Generator,
    split_kinds: np.ndarray,
    context: Context,
    samples: Samples,
    start: Forest | None,
) -> Forest:
    targets, sample_weights = np.zeros((2, len(samples.steps), N_OUTPUTS), np.float32)
    targets[:, :6] = samples.steps
    sample_weights[:, :6] = samples.step_weights[:, None]
    targets[:, LOG_ERROR] = np.log(np.linalg.norm(samples.steps, axis=1) + 0.5)
    sample_weights[:, LOG_ERROR] = 0.5 * (samples.step_weights > 0)
    targets[:, FACENESS] = np.where(samples.is_face, 1, -1)
    sample_weights[:, FACENESS] = 0.7
    if context.weights.size:
        hidden_shares = _add_summaries(context, samples.features.swapaxes(0, 1), samples.views_rad)
        inputs = Inputs(samples.features, samples.views_rad, samples.is_face, hidden_shares)
    else:
        inputs = Inputs(samples.features[:, :-1], samples.views_rad, samples.is_face)
    return learn_forest(label, rng, split_kinds, inputs, targets, sample_weights, (_TURN, _SHIFT), start)


@kernel
def _add_summaries(context: Context, features: np.ndarray, views_rad: np.ndarray) -> np.ndarray:
    """Fill in the last tree's features, of (trees, samples, features), and return each tree's hidden shares."""
    n_points, n_samples = len(features) - 1, len(views_rad)
    shares = np.zeros((n_points + 1, n_samples), np.float32)
    own = np.empty((n_points, N_FEATURES), np.int16)
    for sample in range(n_samples):
        for point in range(n_points):
            for index in range(N_FEATURES):
                own[point, index] = features[point, sample, index]
        summary, _, hidden = read_context(context, 0, own, views_rad[sample, 0], views_rad[sample, 1])
        for index in range(N_FEATURES):
            features[n_points, sample, index] = summary[index]
        for point in range(n_points):
            shares[point, sample] = hidden[point]
            shares[n_points, sample] += hidden[point] / n_points
    return shares


def forest_of(trees: Trees, stage: int) -> Forest:
    return Forest(*(getattr(trees, name)[stage] for name in Forest._fields))


def stage_of(trees: Trees, stage: int) -> Trees:
    """A cascade of that stage alone."""
    own = slice(stage, stage + 1)
    context = Context(*(field[own] for field in trees.context))
    return trees._replace(context=context, **{name: getattr(trees, name)[own] for name in _BY_STAGE})


def joined(stages: list[Trees]) -> Trees:
    context = Context(*map(np.concatenate, zip(*(stage.context for stage in stages), strict=True)))
    arrays = {name: np.concatenate([getattr(stage, name) for stage in stages]) for name in _BY_STAGE}
    return stages[0]._replace(context=context, **arrays)
