"""The cascade: stages of shrinking learning radius, each of which looks at the face and takes one step."""

import math
from typing import NamedTuple

import numpy as np

from firstpose._compiling.jit import helper, kernel
from firstpose._compiling.vectors import length
from firstpose._geometry.view import Head, mirrored_step, mirrored_view, take_step, view_of
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import Region, cut_region

from .features import N_FEATURES, PATCH_MM, mirrored_patch, patch_features
from .trees import FACENESS, LOG_ERROR, Trees, evaluate_trees

MIRROR_OVERLAP_RAD = math.radians(8)  # the trees know yaws down to minus this, so both sides can see a frontal face
REGION_MM_PER_PX = 2.7  # a pixel of the finest stage's patch
REGION_REACH_MM = 0.58 * PATCH_MM  # half a patch, and room for the head to move
_MOST_RETREATS = 3  # bounds the time that a start without a face can take
_RESUME_STAGES = 2  # a fit from near runs at least this many, so that its start is forgotten
_RESTING_MM = 1.5  # a step leaves about a third of itself undone, which below this is less than the noise
_SETTLED_MM = 3.5  # a longer last step means that the fit came from far away, and has not arrived


class SampledFeatures(NamedTuple):
    """The features of one look, in the plain view and the mirrored one. A side without a share has none."""

    plain: np.ndarray
    mirrored: np.ndarray
    plain_share: float
    yaw_rad: float
    pitch_rad: float


class Cascade(NamedTuple):
    """The default fitter. For a symmetric body the trees know only one side, and see the other in a mirror."""

    trees: Trees
    is_symmetric: bool

    def fit(self, frame: np.ndarray, lens: np.ndarray, head: Head, is_near: bool) -> tuple[np.ndarray, SampledFeatures]:
        """Move the head onto the face, and return the last look. From near, the early stages are skipped."""
        late_stage = max(0, len(self.trees.cell_mm) - _RESUME_STAGES)
        first_stage = late_stage if is_near else 0
        outputs, sampled = descend(self.trees, self.is_symmetric, first_stage, region_for(frame, lens, head), head)
        if outputs[FACENESS] > 0 and step_size_mm(outputs) > _SETTLED_MM:
            return descend(self.trees, self.is_symmetric, late_stage, region_for(frame, lens, head), head)
        return outputs, sampled

    def track(
        self, frame: np.ndarray, lens: np.ndarray, head: Head, region: Region
    ) -> tuple[np.ndarray, SampledFeatures]:
        """As `fit`, for a head that is nearly right and the region round it. If it is right, that costs one look."""
        last_stage = len(self.trees.cell_mm) - 1
        outputs, sampled = descend(self.trees, self.is_symmetric, last_stage, region, head)
        if step_size_mm(outputs) > _RESTING_MM:
            outputs, sampled = descend(self.trees, self.is_symmetric, last_stage, region, head)
        if outputs[FACENESS] > 0 and step_size_mm(outputs) > _SETTLED_MM:
            return self.fit(frame, lens, head, is_near=True)
        return outputs, sampled

    def outputs_at(self, frame: np.ndarray, lens: np.ndarray, head: Head) -> np.ndarray:
        """The last stage's outputs, without moving the head."""
        last_stage = len(self.trees.cell_mm) - 1
        return look(self.trees, self.is_symmetric, last_stage, region_for(frame, lens, head), head)[0]


def region_for(frame: np.ndarray, lens: np.ndarray, head: Head) -> Region:
    return cut_region(frame, lens, head, REGION_REACH_MM, REGION_MM_PER_PX)


@kernel
def look(
    trees: Trees, is_symmetric: bool, stage: int, region: Region, head: Head
) -> tuple[np.ndarray, SampledFeatures]:
    """A stage's outputs, with the step in the unmirrored view, and the features that gave them."""
    sampled = sample_features(trees, is_symmetric, stage, region, head)
    return outputs_from(trees, stage, sampled), sampled


@helper
def sample_features(trees: Trees, is_symmetric: bool, stage: int, region: Region, head: Head) -> SampledFeatures:
    """The last stage takes both sides near the front, so that the pose does not jump where they meet."""
    view = view_of(head)
    if not is_symmetric:
        plain_share = 1.0
    elif stage == len(trees.cell_mm) - 1 and abs(view.yaw_rad) < MIRROR_OVERLAP_RAD:
        plain_share = 0.5 + 0.5 * view.yaw_rad / MIRROR_OVERLAP_RAD
    else:
        plain_share = 1.0 if view.yaw_rad >= 0 else 0.0

    patch = sample_patch(region, view, trees.patch_px[stage], PATCH_MM)
    plain = mirrored = np.empty((0, N_FEATURES), np.int16)
    if plain_share > 0:
        plain = patch_features(patch, view, trees.points_mm, trees.cell_mm[stage])
    if plain_share < 1:
        mirrored = patch_features(mirrored_patch(patch), mirrored_view(view), trees.points_mm, trees.cell_mm[stage])
    return SampledFeatures(plain, mirrored, plain_share, view.yaw_rad, view.pitch_rad)


@helper
def outputs_from(trees: Trees, stage: int, sampled: SampledFeatures) -> np.ndarray:
    """The two sides' outputs, blended by their shares."""
    if sampled.plain_share >= 1:
        return evaluate_trees(trees, stage, sampled.plain, sampled.yaw_rad, sampled.pitch_rad)
    outputs = mirrored_step(evaluate_trees(trees, stage, sampled.mirrored, -sampled.yaw_rad, sampled.pitch_rad))
    if sampled.plain_share > 0:
        plain = evaluate_trees(trees, stage, sampled.plain, sampled.yaw_rad, sampled.pitch_rad)
        for index in range(len(outputs)):
            outputs[index] += sampled.plain_share * (plain[index] - outputs[index])
    return outputs


@kernel
def step_size_mm(step: np.ndarray) -> float:
    return math.hypot(length((step[0], step[1], step[2])), length((step[3], step[4], step[5])))


@kernel
def descend(
    trees: Trees, is_symmetric: bool, first_stage: int, region: Region, head: Head
) -> tuple[np.ndarray, SampledFeatures]:
    """Move the head through the stages from `first_stage` on, and return the last one's look.

    After a step beyond a stage's learning radius, the stage before it takes over. So does an earlier one if the last
    suspects an error beyond its radius.
    """
    stage = first_stage
    n_retreats = 0
    while True:
        outputs, sampled = look(trees, is_symmetric, stage, region, head)
        take_step(head, view_of(head), outputs)
        may_retreat = n_retreats < _MOST_RETREATS
        if may_retreat and step_size_mm(outputs) > trees.radius_mm[stage]:
            stage = max(stage - 1, 0)
            n_retreats += 1
        elif stage < len(trees.cell_mm) - 1:
            stage += 1
        elif may_retreat and math.exp(outputs[LOG_ERROR]) > trees.radius_mm[stage]:
            stage = max(stage - 2, 0)
            n_retreats += 2
        else:
            return outputs, sampled
