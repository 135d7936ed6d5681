"""Finding the faces in an image: propose places from large faces to small, and fit each that is still open."""

import math

import cv2
import numpy as np

from firstpose._geometry.lens_layout import FX, FY, QUARTER_TURNS, lens_of_mirror_image, lens_of_part
from firstpose._geometry.view import Head, distance_mm, facing_head, pixel_of
from firstpose._locating.proposer import EYE_DISTANCE_MM, SCORE, Pyramid, largest_new_px_per_mm, level_sizes, propose
from firstpose.errors import InputError
from firstpose.frame import grey_of
from firstpose.options import Box

from .findings import Findings, Wanted
from .fitting import Fit, Scene, fit_beside, fit_face, fit_nearby, surest
from .judge import MIN_PROPOSAL
from .overlap import overlap

_STRONG_PROPOSAL_LOGIT = 1.0  # a weaker proposal is most often a strong one's face, seen at the wrong size
_FAINT_MARGIN = 0.8  # below the model's gate; it lets three times as many proposals through
_CLEAR_EYES_LOGIT = 2.0  # rooms so rarely reach this that eight more fits cost them little
_TIGHT_CROP_MM = 160.0  # the side of a face detector's box, on the face
_CROP_ASPECT = 1.3  # a wider image is a camera's frame, and no crop to a face
_LEAST_BOXED_EYES_PX = 8.0  # the proposer's own size; smaller faces would have to be enlarged
_LARGE_FACE_RATIO = 2.8  # a scan for faces this much larger than the smallest takes an eighth of the time
_FACE_REACH_IN_EYES = 2.0  # from any part of a face, this many eye distances take in nearly all of it
_CV2_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}

Proposal = list[float]  # a logit, the pivot's x and y, px per mm and roll, in the upright image


def find_faces(scene: Scene, min_eye_distance_px: float, wanted: Wanted, area_px: Box | None = None) -> list[Fit]:
    """The wanted faces, in the order of `Findings.best`. With `area_px`, only that part of the image is scanned."""
    scan = _Scan(scene, min_eye_distance_px, wanted, area_px)
    return scan.run()


def find_near_change(scene: Scene, min_eye_distance_px: float, wanted: Wanted, changed_px: Box) -> list[Fit]:
    """The wanted faces that touch an area. Small ones, which cost most to scan for, can only be close to it."""
    height, width, _ = scene.image.shape
    large_px = _LARGE_FACE_RATIO * min_eye_distance_px
    left, top, right, bottom = area_px = grown(changed_px, _FACE_REACH_IN_EYES * large_px)
    if (min(right, width) - max(left, 0)) * (min(bottom, height) - max(top, 0)) > width * height / 2:
        return find_faces(scene, min_eye_distance_px, wanted)
    return find_faces(scene, min_eye_distance_px, wanted, area_px) or find_faces(scene, large_px, wanted)


def find_at_guess(scene: Scene, min_eye_distance_px: float, guess: Head) -> Fit | None:
    """The face at a tracker's guess. In doubt, what a full search finds at that place is preferred."""
    fit = fit_face(scene, guess).fit
    if scene.model.localiser is None:
        return fit
    if fit is None:
        fit = fit_nearby(scene, guess)
    if fit is not None and fit.is_sure:
        return fit

    def is_at_guess(other: Fit) -> bool:
        return overlap(guess, other.head) and other.distance_mm / 2 < distance_mm(guess) < other.distance_mm * 2

    return surest(find_faces(scene, min_eye_distance_px, Wanted(accepts=is_at_guess))) or fit


def find_in_box(scene: Scene, min_eye_distance_px: float, box_px: Box) -> Fit | None:
    """The face whose middle is in another detector's box, be that round the face, the head or the whole person."""
    left, top, right, bottom = box_px
    side_px = math.sqrt((right - left) * (bottom - top))

    def is_in_box(fit: Fit) -> bool:
        return contains(box_px, pixel_of(fit.head, scene.lens))

    roll_rad = -math.copysign(math.pi / 2, scene.lens[FX]) * scene.lens[QUARTER_TURNS]
    start = facing_head(scene.lens, (left + right) / 2, (top + bottom) / 2, side_px / _TIGHT_CROP_MM, roll_rad)
    direct = fit_face(scene, start).fit
    if direct is not None and not is_in_box(direct):
        direct = None
    if direct is not None and direct.is_sure:
        return direct

    smallest_px = max(_LEAST_BOXED_EYES_PX, min(min_eye_distance_px, side_px / 4))
    found = find_faces(scene, smallest_px, Wanted(most=1, accepts=is_in_box), grown(box_px, side_px / 2))
    return surest([direct, *found])


def contains(box_px: Box, pixel: tuple[float, float]) -> bool:
    left, top, right, bottom = box_px
    return left <= pixel[0] <= right and top <= pixel[1] <= bottom


def grown(box_px: Box, margin_px: float) -> Box:
    left, top, right, bottom = box_px
    return left - margin_px, top - margin_px, right + margin_px, bottom + margin_px


class _Scan:
    """One pass of the proposer over an image pyramid, and the fits that follow from it."""

    def __init__(self, scene: Scene, min_eye_distance_px: float, wanted: Wanted, area_px: Box | None) -> None:
        if scene.model.localiser is None:
            raise InputError("an object's model cannot search a frame: give it a guess to refine")
        self._proposer = scene.model.localiser.proposer
        self._min_eye_distance_px = min_eye_distance_px
        self._findings = Findings(wanted, scene.lens[FY] * EYE_DISTANCE_MM / min_eye_distance_px)
        self._faceless_eyes: list[Head] = []
        self._is_whole = area_px is None
        self._scanned = _unmirrored_grey(scene if area_px is None else _part_of(scene, area_px))
        # Fits read grey faster than colour, but must see beyond the edge of a part.
        self._fitted = self._scanned if area_px is None else scene

    def run(self) -> list[Fit]:
        quarter_turns = int(self._scanned.lens[QUARTER_TURNS])
        grey = self._scanned.image[..., 0]
        upright = cv2.rotate(grey, _CV2_TURNS[quarter_turns]) if quarter_turns else grey
        height, width = upright.shape
        pyramid = Pyramid(upright)
        min_logit = self._scanned.model.judge.gates[MIN_PROPOSAL]

        weak: list[Proposal] = []
        faint: list[Proposal] = []
        for size in level_sizes(width, height, self._min_eye_distance_px):
            nearest_new_mm = self._scanned.lens[FY] / largest_new_px_per_mm(size[0], width)
            if nearest_new_mm > self._findings.within_mm:
                break
            rows = propose(self._proposer, pyramid.level(size), min_logit - _FAINT_MARGIN, width, height)
            proposals = rows.tolist()
            self._fit_each([proposal for proposal in proposals if proposal[SCORE] >= _STRONG_PROPOSAL_LOGIT])
            weak += [proposal for proposal in proposals if min_logit <= proposal[SCORE] < _STRONG_PROPOSAL_LOGIT]
            faint += [proposal for proposal in proposals if proposal[SCORE] < min_logit]
        self._fit_each(weak)
        # Faint proposals would make empty rooms slow. But where there is one face, there are often more.
        if self._findings.best() and not self._findings.has_enough:
            self._fit_each(faint)

        for start in self._faceless_eyes:
            if self._findings.is_worth_fitting(start):
                self._findings.add(fit_beside(self._fitted, start))

        # The proposer needs some surroundings, which an image cropped to the face lacks.
        filling_px_per_mm = min(width, height) / _TIGHT_CROP_MM
        is_large_enough = filling_px_per_mm * EYE_DISTANCE_MM >= self._min_eye_distance_px
        if self._is_whole and width < _CROP_ASPECT * height and is_large_enough and not self._findings.best():
            self._fit_each([[0.0, width / 2, height / 2, filling_px_per_mm, 0.0]])
        return self._findings.best()

    def _fit_each(self, proposals: list[Proposal]) -> None:
        for logit, *place in sorted(proposals, key=lambda proposal: -proposal[SCORE]):
            start = self._head_at(*place)
            if not self._findings.is_worth_fitting(start):
                continue
            attempt = fit_face(self._fitted, start)
            self._findings.add(attempt.fit)
            if attempt.fit is None and attempt.eyes_logit >= _CLEAR_EYES_LOGIT and logit >= _STRONG_PROPOSAL_LOGIT:
                self._faceless_eyes.append(start)

    def _head_at(self, x_px: float, y_px: float, px_per_mm: float, roll_rad: float) -> Head:
        """The start for a place in the upright image, which is first turned back to the image as it was given."""
        height, width, _ = self._scanned.image.shape
        for turns_left in range(int(self._scanned.lens[QUARTER_TURNS]), 0, -1):
            turned_width = height if turns_left % 2 else width
            x_px, y_px = y_px, turned_width - 1 - x_px
            roll_rad -= math.pi / 2
        return facing_head(self._scanned.lens, x_px, y_px, px_per_mm, roll_rad)


def _part_of(scene: Scene, area_px: Box) -> Scene:
    """At least one pixel, even of an area outside the image."""
    height, width, _ = scene.image.shape
    left = min(max(int(area_px[0]), 0), width - 1)
    top = min(max(int(area_px[1]), 0), height - 1)
    right = max(math.ceil(area_px[2]), left + 1)
    bottom = max(math.ceil(area_px[3]), top + 1)
    return Scene(scene.model, scene.image[top:bottom, left:right], lens_of_part(scene.lens, left, top))


def _unmirrored_grey(scene: Scene) -> Scene:
    """The proposer is not symmetric, and a mirrored frame must give the very same poses."""
    grey: np.ndarray = grey_of(scene.image)
    lens = scene.lens
    if lens[FX] < 0:
        grey = cv2.flip(grey, 1)
        lens = lens_of_mirror_image(lens, grey.shape[1])
    return Scene(scene.model, grey[..., None], lens)
