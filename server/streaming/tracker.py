"""An engine's stream, steered by what its client has chosen."""

from typing import NamedTuple, cast

import numpy as np

from firstpose import Camera, Estimate, Pose, Stream, Window
from firstpose.media.exports.results import frame_result
from firstpose.server.schema import Command, Follow
from firstpose.server.wire import StreamResult, WantedWindow, wanted_window

from .centre import Centre
from .options import SessionOptions


class SetCentre(NamedTuple):
    centre: Centre | None


class Choices(NamedTuple):
    """The options, and the newest command of each kind.

    Each frame carries the choices of its arrival, and the tracker obeys a command that is another object than the one
    it last saw. So a dropped frame loses no command, none acts early, and threads share nothing that changes.
    """

    options: SessionOptions
    reset: Command | None = None
    follow: Follow | None = None
    set_centre: SetCentre | None = None
    recentre: Command | None = None


class Frame(NamedTuple):
    image: np.ndarray
    window: Window | None  # the part of the whole frame that the image shows
    number: int
    timestamp_s: float
    n_dropped: int
    is_capture_time: bool = True  # or else the timestamp is only the arrival, which a client reading a file hurries
    overview: np.ndarray | None = None


class Seen(NamedTuple):
    faces: list[Estimate]
    result: StreamResult


class Tracker:
    """It may run on any thread, one frame at a time."""

    def __init__(self, options: SessionOptions) -> None:
        self._obeyed = Choices(options)
        self._stream: Stream = options.estimator.stream(options.tracking)
        self._pin_px: tuple[float, float] | None = None  # as the client gave it, until a face is found there
        self._pinned_face: Estimate | None = None
        self._centre: Centre | None = None
        self._is_centre_new = False
        self._centre_pose: tuple[Camera, Pose] | None = None  # the centre for the camera in use

    def update(self, frame: Frame, choices: Choices) -> Seen:
        if frame.window is None:
            height, width = frame.image.shape[:2]
        else:
            width, height = frame.window.frame_width, frame.window.frame_height
        options = choices.options
        camera = options.estimator.camera_for(width, height)
        wants_recentre = choices.recentre is not None and choices.recentre is not self._obeyed.recentre
        if choices is not self._obeyed:
            self._obey(choices)

        captured_s = frame.timestamp_s if frame.is_capture_time else None
        faces = self._stream.update_all(frame.image, captured_s, window=frame.window)
        if frame.overview is not None:
            self._stream.glance(frame.overview)
        pinned_id = self._stream.pinned_id
        if pinned_id is not None:
            self._pinned_face = next((face for face in faces if face.face_id == pinned_id), self._pinned_face)
        if wants_recentre and faces:
            self._set_centre(Centre.at(faces[0], options.estimator, camera))

        plain_result = frame_result(
            faces,
            self._stream,
            camera,
            frame.number,
            frame.n_dropped,
            frame.timestamp_s,
            landmarks=options.frames.landmarks,
            covariance=options.frames.covariance,
            centre=self._centre_for(camera),
        )
        result = cast(StreamResult, plain_result)
        if options.frames.windows:
            result["next_window"] = self._next_window()
        if self._stream.is_pinned:
            result["is_pinned"] = True
            result["pinned_id"] = pinned_id
        if self._stream.timestamp_warning is not None:
            result["warning"] = self._stream.timestamp_warning
        if wants_recentre:
            result["recentre"] = "done" if faces else "no_face"
        if self._is_centre_new:
            result["centre"] = None if self._centre is None else self._centre.model_dump(mode="json")
            self._is_centre_new = False
        return Seen(faces, result)

    def _next_window(self) -> WantedWindow | None:
        window = self._stream.next_window
        if window is None:
            return None
        wanted, overview_size = wanted_window(window), self._stream.next_overview_size
        if overview_size is not None:
            wanted["overview_px"] = list(overview_size)
        return wanted

    def _obey(self, choices: Choices) -> None:
        obeyed = self._obeyed
        self._obeyed = choices
        is_reset = choices.reset is not obeyed.reset
        if is_reset:
            self._pin_px = self._pinned_face = None
        if is_reset or choices.options.optics() != obeyed.options.optics():
            self._restart(choices.options)
        elif choices.options.tracking != obeyed.options.tracking:
            self._stream.options = choices.options.tracking
        if choices.follow is not None and choices.follow is not obeyed.follow:
            self._pin_px = choices.follow.point_px
            self._pinned_face = None
            self._stream.follow(self._pin_px)
        if choices.set_centre is not None and choices.set_centre is not obeyed.set_centre:
            self._set_centre(choices.set_centre.centre)

    def _restart(self, options: SessionOptions) -> None:
        self._stream = options.estimator.stream(options.tracking)
        self._centre_pose = None
        if self._pinned_face is not None:
            left, top, right, bottom = self._pinned_face.box_px
            self._pin_px = ((left + right) / 2, (top + bottom) / 2)
        if self._pin_px is not None:
            self._stream.follow(self._pin_px)

    def _set_centre(self, centre: Centre | None) -> None:
        if centre != self._centre:
            self._centre = centre
            self._centre_pose = None
            self._is_centre_new = True

    def _centre_for(self, camera: Camera) -> Pose | None:
        if self._centre is None:
            return None
        if self._centre_pose is None or self._centre_pose[0] is not camera:
            self._centre_pose = (camera, self._centre.as_seen_by(self._obeyed.options.estimator, camera))
        return self._centre_pose[1]
