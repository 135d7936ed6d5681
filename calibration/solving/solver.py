"""From views of a board to a camera that can be trusted, or to advice."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from firstpose import Camera
from firstpose.calibration.views import EDGE_SHARE, LEAST_CORNERS, LEAST_SPAN, BoardView
from firstpose.errors import InputError

from .fitting import LensFit, fit_lens, folds_back
from .lens_models import Fisheye, LensModel, Pinhole
from .result import Calibration, coverage_of
from .selection import most_varied

LEAST_VIEWS = 3
_MOST_VIEWS = 40
_MOST_CORNERS_A_VIEW = 400  # bounds time and memory; beyond it the board's own faults limit the result
_SIZE_SLACK_PX = 2  # editors and converters round a side up or down; the picture is the same
_LEAST_LEAN_SPREAD_DEG = 12.0  # between the board's normals; with less, noise passes for perspective
_MOST_FOCAL_DEVIATION = 0.015  # a head's distance is then no worse for it than for the spread of people's eyes
_MOST_CENTRE_DEVIATION = 0.02  # of the focal length: about a degree
_MOST_RMS = 0.0015  # of the diagonal: 1.2 px at 640x480
_HARMLESS_RMS = 0.0005  # of the diagonal; a view this good is no outlier, however much better the rest are
_OUTLIER_RATIO = 2.5
_MOST_MISPLACED_SHARE = 0.2  # of a view's corners; more is no slip of the detector's
_MOST_STRAIN = 0.0035  # in simulation, a hand at 20 mm/s gives up to 0.002, and zooming half the views by 10% 0.004
_NOTABLE_BOW = 0.01  # of the board's length: 2 mm on an A4 print
_WIDE_CORNER_RADIUS = 0.85  # half the diagonal over the focal length; past it, a lens may be a fisheye
_GOOD_N_VIEWS = 10
_GOOD_COVERAGE = 0.45  # a cross that reaches all four edges covers about half


class CalibrationError(InputError):
    """The views cannot give a trustworthy camera. The message says what to do."""


class WrongLensError(CalibrationError):
    """The views are of a fisheye, so more of them cannot help the pinhole model."""


def solve(views: Sequence[BoardView], fisheye: bool = False, left_out: Mapping[str, str] | None = None) -> Calibration:
    """Calibrate from corners that are already found.

    Parameters
    ----------
    views : sequence of BoardView
        Three or more views of one board, which need not be quite flat.
    fisheye : bool
        Fit OpenCV's fisheye model in place of its pinhole model.
    left_out : mapping of str to str, optional
        Pictures that gave no view, and why, for the report.

    Returns
    -------
    Calibration

    Raises
    ------
    CalibrationError
        If the views cannot fix the camera.

    Examples
    --------
    >>> import cv2
    >>> from firstpose.calibration import Board
    >>> true, flat_mm, views = Camera(640, 480, 600, 600, 320, 240), Board().corners_mm, []
    >>> for lean in (0.5, 0, 0), (-0.5, 0, 0), (0, 0.5, 0), (0, -0.5, 0):
    ...     points_mm = flat_mm @ cv2.Rodrigues(lean)[0][:, :2].T + (-100, -60, 350)
    ...     views.append(BoardView(str(lean), (640, 480), flat_mm, true.project(points_mm)))
    >>> round(solve(views).camera.fx)
    600
    """
    reasons = dict(left_out or {})
    alike = _of_one_size([_checked(view) for view in views], reasons)
    varied = most_varied(alike, _MOST_VIEWS)
    reasons |= {view.name: "too like another view" for view in alike if view not in varied}
    varied = [view.only(slice(None, None, math.ceil(len(view.image_px) / _MOST_CORNERS_A_VIEW))) for view in varied]

    model = Fisheye() if fisheye else Pinhole()
    kept, fit = _fit_without_outliers(varied, model, reasons)
    _check_lens_model(fit, kept, model)
    _check_certainty(fit, kept)
    fx, fy, cx, cy, *distortion = fit.values.values()
    try:
        camera = Camera(*kept[0].size, fx, fy, cx, cy, tuple(distortion), fisheye)
    except InputError as error:
        raise _refusal(f"the views give no plausible camera ({error})", kept) from error

    sound_views = [view.only(is_sound) for view, is_sound in zip(kept, fit.is_sound, strict=True)]
    residuals_px = [each[is_sound] for each, is_sound in zip(fit.residuals_px, fit.is_sound, strict=True)]
    return Calibration(
        camera, fit.deviations, sound_views, residuals_px, reasons, fit.bow_mm, _advice(fit, kept, model)
    )


def _checked(view: BoardView) -> BoardView:
    board_mm = np.asarray(view.board_mm, float)
    image_px = np.asarray(view.image_px, float)
    if board_mm.shape != image_px.shape or board_mm.shape[1:] != (2,) or not np.isfinite([board_mm, image_px]).all():
        raise CalibrationError(f"{view.name}: board_mm and image_px must be finite, and both of shape (n, 2)")
    if len(board_mm) < LEAST_CORNERS or min(np.linalg.matrix_rank(each - each[0]) for each in (board_mm, image_px)) < 2:
        raise CalibrationError(f"{view.name}: a view needs {LEAST_CORNERS} corners or more, not all in one line")
    return BoardView(view.name, (view.size[0], view.size[1]), board_mm, image_px)


def _of_one_size(views: list[BoardView], reasons: dict[str, str]) -> list[BoardView]:
    """The views of the size that most have. The others go into `reasons`."""
    sizes = Counter(view.size for view in views)
    if len(sizes) <= 1:
        return views
    [(size, _)] = sizes.most_common(1)
    alike = []
    for view in views:
        if np.abs(np.subtract(view.size, size)).max() <= _SIZE_SLACK_PX:
            alike.append(replace(view, size=size))
        else:
            reasons[view.name] = f"another size: {view.size[0]}x{view.size[1]}, not {size[0]}x{size[1]}"
    if 2 * len(alike) <= len(views) or len(alike) < min(len(views), LEAST_VIEWS):
        examples = {view.size: view.name for view in views}
        listed = "; ".join(f"{n} of {w}x{h}, such as {examples[w, h]}" for (w, h), n in sizes.most_common(4))
        raise CalibrationError(f"the images differ in size ({listed}). Use one camera, resolution and orientation")
    return alike


def _fit_without_outliers(
    views: list[BoardView], model: LensModel, reasons: dict[str, str]
) -> tuple[list[BoardView], LensFit]:
    """The views that agree, and their fit. The others go into `reasons`."""
    kept = views
    while True:
        if len(kept) < LEAST_VIEWS:
            raise _refusal(f"too few distinct views of the board: {len(kept)}, not {LEAST_VIEWS}", kept)
        fit = fit_lens(kept, model)
        if fit is None:
            raise _refusal("the views cannot fix the focal length", kept)

        errors_px = fit.view_errors_px
        typical_px = float(np.median(errors_px))
        most_strain = _OUTLIER_RATIO * max(2 * np.median(fit.strains), _MOST_STRAIN)
        outliers = {}
        for view, error_px, is_sound, strain in zip(kept, errors_px, fit.is_sound, fit.strains, strict=True):
            if error_px > max(_OUTLIER_RATIO * typical_px, _HARMLESS_RMS * math.hypot(*view.size)):
                outliers[view.name] = f"outlier: {error_px:.2f} px against a typical {typical_px:.2f}"
            elif 1 - is_sound.mean() > _MOST_MISPLACED_SHARE:
                outliers[view.name] = f"outlier: {np.count_nonzero(~is_sound)} corners are misplaced"
            elif strain > most_strain:
                outliers[view.name] = "outlier: the board moved, or the zoom differs"
        if not outliers:
            return kept, fit
        reasons |= outliers
        kept = [view for view in kept if view.name not in outliers]


def _check_lens_model(fit: LensFit, views: list[BoardView], model: LensModel) -> None:
    diagonal_px = math.hypot(*views[0].size)
    if not model.is_fisheye and diagonal_px / 2 > _WIDE_CORNER_RADIUS * fit.values["fx"]:
        other = fit_lens(views, Fisheye())
        if other is not None and other.rms_px < 0.8 * fit.rms_px:
            raise WrongLensError(
                f"this lens is a fisheye (RMS {other.rms_px:.2f} px, against {fit.rms_px:.2f} as an ordinary lens). "
                "Choose the fisheye model"
            )
    if fit.rms_px > _MOST_RMS * diagonal_px:
        raise CalibrationError(
            f"no one lens explains the views (RMS {fit.rms_px:.1f} px). Keep the board flat and sharp, keep zoom and "
            "focus fixed, and use one camera's photos, unedited"
        )
    if np.median(fit.strains) > _MOST_STRAIN:
        raise CalibrationError(
            "the views disagree about the lens. Hold the board still for each, keep zoom and focus fixed, and use one "
            "camera's photos, unedited and not turned"
        )


def _check_certainty(fit: LensFit, views: list[BoardView]) -> None:
    spread_deg = math.degrees(math.acos(np.clip((fit.normals @ fit.normals.T).min(), -1, 1)))
    if spread_deg < _LEAST_LEAN_SPREAD_DEG:
        raise _refusal(
            f"the board faces the same way in every view (within {spread_deg:.0f} degrees), which cannot fix the "
            "focal length",
            views,
        )
    focal_px = min(fit.values["fx"], fit.values["fy"])
    limits = ("focal length", "fx", "fy", _MOST_FOCAL_DEVIATION), ("centre", "cx", "cy", _MOST_CENTRE_DEVIATION)
    for what, across, down, most in limits:
        deviation_px = max(fit.deviations[across], fit.deviations[down])
        if deviation_px > most * focal_px:
            raise _refusal(
                f"the views leave the {what} uncertain by {deviation_px:.0f} px", views, _is_bent(fit, views)
            )


def _refusal(fault: str, views: list[BoardView], is_bent: bool = False) -> CalibrationError:
    """The fault with its likeliest cure."""
    cure = ""
    if _is_far(views):
        cure = " The board is too small in the picture: bring it closer, until it spans half the width."
    elif is_bent:
        cure = " The board is bent: tape it to something flat and stiff, or show it on a screen."
    return CalibrationError(
        f"{fault}.{cure} Take 10 to 20 views, close and tilted 30 to 45 degrees, each a different way"
    )


def _is_far(views: list[BoardView]) -> bool:
    return bool(views) and bool(np.median([view.span for view in views]) < LEAST_SPAN)


def _is_bent(fit: LensFit, views: list[BoardView]) -> bool:
    return bool(fit.bow_mm > _NOTABLE_BOW * max(np.ptp(view.board_mm, axis=0).max() for view in views))


def _advice(fit: LensFit, views: list[BoardView], model: LensModel) -> list[str]:
    advice = []
    if _is_far(views):
        advice.append("The board is small in the picture. Bring it closer, until it spans half the width.")
    if _is_bent(fit, views):
        advice.append("The board is not flat. That is allowed for, but a flat one gives a surer result.")
    if len(views) < _GOOD_N_VIEWS:
        advice.append("More views would fix the lens better: 10 to 20 are usual.")
    lens = np.array(list(fit.values.values()))
    widest_gap = np.min([view.edge_gaps for view in views], axis=0).max()
    if widest_gap > EDGE_SHARE or coverage_of(views) < _GOOD_COVERAGE:
        advice.append("The board missed much of the image, where distortion is a guess. Add views near the edges.")
    elif not model.is_fisheye and folds_back(model, lens, views[0].size):
        advice.append("The lens model does not reach the image's corners. Add views there.")
    return advice
