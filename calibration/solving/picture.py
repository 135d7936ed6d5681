"""A picture of where a calibration has evidence, and how well it fits there."""

import cv2
import numpy as np

from .result import Calibration

_WIDTH_PX = 900
_EXAGGERATION = 30


def coverage_picture(calibration: Calibration) -> np.ndarray:
    """BGR: the darker the blue, the more views covered a place. Each corner has its residual as a line."""
    camera = calibration.camera
    zoom = _WIDTH_PX / max(camera.width, camera.height)
    counts = np.zeros((round(camera.height * zoom), round(camera.width * zoom)))
    for view in calibration.views:
        hull = cv2.convexHull(np.rint(view.image_px * zoom).astype(np.int32))
        counts += cv2.fillConvexPoly(np.zeros(counts.shape, np.uint8), hull, 1)
    depth = np.where(counts > 0, 0.2 + 0.8 * counts / counts.max(), 0)[..., None]
    picture = np.pad((250 - depth * (20, 75, 140)).astype(np.uint8), ((0, 36), (0, 0), (0, 0)), constant_values=255)

    for view, residuals_px in zip(calibration.views, calibration.residuals_px, strict=True):
        ends = np.stack([view.image_px, view.image_px + _EXAGGERATION * residuals_px], axis=1)
        for start, end in np.rint(ends * zoom).astype(int).tolist():
            cv2.line(picture, start, end, (50, 50, 210), 1, cv2.LINE_AA)
            cv2.circle(picture, start, 2, (70, 45, 30), -1, cv2.LINE_AA)
    caption = f"{calibration.coverage:.0%} covered, RMS {calibration.rms_px:.2f} px, residuals drawn x{_EXAGGERATION}"
    cv2.putText(picture, caption, (10, len(picture) - 12), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (40, 40, 40), 1, cv2.LINE_AA)
    return picture
