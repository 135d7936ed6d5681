"""The pose as kernels hold it, and the virtual camera that looks straight at it.

A *head* is a 4x3 array: the head's x, y and z axes in the camera's frame, then the position of its pivot in mm.
A *view* looks along the ray to the pivot, turned so that the head is upright, and perhaps mirrored.
Everything learned lives in that view, so one model serves every camera, place in the frame, roll and side.

A *step* is a change of pose in a view, as six comparable millimetres: a rotation vector times `LEVER_MM`,
a sideways and a downward shift, and the log of the growth in apparent size times `LEVER_MM`.
"""

import math
from typing import NamedTuple

import numpy as np

from firstpose._compiling.jit import helper, kernel
from firstpose._compiling.vectors import Vector, combined, cross, dot, length, rotated, row, scaled, set_row, unit

from .lens import project, ray_through

Head = np.ndarray  # (4, 3) float64, with these rows:
X_AXIS, Y_AXIS, Z_AXIS, PIVOT = range(4)
AXES = slice(X_AXIS, PIVOT)

PIVOT_MM = (0.0, 28.0, 12.0)  # in the head frame, amid the face, where turning moves the features least
LEVER_MM = 50.0  # the typical distance of a face point from the pivot
MIRROR_SIGNS = np.array([1.0, -1, -1, -1, 1, 1])  # a step in the mirrored view, from one in the plain view


class View(NamedTuple):
    right: Vector
    down: Vector
    forward: Vector
    pivot_mm: Vector
    yaw_rad: float  # of the head in this view, so mirroring negates it
    pitch_rad: float


def pixel_of(head: Head, lens: np.ndarray) -> tuple[float, float]:
    """Where the middle of the face appears."""
    return project(lens, tuple(head[PIVOT].tolist()))


def distance_mm(head: Head) -> float:
    return math.hypot(*head[PIVOT].tolist())


@kernel
def view_of(head: Head) -> View:
    pivot = row(head, PIVOT)
    forward = unit(pivot)
    right = unit(cross(row(head, Y_AXIS), forward))
    down = cross(forward, right)
    yaw = math.atan2(dot(right, row(head, Z_AXIS)), dot(right, row(head, X_AXIS)))
    pitch = math.atan2(-dot(forward, row(head, Y_AXIS)), dot(down, row(head, Y_AXIS)))
    return View(right, down, forward, pivot, yaw, pitch)


@kernel
def mirrored_view(view: View) -> View:
    return View(scaled(view.right, -1.0), view.down, view.forward, view.pivot_mm, -view.yaw_rad, view.pitch_rad)


@kernel
def mirrored_step(step: np.ndarray) -> np.ndarray:
    """The same move as the mirrored view sees it. Values after the step's six are kept."""
    mirrored = step.copy()
    for index in range(len(MIRROR_SIGNS)):
        mirrored[index] *= MIRROR_SIGNS[index]
    return mirrored


@helper
def in_view_mm(point_mm: Vector, yaw_rad: float, pitch_rad: float) -> tuple[float, float]:
    """Where a point, given in the head's axes from the pivot, appears in an upright view."""
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    depth = cos * point_mm[2] - sin * point_mm[0]
    return cos * point_mm[0] + sin * point_mm[2], math.cos(pitch_rad) * point_mm[1] + math.sin(pitch_rad) * depth


@helper
def on_view_plane(view: View, x_mm: float, y_mm: float) -> Vector:
    return combined((1.0, x_mm, y_mm), view.pivot_mm, view.right, view.down)


@kernel
def take_step(head: Head, view: View, step: np.ndarray) -> None:
    """Move the head by a step in an unmirrored view."""
    rvec = scaled(combined((step[0], step[1], step[2]), view.right, view.down, view.forward), 1 / LEVER_MM)
    for axis in range(3):
        set_row(head, axis, rotated(row(head, axis), rvec))
    new_distance_mm = length(view.pivot_mm) * math.exp(-step[5] / LEVER_MM)
    set_row(head, PIVOT, scaled(unit(on_view_plane(view, step[3], step[4])), new_distance_mm))


@kernel
def facing_head(lens: np.ndarray, x_px: float, y_px: float, px_per_mm: float, roll_rad: float) -> Head:
    """A head that faces the camera, with its pivot at a pixel and the given size and roll in the image."""
    cos, sin = px_per_mm * math.cos(roll_rad), px_per_mm * math.sin(roll_rad)
    ray = ray_through(lens, x_px, y_px)
    beside = cross(ray_through(lens, x_px + cos, y_px + sin), ray)
    below = cross(ray_through(lens, x_px - sin, y_px + cos), ray)
    head = np.empty((4, 3))
    set_row(head, X_AXIS, unit(below))
    set_row(head, Y_AXIS, cross(ray, unit(below)))
    set_row(head, Z_AXIS, ray)
    set_row(head, PIVOT, scaled(ray, 1 / math.sqrt(length(beside) * length(below))))
    return head
