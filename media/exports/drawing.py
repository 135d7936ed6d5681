"""Poses drawn on frames: on BGR images, or straight on a video's planes, which saves converting them twice."""

from typing import NamedTuple

import cv2
import numpy as np

from firstpose import Estimate, InputError

from .results import AXES_MM

Colour = tuple[int, ...]
_SUBPIXEL_BITS = 4
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class _Palette(NamedTuple):
    axes: tuple[Colour, Colour, Colour]
    mesh: Colour
    text: Colour
    behind_text: Colour


_BGR = _Palette(((70, 70, 255), (90, 220, 90), (255, 160, 60)), (255, 245, 200), (255, 255, 255), (0, 0, 0))
# The same colours in each plane, by BT.601 with limited range.
_Y = _Palette(((124,), (159,), (137,)), (216,), (235,), (16,))
_U = _Palette(((101,), (90,), (185,)), (139,), (128,), (128,))
_V = _Palette(((209,), (80,), (77,)), (108,), (128,), (128,))


def draw_pose(frame: np.ndarray, pose: Estimate, label: bool = False) -> None:
    """Draw the visible side of the mesh, and the axes: x red, y green, and the nose's direction blue.

    Parameters
    ----------
    frame : ndarray
        The BGR frame that the pose was found in. It is changed in place.
    pose : Estimate
    label : bool
        Also write the face's id, and its yaw, pitch and roll.

    Examples
    --------
    >>> from firstpose import PoseEstimator
    >>> from firstpose.media import SAMPLE_PHOTO, read_photo
    >>> frame = read_photo(SAMPLE_PHOTO).decode(colour=True)
    >>> draw_pose(frame, PoseEstimator().estimate(frame))
    """
    if not isinstance(pose, Estimate):
        raise InputError("only an estimated pose can be drawn")
    _draw_mesh(frame, pose, 1.0, _BGR)
    _draw_axes(frame, pose.project(AXES_MM), 2 * _line_weight(pose.box_px), _BGR)
    if label:
        _draw_label(frame, pose, 1.0, _BGR)


def draw_pose_on_planes(y: np.ndarray, u: np.ndarray, v: np.ndarray, pose: Estimate) -> None:
    """As `draw_pose` with a label. The planes may show the frame at any scale. Only the axes need colour."""
    scale = y.shape[1] / pose.camera.width
    axes_px = pose.project(AXES_MM)
    weight = _line_weight(pose.box_px * scale)
    _draw_mesh(y, pose, scale, _Y)
    _draw_axes(y, _scaled(axes_px, scale), 2 * weight, _Y)
    _draw_axes(u, _scaled(axes_px, scale / 2), weight, _U)
    _draw_axes(v, _scaled(axes_px, scale / 2), weight, _V)
    _draw_label(y, pose, scale, _Y)


def _draw_mesh(image: np.ndarray, pose: Estimate, scale: float, palette: _Palette) -> None:
    pixels = _scaled(pose.landmarks, scale)
    height, width = image.shape[:2]
    left, top = np.clip(pixels.min(0) - 2, 0, (width, height)).astype(int)
    right, bottom = np.clip(pixels.max(0) + 3, 0, (width, height)).astype(int)
    window = image[top:bottom, left:right]
    if not window.size:
        return
    lined = window.copy()
    lines = _fixed(pixels - (left, top))[_visible_edges(pose)]
    cv2.polylines(
        lined, list(lines), False, palette.mesh, _line_weight(pose.box_px * scale), cv2.LINE_AA, _SUBPIXEL_BITS
    )
    opacity = min(0.6, 0.15 + (bottom - top) / 600)  # a small face would vanish under its mesh
    window[:] = cv2.addWeighted(window, 1 - opacity, lined, opacity, 0)


def _visible_edges(pose: Estimate) -> np.ndarray:
    """Pairs of vertices, of the triangles that face the camera. An edge that two of them share is given once."""
    triangles = pose.imaging.body.triangles
    vertices_mm = pose.mesh_mm @ pose.rotation.T + pose.translation_mm
    first, second, third = vertices_mm[triangles.T]
    visible = triangles[(np.cross(second - first, third - first) * first).sum(1) < 0].astype(np.int64)
    following = np.roll(visible, 1, axis=1)
    keys = np.unique(np.minimum(visible, following) * len(vertices_mm) + np.maximum(visible, following))
    return np.column_stack(np.divmod(keys, len(vertices_mm)))


def _draw_axes(image: np.ndarray, axes_px: np.ndarray, weight: int, palette: _Palette) -> None:
    origin, *tips = _fixed(axes_px).tolist()
    for tip, colour in zip(tips, palette.axes, strict=True):
        cv2.line(image, origin, tip, colour, weight, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_label(image: np.ndarray, pose: Estimate, scale: float, palette: _Palette) -> None:
    """Under the face, and moved as far as it must be to stay in the picture."""
    yaw_deg, pitch_deg, roll_deg = pose.angles_deg
    text = f"yaw {yaw_deg:+z.0f}  pitch {pitch_deg:+z.0f}  roll {roll_deg:+z.0f}"
    if pose.face_id is not None:
        text = f"id {pose.face_id}  {text}"
    height, width = image.shape[:2]
    font_scale = max(0.4, min(height, width) / 1200)
    (text_width, text_height), margin = cv2.getTextSize(text, _FONT, font_scale, 1)
    box_left, _, box_right, box_bottom = pose.box_px * scale
    left = int(max(0, min((box_left + box_right - text_width) / 2, width - text_width)))
    baseline = int(max(text_height, min(box_bottom + 2 * text_height, height - margin)))
    corners = (left - margin, baseline - text_height - margin), (left + text_width + margin, baseline + margin)
    cv2.rectangle(image, *corners, palette.behind_text, cv2.FILLED)
    cv2.putText(image, text, (left, baseline), _FONT, font_scale, palette.text, 1, cv2.LINE_AA)


def _line_weight(box_px: np.ndarray) -> int:
    return int(min(max(1, round((box_px[3] - box_px[1]) / 400)), 32))


def _scaled(pixels: np.ndarray, scale: float) -> np.ndarray:
    return (pixels + 0.5) * scale - 0.5


def _fixed(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels.clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).astype(np.int32)
