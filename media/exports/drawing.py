"""Poses drawn on frames."""

import cv2
import numpy as np

from firstpose import Estimate, Pose
from firstpose.errors import InputError

from .results import AXES_MM

_AXIS_COLOURS = (70, 70, 255), (90, 220, 90), (255, 160, 60)
_MESH_COLOUR = (255, 245, 200)
_SUBPIXEL_BITS = 4


def draw_pose(frame: np.ndarray, pose: Pose) -> None:
    """Draw on a BGR frame the visible side of the mesh, and the axes: x red, y green, the nose's direction blue."""
    if not isinstance(pose, Estimate):
        raise InputError("only an estimated pose can be drawn")
    corners_mm = (pose.mesh_mm @ pose.rotation.T + pose.translation_mm)[pose.imaging.body.triangles]
    normals = np.cross(corners_mm[:, 1] - corners_mm[:, 0], corners_mm[:, 2] - corners_mm[:, 0])
    visible = pose.imaging.body.triangles[(normals * corners_mm[:, 0]).sum(1) < 0]

    bounds_px = np.append(pose.landmarks.min(0) - 2, pose.landmarks.max(0) + 3)
    left, top, right, bottom = np.clip(bounds_px, 0, frame.shape[1::-1] * 2).astype(int)
    weight = max(1, round((bottom - top) / 400))
    window = frame[top:bottom, left:right]
    if window.size:
        lined = window.copy()
        outlines = list(_fixed(pose.landmarks[visible] - (left, top)))
        cv2.polylines(lined, outlines, True, _MESH_COLOUR, weight, cv2.LINE_AA, _SUBPIXEL_BITS)
        share = min(0.45, 0.1 + (bottom - top) / 800)  # a small face would vanish under its mesh
        window[:] = cv2.addWeighted(window, 1 - share, lined, share, 0)
    origin, *tips = _fixed(pose.project(AXES_MM)).tolist()
    for tip, colour in zip(tips, _AXIS_COLOURS, strict=True):
        cv2.line(frame, origin, tip, colour, 2 * weight, cv2.LINE_AA, _SUBPIXEL_BITS)


def _fixed(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels.clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).astype(np.int32)
