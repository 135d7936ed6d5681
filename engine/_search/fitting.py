"""Fitting one face from a rough start: find the eyes, descend, judge. Heads here have the model's own size."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from firstpose._cascade.descent import SampledFeatures
from firstpose._cascade.trees import FACE_LOGIT, HIDDEN_SHARE, N_READINGS
from firstpose._geometry.lens_layout import FISHEYE, FY
from firstpose._geometry.view import PIVOT, Head, distance_mm, pixel_of, take_step, view_of
from firstpose._locating.eye_finder import Eyes, find_eyes
from firstpose._model.model import Model
from firstpose._sampling.region import Region

from .judge import MIN_EYES, Verdict, judge_fit

# A likely fit is taken to be a face, and ends the search at its place. A sure one is not even fitted twice.
LIKELY_CONFIDENCE = 0.75
SURE_CONFIDENCE = 0.85
_PLAIN_FACE_LOGIT, _PLAIN_HIDDEN_SHARE = 2.0, 0.03  # the share is less than two of the points
_NEAREST_MM = 20.0  # nearer than this, the nose would be inside the lens
_SAME_SIZE_RATIO = 1.17  # the change of size that fits in the margin of the region that the trees see
# Steps (right, down, growth) from a start on a profile's ear or hair to where its face may be, likeliest first.
_SHIFTS_MM = (-22, 0, 0), (22, 0, 0), (0, 0, 8), (0, 0, -8), (-48, 0, 0), (48, 0, 0), (0, -25, 0), (0, 25, 0)
_SHIFTED_CONFIDENCE = 0.7  # eight more tries are eight more chances of a false face, so they must show more


class Scene(NamedTuple):
    """A checked image, the lens that maps to its pixels, and the model that looks at it."""

    model: Model
    image: np.ndarray  # (height, width, channels)
    lens: np.ndarray

    def shows(self, head: Head) -> bool:
        """Whether the middle of the face is in the image."""
        x, y = pixel_of(head, self.lens)
        ahead_mm = distance_mm(head) if self.lens[FISHEYE] else head[PIVOT, 2]
        return ahead_mm > _NEAREST_MM and 0 <= x < self.image.shape[1] and 0 <= y < self.image.shape[0]


class Fit(NamedTuple):
    """A face that the judge has accepted."""

    head: Head
    verdict: Verdict
    sampled: SampledFeatures | None
    readings: np.ndarray = np.zeros(N_READINGS)  # the trees' last, whose step led from those features to the head

    @property
    def hidden_share(self) -> float:
        """How much of the face the trees take to be covered. Trees without a context network always say 0."""
        return float(self.readings[HIDDEN_SHARE])

    @property
    def distance_mm(self) -> float:
        return distance_mm(self.head)

    @property
    def is_likely(self) -> bool:
        return self.verdict.confidence >= LIKELY_CONFIDENCE

    @property
    def is_plainly_uncovered(self) -> bool:
        """Whether the model's context network is sure of a face, and sees nothing over it."""
        return self.hidden_share < _PLAIN_HIDDEN_SHARE and bool(self.readings[FACE_LOGIT] > _PLAIN_FACE_LOGIT)

    @property
    def is_sure(self) -> bool:
        return self.verdict.confidence >= SURE_CONFIDENCE


class Attempt(NamedTuple):
    """What came of one start."""

    eyes_logit: float
    at_eyes: Head  # where the eye finder put the head
    fit: Fit | None


def surest(fits: Iterable[Fit | None]) -> Fit | None:
    return max((fit for fit in fits if fit is not None), key=lambda fit: fit.verdict.confidence, default=None)


def fit_face(scene: Scene, start: Head) -> Attempt:
    """The face near a rough head, of which only the place, size and roll matter. A doubtful fit is made twice."""
    first = _fit_once(scene, start)
    if first.fit is None:
        return first
    if not first.fit.is_sure:
        return first._replace(fit=surest([first.fit, _fit_once(scene, first.fit.head).fit]))
    # From a start of the wrong size, the trees saw the face blurred or cut off.
    size_ratio = distance_mm(first.at_eyes) / first.fit.distance_mm
    if not 1 / _SAME_SIZE_RATIO < size_ratio < _SAME_SIZE_RATIO:
        return first._replace(fit=_fit_once(scene, first.fit.head).fit or first.fit)
    return first


def fit_beside(scene: Scene, start: Head) -> Fit | None:
    """Eyes on which the trees find no face are often a profile's ear, so fitting starts again from beside them."""
    for shift_mm in _SHIFTS_MM:
        head = start.copy()
        take_step(head, view_of(start), np.array((0.0, 0.0, 0.0, *shift_mm)))
        rough = _fit_once(scene, head).fit
        if rough is None:
            continue
        fit = _fit_once(scene, rough.head).fit
        if fit is not None and fit.verdict.confidence >= _SHIFTED_CONFIDENCE:
            return fit
    return None


def fit_nearby(scene: Scene, last: Head) -> Fit | None:
    """The face that is still close to `last`, if the trees are sure of it without the eye finder."""
    return _descend(scene, last, eyes=None, is_near=True)


def fit_tracked(scene: Scene, start: Head, region: Region) -> Fit | None:
    """As `fit_nearby`, from where the face should be by the frame before. `region` is this frame's, round there."""
    head = start.copy()
    outputs, sampled = scene.model.fitter.track(scene.image, scene.lens, head, region)
    return _judged(scene, head, outputs, sampled, eyes=None)


def _fit_once(scene: Scene, start: Head) -> Attempt:
    localiser = scene.model.localiser
    if localiser is None:  # an object has no eyes, and its start stands in for them
        return Attempt(0.0, start, _descend(scene, start, Eyes(start, 0.0, 0.0), is_near=False))
    eyes = find_eyes(localiser.eye_finder, scene.image, scene.lens, start)
    if eyes.logit >= scene.model.judge.gates[MIN_EYES]:
        return Attempt(eyes.logit, eyes.head, _descend(scene, eyes.head, eyes, is_near=False))
    return Attempt(eyes.logit, eyes.head, None)


def _descend(scene: Scene, start: Head, eyes: Eyes | None, is_near: bool) -> Fit | None:
    head = start.copy()
    outputs, sampled = scene.model.fitter.fit(scene.image, scene.lens, head, is_near)
    return _judged(scene, head, outputs, sampled, eyes)


def _judged(
    scene: Scene, head: Head, outputs: np.ndarray, sampled: SampledFeatures | None, eyes: Eyes | None
) -> Fit | None:
    if not scene.shows(head):
        return None
    verdict = judge_fit(scene.model.judge, outputs, head, scene.lens[FY], eyes)
    return None if verdict is None else Fit(head, verdict, sampled, outputs)
