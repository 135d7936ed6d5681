"""One run of OpenCV's Zhang solver with a given set of distortion terms, and the uncertainty of its answer."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from .detection import BoardView

PINHOLE_TERMS, FISHEYE_TERMS = ("k1", "k2", "p1", "p2", "k3"), ("k1", "k2", "k3", "k4")
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-10)
_LEAST_NOISE_PX = 0.05  # no detector is better, however well a few corners happen to fit


class LensFit(NamedTuple):
    values: dict[str, float]  # fx, fy, cx, cy and every distortion term; those not fitted are zero
    deviations: dict[str, float]  # of those fitted
    residuals_px: list[np.ndarray]
    normals: np.ndarray  # of the board in each view

    @property
    def view_errors_px(self) -> np.ndarray:
        return np.array([rms(residuals) for residuals in self.residuals_px])


def rms(residuals_px: np.ndarray) -> float:
    return float(np.sqrt((residuals_px**2).sum(1).mean()))


def fit_lens(views: Sequence[BoardView], terms: Sequence[str], fisheye: bool) -> LensFit | None:
    """None where the solver breaks down, as it does on degenerate views."""
    boards = [np.pad(view.board_mm.astype(float), ((0, 0), (0, 1))) for view in views]
    all_terms = FISHEYE_TERMS if fisheye else PINHOLE_TERMS
    try:
        matrix, distortion, rvecs, tvecs = (_solve_fisheye if fisheye else _solve_pinhole)(boards, views, terms)
    except cv2.error:
        return None

    names = ["fx", "fy", "cx", "cy", *all_terms]
    free = [index for index, name in enumerate(names) if index < 4 or name in terms]
    information, residuals_px = np.zeros((len(free), len(free))), []
    for board, view, rvec, tvec in zip(boards, views, rvecs, tvecs, strict=True):
        if fisheye:
            projected, jacobian = cv2.fisheye.projectPoints(board[None], rvec, tvec, matrix, distortion)
            of_lens, of_pose = jacobian[:, free], jacobian[:, 8:14]
        else:
            projected, jacobian = cv2.projectPoints(board, rvec, tvec, matrix, distortion)
            of_lens, of_pose = jacobian[:, 6:][:, free], jacobian[:, :6]
        if not np.isfinite(jacobian).all():
            return None
        residuals_px.append(view.image_px - projected.reshape(-1, 2))
        # Only what the board's own unknown pose cannot explain is information about the lens.
        unexplained = of_lens - of_pose @ np.linalg.lstsq(of_pose, of_lens)[0]
        information += unexplained.T @ unexplained

    flat = np.concatenate(residuals_px).ravel()
    variance = max(flat @ flat / max(1, len(flat) - 6 * len(views) - len(free)), _LEAST_NOISE_PX**2)
    units = np.sqrt(np.diag(information)) + 1e-12
    inverse = np.linalg.inv(information / np.outer(units, units) + 1e-14 * np.eye(len(free)))
    deviations = np.sqrt(variance * np.abs(np.diag(inverse))) / units
    values = [*matrix[(0, 1, 0, 1), (0, 1, 2, 2)].tolist(), *distortion.ravel().tolist()]
    normals = np.array([cv2.Rodrigues(rvec)[0][:, 2] for rvec in rvecs])
    return LensFit(
        dict(zip(names, values, strict=True)),
        {names[index]: deviation for index, deviation in zip(free, deviations.tolist(), strict=True)},
        residuals_px,
        normals * np.sign(normals[:, 2:]),
    )


def _solve_pinhole(boards: list[np.ndarray], views: Sequence[BoardView], terms: Sequence[str]) -> tuple:
    fixed = {"k1": cv2.CALIB_FIX_K1, "k2": cv2.CALIB_FIX_K2, "k3": cv2.CALIB_FIX_K3, "p1": cv2.CALIB_ZERO_TANGENT_DIST}
    flags = sum(flag for term, flag in fixed.items() if term not in terms)
    points = [board.astype(np.float32) for board in boards], [view.image_px.astype(np.float32) for view in views]
    return cv2.calibrateCamera(*points, views[0].size, np.eye(3), np.zeros(5), flags=flags, criteria=_CRITERIA)[1:]


def _solve_fisheye(boards: list[np.ndarray], views: Sequence[BoardView], terms: Sequence[str]) -> tuple:
    names = ["RECOMPUTE_EXTRINSIC", "FIX_SKEW", *(f"FIX_{term.upper()}" for term in FISHEYE_TERMS if term not in terms)]
    flags = sum(getattr(cv2.fisheye, f"CALIB_{name}") for name in names)
    points = [board[None] for board in boards], [view.image_px[None] for view in views]
    return cv2.fisheye.calibrate(*points, views[0].size, np.eye(3), np.zeros(4), flags=flags, criteria=_CRITERIA)[1:]
