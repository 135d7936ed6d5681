"""From views of a board to a camera that can be trusted, or to advice."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from firstpose import Camera
from firstpose._geometry.lens import ray_through
from firstpose._geometry.lens_layout import make_lens

from .detection import BoardView
from .fitting import FISHEYE_TERMS, PINHOLE_TERMS, LensFit, fit_lens, rms
from .selection import most_varied

LEAST_VIEWS, MOST_VIEWS = 3, 40
_LEAST_VIEWS_FOR = {"k3": 8, "k4": 10, "p1": 10}  # with fewer, these trade off against the principal point
_LEAST_TILT_SPREAD_DEG = 12.0
_MOST_FOCAL_DEVIATION = 0.015
_MOST_CENTRE_DEVIATION = 0.02  # of the focal length: about a degree
_MOST_RMS = 0.0015  # of the diagonal: 1.2 px at 640x480
_TILT_ADVICE = (
    "Take 10 to 20 views with the board close to the camera and tilted 30 to 45 degrees, each a different way"
)


class CalibrationError(ValueError):
    """The views cannot give a trustworthy camera. The message says what to do."""


@dataclass(frozen=True, eq=False)
class Calibration:
    camera: Camera
    deviations: dict[str, float]  # the standard deviation of each fitted intrinsic
    views: list[BoardView]
    residuals_px: list[np.ndarray]
    left_out: dict[str, str]  # a view's name, and why

    @property
    def rms_px(self) -> float:
        return rms(np.concatenate(self.residuals_px))

    @property
    def view_errors_px(self) -> dict[str, float]:
        return {view.name: rms(residuals) for view, residuals in zip(self.views, self.residuals_px, strict=True)}

    @property
    def intrinsics(self) -> dict[str, float]:
        """The value of each fitted intrinsic."""
        camera = self.camera
        terms = dict(zip(FISHEYE_TERMS if camera.fisheye else PINHOLE_TERMS, camera.distortion, strict=True))
        return {name: terms[name] if name in terms else getattr(camera, name) for name in self.deviations}

    @property
    def coverage(self) -> float:
        """The share of the image that the board's corners enclosed in some view."""
        mask = np.zeros((120, 120), np.uint8)
        for view in self.views:
            cv2.fillConvexPoly(mask, cv2.convexHull((view.image_px / view.size * 120).astype(np.int32)), 1)
        return float(mask.mean())

    @property
    def advice(self) -> list[str]:
        """What would make a usable calibration better."""
        few, patchy = len(self.views) < 10, self.coverage < 0.6
        return ["More views would fix the lens better: 10 to 20 are usual."] * few + [
            "The board missed much of the image, where distortion is a guess. Add views near the edges."
        ] * patchy


def solve(views: Sequence[BoardView], fisheye: bool = False, left_out: Mapping[str, str] | None = None) -> Calibration:
    """Calibrate from corners that are already found. `left_out` lists images that gave none."""
    sizes = Counter(view.size for view in views)
    if len(sizes) > 1:
        example = {view.size: view.name for view in views}
        listed = "; ".join(f"{n} of {size[0]}x{size[1]}, such as {example[size]}" for size, n in sizes.most_common())
        raise CalibrationError(f"the images differ in size ({listed}). Use one camera, resolution and orientation")
    kept, reasons = most_varied(views, MOST_VIEWS), dict(left_out or {})
    reasons |= {view.name: "too like another view" for view in views if view not in kept}

    while True:
        fit = _supported_fit(kept, fisheye)
        errors_px = fit.view_errors_px
        worst, typical_px = int(errors_px.argmax()), float(np.median(errors_px))
        if errors_px[worst] <= max(2.5 * typical_px, 0.0005 * math.hypot(*kept[0].size)):
            break
        reasons[kept.pop(worst).name] = f"outlier: {errors_px[worst]:.2f} px against a typical {typical_px:.2f}"

    _check(fit, kept[0].size, fisheye)
    try:
        return Calibration(_camera(fit, kept[0].size, fisheye), fit.deviations, kept, fit.residuals_px, reasons)
    except ValueError as error:
        raise CalibrationError(f"the views give no plausible camera ({error}). {_TILT_ADVICE}") from error


def _supported_fit(views: list[BoardView], fisheye: bool) -> LensFit:
    """The fit whose every added distortion term stands clear of its own uncertainty."""
    if len(views) < LEAST_VIEWS:
        raise CalibrationError(f"too few distinct views of the board: {len(views)}, not {LEAST_VIEWS}. {_TILT_ADVICE}")
    terms: list[str] = []
    best = fit_lens(views, terms, fisheye)
    for added in [["k1"], ["k2"], ["k3"], ["k4"]] if fisheye else [["k1"], ["k2"], ["p1", "p2"], ["k3"]]:
        if len(views) >= _LEAST_VIEWS_FOR.get(added[0], 0) and (fit := fit_lens(views, terms + added, fisheye)):
            is_clear = any(abs(fit.values[term]) > 4 * fit.deviations[term] for term in added)
            if is_clear and (added[0] != "k3" or _reaches_corners(fit, views[0].size, fisheye)):
                best, terms = fit, terms + added
    if best is None:
        raise CalibrationError(f"the views cannot fix the focal length. {_TILT_ADVICE}")
    return best


def _camera(fit: LensFit, size: tuple[int, int], fisheye: bool) -> Camera:
    fx, fy, cx, cy, *distortion = fit.values.values()
    return Camera(*size, fx, fy, cx, cy, tuple(distortion), fisheye)


def _reaches_corners(fit: LensFit, size: tuple[int, int], fisheye: bool) -> bool:
    """High terms can fold the model back on itself beyond where the board went."""
    fx, fy, cx, cy, *distortion = fit.values.values()
    lens = make_lens(fx, fy, cx, cy, tuple(distortion), fisheye)
    return all(math.isfinite(ray_through(lens, float(x), float(y))[0]) for x in (0, size[0]) for y in (0, size[1]))


def _check(fit: LensFit, size: tuple[int, int], fisheye: bool) -> None:
    spread_deg = math.degrees(math.acos(min(1, (fit.normals @ fit.normals.T).min())))
    if spread_deg < _LEAST_TILT_SPREAD_DEG:
        raise CalibrationError(
            f"the board faces the same way in every view (within {spread_deg:.0f} degrees), which cannot fix the "
            f"focal length. {_TILT_ADVICE}"
        )
    if (rms_px := rms(np.concatenate(fit.residuals_px))) > _MOST_RMS * math.hypot(*size):
        raise CalibrationError(
            f"no one lens explains the views (RMS {rms_px:.1f} px). Keep the board flat and sharp, and zoom and focus "
            f"fixed{'' if fisheye else '; for a very wide lens, choose the fisheye model'}"
        )
    focal_px = min(abs(fit.values["fx"]), abs(fit.values["fy"]))
    for what, names, most in (
        ("focal length", "fx fy", _MOST_FOCAL_DEVIATION),
        ("centre", "cx cy", _MOST_CENTRE_DEVIATION),
    ):
        if not (deviation_px := max(fit.deviations[name] for name in names.split())) <= most * focal_px:
            raise CalibrationError(f"the views leave the {what} uncertain by {deviation_px:.0f} px. {_TILT_ADVICE}")
