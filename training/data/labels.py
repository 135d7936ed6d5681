"""A label: a pose as a picture shows it, which needs no camera."""

import math
from typing import NamedTuple

import numpy as np

from firstpose import Pose
from firstpose._geometry.body import Body
from firstpose._geometry.lens import project, project_points
from firstpose._geometry.view import AXES, PIVOT, facing_head
from firstpose._search.imaging import Imaging, head_from_pose
from firstpose.errors import InputError

from .spreadsheets.decimals import THOUSANDS_ADVICE

SAME_FACE_MM = 70.0  # half a face's width: two faces side by side are farther apart
# Of the model's own millimetres, of which a face is about 150 wide: from 15 pixels to 2.5 times the image.
_LEAST_PX_PER_MM, _LEAST_MM_ACROSS_IMAGE = 0.1, 60.0


class Label(NamedTuple):
    """A point X appears at `eye_px + px_per_mm * (rotation @ X)[:2]`."""

    rotation: np.ndarray  # relative to the line of sight
    eye_px: np.ndarray  # the origin: between the eyes, or an object's own
    px_per_mm: float

    def pixels(self, points_mm: np.ndarray) -> np.ndarray:
        return self.eye_px + self.px_per_mm * points_mm @ self.rotation[:2].T

    def pivot_px(self, body: Body) -> np.ndarray:
        """The pixel of the middle of the face or object."""
        return self.pixels(body.true_pivot_mm)

    def head(self, lens: np.ndarray, body: Body) -> np.ndarray:
        """The head that looks like this through a lens."""
        x_px, y_px = self.pivot_px(body)
        head = facing_head(lens, x_px, y_px, self.px_per_mm * body.scale, 0.0)
        if not np.isfinite(head).all():
            raise InputError("the label lies where the camera's lens model has no ray")
        head[AXES] = self.rotation.T @ head[AXES]
        return head

    def mesh_px(self, lens: np.ndarray, body: Body) -> np.ndarray:
        """Where the mesh appears. A face's label is orthographic, and an object's is a true pose."""
        if body.is_face:
            return self.pixels(body.true_mesh_mm)
        head = self.head(lens, body)
        return project_points(lens, head[AXES].T.copy(), head[PIVOT], body.mesh_mm - body.pivot_mm)[0]


def size_limits_px_per_mm(body: Body, size_px: tuple[int, int]) -> tuple[float, float]:
    """The least and the most that a label's `px_per_mm` can be in an image of this size."""
    return _LEAST_PX_PER_MM / body.scale, max(size_px) / _LEAST_MM_ACROSS_IMAGE / body.scale


def check_label(label: Label, body: Body, size_px: tuple[int, int]) -> None:
    """Refuses a label that training could not use."""
    width, height = size_px
    pivot_px = label.pivot_px(body)
    if (pivot_px < 0).any() or (pivot_px > size_px).any():
        is_far_out = np.abs(pivot_px).max() > max(1000, 3 * max(size_px))
        advice = f"; {THOUSANDS_ADVICE}" if is_far_out else ""
        raise InputError(f"its label lies outside the {width}x{height} image{advice}")
    least, most = size_limits_px_per_mm(body, size_px)
    if not least < label.px_per_mm < most:
        raise InputError(f"px_per_mm={label.px_per_mm:g} makes its label a speck, or far larger than the image")


def label_of_head(head: np.ndarray, lens: np.ndarray, body: Body) -> Label:
    pivot_px = project(lens, tuple(head[PIVOT].tolist()))
    facing = facing_head(lens, *pivot_px, 1.0, 0.0)
    rotation = facing[AXES] @ head[AXES].T
    px_per_mm = math.hypot(*facing[PIVOT]) / math.hypot(*head[PIVOT])
    return Label(rotation, pivot_px - px_per_mm * rotation[:2] @ body.pivot_mm, px_per_mm / body.scale)


def label_of_pose(pose: Pose, imaging: Imaging) -> Label:
    return label_of_head(head_from_pose(pose, imaging), imaging.lens, imaging.body)
