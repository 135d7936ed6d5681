"""A label: a pose as a picture shows it, which needs no camera."""

import math
from typing import NamedTuple

import numpy as np

from firstpose import Pose
from firstpose._geometry.body import Body
from firstpose._geometry.lens import project
from firstpose._geometry.view import facing_head
from firstpose._search.imaging import Imaging, head_from_pose
from firstpose.errors import InputError


class Label(NamedTuple):
    """A point X appears at `eye_px + px_per_mm * (rotation @ X)[:2]`."""

    rotation: np.ndarray  # relative to the line of sight
    eye_px: np.ndarray  # the origin: between the eyes, or an object's own
    px_per_mm: float

    def pixels(self, points_mm: np.ndarray) -> np.ndarray:
        return self.eye_px + self.px_per_mm * points_mm @ self.rotation[:2].T

    def head(self, lens: np.ndarray, body: Body) -> np.ndarray:
        """The head that looks like this through a lens."""
        x_px, y_px = self.pixels(body.pivot_mm * body.scale)
        head = facing_head(lens, x_px, y_px, self.px_per_mm * body.scale, 0.0)
        if not np.isfinite(head).all():
            raise InputError("the label lies where the camera's lens model has no ray")
        head[:3] = self.rotation.T @ head[:3]
        return head


def label_of_head(head: np.ndarray, lens: np.ndarray, body: Body) -> Label:
    pivot_px = project(lens, tuple(head[3].tolist()))
    facing = facing_head(lens, *pivot_px, 1.0, 0.0)
    rotation, px_per_mm = facing[:3] @ head[:3].T, math.hypot(*facing[3]) / math.hypot(*head[3])
    return Label(rotation, pivot_px - px_per_mm * rotation[:2] @ body.pivot_mm, px_per_mm / body.scale)


def label_of_pose(pose: Pose, imaging: Imaging) -> Label:
    return label_of_head(head_from_pose(pose, imaging), imaging.lens, imaging.body)
