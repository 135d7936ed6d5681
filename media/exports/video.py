"""The drawn video: H.264 that browsers play, with the source's timing, shape and sound."""

from collections import deque
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from firstpose.media.reading.feed import Feed, Planes
from firstpose.media.reading.sound import RATE_HZ, Piece
from firstpose.media.reading.video_pictures import array_of
from firstpose.media.tracking import Tracked

from .drawing import draw_pose_on_planes

ENCODER_OPTIONS = {"preset": "veryfast", "crf": "21"}  # a preview, where time counts for more than size
_CLOCK_HZ = 90000  # MPEG's, which holds the usual frame rates exactly
_BLACK = 16, 128, 128

_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
# A live recording is written in pieces of a second, so that it plays even if the process is killed.
_LIVE_MP4_OPTIONS = {"movflags": "hybrid_fragmented", "frag_duration": "1000000", "flush_packets": "1"}
_LIVE_OPTIONS = {
    "mp4": _LIVE_MP4_OPTIONS,
    "mov": _LIVE_MP4_OPTIONS,
    "matroska": {"cluster_time_limit": "1000", "flush_packets": "1"},
    "avi": {"flush_packets": "1"},
}
_FILE_OPTIONS = {"mp4": {"movflags": "faststart"}, "mov": {"movflags": "faststart"}}


class VideoWriter:
    """It has the first picture's size. A later one of another shape is fitted between black bars."""

    def __init__(self, path: Path, feed: Feed, n_threads: int = 0) -> None:
        self._feed = feed
        self._n_threads = n_threads
        self._format = _FORMATS[path.suffix.lower()]
        options = _LIVE_OPTIONS[self._format] if feed.is_live else _FILE_OPTIONS.get(self._format, {})
        self._container = av.open(path, "w", self._format, container_options=options)
        self._rate = Fraction(feed.fps).limit_denominator(1001)
        # AVI has no timestamps, only a slot for each tick of its clock.
        self._tick_s = 1 / self._rate if self._format == "avi" else Fraction(1, _CLOCK_HZ)
        self._frame_ticks = max(1, round(1 / (self._rate * self._tick_s)))
        self._stream: av.VideoStream | None = None
        self._sound_stream: av.AudioStream | None = None
        self._sound: deque[Piece] = deque() if feed.sound is None else feed.sound.listen()
        self._start_s = 0.0
        self._last_tick = -1

    def write(self, tracked: Tracked) -> None:
        """A lost frame is left out, so the one before it stays on the screen."""
        if tracked.picture is None:
            return
        planes = tracked.picture.planes()
        if self._stream is None:
            self._start_s = tracked.result["timestamp_s"] if self._feed.is_live else 0.0
            self._stream = self._started(planes)
        time_s = tracked.result["timestamp_s"] - self._start_s
        tick = round(time_s / self._tick_s)
        if tick <= self._last_tick:
            return
        frame = av.VideoFrame(self._stream.codec_context.width, self._stream.codec_context.height, "yuv420p")
        canvas = _pasted(planes, frame)
        for pose in tracked.poses:
            draw_pose_on_planes(canvas[0], canvas[1], canvas[2], pose)
        frame.pts = self._last_tick = tick
        frame.time_base = self._tick_s
        self._mux(self._stream.encode(frame))
        self._write_sound_until(time_s)

    def close(self) -> None:
        with self._container:
            if self._stream is None:
                return
            self._mux(self._stream.encode(None))
            self._write_sound_until(float((self._last_tick + self._frame_ticks) * self._tick_s))
            if self._sound_stream is not None and self._feed.sound is not None and not self._feed.sound.is_aac:
                self._container.mux(self._sound_stream.encode(None))

    def _started(self, planes: Planes) -> av.VideoStream:
        options = dict(ENCODER_OPTIONS)
        if self._feed.is_live:
            options["tune"] = "zerolatency"  # frames held back in the encoder would be lost in a crash
        if self._feed.is_live or self._format == "avi":
            options["bf"] = "0"
        stream = self._container.add_stream("libx264", self._rate, options)
        encoder = stream.codec_context
        height, width = planes.y.shape
        encoder.width = max(2, width - width % 2)  # chroma at half the size needs even sides
        encoder.height = max(2, height - height % 2)
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = stream.time_base = self._tick_s
        encoder.thread_count = self._n_threads
        encoder.thread_type = "SLICE" if self._feed.is_live else "FRAME"
        for tag, value in planes.colour_tags.items():
            setattr(encoder, tag, value)
        sound = self._feed.sound
        if sound is not None and sound.is_aac:
            self._sound_stream = self._container.add_stream_from_template(sound.stream)
        elif sound is not None:
            self._sound_stream = self._container.add_stream("aac", RATE_HZ, layout=sound.layout)
        return stream

    def _write_sound_until(self, end_s: float) -> None:
        while self._sound_stream is not None and self._sound and self._sound[0].time_s < end_s:
            content = self._sound.popleft().content
            if isinstance(content, av.AudioFrame):
                self._container.mux(self._sound_stream.encode(content))
            else:
                content.stream = self._sound_stream
                self._container.mux(content)

    def _mux(self, packets: "list[av.Packet[Any]]") -> None:
        for packet in packets:
            packet.duration = packet.duration or self._frame_ticks  # or players would not show the last frame
            self._container.mux(packet)


def _pasted(planes: Planes, frame: av.VideoFrame) -> list[np.ndarray]:
    """Copy a picture into the middle of a frame, as large as it fits, and return each plane's part that it fills."""
    height, width = planes.y.shape
    is_same_size = 0 <= width - frame.width <= 1 and 0 <= height - frame.height <= 1
    scale = min(frame.width / width, frame.height / height)
    half_width = frame.width // 2 if is_same_size else max(1, int(width * scale / 2))
    half_height = frame.height // 2 if is_same_size else max(1, int(height * scale / 2))
    half_left = (frame.width // 2 - half_width) // 2
    half_top = (frame.height // 2 - half_height) // 2

    parts = []
    for source, plane, black, step in zip(planes[:3], frame.planes, _BLACK, (2, 1, 1), strict=True):
        whole = array_of(plane)
        part = whole[step * half_top :, step * half_left :][: step * half_height, : step * half_width]
        if is_same_size and source.shape[0] >= part.shape[0] and source.shape[1] >= part.shape[1]:
            part[:] = source[: part.shape[0], : part.shape[1]]
        else:
            whole[:] = black
            part[:] = cv2.resize(source, (part.shape[1], part.shape[0]), interpolation=cv2.INTER_AREA)
        parts.append(part)
    return parts
