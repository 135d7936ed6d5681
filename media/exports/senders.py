"""Sending results to games and avatar programs over UDP."""

import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from firstpose.errors import InputError

from . import opentrack, vmc
from .results import Face, FrameResult

NECK_PIVOT_MM = 100.0  # as opentrack's own neural-net tracker


@dataclass(frozen=True)
class SenderOptions:
    """Addresses are HOST or HOST:PORT. `pivot_mm` is how far behind the eyes the point lies whose position is sent."""

    opentrack: str | None = None
    vmc: str | None = None
    pivot_mm: float = NECK_PIVOT_MM

    def __post_init__(self) -> None:
        if not 0 <= self.pivot_mm <= 500:
            raise InputError(f"the pivot must be from 0 to 500 mm behind the eyes, not {self.pivot_mm}")

    def __bool__(self) -> bool:
        return bool(self.opentrack or self.vmc)


class _Receiver(NamedTuple):
    family: socket.AddressFamily
    address: Any
    packet_for: Callable[[FrameResult], bytes | None]


class Senders:
    """Sends each result to every program that the options name, and never waits for one."""

    def __init__(self, options: SenderOptions) -> None:
        self._bystanders: set[int | None] = set()
        self._receivers = []
        if options.opentrack:
            found = _resolved("opentrack", options.opentrack, opentrack.DEFAULT_PORT)
            self._receivers.append(_Receiver(*found, opentrack.OpentrackEncoder(options.pivot_mm).packet))
        if options.vmc:
            found = _resolved("a VMC receiver", options.vmc, vmc.DEFAULT_PORT)
            self._receivers.append(_Receiver(*found, vmc.VmcEncoder(options.pivot_mm).packet))
        self._sockets = [socket.socket(receiver.family, socket.SOCK_DGRAM) for receiver in self._receivers]
        for sending in self._sockets:
            sending.setblocking(False)

    def send(self, result: FrameResult) -> None:
        result = {**result, "faces": self._player_in(result)}
        for receiver, sending in zip(self._receivers, self._sockets, strict=True):
            packet = receiver.packet_for(result)
            if packet is not None:
                with suppress(OSError):  # the program may not be running yet
                    sending.sendto(packet, receiver.address)

    def _player_in(self, result: FrameResult) -> list[Face]:
        """The pinned face, or else the first. Someone who was beside the player does not take over in their absence."""
        faces = result["faces"]
        if "pinned_id" in result:
            return [face for face in faces if face["id"] == result["pinned_id"]]
        player = [face for face in faces if face.get("id") not in self._bystanders][:1]
        self._bystanders = {face.get("id") for face in faces} - {face.get("id") for face in player}
        return player

    def close(self) -> None:
        for sending in self._sockets:
            sending.close()


def _resolved(program: str, address: str, default_port: int) -> tuple[socket.AddressFamily, Any]:
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or parts.hostname.isdigit():
            raise InputError("there is no host")
        found = socket.getaddrinfo(parts.hostname, parts.port or default_port, type=socket.SOCK_DGRAM)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot send to {program} at {address!r}: {error}. Write HOST:PORT") from error
    # "localhost" may resolve to ::1 first, where these programs do not listen.
    family, _, _, _, resolved = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, resolved
