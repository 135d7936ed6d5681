"""The One Euro filter (Casiez, Roussel and Vogel, CHI 2012) on poses: heavy when still, light when moving."""

import math
from dataclasses import replace

import numpy as np

from .pose import Pose
from .rotations import rotation_from_rvec, rvec_from_rotation

_SPEED_CUTOFF_HZ = 1.5


class _Channel:
    """Decides how much of the gap to a new measurement to close."""

    def __init__(self, resting_cutoff_hz: float, hz_per_speed: float) -> None:
        self.resting_cutoff_hz, self.hz_per_speed = resting_cutoff_hz, hz_per_speed
        self.velocity = np.zeros(3)

    def advance(self, gap: np.ndarray, elapsed_s: float) -> np.ndarray:
        self.velocity += _share(_SPEED_CUTOFF_HZ, elapsed_s) * (gap / elapsed_s - self.velocity)
        return gap * _share(self.resting_cutoff_hz + self.hz_per_speed * math.hypot(*self.velocity), elapsed_s)


def _share(cutoff_hz: float, elapsed_s: float) -> float:
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * elapsed_s))


class PoseFilter:
    """Rotation moves along the shortest arc, so no choice of angles enters."""

    def __init__(self) -> None:
        self._turning, self._moving = _Channel(0.25, 5.2), _Channel(0.5, 0.04)  # speeds in rad/s and mm/s
        self._last: Pose | None = None
        self._last_s = 0.0

    def update(self, pose: Pose, timestamp_s: float) -> Pose:
        """Time that stands still or runs backwards, as after a seek, restarts the filter."""
        rotation, translation_mm, last = pose.rotation, pose.translation_mm, self._last
        elapsed_s = timestamp_s - self._last_s
        if last is not None and 1e-6 < elapsed_s < 1e6:
            turn = self._turning.advance(rvec_from_rotation(rotation @ last.rotation.T), elapsed_s)
            rotation = rotation_from_rvec(turn) @ last.rotation
            translation_mm = last.translation_mm + self._moving.advance(translation_mm - last.translation_mm, elapsed_s)
        self._last, self._last_s = (
            replace(pose, rotation=rotation, translation_mm=translation_mm, raw=pose),
            timestamp_s,
        )
        return self._last
