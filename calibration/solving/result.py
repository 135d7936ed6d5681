"""A finished calibration, and what would make it better."""

from dataclasses import dataclass

import cv2
import numpy as np

from firstpose import Camera
from firstpose.calibration.boards import Board
from firstpose.calibration.views import BoardView

from .fitting import rms
from .lens_models import Fisheye, Pinhole

_MASK_SIDE_PX = 120


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera with the evidence for it.

    Attributes
    ----------
    camera : Camera
    deviations : dict of str to float
        The standard deviation of each fitted intrinsic: fx, fy, cx, cy and the distortion terms that were kept.
    views : list of BoardView
        The views that were used, without their misplaced corners.
    residuals_px : list of ndarray
        For each view, where its corners were seen less where the camera puts them.
    left_out : dict of str to str
        The name of each picture that was not used, and why.
    bow_mm : float
        How far the board was from flat, from its lowest corner to its highest. It scales with `square_mm`.
    advice : list of str
        What would make this usable calibration better.
    board : Board or None
        The board that was found; None if the corners were given.
    """

    camera: Camera
    deviations: dict[str, float]
    views: list[BoardView]
    residuals_px: list[np.ndarray]
    left_out: dict[str, str]
    bow_mm: float
    advice: list[str]
    board: Board | None = None

    @property
    def rms_px(self) -> float:
        """The root mean square length of the residuals."""
        return rms(np.concatenate(self.residuals_px))

    @property
    def view_errors_px(self) -> dict[str, float]:
        """`rms_px` for each view, by name."""
        return {view.name: rms(residuals) for view, residuals in zip(self.views, self.residuals_px, strict=True)}

    @property
    def intrinsics(self) -> dict[str, float]:
        """The value of each fitted intrinsic."""
        camera = self.camera
        names = Fisheye.names if camera.fisheye else Pinhole.names
        values = dict(zip(names, (camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion), strict=True))
        return {name: values[name] for name in self.deviations}

    @property
    def coverage(self) -> float:
        """The share of the image that the board's corners enclosed in some view."""
        return coverage_of(self.views)


def coverage_of(views: list[BoardView]) -> float:
    mask = np.zeros((_MASK_SIDE_PX, _MASK_SIDE_PX), np.uint8)
    for view in views:
        cv2.fillConvexPoly(mask, cv2.convexHull((view.image_px / view.size * _MASK_SIDE_PX).astype(np.int32)), 1)
    return float(mask.mean())
