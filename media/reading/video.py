"""Video files and network streams, through PyAV. Damage is read past, and every frame that it cost is marked."""

import errno
import math
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from firstpose.errors import InputError
from firstpose.frame import MAX_PIXELS

from .feed import Feed, Moment, believable_fps
from .losses import LossFinder
from .sound import Sound
from .timeline import Timeline
from .video_pictures import VideoPicture, orientation_of

_NETWORK_TIMEOUT_S = 5.0
_FILE_SCHEMES = "file", "ftp", "http", "https"
_ENDLESS_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "hls", "dash", "sdp", "flv"}  # when they state no length
_INDEXED_FORMATS = {
    "mov",
    "matroska",
    "avi",
    "flv",
}  # they state their length; the others' is a guess from the file's size
_LENGTH_TOLERANCE_S = 0.25  # muxers round the length, and may count the sound's padding
_MAX_READ_FAILURES = 100  # in a row; a demuxer that has lost its place needs a few tries to find the next packet


class Video:
    """An open file or stream.

    `keep_shape` is a calibrated image size: frames of that shape are not stretched, since their camera accounts for
    the pixels' shape. `n_threads` is for the decoder, and 0 means one for each core.
    """

    def __init__(self, source: Path | str, keep_shape: tuple[int, int] | None = None, n_threads: int = 0) -> None:
        self._source = source
        self._keep_shape = keep_shape
        self._container = _opened(source)
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None or self._format == "tty":
            self.close()
            raise InputError(f"cannot open {_label(source)}: it is not a video, or holds none that can be decoded")
        self._stream = stream
        self._decoder = stream.codec_context
        self._decoder.options = {"max_pixels": str(MAX_PIXELS)}
        self._decoder.thread_count = n_threads
        # Each thread that works on a frame of its own adds a frame of delay.
        self._decoder.thread_type = "SLICE" if self.is_live else "AUTO"
        # A container's pixel shape overrides the frames' own, which may change from frame to frame.
        stated_aspect = _ratio(stream.sample_aspect_ratio)
        self._container_aspect = None if stated_aspect == _ratio(self._decoder.sample_aspect_ratio) else stated_aspect

        self.size = self._decoder.width, self._decoder.height
        rates = [stream.average_rate, stream.guessed_rate]
        if stream.start_time is None:  # a raw stream, whose "average" is FFmpeg's default of 25
            rates.reverse()
        self.fps = believable_fps(_ratio(rates[0]) or _ratio(rates[1]) or 0)
        self.problems: list[str] = []
        self._start_s = None if stream.start_time is None else _seconds(stream.start_time, stream)
        self._last_packet_s = -math.inf
        self._sound: Sound | None = None
        self._losses = LossFinder(self._format, self._decoder.name, self.fps)

    @property
    def is_live(self) -> bool:
        """A URL is a file unless its protocol or format is for streams: many files state no length either."""
        if isinstance(self._source, Path) or self._container.duration:
            return False
        is_endless = self._format in _ENDLESS_FORMATS and not self._container.size
        is_playlist = self._format in ("hls", "dash", "sdp")
        return is_endless or is_playlist or urlsplit(self._source).scheme.lower() not in _FILE_SCHEMES

    def feed(self) -> Feed:
        sound_stream = self._container.streams.best("audio")
        if isinstance(sound_stream, av.AudioStream) and sound_stream.codec_context is not None:
            self._sound = Sound(sound_stream, self._start_s or 0.0)
        n_frames = self._stream.frames or round((self._container.duration or 0) / av.time_base * self.fps)
        return Feed(
            self.moments(),
            self.size,
            self.fps,
            n_frames=n_frames or None,
            problems=self.problems,
            sound=self._sound,
            release=self.close,
        )

    def close(self) -> None:
        self._container.close()

    def moments(self) -> Generator[Moment, None, None]:
        # AVI's times are of decoding, and so run ahead of the pictures by the codec's delay.
        timeline = Timeline(self._start_s, self.fps, starts_at_first_frame=self._format == "avi")
        orientation = 0
        for frame in self._frames():
            if frame is None:
                timeline.note_damage()
                continue
            stamp = frame.best_effort_timestamp
            own_s = None if stamp is None else _seconds(stamp, self._stream)
            if self._losses.has_loss_before(own_s):
                timeline.note_damage()
            if frame.key_frame or not orientation:
                orientation = orientation_of(frame)
            yield from timeline.up_to_picture(self._picture(frame, orientation), own_s, frame.key_frame)

        if not orientation:
            raise InputError(f"{_label(self._source)} holds no frame that can be decoded")
        if self._losses.has_loss_before(None):
            timeline.note_damage()
        yield from timeline.up_to_end(self._last_packet_s)
        if timeline.first_damage_s is not None:
            cost = f", and {timeline.n_lost} of its frames cannot be decoded" if timeline.n_lost else ""
            self.problems.insert(0, f"it is damaged at {timeline.first_damage_s:.2f} s{cost}")

    def _frames(self) -> Iterator[av.VideoFrame | None]:
        """The decoded frames in order, and None where the decoder failed or had to invent part of a picture."""
        # A recording of a broadcast begins with packets that lack their key frame, which is no damage.
        has_started = self._format in _INDEXED_FORMATS
        for packet in self._video_packets():
            has_started = has_started or packet is None or packet.is_keyframe
            try:
                frames = self._decoder.decode(packet)
            except av.FFmpegError as error:
                if isinstance(error, MemoryError):
                    raise
                if has_started:
                    yield None
                continue
            for frame in frames:
                yield None if frame.is_corrupt or frame.decode_error_flags else frame

    def _video_packets(self) -> Iterator["av.Packet[Any] | None"]:
        """Ends with the None that empties the decoder."""
        end_s = -math.inf  # of any stream
        for packet in self._packets():
            tick_s = _ratio(packet.time_base) or 0.0
            stamp = packet.dts if packet.pts is None else packet.pts
            time_s = -math.inf if stamp is None else stamp * tick_s
            end_s = max(end_s, time_s + (packet.duration or 0) * tick_s)
            is_video = packet.stream_index == self._stream.index
            self._losses.see(packet, time_s, is_video)
            if is_video:
                if not packet.is_discard:  # as the frames are that an editor has trimmed off
                    self._last_packet_s = time_s if packet.is_keyframe else max(self._last_packet_s, time_s)
                yield packet
            elif self._sound is not None and packet.stream_index == self._sound.stream.index:
                self._sound.add(packet)
        self._losses.finish()
        yield None
        self._check_length(end_s)

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        n_failures = 0
        while True:
            try:
                for packet in self._container.demux():
                    if packet.size:  # an empty one would tell the decoder that the video has ended
                        n_failures = 0
                        yield packet
                return
            except av.FFmpegError as error:
                if error.errno == errno.EIO and isinstance(self._source, str) and not self._container.size:
                    return  # how FFmpeg reports the end of an HTTP answer that states no length
                n_failures += 1
                if not isinstance(error, av.InvalidDataError) or n_failures > _MAX_READ_FAILURES:
                    self.problems.append(f"it could not be read to its end: {error.strerror}")
                    return
                self._losses.note_unreadable_packet()

    def _check_length(self, end_s: float) -> None:
        stated_s = (self._container.duration or 0) / av.time_base
        if self._format == "avi":  # FFmpeg shortens a truncated AVI's length to fit
            stated_s = _seconds(self._stream.frames, self._stream)
        tolerance_s = max(_LENGTH_TOLERANCE_S, 1.5 / self.fps)
        is_stated = self._format in _INDEXED_FORMATS and self._container.duration_estimation_method != "bitrate"
        if is_stated and 0 <= end_s < stated_s - tolerance_s:
            self.problems.append(f"it is cut short: it ends at {end_s:.2f} s of its {stated_s:.2f} s")

    def _picture(self, frame: av.VideoFrame, orientation: int) -> VideoPicture:
        aspect = self._container_aspect or _ratio(self._decoder.sample_aspect_ratio) or 1.0
        if self._keep_shape is not None:
            short, long = sorted(self._keep_shape)
            if short * max(frame.width, frame.height) == long * min(frame.width, frame.height):
                aspect = 1.0
        if frame.width * frame.height * max(aspect, 1 / aspect) > MAX_PIXELS:
            raise InputError(f"{_label(self._source)} is over the limit of {MAX_PIXELS // 10**6} megapixels a frame")
        return VideoPicture(frame, orientation, aspect)

    @property
    def _format(self) -> str:
        return self._container.format.name.split(",")[0]


def _opened(source: Path | str) -> InputContainer:
    try:
        timeout_s = None if isinstance(source, Path) else _NETWORK_TIMEOUT_S
        # Both are for AVI. The times that FFmpeg invents for B-frames are out of order, and unless it reads by the
        # index, frames lost to damage move all later ones earlier.
        return av.open(source, "r", container_options={"fflags": "-genpts+sortdts"}, timeout=timeout_s)
    except av.FFmpegError as error:
        is_unknown = isinstance(error, av.InvalidDataError | av.EOFError)
        cause = "it is not a video, or its recording was never finished" if is_unknown else error.strerror
        raise InputError(f"cannot open {_label(source)}: {cause}") from None


def _label(source: Path | str) -> str:
    return str(source) if isinstance(source, Path) else "the stream"  # a URL may hold a password


def _ratio(rational: "av.AVRational | None") -> float | None:
    """None for the ways in which FFmpeg says "unknown"."""
    if rational is None or rational.numerator <= 0 or rational.denominator <= 0:
        return None
    return rational.numerator / rational.denominator


def _seconds(stamp: int, stream: "av.stream.Stream") -> float:
    return stamp * (_ratio(stream.time_base) or 0.0)
