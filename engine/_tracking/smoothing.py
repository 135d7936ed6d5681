"""The One Euro filter (Casiez, Roussel and Vogel, CHI 2012) on poses: heavy when still, light when moving."""

import math

import numpy as np

from firstpose._compiling.jit import helper, kernel
from firstpose._compiling.vectors import Vector, cross, dot, length, rotated, row, scaled, set_row, unit
from firstpose.pose import Pose

_SPEED_CUTOFF_HZ = 1.5
# The cutoff at rest, and how it grows with speed: in rad/s for turning, and mm/s for moving.
_TURNING_HZ, _MOVING_HZ = (0.25, 5.2), (0.5, 0.04)


class PoseFilter:
    def __init__(self) -> None:
        self._velocities = np.zeros((2, 3))
        self._last: Pose | None = None
        self._last_s = 0.0

    def update(self, pose: Pose, timestamp_s: float) -> Pose:
        """Time that stands still or runs backwards, as after a seek, restarts the filter."""
        placed, last, elapsed_s = (pose.rotation, pose.translation_mm), self._last, float(timestamp_s - self._last_s)
        if last is not None and 1e-6 < elapsed_s < 1e6:
            placed = filtered(last.rotation, last.translation_mm, *placed, self._velocities, elapsed_s)
        self._last = Pose(*placed, pose.confidence, pose.error_mm, pose.face_id, pose, pose.imaging, pose.sampled)
        self._last_s = timestamp_s
        return self._last


@kernel
def filtered(
    last_rotation: np.ndarray,
    last_mm: np.ndarray,
    rotation: np.ndarray,
    translation_mm: np.ndarray,
    velocities: np.ndarray,
    elapsed_s: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Rotation moves along the shortest arc, so no choice of angles enters."""
    old, new, axes, moved_mm = last_rotation.T, rotation.T, np.empty((3, 3)), np.empty(3)
    x = y = z = trace = 0.0
    for axis in range(3):
        dx, dy, dz = cross(row(old, axis), row(new, axis))
        x, y, z, trace = x + dx, y + dy, z + dz, trace + dot(row(old, axis), row(new, axis))
    gap_rad = scaled(unit((x, y, z)), math.atan2(length((x, y, z)), trace - 1))
    turn = _closed(gap_rad, velocities, 0, _TURNING_HZ, elapsed_s)
    gap_mm = translation_mm[0] - last_mm[0], translation_mm[1] - last_mm[1], translation_mm[2] - last_mm[2]
    move_mm = _closed(gap_mm, velocities, 1, _MOVING_HZ, elapsed_s)
    for axis in range(3):
        set_row(axes.T, axis, rotated(row(old, axis), turn))
        moved_mm[axis] = last_mm[axis] + move_mm[axis]
    return axes, moved_mm


@helper
def _closed(gap: Vector, velocities: np.ndarray, channel: int, hz: tuple[float, float], elapsed_s: float) -> Vector:
    """The part of the gap to a new measurement to close."""
    for axis in range(3):
        velocities[channel, axis] += _share(_SPEED_CUTOFF_HZ, elapsed_s) * (
            gap[axis] / elapsed_s - velocities[channel, axis]
        )
    return scaled(gap, _share(hz[0] + hz[1] * length(row(velocities, channel)), elapsed_s))


@helper
def _share(cutoff_hz: float, elapsed_s: float) -> float:
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * elapsed_s))
