"""The stream protocol for one producer, free of sockets."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from firstpose import Estimate, InputError, PoseEstimator, Window
from firstpose.frame import check_size
from firstpose.media.reading.decoding import check_byte_count
from firstpose.server.schema import Command, Configure, Control, Follow, Label
from firstpose.server.settings import Settings
from firstpose.server.wire import OVERVIEW_SIGNATURE, WINDOW_SIGNATURE, split_overview, split_window_message

from .centre import Centre, parse_centre
from .options import SessionOptions
from .tracker import Choices, Frame, Seen, SetCentre, Tracker

STALLED_AFTER_S = 1.0  # without a frame. A webcam in the dark still gives about 5 a second
_NO_LABEL = Label()


class Arrival(NamedTuple):
    """A binary message, unread, with everything that was in force when it came."""

    data: bytes
    number: int
    label: Label
    arrived_s: float  # since the session began
    choices: Choices


class Content(NamedTuple):
    image: np.ndarray | bytes  # raw grey, or an encoded file
    window: Window | None
    timestamp_s: float | None  # the client's own
    overview: np.ndarray | None = None


class _Sighting(NamedTuple):
    face: Estimate
    estimator: PoseEstimator
    seen_s: float


class Session:
    """`track` may run on another thread, one frame at a time. The rest is quick, and runs in order of arrival."""

    def __init__(self, settings: Settings, given: Mapping[str, Any]) -> None:
        self._settings = settings
        self.choices = Choices(SessionOptions.parse({}, settings))
        self._configure(given, None)
        self._tracker = Tracker(self.choices.options)
        self._label = _NO_LABEL
        self._n_frames = 0
        self._start_s = time.monotonic()
        self._sighting: _Sighting | None = None  # the first face of the last frame

    def control(self, message: Control, frame_size: tuple[int, int] | None = None) -> None:
        """A message that raises changes nothing. With a `frame_size`, a camera that cannot suit it is refused."""
        if isinstance(message, Label):
            self._label = message
        elif isinstance(message, Configure):
            self._configure(message.model_extra or {}, frame_size)
        elif isinstance(message, Follow):
            self.choices = self.choices._replace(follow=message)
        else:
            self._command(message)

    def recentre_at_once(self) -> bool:
        """Make the pose now in view the zero. False if there is none."""
        sighting = self._sighting
        if sighting is None or time.monotonic() - sighting.seen_s > STALLED_AFTER_S:
            return False
        centre = Centre.at(sighting.face, sighting.estimator, sighting.face.camera)
        self.choices = self.choices._replace(set_centre=SetCentre(centre), recentre=None)
        return True

    def clear_centre(self) -> None:
        self.choices = self.choices._replace(set_centre=SetCentre(None), recentre=None)

    def accept(self, data: bytes) -> Arrival:
        """Number a frame. Nothing of it is read, since a newer one may replace it."""
        arrival = Arrival(data, self._n_frames, self._label, time.monotonic() - self._start_s, self.choices)
        self._n_frames += 1
        self._label = _NO_LABEL
        return arrival

    def track(self, frame: Frame, choices: Choices) -> Seen:
        seen = self._tracker.update(frame, choices)
        self._sighting = _Sighting(seen.faces[0], choices.options.estimator, time.monotonic()) if seen.faces else None
        return seen

    def _configure(self, given: Mapping[str, Any], frame_size: tuple[int, int] | None) -> None:
        changes = dict(given)
        choices = self.choices
        if "centre" in changes:
            choices = choices._replace(set_centre=SetCentre(parse_centre(changes.pop("centre"))))
        if changes:
            choices = choices._replace(options=choices.options.changed(changes, self._settings))
        if frame_size is not None:
            choices.options.estimator.camera_for(*frame_size)
        self.choices = choices

    def _command(self, command: Command) -> None:
        if command.type == "recentre":
            self.choices = self.choices._replace(recentre=command)
            return
        self.clear_centre()
        if command.type == "reset":
            self.choices = self.choices._replace(reset=command, follow=None)


def content_of(arrival: Arrival) -> Content:
    data = arrival.data
    check_byte_count(len(data))
    options = arrival.choices.options.frames
    timestamp_s = arrival.label.timestamp_s
    if options.raw_size is not None:
        width, height = options.raw_size
        check_size(width, height)
        if len(data) == width * height:
            return Content(np.frombuffer(data, np.uint8).reshape(height, width), None, timestamp_s)
        if not data.startswith((WINDOW_SIGNATURE, OVERVIEW_SIGNATURE)):
            raise InputError(f"a raw grey frame of {width}x{height} has {width * height} bytes, not {len(data)}")
    overview = None
    if data.startswith(OVERVIEW_SIGNATURE):
        overview, data = split_overview(data)
    if data.startswith(WINDOW_SIGNATURE):
        window, own_timestamp_s, image = split_window_message(data)
        return Content(image, window, timestamp_s if own_timestamp_s is None else own_timestamp_s, overview)
    return Content(data, None, timestamp_s)
