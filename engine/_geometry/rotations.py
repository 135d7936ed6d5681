"""Conversions between a rotation matrix and its other forms."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike


def rotation_from_rvec(rvec: ArrayLike) -> np.ndarray:
    return cv2.Rodrigues(np.asarray(rvec, float).reshape(3))[0]


def rvec_from_rotation(rotation: np.ndarray) -> np.ndarray:
    """Through the quaternion, since OpenCV's own conversion rounds angles below 1e-5 to zero."""
    *axis, cos_half = quaternion_from_rotation(rotation)
    sin_half = math.hypot(*axis)
    return np.array(axis) * (2 * math.atan2(sin_half, cos_half) / sin_half if sin_half else 0.0)


def quaternion_from_rotation(rotation: np.ndarray) -> list[float]:
    """(x, y, z, w), with w never negative."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    # Each row is the quaternion times one of its own components; the largest is the best conditioned.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    diagonal = rows[0][0], rows[1][1], rows[2][2], rows[3][3]
    best = rows[diagonal.index(max(diagonal))]
    norm = math.copysign(math.hypot(*best), best[3])
    return [value / norm for value in best]


def rotation_from_angles(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """Ry(yaw) Rx(-pitch) Rz(roll)."""
    about_x, about_y, about_z = map(rotation_from_rvec, np.diag(np.radians([-pitch_deg, yaw_deg, roll_deg])))
    return about_y @ about_x @ about_z


def angles_from_rotation(rotation: np.ndarray) -> tuple[float, float, float]:
    """Yaw, pitch and roll in degrees. Looking straight up or down, roll is zero and yaw takes the whole turn."""
    (xx, _, xz), (yx, yy, yz), (zx, _, zz) = rotation.tolist()
    level = math.hypot(yx, yy)
    yaw, roll = (math.atan2(xz, zz), math.atan2(yx, yy)) if level > 1e-9 else (math.atan2(-zx, xx), 0.0)
    return math.degrees(yaw), math.degrees(math.atan2(yz, level)), math.degrees(roll)


def turn_to_face(point: np.ndarray) -> np.ndarray:
    """The shortest rotation that brings a point onto the positive z axis."""
    x, y, z = point.tolist()
    sideways = math.hypot(x, y)
    if sideways == 0:
        return np.eye(3)
    angle_per_length = math.atan2(sideways, z) / sideways
    return rotation_from_rvec((y * angle_per_length, -x * angle_per_length, 0.0))


def angle_between_deg(a: np.ndarray, b: np.ndarray) -> float:
    return math.degrees(math.hypot(*rvec_from_rotation(a.T @ b)))
