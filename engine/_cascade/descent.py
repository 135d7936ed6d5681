"""The cascade: stages of shrinking learning radius, each of which looks at the face and takes one step."""

import math
from typing import NamedTuple

import numpy as np

from firstpose._compiling.jit import kernel
from firstpose._compiling.vectors import length
from firstpose._geometry.view import MIRROR_SIGNS, mirrored_view, take_step, view_of
from firstpose._sampling.patch import Region, cut_region

from .features import N_FEATURES, PATCH_MM, point_features
from .trees import FACENESS, LOG_ERROR, N_OUTPUTS, Trees, evaluate_trees

MIRROR_OVERLAP_RAD = math.radians(8)  # the trees know yaws down to minus this, so both sides can see a frontal face
_REGION_MM_PER_PX = 2.7
_MOST_RETREATS = 3
_RESUME_STAGES = 2  # a stream runs at least this many, so that the last frame's answer is forgotten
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

    def fit(
        self, frame: np.ndarray, lens: np.ndarray, head: np.ndarray, is_near: bool
    ) -> tuple[np.ndarray, SampledFeatures]:
        """Move the head onto the face, and return the last look. From near, the early stages are skipped."""
        resumed = max(0, len(self.trees.cell_mm) - _RESUME_STAGES)
        outputs, sampled = descend(*self, resumed if is_near else 0, region_for(frame, lens, head), head)
        if outputs[FACENESS] > 0 and step_size_mm(outputs) > _SETTLED_MM:
            return descend(*self, resumed, region_for(frame, lens, head), head)
        return outputs, sampled

    def outputs_at(self, frame: np.ndarray, lens: np.ndarray, head: np.ndarray) -> np.ndarray:
        return look(*self, len(self.trees.cell_mm) - 1, region_for(frame, lens, head), head)[0]


def region_for(frame: np.ndarray, lens: np.ndarray, head: np.ndarray) -> Region:
    return cut_region(frame, lens, head, 0.58 * PATCH_MM, _REGION_MM_PER_PX)


@kernel
def look(
    trees: Trees, is_symmetric: bool, stage: int, region: Region, head: np.ndarray
) -> tuple[np.ndarray, SampledFeatures]:
    """A stage's outputs, with the step in the unmirrored view.

    The last stage blends both sides near the front, so that the pose does not jump where they meet.
    """
    front = view_of(head)
    plain_share = 1.0 if front.yaw_rad >= 0 or not is_symmetric else 0.0
    if is_symmetric and stage == len(trees.cell_mm) - 1 and abs(front.yaw_rad) < MIRROR_OVERLAP_RAD:
        plain_share = 0.5 + 0.5 * front.yaw_rad / MIRROR_OVERLAP_RAD
    outputs = np.zeros(N_OUTPUTS)
    plain = mirrored = np.empty((0, N_FEATURES), np.int16)
    for side, share in ((1.0, plain_share), (-1.0, 1 - plain_share)):
        if share > 0:
            view = front if side > 0 else mirrored_view(front)
            features = point_features(region, view, trees.points_mm, trees.patch_px[stage], trees.cell_mm[stage])
            plain, mirrored = (features, mirrored) if side > 0 else (plain, features)
            seen = evaluate_trees(trees, stage, features, view.yaw_rad, view.pitch_rad)
            for index in range(N_OUTPUTS):
                outputs[index] += share * seen[index] * (MIRROR_SIGNS[index] if side < 0 and index < 6 else 1.0)
    return outputs, SampledFeatures(plain, mirrored, plain_share, front.yaw_rad, front.pitch_rad)


@kernel
def step_size_mm(step: np.ndarray) -> float:
    return math.hypot(length((step[0], step[1], step[2])), length((step[3], step[4], step[5])))


@kernel
def descend(
    trees: Trees, is_symmetric: bool, first_stage: int, region: Region, head: np.ndarray
) -> tuple[np.ndarray, SampledFeatures]:
    """Move the head through the stages from `first_stage` on, and return the last one's look.

    After a step beyond a stage's learning radius, the stage before it takes over. So does an earlier one if the last
    suspects an error beyond its radius.
    """
    stage, n_retreats = first_stage, 0
    while True:
        outputs, sampled = look(trees, is_symmetric, stage, region, head)
        take_step(head, view_of(head), outputs)
        if n_retreats < _MOST_RETREATS and step_size_mm(outputs) > trees.radius_mm[stage]:
            stage, n_retreats = max(stage - 1, 0), n_retreats + 1
        elif stage < len(trees.cell_mm) - 1:
            stage += 1
        elif n_retreats < _MOST_RETREATS and math.exp(outputs[LOG_ERROR]) > trees.radius_mm[stage]:
            stage, n_retreats = max(stage - 2, 0), n_retreats + 2
        else:
            return outputs, sampled
