"""Poses for opentrack's "UDP over network" input."""

import contextlib
import socket
import struct
from urllib.parse import urlsplit

from firstpose.errors import InputError

from .results import FrameResult, Placement

DEFAULT_PORT = 4242


def packet(placement: Placement) -> bytes:
    """x, y, z in centimetres with y up, then yaw, pitch and roll in degrees."""
    x_mm, y_mm, z_mm = placement["translation_mm"]
    angles_deg = placement["yaw_deg"], placement["pitch_deg"], placement["roll_deg"]
    return struct.pack("<6d", x_mm / 10, -y_mm / 10, z_mm / 10, *angles_deg)


class OpentrackSender:
    """Sends each result's first face. The protocol cannot say "lost", so then nothing is sent."""

    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(f"//{address}")
            if not parts.hostname or parts.hostname.isdigit():
                raise InputError("there is no host")
            found = socket.getaddrinfo(parts.hostname, parts.port or DEFAULT_PORT, type=socket.SOCK_DGRAM)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot send to opentrack at {address!r}: {error}. Write HOST:PORT") from error
        chosen = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        self._socket, self._address = socket.socket(chosen[0], socket.SOCK_DGRAM), chosen[4]
        self._socket.setblocking(False)

    def send(self, result: FrameResult) -> None:
        for face in result["faces"][:1]:
            with contextlib.suppress(OSError):  # opentrack may not be running yet
                self._socket.sendto(packet(face.get("recentred", face)), self._address)

    def close(self) -> None:
        self._socket.close()
