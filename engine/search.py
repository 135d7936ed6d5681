"""Finding and fitting faces in one frame: localise, descend, judge."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from .cascade import descend, look, region_for, resume_stage, step_size_mm
from .eye_finder import find_eyes
from .frame import grey_of
from .lens import FX, FY, project
from .model import Model
from .objective import MIN_EYES, MIN_PROPOSAL, Verdict, judge_fit
from .pose import Pose, Sight, pose_from_head
from .proposer import EYE_DISTANCE_MM, SCORE, SIZE, Pyramid, X, largest_new_px_per_mm, level_sizes, propose
from .trees import FACENESS
from .view import facing_head, view_of

_SAME_FACE_MM = 70.0
_NEAREST_MM = 20.0
_SETTLED_MM = 3.5  # a longer last step means that the fit came from far away, and has not arrived
_STRONG_LOGIT = 1.0
_SURE_CONFIDENCE = 0.85
_TIGHT_CROP_MM = 160.0
_SIZE_DOUBT = 1.15  # a face may be this much larger than its proposal


class Fit(NamedTuple):
    head: np.ndarray
    verdict: Verdict

    @property
    def distance_mm(self) -> float:
        return math.hypot(*self.head[3].tolist())

    @property
    def is_sure(self) -> bool:
        return self.verdict.confidence >= _SURE_CONFIDENCE


class Search(NamedTuple):
    """One checked frame, ready to be searched. Every head here has the model's own eye distance."""

    model: Model
    frame: np.ndarray
    sight: Sight
    min_eye_distance_px: float

    def faces(self, most: int | None = None, known: Sequence[Fit] = ()) -> list[Fit]:
        """The nearest faces besides those already known, nearest first."""
        grey, lens = grey_of(self.frame), self.sight.lens
        if lens[FX] < 0:  # the proposer is not symmetric, and a mirrored frame must give the very same poses
            grey, lens = cv2.flip(grey, 1), self.sight.camera.lens()
        (height, width), in_grey = (
            grey.shape,
            self._replace(frame=grey[..., None], sight=self.sight._replace(lens=lens)),
        )
        found: list[Fit] = []
        least_px_per_mm = 0.0  # once there are enough faces, only a larger one can be nearer

        def check(proposals: list[list[float]]) -> None:
            nonlocal least_px_per_mm
            for proposal in sorted(proposals, key=lambda proposal: -proposal[SCORE]):
                start, taken = facing_head(lens, *proposal[X:]), [*known, *found]
                if proposal[SIZE] * _SIZE_DOUBT < least_px_per_mm or overlaps(start, taken):
                    continue
                if (fit := in_grey.near(start)) and not overlaps(fit.head, taken):
                    bisect.insort(found, fit, key=lambda fit: fit.distance_mm)
                    if most and len(found) >= most:
                        least_px_per_mm = lens[FY] / found[most - 1].distance_mm

        # Weak proposals wait, because most are a strong one's face seen at the wrong size.
        weak: list[list[float]] = []
        pyramid, min_logit = Pyramid(grey), self.model.judge.gates[MIN_PROPOSAL]
        for size in level_sizes(width, height, self.min_eye_distance_px):
            if largest_new_px_per_mm(size[0], width) < least_px_per_mm:
                break
            rows = propose(self.model.proposer, pyramid.level(size), min_logit, width, height).tolist()
            check([row for row in rows if row[SCORE] >= _STRONG_LOGIT])
            weak += [row for row in rows if row[SCORE] < _STRONG_LOGIT]
        check(weak)
        # The proposer needs some surroundings, which an image cropped to the face lacks.
        filling_px_per_mm = min(width, height) / _TIGHT_CROP_MM
        if not found and width < 1.3 * height and filling_px_per_mm * EYE_DISTANCE_MM >= self.min_eye_distance_px:
            check([[0.0, width / 2, height / 2, filling_px_per_mm, 0.0]])
        return found[:most]

    def near(self, start: np.ndarray) -> Fit | None:
        """The face near a rough head, of which only the place, size and tilt matter. A doubtful fit is made twice."""
        fit = self._from_eyes(start)
        return fit if fit is None or fit.is_sure else _best([fit, self._from_eyes(fit.head)])

    def refined(self, guess: np.ndarray) -> Fit | None:
        """The face at a tracker's guess. In doubt, what a full search finds at that place is preferred."""
        fit = self.near(guess) or self.resumed(guess)
        if fit and fit.is_sure:
            return fit
        at_guess = [other for other in self.faces() if overlaps(guess, [other])]
        return _best([other for other in at_guess if 0.5 < other.distance_mm / math.hypot(*guess[3], 1) < 2]) or fit

    def resumed(self, last: np.ndarray) -> Fit | None:
        """The face that is still close to `last`, if the trees are sure of it without the eye finder."""
        return self._descended(last, resume_stage(self.model.trees), None)

    def can_see(self, head: np.ndarray) -> bool:
        """Whether the middle of the face is in the frame."""
        pivot_mm = tuple(head[3].tolist())
        x, y = project(self.sight.lens, pivot_mm)
        ahead_mm = math.hypot(*pivot_mm) if self.sight.camera.fisheye else pivot_mm[2]
        return ahead_mm > _NEAREST_MM and 0 <= x < self.frame.shape[1] and 0 <= y < self.frame.shape[0]

    def pose_of(self, fit: Fit, face_id: int | None = None) -> Pose:
        error_mm, confidence = fit.verdict
        return pose_from_head(fit.head, self.sight, confidence=confidence, error_mm=error_mm, face_id=face_id)

    def outputs_at(self, head: np.ndarray) -> np.ndarray:
        trees = self.model.trees
        return look(trees, len(trees.cell_mm) - 1, region_for(self.frame, self.sight.lens, head), head)

    def _from_eyes(self, start: np.ndarray) -> Fit | None:
        head = start.copy()
        eyes_logit = find_eyes(self.model.eye_finder, self.frame, self.sight.lens, head)
        return self._descended(head, 0, eyes_logit) if eyes_logit >= self.model.judge.gates[MIN_EYES] else None

    def _descended(self, start: np.ndarray, first_stage: int, eyes_logit: float | None) -> Fit | None:
        trees, head = self.model.trees, start.copy()
        outputs = descend(trees, first_stage, region_for(self.frame, self.sight.lens, head), head)
        if outputs[FACENESS] > 0 and step_size_mm(outputs) > _SETTLED_MM:
            outputs = descend(trees, resume_stage(trees), region_for(self.frame, self.sight.lens, head), head)
        if not self.can_see(head):
            return None
        view = view_of(head, 1.0)
        verdict = judge_fit(
            self.model.judge, outputs, view, self.sight.lens[FY] / math.hypot(*view.pivot_mm), eyes_logit
        )
        return verdict and Fit(head, verdict)


def _best(fits: Sequence[Fit | None]) -> Fit | None:
    return max(filter(None, fits), key=lambda fit: fit.verdict.confidence, default=None)


def overlaps(head: np.ndarray, fits: Sequence[Fit]) -> bool:
    """Whether, seen from the camera, this head's middle lies on one of those faces, or theirs on it."""
    return any(sideways_gap_mm(head, fit.head) < _SAME_FACE_MM for fit in fits)


def sideways_gap_mm(head: np.ndarray, other: np.ndarray) -> float:
    """The distance between the rays to two heads, at the nearer one."""
    (x, y, z), (u, v, w) = head[3].tolist(), other[3].tolist()
    first, second = math.hypot(x, y, z) or 1.0, math.hypot(u, v, w) or 1.0
    return math.hypot(x / first - u / second, y / first - v / second, z / first - w / second) * min(first, second)
