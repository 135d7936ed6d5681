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
    # Each is the quaternion times one of its own components; that of the largest is the best conditioned.
    if xx + yy + zz >= max(xx, yy, zz):
        x, y, z, w = zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz
    elif xx >= max(yy, zz):
        x, y, z, w = 1 + xx - yy - zz, xy + yx, xz + zx, zy - yz
    elif yy >= zz:
        x, y, z, w = xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx
    else:
        x, y, z, w = xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy
    norm = math.copysign(math.hypot(x, y, z, w), w)
    return [x / norm, y / norm, z / norm, w / norm]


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
    u, v = x / sideways, y / sideways
    angle_rad = math.atan2(sideways, z)
    sin, cos = math.sin(angle_rad), math.cos(angle_rad)
    fall = 1 - cos
    rows = (
        (1 - u * u * fall, -u * v * fall, -u * sin),
        (-u * v * fall, 1 - v * v * fall, -v * sin),
        (u * sin, v * sin, cos),
    )
    return np.array(rows)


def angle_between_deg(a: np.ndarray, b: np.ndarray) -> float:
    return math.degrees(math.hypot(*rvec_from_rotation(a.T @ b)))
