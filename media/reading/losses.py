"""Signs, in a container's packets, that some of its data is missing. Demuxers go on without raising an error."""

import math
from collections import deque
from typing import Any

import av

_MATROSKA_OVERHEAD_BYTES = 128  # a cluster's and a block's headers take under 64
_JOIN_PACKETS = 2  # how many packets before a break in a transport stream its flag lands
_LONGEST_JOIN_S = 0.3  # B-frames make times jump by a few frames without any loss


class LossFinder:
    """Is shown every packet in order. `times_s` gathers, on the packets' clock, when the video is damaged."""

    def __init__(self, container_format: str, fps: float) -> None:
        self.times_s: deque[float] = deque()
        self._format = container_format
        self._fps = fps
        self._last_video_s = math.inf
        self._block_start: int | None = None
        self._block_end = 0
        self._has_skipped_bytes = False
        self._break_s: float | None = None  # of a break that may yet prove to be a join
        self._n_packets_since_break = 0

    def see(self, packet: "av.Packet[Any]", time_s: float, is_video: bool) -> None:
        if self._format == "matroska":
            self._count_bytes(packet)
        if not is_video:
            return
        if self._format == "mpegts":
            self._judge_break(packet, time_s)
        elif packet.is_corrupt or (self._has_skipped_bytes and time_s - self._last_video_s > 1.5 / self._fps):
            self.times_s.append(time_s)
        self._last_video_s = time_s
        self._has_skipped_bytes = False

    def finish(self) -> None:
        self._confirm_break()

    def _count_bytes(self, packet: "av.Packet[Any]") -> None:
        if packet.pos is None:
            return
        if packet.pos != self._block_start:  # one block may hold several packets
            if self._block_start is not None and packet.pos - self._block_end > _MATROSKA_OVERHEAD_BYTES:
                self._has_skipped_bytes = True
            self._block_start = self._block_end = packet.pos
        self._block_end += packet.size + sum(extra.data_size for extra in packet.iter_sidedata())  # such as alpha

    def _judge_break(self, packet: "av.Packet[Any]", time_s: float) -> None:
        """A transport stream's counter also breaks where two whole recordings are joined, just before a key frame."""
        if self._break_s is not None:
            self._n_packets_since_break += 1
            if packet.is_keyframe and time_s - self._break_s < _LONGEST_JOIN_S:
                self._break_s = None
            elif packet.is_keyframe or self._n_packets_since_break == _JOIN_PACKETS:
                self._confirm_break()
        if packet.is_corrupt and self._break_s is None:
            self._break_s = time_s
            self._n_packets_since_break = 0

    def _confirm_break(self) -> None:
        if self._break_s is not None:
            self.times_s.append(self._break_s)
        self._break_s = None
