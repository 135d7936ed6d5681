"""Poses for avatar programs, in the Virtual Motion Capture protocol (https://protocol.vmc.info).

Unity's axes are left-handed, and an avatar has x to its right, y up and z to its front. Each is the opposite of our
head's axis, so positions change sign and quaternions stay as they are.
"""

import numpy as np
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import build_msg

from .results import FrameResult, joint_mm

DEFAULT_PORT = 39539

# A bone's position is from its parent, here the neck. Most receivers ignore it; for the rest, zeros would sink the head
# into the shoulders. This is about an adult's.
_HEAD_FROM_NECK_M = 0.0, 0.08, 0.0
_NO_ROTATION = 0.0, 0.0, 0.0, 1.0


class VmcEncoder:
    """Makes a bundle for each result's first face: the head's bone turns, and the root carries the movement."""

    def __init__(self, pivot_mm: float) -> None:
        self._pivot_mm = pivot_mm
        self._first_mm: np.ndarray | None = None

    def packet(self, result: FrameResult) -> bytes:
        """Without a face the bundle has no bones, so the avatar holds still, and the receiver knows we are there."""
        messages: list[tuple[str, list[str | float]]] = [
            ("/VMC/Ext/OK", [1]),  # "the model is loaded"
            ("/VMC/Ext/T", [float(result["timestamp_s"])]),
        ]
        for face in result["faces"][:1]:
            placement = face.get("recentred", face)
            if self._first_mm is None:
                self._first_mm = joint_mm(face, self._pivot_mm)
            rest_mm = np.array([0, 0, self._pivot_mm]) if "recentred" in face else self._first_mm
            moved_m = (rest_mm - joint_mm(placement, self._pivot_mm)) / 1000
            messages.append(("/VMC/Ext/Root/Pos", ["root", *moved_m.tolist(), *_NO_ROTATION]))
            messages.append(("/VMC/Ext/Bone/Pos", ["Head", *_HEAD_FROM_NECK_M, *placement["quaternion_xyzw"]]))
        bundle = OscBundleBuilder(IMMEDIATELY)
        for address, arguments in messages:
            bundle.add_content(build_msg(address, arguments))
        return bundle.build().dgram
