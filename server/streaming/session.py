"""The stream protocol for one client, free of sockets."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firstpose import Pose, PoseEstimator, Stream
from firstpose.errors import InputError
from firstpose.frame import check_size
from firstpose.media.exports.results import FrameResult, frame_result
from firstpose.media.reading.decoding import Photo, check_byte_count
from firstpose.server.metrics import Metrics
from firstpose.server.schema import CONTROL, Configure, Label, StreamOptions

_MAX_CONTROL_CHARACTERS = 2**14
_TRACKER_OPTIONS = {"camera", "fov_deg", "eye_distance_mm", "mirrored", "max_faces", "smooth"}
_NO_LABEL = Label()
_MOST_QUICK_PIXELS = 1280 * 720


@dataclass
class _Tracker:
    estimator: PoseEstimator
    stream: Stream
    centre: Pose | None = None
    recentre_from: int | None = None  # the first frame that may become the centre


class Job(NamedTuple):
    """A frame, with everything that was in force when it arrived."""

    number: int
    id: int | str | None
    timestamp_s: float
    image: Photo | np.ndarray
    options: StreamOptions
    tracker: _Tracker

    @property
    def n_pixels(self) -> int:
        return self.image.n_pixels if isinstance(self.image, Photo) else self.image.size

    @property
    def is_quick(self) -> bool:
        """Whether it takes so little time that passing it to another thread would add much to that."""
        return self.n_pixels <= _MOST_QUICK_PIXELS and (
            isinstance(self.image, np.ndarray) or self.image.decodes_quickly
        )


class FrameError(ValueError):
    def __init__(self, cause: ValueError, number: int, frame_id: int | str | None) -> None:
        super().__init__(cause)
        self.fields = {"frame": number} | ({} if frame_id is None else {"id": frame_id})


class Session:
    """`control` and `accept` are quick and run in arrival order; `process` may run on a worker, one job at a time."""

    def __init__(self, defaults: PoseEstimator, options: StreamOptions, metrics: Metrics) -> None:
        self._defaults, self._options, self._metrics = defaults, options, metrics
        self._tracker = self._new_tracker(options)
        self._label, self._n_frames, self._start_s = _NO_LABEL, 0, time.monotonic()

    def control(self, text: str) -> None:
        """A message that raises ValueError changes nothing."""
        if len(text) > _MAX_CONTROL_CHARACTERS:
            raise InputError("a text message is a short JSON control message; send frames as binary")
        message = CONTROL.validate_json(text)
        if isinstance(message, Label):
            self._label = message
        elif isinstance(message, Configure):
            options = message.over(self._options)
            if any(getattr(options, name) != getattr(self._options, name) for name in _TRACKER_OPTIONS):
                self._tracker = self._new_tracker(options)
            self._options = options
        elif message.type == "recentre":
            self._tracker.recentre_from = self._n_frames
        else:
            self._tracker = self._new_tracker(self._options)

    def accept(self, data: bytes) -> Job:
        number, label = self._n_frames, self._label
        self._n_frames, self._label = number + 1, _NO_LABEL
        try:
            image = _raw_frame(data, *self._options.raw_size) if self._options.raw_size else Photo(data)
        except ValueError as error:
            raise FrameError(error, number, label.id) from error
        timestamp_s = time.monotonic() - self._start_s if label.timestamp_s is None else label.timestamp_s
        return Job(number, label.id, timestamp_s, image, self._options, self._tracker)

    def process(self, job: Job, n_dropped: int) -> FrameResult:
        tracker, options, start_s = job.tracker, job.options, time.perf_counter()
        frame = job.image.decode() if isinstance(job.image, Photo) else job.image
        decoded_s = time.perf_counter()
        poses = tracker.stream.update_all(frame, job.timestamp_s)
        end_s = time.perf_counter()
        self._metrics.record("stream", len(poses), decoded_s - start_s, end_s - decoded_s)

        camera = tracker.estimator.camera_for(frame.shape[1], frame.shape[0])
        if poses and tracker.recentre_from is not None and job.number >= tracker.recentre_from:
            tracker.centre, tracker.recentre_from = poses[0], None
        result = frame_result(
            poses,
            tracker.stream,
            camera,
            job.number,
            n_dropped,
            job.timestamp_s,
            landmarks=options.landmarks,
            covariance=options.covariance,
            centre=tracker.centre,
        )
        result["processing_ms"] = round(1000 * (end_s - start_s), 3)
        if job.id is not None:
            result["id"] = job.id
        return result

    def _new_tracker(self, options: StreamOptions) -> _Tracker:
        estimator = options.applied_to(self._defaults)
        return _Tracker(estimator, estimator.stream(smooth=options.smooth, max_faces=options.max_faces))


def _raw_frame(data: bytes, width: int, height: int) -> np.ndarray:
    check_size(width, height)
    check_byte_count(len(data))
    if len(data) != width * height:
        raise InputError(f"a raw grey frame of {width}x{height} has {width * height} bytes, not {len(data)}")
    return np.frombuffer(data, np.uint8).reshape(height, width)
