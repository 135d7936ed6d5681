"""What a model fits, and how a fitted head becomes a true pose.

Labels are scaled orthographic, so the trees find the pose that a distant camera would need to see this picture.
Up close the near cheek is magnified, and that head is too near and too turned. `Body.perspective` takes this out.
"""

import math
from typing import NamedTuple

import numpy as np

from firstpose._compiling.jit import kernel
from firstpose._compiling.vectors import combined, length, row, set_row

from .view import PIVOT, X_AXIS, Y_AXIS, Z_AXIS, Head, take_step, view_of

N_EVEN_TERMS, N_TERMS = 5, 8
_CROP_MM = 300.0  # a head that seems nearer than this is usually a cropped photo, so the correction fades out


class Body(NamedTuple):
    """The face, or a rigid object brought to a face's size. Kernels know only that size."""

    mesh_mm: np.ndarray
    triangles: np.ndarray
    pivot_mm: np.ndarray
    perspective: np.ndarray  # (6, terms): times `view_terms`, over the distance, the step to the true pose
    scale: float  # true millimetres for each of the model's
    is_face: bool

    @property
    def true_mesh_mm(self) -> np.ndarray:
        return self.mesh_mm * self.scale

    @property
    def true_pivot_mm(self) -> np.ndarray:
        return self.pivot_mm * self.scale


@kernel
def view_terms(yaw_rad: float, pitch_rad: float) -> np.ndarray:
    """Smooth functions of the view: first those that are even in yaw, then the odd ones."""
    side, front, up = math.sin(yaw_rad), math.cos(yaw_rad), math.sin(pitch_rad)
    return np.array((1.0, up, up * up, side * side, side * side * up, side, side * front, side * up))


@kernel
def perspective_step(perspective: np.ndarray, head: Head) -> np.ndarray:
    view = view_of(head)
    terms = view_terms(view.yaw_rad, view.pitch_rad)
    distance_mm = length(view.pivot_mm)
    step = np.zeros(6)
    nearness_per_mm = distance_mm**3 / (distance_mm**4 + _CROP_MM**4)
    for index in range(6):
        for term in range(N_TERMS):
            step[index] += perspective[index, term] * terms[term] * nearness_per_mm
    return step


@kernel
def true_placement(
    perspective: np.ndarray, pivot_mm: np.ndarray, scale: float, head: Head
) -> tuple[np.ndarray, np.ndarray]:
    """The rotation and translation of a fitted head."""
    true = head.copy()
    take_step(true, view_of(head), perspective_step(perspective, head))
    arm_mm = combined((pivot_mm[0], pivot_mm[1], pivot_mm[2]), row(true, X_AXIS), row(true, Y_AXIS), row(true, Z_AXIS))
    rotation = np.empty((3, 3))
    translation_mm = np.empty(3)
    for axis in range(3):
        set_row(rotation, axis, (true[X_AXIS, axis], true[Y_AXIS, axis], true[Z_AXIS, axis]))
        translation_mm[axis] = (true[PIVOT, axis] - arm_mm[axis]) * scale
    return rotation, translation_mm


def apparent_head(body: Body, scale: float, rotation: np.ndarray, translation_mm: np.ndarray) -> Head:
    """The inverse of `true_placement`, by fixed-point iteration."""
    true = np.vstack([rotation.T, translation_mm / scale + rotation @ body.pivot_mm]).copy("C")
    head = true
    for _ in range(3):
        step = perspective_step(body.perspective, head)
        head = true.copy()
        take_step(head, view_of(true), -step)
    return head
