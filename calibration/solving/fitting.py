"""The lens that best explains some views, with the terms that they support and the doubt that they leave."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from firstpose.calibration.views import BoardView

from . import board_shape
from .adjustment import Adjustment, Unknowns
from .lens_models import LensModel

_START_FOCALS = np.geomspace(0.15, 10, 9)  # in diagonals: from a circular fisheye to a long zoom
_N_ROUNDS, _N_SOFT_ROUNDS = 6, 3
_LEAST_NOISE_PX = 0.04  # no detector is better on real photos, however well a few corners happen to fit
_RAYLEIGH_MEDIAN = math.sqrt(2 * math.log(2))  # of a residual's length, in standard deviations of one coordinate
_UNKNOWNS_A_VIEW = 10  # six of pose, and about four of flex that the priors leave free
_MISPLACED_DEVIATIONS = 5.0  # chance puts one sound corner in 270,000 this far out
_CLEAR_DEVIATIONS = 3.0


class LensFit(NamedTuple):
    values: dict[str, float]  # fx, fy, cx, cy and every distortion term; those not fitted are zero
    deviations: dict[str, float]  # of those fitted
    residuals_px: list[np.ndarray]  # of every corner
    is_sound: list[np.ndarray]  # False for a misplaced corner, which had no say
    normals: np.ndarray  # of the board in each view
    strains: np.ndarray  # by how much each view disagrees with the lens; see board_shape.strains
    bow_mm: float

    @property
    def view_errors_px(self) -> np.ndarray:
        return np.array([rms(each[sound]) for each, sound in zip(self.residuals_px, self.is_sound, strict=True)])

    @property
    def rms_px(self) -> float:
        return rms(np.concatenate(self.residuals_px)[np.concatenate(self.is_sound)])


def rms(residuals_px: np.ndarray) -> float:
    return float(np.sqrt((residuals_px**2).sum(1).mean()))


def fit_lens(views: Sequence[BoardView], model: LensModel) -> LensFit | None:
    """None where the arithmetic breaks down, as it can on views that fix nothing."""
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            return _fit_lens(views, model)
    except (cv2.error, np.linalg.LinAlgError, FloatingPointError):
        return None


def _fit_lens(views: Sequence[BoardView], model: LensModel) -> LensFit:
    size = views[0].size
    adjustment = Adjustment(views, model)
    full = _start(adjustment, size)
    for round_number in range(_N_ROUNDS):
        _weigh_corners(adjustment, full, is_soft=round_number < _N_SOFT_ROUNDS)
        adjustment.lens_spreads = model.spreads(math.hypot(*size) / 2 / abs(full.lens[0]))
        full = adjustment.improved(full)
        adjustment.learn_spreads(full)
    full = adjustment.improved(full)
    full_variances = adjustment.variances(full)[0]

    chosen = _without_unclear_terms(adjustment, full, size)
    # A term that is set to zero is still unknown, so the doubt is the full model's, plus how far dropping it moved us.
    deviations = np.sqrt(full_variances + (chosen.lens - full.lens) ** 2)
    normals = chosen.rotations[:, :, 2]
    facing = np.sign((normals * chosen.translations).sum(1, keepdims=True))
    residuals_px = adjustment.residuals_px(chosen)
    return LensFit(
        dict(zip(model.names, chosen.lens.tolist(), strict=True)),
        {model.names[index]: float(deviations[index]) for index in np.flatnonzero(adjustment.is_free)},
        [each[is_present] for each, is_present in zip(residuals_px, adjustment.is_present, strict=True)],
        [each[is_present] > 0 for each, is_present in zip(adjustment.weights, adjustment.is_present, strict=True)],
        normals * facing,
        board_shape.strains(chosen.flexes),
        _bow_mm(adjustment, chosen),
    )


def _start(adjustment: Adjustment, size: tuple[int, int]) -> Unknowns:
    """The best of some undistorted lenses, roughly adjusted."""

    def start_at(focal_px: float) -> Unknowns:
        lens = np.zeros(len(adjustment.model.names))
        lens[:4] = focal_px, focal_px, (size[0] - 1) / 2, (size[1] - 1) / 2
        return adjustment.flat_start(lens)

    def typical_error_px(unknowns: Unknowns) -> float:
        return float(np.median(np.linalg.norm(adjustment.residuals_px(unknowns)[adjustment.is_present], axis=1)))

    start = min(map(start_at, _START_FOCALS * math.hypot(*size)), key=typical_error_px)
    adjustment.lens_spreads = adjustment.model.spreads(math.hypot(*size) / 2 / start.lens[0]) / 10
    _weigh_corners(adjustment, start, is_soft=True)
    # A wrong lens can tip a distant board the wrong way, which small steps never undo. So the poses are found again.
    return adjustment.improved(adjustment.flat_start(adjustment.improved(start).lens))


def _weigh_corners(adjustment: Adjustment, unknowns: Unknowns, is_soft: bool) -> None:
    """A blurred view counts for less. A corner far off counts for little while the fit is rough, then not at all."""
    errors_px = np.linalg.norm(adjustment.residuals_px(unknowns), axis=2)
    n_coordinates = 2 * adjustment.is_present.sum(1)
    medians_px = np.array(
        [np.median(each[is_in]) for each, is_in in zip(errors_px, adjustment.is_present, strict=True)]
    )
    noises_px = medians_px / _RAYLEIGH_MEDIAN * np.sqrt(n_coordinates / np.maximum(n_coordinates - _UNKNOWNS_A_VIEW, 2))
    noises_px = np.maximum(noises_px, max(np.median(noises_px), _LEAST_NOISE_PX))[:, None]
    distances = errors_px / noises_px
    shares = 1 / np.sqrt(1 + (distances / 2.5) ** 2) if is_soft else distances < _MISPLACED_DEVIATIONS  # Cauchy's
    adjustment.weights = adjustment.is_present * shares / noises_px


def _without_unclear_terms(adjustment: Adjustment, unknowns: Unknowns, size: tuple[int, int]) -> Unknowns:
    """Drops terms, the highest first, that chance could explain: beyond the board's reach they would only do harm."""
    names = adjustment.model.names

    def is_clear(terms: list[str]) -> bool:
        indices = [names.index(term) for term in terms]
        deviations = np.sqrt(adjustment.variances(unknowns)[0])
        return bool((np.abs(unknowns.lens) > _CLEAR_DEVIATIONS * deviations)[indices].any())

    def without(terms: list[str]) -> Unknowns:
        adjustment.is_free &= ~np.isin(names, terms)
        return adjustment.improved(unknowns._replace(lens=unknowns.lens * adjustment.is_free))

    if "p1" in names and not is_clear(["p1", "p2"]):
        unknowns = without(["p1", "p2"])
    for term in sorted((name for name in names if name.startswith("k")), reverse=True):
        if is_clear([term]) and (term in ("k1", "k2") or not folds_back(adjustment.model, unknowns.lens, size)):
            break
        unknowns = without([term])
    return unknowns


def folds_back(model: LensModel, lens: np.ndarray, size: tuple[int, int]) -> bool:
    """Whether the image of a ray stops moving outwards, as the ray does, before it reaches the farthest corner."""
    corner = np.maximum(lens[2:4], size - lens[2:4]) / lens[:2]
    angles = np.radians(np.arange(1, 180 if model.is_fisheye else 90))
    rays = np.column_stack([np.outer(np.sin(angles), corner / np.linalg.norm(corner)), np.cos(angles)])
    radii = np.linalg.norm((model.project(lens, rays)[0] - lens[2:4]) / lens[:2], axis=1)
    is_rising = np.logical_and.accumulate(np.diff(radii, prepend=0) > 0)
    return bool(radii[is_rising].max(initial=0) < np.linalg.norm(corner))


def _bow_mm(adjustment: Adjustment, unknowns: Unknowns) -> float:
    """From the lowest corner to the highest, about the nearest plane, in the median view."""
    bows = []
    for board, is_present in zip(adjustment.board(unknowns), adjustment.is_present, strict=True):
        x, y, z = board[is_present].T
        plane = np.column_stack([x, y, np.ones_like(z)])
        bows.append(np.ptp(z - plane @ np.linalg.lstsq(plane, z, rcond=None)[0]))
    return float(np.median(bows) * adjustment.half_side_mm)
