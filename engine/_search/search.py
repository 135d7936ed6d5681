"""Finding and fitting faces in one frame: localise, descend, judge."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from firstpose._geometry.lens import FX, FY, project
from firstpose._geometry.view import facing_head, take_step, view_of
from firstpose._locating.eye_finder import find_eyes
from firstpose._locating.proposer import EYE_DISTANCE_MM, SCORE, Pyramid, X, largest_new_px_per_mm, level_sizes, propose
from firstpose._model.model import Model
from firstpose.errors import InputError
from firstpose.frame import grey_of
from firstpose.pose import Imaging, Pose, pose_from_head

from .findings import Findings, Fit, overlaps, surest
from .judge import MIN_EYES, MIN_PROPOSAL, judge_fit

_NEAREST_MM = 20.0
_STRONG_LOGIT, _CLEAR_EYES_LOGIT = 1.0, 2.0
_RETRY_CONFIDENCE = 0.7
_RETRY_MOVES_MM = (-22, 0, 0), (22, 0, 0), (0, 0, 8), (0, 0, -8), (-48, 0, 0), (48, 0, 0), (0, -25, 0), (0, 25, 0)
_FAR_RATIO = 1.17
_TIGHT_CROP_MM = 160.0


class Search(NamedTuple):
    """One checked frame, ready to be searched. Every head here has the model's own eye distance."""

    model: Model
    frame: np.ndarray
    imaging: Imaging
    min_eye_distance_px: float

    def faces(self, most: int | None = None, known: Sequence[Fit] = ()) -> list[Fit]:
        """The nearest faces besides those already known, nearest first."""
        if self.model.localiser is None:
            raise InputError("an object's model cannot search a frame: give it a guess to refine")
        grey, lens = grey_of(self.frame), self.imaging.lens
        if lens[FX] < 0:  # the proposer is not symmetric, and a mirrored frame must give the very same poses
            grey, lens = cv2.flip(grey, 1), self.imaging.camera.lens()
        height, width = grey.shape
        in_grey = self._replace(frame=grey[..., None], imaging=self.imaging._replace(lens=lens))
        found, puzzling = Findings(known, most), list[np.ndarray]()

        def check(proposals: list[list[float]]) -> None:
            for proposal in sorted(proposals, key=lambda proposal: -proposal[SCORE]):
                if found.leaves_open(start := facing_head(lens, *proposal[X:])):
                    eyes_logit, fit = in_grey._near(start)
                    found.add(fit)
                    if eyes_logit >= _CLEAR_EYES_LOGIT and not fit and proposal[SCORE] >= _STRONG_LOGIT:
                        puzzling.append(start)

        # Weak proposals wait, because most are a strong one's face seen at the wrong size.
        weak: list[list[float]] = []
        pyramid, min_logit = Pyramid(grey), self.model.judge.gates[MIN_PROPOSAL]
        for size in level_sizes(width, height, self.min_eye_distance_px):
            if lens[FY] / largest_new_px_per_mm(size[0], width) > found.farthest_mm:
                break
            rows = propose(self.model.localiser.proposer, pyramid.level(size), min_logit, width, height).tolist()
            check([row for row in rows if row[SCORE] >= _STRONG_LOGIT])
            weak += [row for row in rows if row[SCORE] < _STRONG_LOGIT]
        check(weak)
        for start in filter(found.leaves_open, puzzling):
            found.add(in_grey._retried(start))
        # The proposer needs some surroundings, which an image cropped to the face lacks.
        filling_px_per_mm = min(width, height) / _TIGHT_CROP_MM
        if not found.fits and width < 1.3 * height and filling_px_per_mm * EYE_DISTANCE_MM >= self.min_eye_distance_px:
            check([[0.0, width / 2, height / 2, filling_px_per_mm, 0.0]])
        return found.fits[:most]

    def near(self, start: np.ndarray) -> Fit | None:
        """The face near a rough head, of which only the place, size and tilt matter. A doubtful fit is made twice."""
        return self._near(start)[1]

    def refined(self, guess: np.ndarray) -> Fit | None:
        """The face at a tracker's guess. In doubt, what a full search finds at that place is preferred."""
        if self.model.localiser is None:
            return self.near(guess)
        fit = self.near(guess) or self.resumed(guess)
        if fit and fit.is_sure:
            return fit
        at_guess = [other for other in self.faces() if overlaps(guess, [other])]
        return surest([other for other in at_guess if 0.5 < other.distance_mm / math.hypot(*guess[3], 1) < 2]) or fit

    def resumed(self, last: np.ndarray) -> Fit | None:
        """The face that is still close to `last`, if the trees are sure of it without the eye finder."""
        return self._descended(last, None, is_near=True)

    def can_see(self, head: np.ndarray) -> bool:
        """Whether the middle of the face is in the frame."""
        pivot_mm = tuple(head[3].tolist())
        x, y = project(self.imaging.lens, pivot_mm)
        ahead_mm = math.hypot(*pivot_mm) if self.imaging.camera.fisheye else pivot_mm[2]
        return ahead_mm > _NEAREST_MM and 0 <= x < self.frame.shape[1] and 0 <= y < self.frame.shape[0]

    def pose_of(self, fit: Fit, face_id: int | None = None) -> Pose:
        error_mm, confidence = fit.verdict
        return pose_from_head(
            fit.head, self.imaging, confidence=confidence, error_mm=error_mm, face_id=face_id, sampled=fit.sampled
        )

    def _near(self, start: np.ndarray) -> tuple[float, Fit | None]:
        eyes_logit, fit = self._from_eyes(at_eyes := start.copy())
        if fit is None or not fit.is_sure:
            return eyes_logit, fit and surest([fit, self._again(fit)])
        # From a start of the wrong size, the trees saw the face blurred or cut off.
        came_far = not 1 / _FAR_RATIO < math.hypot(*at_eyes[3].tolist()) / fit.distance_mm < _FAR_RATIO
        return eyes_logit, (self._again(fit) or fit) if came_far else fit

    def _retried(self, start: np.ndarray) -> Fit | None:
        """Eyes on which the trees find no face are often a profile's ear, so the search starts again from beside it."""
        for move_mm in _RETRY_MOVES_MM:
            take_step(head := start.copy(), view_of(start), np.array((0.0, 0, 0, *move_mm)))
            fit = self._from_eyes(head)[1]
            if (fit := fit and self._again(fit)) and fit.verdict.confidence >= _RETRY_CONFIDENCE:
                return fit
        return None

    def _again(self, fit: Fit) -> Fit | None:
        return self._from_eyes(fit.head.copy())[1]

    def _from_eyes(self, head: np.ndarray) -> tuple[float, Fit | None]:
        """Moves the head to the eyes, and returns the eye finder's logit and the fit from there."""
        if self.model.localiser is None:
            return 0.0, self._descended(head, 0.0)
        eyes_logit = find_eyes(self.model.localiser.eye_finder, self.frame, self.imaging.lens, head)
        has_eyes = eyes_logit >= self.model.judge.gates[MIN_EYES]
        return eyes_logit, self._descended(head, eyes_logit) if has_eyes else None

    def _descended(self, start: np.ndarray, eyes_logit: float | None, is_near: bool = False) -> Fit | None:
        head = start.copy()
        outputs, sampled = self.model.fitter.fit(self.frame, self.imaging.lens, head, is_near)
        if not self.can_see(head):
            return None
        verdict = judge_fit(self.model.judge, outputs, head, self.imaging.lens[FY], eyes_logit)
        return verdict and Fit(head, verdict, sampled)
