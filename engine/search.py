"""Finding and fitting faces in one frame: localise, descend, judge."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .cascade import descend, look, region_for, resume_stage
from .eye_finder import find_eyes
from .lens import FY, project_points
from .model import Model
from .objective import MIN_EYES, MIN_PROPOSAL, Verdict, judge_fit
from .pose import Pose, Sight, pose_from_head
from .proposer import LEVEL_RATIO, NOMINAL_PX_PER_MM, SCORE, X, propose, pyramid
from .view import facing_head, view_of

_SAME_FACE_MM = 70.0
_NEAREST_MM = 20.0


class Fit(NamedTuple):
    head: np.ndarray
    verdict: Verdict

    @property
    def distance_mm(self) -> float:
        return math.hypot(*self.head[3].tolist())


class Search(NamedTuple):
    """One checked frame, ready to be searched. Every head here has the model's own eye distance."""

    model: Model
    frame: np.ndarray
    lens: np.ndarray
    sight: Sight
    min_eye_distance_px: float

    def faces(self, most: int | None = None, known: Sequence[Fit] = ()) -> list[Fit]:
        """The nearest faces besides those already known, nearest first."""
        height, width, _ = self.frame.shape
        found: list[Fit] = []
        for level in pyramid(self.frame, self.min_eye_distance_px):
            largest_px_per_mm = NOMINAL_PX_PER_MM * math.sqrt(LEVEL_RATIO) * width / level.shape[1]
            if most and len(found) >= most and found[most - 1].distance_mm * largest_px_per_mm < self.lens[FY]:
                break  # the remaining levels hold only faces that are farther away
            rows = propose(self.model.proposer, level, self.model.judge.gates[MIN_PROPOSAL], width, height)
            for row in sorted(rows.tolist(), key=lambda row: -row[SCORE]):
                start, taken = facing_head(self.lens, *row[X:]), [*known, *found]
                if not overlaps(start, taken) and (fit := self.near(start)) and not overlaps(fit.head, taken):
                    found = sorted([*found, fit], key=lambda fit: fit.distance_mm)
        return found[:most]

    def near(self, start: np.ndarray) -> Fit | None:
        """The face near a rough head, of which only the place, size and tilt matter."""
        head = start.copy()
        eyes_logit = find_eyes(self.model.eye_finder, self.frame, self.lens, head)
        return self._descended(head, 0, eyes_logit) if eyes_logit >= self.model.judge.gates[MIN_EYES] else None

    def resumed(self, last: np.ndarray) -> Fit | None:
        """The face that is still close to `last`, if the trees are sure of it without the eye finder."""
        return self._descended(last.copy(), resume_stage(self.model.trees), None)

    def can_see(self, head: np.ndarray) -> bool:
        """Whether the middle of the face is in the frame."""
        [[x, y]] = project_points(self.lens, head[3:]).tolist()
        is_ahead = head[3, 2] > _NEAREST_MM or (self.sight.camera.fisheye and math.hypot(*head[3]) > _NEAREST_MM)
        return is_ahead and 0 <= x < self.frame.shape[1] and 0 <= y < self.frame.shape[0]

    def pose_of(self, fit: Fit, face_id: int | None = None) -> Pose:
        error_mm, confidence = fit.verdict
        return pose_from_head(fit.head, self.sight, confidence=confidence, error_mm=error_mm, face_id=face_id)

    def outputs_at(self, head: np.ndarray) -> np.ndarray:
        trees = self.model.trees
        return look(trees, len(trees.cell_mm) - 1, region_for(self.frame, self.lens, head), head)

    def _descended(self, head: np.ndarray, first_stage: int, eyes_logit: float | None) -> Fit | None:
        outputs = descend(self.model.trees, first_stage, region_for(self.frame, self.lens, head), head)
        if not self.can_see(head):
            return None
        view = view_of(head, 1.0)
        verdict = judge_fit(self.model.judge, outputs, view, self.lens[FY] / math.hypot(*view.pivot_mm), eyes_logit)
        return verdict and Fit(head, verdict)


def overlaps(head: np.ndarray, fits: Sequence[Fit]) -> bool:
    """Whether, seen from the camera, this head's middle lies on one of those faces, or theirs on it."""
    return any(sideways_gap_mm(head, fit.head) < _SAME_FACE_MM for fit in fits)


def sideways_gap_mm(head: np.ndarray, other: np.ndarray) -> float:
    """The distance between the rays to two heads, at the nearer one."""
    pivots = head[3].tolist(), other[3].tolist()
    distances = [math.hypot(*pivot) for pivot in pivots]
    rays = [[value / distance for value in pivot] for pivot, distance in zip(pivots, distances, strict=True)]
    return math.dist(*rays) * min(distances)
