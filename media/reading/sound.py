"""A file's sound, gathered beside its pictures for a writer that carries it into the drawn video."""

import math
from collections import deque
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av

RATE_HZ = 48000
_LEAD_IN_S = 0.1  # AAC needs a packet or two from before its start
_LEAST_PAUSE_S = 0.05  # a smaller gap is a container's rounding of the times


class Piece(NamedTuple):
    time_s: float
    content: "av.Packet[Any] | av.AudioFrame"


class Sound:
    """AAC, which every browser plays, stays in its packets. Anything else is decoded. Without a listener it is free.

    Times are moved to the clock of the pictures, whose zero is `start_s` on the file's.
    """

    def __init__(self, stream: av.AudioStream, start_s: float) -> None:
        self.stream = stream
        decoder = stream.codec_context
        self.is_aac = decoder.name == "aac" and bool(decoder.extradata)  # few containers take it without that header
        self.layout = "mono" if decoder.layout.nb_channels == 1 else "stereo"
        self._start_s = start_s
        self._last_s = -math.inf
        self._next_sample: int | None = None
        self._queues: list[deque[Piece]] = []
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}

    def listen(self) -> deque[Piece]:
        """A queue that gets every piece from now on."""
        self._queues.append(deque())
        return self._queues[-1]

    def add(self, packet: "av.Packet[Any]") -> None:
        if not self._queues or packet.pts is None or not packet.time_base:
            return
        time_s = float(packet.pts * packet.time_base) - self._start_s
        if time_s <= max(self._last_s, -_LEAD_IN_S):  # a muxer refuses times that run backwards
            return
        self._last_s = time_s
        packet.pts = packet.dts = round(time_s / float(packet.time_base))
        contents = [packet] if self.is_aac else self._decoded(packet, time_s)
        for queue in self._queues:
            queue.extend(Piece(time_s, content) for content in contents)

    def _decoded(self, packet: "av.Packet[Any]", time_s: float) -> list[av.AudioFrame]:
        frames = []
        with suppress(av.FFmpegError):  # damaged sound is left out
            for frame in self.stream.decode(packet):
                kind = frame.format.name, frame.layout.name, frame.sample_rate  # a broadcast changes these as it goes
                if kind not in self._resamplers:
                    self._resamplers = {kind: av.AudioResampler("fltp", self.layout, RATE_HZ)}
                frames += self._resamplers[kind].resample(frame)
        if self._next_sample is None or time_s - self._next_sample / RATE_HZ > _LEAST_PAUSE_S:
            self._next_sample = round(time_s * RATE_HZ)
        for frame in frames:
            frame.time_base = Fraction(1, RATE_HZ)
            frame.pts = self._next_sample
            self._next_sample += frame.samples
        return frames
