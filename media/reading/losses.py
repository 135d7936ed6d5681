"""Signs, in a container's packets, that some of its data is missing. FFmpeg often goes on without an error."""

import heapq
import math
from collections import deque
from typing import Any

import av

_PACKED_FORMATS = "matroska", "flv"  # their packets follow each other with only a header between
_HEADER_BYTES = 128  # those headers take under 64
_A_FRAME_FOR_EACH_PACKET = "h264", "hevc"  # other codecs have packets that rightly show nothing
_JOIN_PACKETS = 2  # how many packets before a break in a transport stream its flag lands
MORE_THAN_A_FIELD = 0.75  # of a frame; interlaced video may have a packet for each half


class LossFinder:
    """Is shown every packet in order, and then asked about every frame. Times are on the packets' clock."""

    def __init__(self, container_format: str, codec: str, fps: float) -> None:
        self._format = container_format
        self._fps = fps
        self._damage_times_s: deque[float] = deque()

        self._expects_every_frame = codec in _A_FRAME_FOR_EACH_PACKET and container_format != "avi"
        self._awaited_times_s: list[float] = []  # a heap, of the packets whose frames have not yet come
        self._last_frame_s = math.inf

        self._latest_s = -math.inf  # of the video's packets, which B-frames put out of order
        self._block_start: int | None = None
        self._block_end = 0
        self._has_skipped_bytes = False

        self._break_s: float | None = None  # of a break that may yet prove to be a join
        self._n_packets_since_break = 0

    def see(self, packet: "av.Packet[Any]", time_s: float, is_video: bool) -> None:
        if self._format in _PACKED_FORMATS:
            self._count_bytes(packet)
        if not is_video:
            return
        if self._latest_s == -math.inf:  # tags and attachments may lie among the first packets
            self._has_skipped_bytes = False
        if self._expects_every_frame and not packet.is_discard and math.isfinite(time_s):
            heapq.heappush(self._awaited_times_s, time_s)
        # A reader that has lost its place skips ahead, which leaves a gap in both the bytes and the times.
        is_after_gap = time_s - self._latest_s > 1.5 / self._fps
        is_in_step = time_s > self._latest_s and not is_after_gap
        if self._format == "mpegts":
            self._judge_break(packet, time_s, is_after_gap)
        elif packet.is_corrupt or (self._has_skipped_bytes and not is_in_step):
            self._damage_times_s.append(time_s)
        self._latest_s = time_s if packet.is_keyframe else max(self._latest_s, time_s)
        self._has_skipped_bytes = False

    def note_unreadable_packet(self) -> None:
        self._damage_times_s.append(-math.inf)

    def finish(self) -> None:
        self._confirm_break()

    def has_loss_before(self, frame_s: float | None) -> bool:
        """Each loss is told once. Without a time, any that is known counts."""
        has_loss = False
        while self._damage_times_s and (frame_s is None or self._damage_times_s[0] <= frame_s):
            self._damage_times_s.popleft()
            has_loss = True
        if frame_s is None:
            return has_loss
        margin_s = MORE_THAN_A_FIELD / self._fps
        while self._awaited_times_s and self._awaited_times_s[0] <= frame_s:
            packet_s = heapq.heappop(self._awaited_times_s)
            if self._last_frame_s + margin_s < packet_s < frame_s - margin_s:  # the decoder dropped it
                has_loss = True
        self._last_frame_s = frame_s
        return has_loss

    def _count_bytes(self, packet: "av.Packet[Any]") -> None:
        if packet.pos is None:
            return
        if packet.pos != self._block_start:  # one block may hold several packets
            if self._block_start is not None and packet.pos - self._block_end > _HEADER_BYTES:
                self._has_skipped_bytes = True
            self._block_start = self._block_end = packet.pos
        self._block_end += packet.size + sum(extra.data_size for extra in packet.iter_sidedata())  # such as alpha

    def _judge_break(self, packet: "av.Packet[Any]", time_s: float, is_after_gap: bool) -> None:
        """A transport stream's counter also breaks where two whole recordings are joined, just before a key frame."""
        if self._break_s is not None:
            self._n_packets_since_break += 1
            if packet.is_keyframe and not is_after_gap:
                self._break_s = None
            elif packet.is_keyframe or self._n_packets_since_break == _JOIN_PACKETS:
                self._confirm_break()
        if packet.is_corrupt and self._break_s is None:
            self._break_s = time_s
            self._n_packets_since_break = 0

    def _confirm_break(self) -> None:
        if self._break_s is not None:
            self._damage_times_s.append(self._break_s)
        self._break_s = None
