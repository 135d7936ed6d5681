"""The One Euro filter (Casiez, Roussel and Vogel, CHI 2012) on poses: heavy when still, light when moving."""

import math

import numpy as np

from firstpose._compiling.jit import helper, kernel
from firstpose._compiling.vectors import Vector, added, cross, dot, length, rotated, row, scaled, set_row, unit

# The cutoff at rest, and how it grows with speed: for each rad/s of turning, and each mm/s of moving. They were set
# with benchmarks/tracking.py, for under 0.1 degrees of jitter at rest and about a frame of lag in a quick turn.
_TURNING_HZ = (0.25, 5.2)
_MOVING_HZ = (0.5, 0.04)
_SPEED_CUTOFF_HZ = 1.5

# The filter's state has six rows: the head's three axes in the camera's frame, and then these.
_POSITION, _TURNING_SPEED, _MOVING_SPEED = 3, 4, 5


class PoseFilter:
    """At a strength of 2 the cutoffs are half those at 1, so poses are steadier and lag more."""

    def __init__(self) -> None:
        self._state: np.ndarray | None = None

    def reset(self) -> None:
        self._state = None

    def update(
        self, rotation: np.ndarray, translation_mm: np.ndarray, elapsed_s: float, strength: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The smoothed rotation and translation."""
        if self._state is None:
            self._state = np.vstack([rotation.T, translation_mm, np.zeros((2, 3))]).copy("C")
            return rotation.copy(), translation_mm.copy()
        return filtered(self._state, rotation, translation_mm, elapsed_s, strength)


@kernel
def filtered(
    state: np.ndarray, rotation: np.ndarray, translation_mm: np.ndarray, elapsed_s: float, strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """Move the state towards a measurement. Rotation takes the shortest arc, so no choice of angles enters."""
    twice_sine = (0.0, 0.0, 0.0)  # along the axis of the turn from the state to the measurement
    trace = 0.0
    for axis in range(3):
        measured = rotation[0, axis], rotation[1, axis], rotation[2, axis]
        twice_sine = added(twice_sine, cross(row(state, axis), measured))
        trace += dot(row(state, axis), measured)
    gap_rad = scaled(unit(twice_sine), math.atan2(length(twice_sine), trace - 1))
    gap_mm = added((translation_mm[0], translation_mm[1], translation_mm[2]), scaled(row(state, _POSITION), -1.0))
    turn_rad = _part_to_close(gap_rad, state[_TURNING_SPEED], _TURNING_HZ, elapsed_s, strength)
    move_mm = _part_to_close(gap_mm, state[_MOVING_SPEED], _MOVING_HZ, elapsed_s, strength)

    smooth_rotation = np.empty((3, 3))
    smooth_mm = np.empty(3)
    for axis in range(3):
        set_row(state, axis, rotated(row(state, axis), turn_rad))
        state[_POSITION, axis] += move_mm[axis]
        smooth_mm[axis] = state[_POSITION, axis]
        for index in range(3):
            smooth_rotation[index, axis] = state[axis, index]
    return smooth_rotation, smooth_mm


@helper
def _part_to_close(
    gap: Vector, velocity: np.ndarray, cutoff_hz: tuple[float, float], elapsed_s: float, strength: float
) -> Vector:
    """Update the velocity with the gap to a new measurement, and return the part of that gap to close."""
    for axis in range(3):
        velocity[axis] += _share(_SPEED_CUTOFF_HZ, elapsed_s) * (gap[axis] / elapsed_s - velocity[axis])
    at_rest_hz, hz_per_speed = cutoff_hz
    speed = length((velocity[0], velocity[1], velocity[2]))
    return scaled(gap, _share((at_rest_hz + hz_per_speed * speed) / strength, elapsed_s))


@helper
def _share(cutoff_hz: float, elapsed_s: float) -> float:
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * elapsed_s))
