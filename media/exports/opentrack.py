"""Poses for opentrack's "UDP over network" input."""

import struct

import numpy as np

from .results import FrameResult, Placement, joint_mm

DEFAULT_PORT = 4242


class OpentrackEncoder:
    """Makes the packet for each result's first face.

    opentrack subtracts the first packet that it gets from all later ones. So once we have a centre of our own, the
    movement from it is added to our first packet: opentrack then shows zero at our centre, and nothing jumps.
    """

    def __init__(self, pivot_mm: float) -> None:
        self._pivot_mm = pivot_mm
        self._first: np.ndarray | None = None

    def packet(self, result: FrameResult) -> bytes | None:
        """The protocol cannot say "lost", so then there is none."""
        if not result["faces"]:
            return None
        face = result["faces"][0]
        values = _values(face, joint_mm(face, self._pivot_mm))
        if self._first is None:
            self._first = values
        if "recentred" in face:
            moved_mm = joint_mm(face["recentred"], self._pivot_mm) - (0, 0, self._pivot_mm)
            values = self._first + _values(face["recentred"], moved_mm)
        return struct.pack("<6d", *values)


def _values(placement: Placement, position_mm: np.ndarray) -> np.ndarray:
    """x, y, z in centimetres with y up, then yaw, pitch and roll in degrees."""
    position_cm = position_mm * (0.1, -0.1, 0.1)
    return np.array([*position_cm, placement["yaw_deg"], placement["pitch_deg"], placement["roll_deg"]])
