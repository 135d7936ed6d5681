"""A stream's options, from the flat names of a query or a `configure` message."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from pydantic import TypeAdapter

from firstpose import InputError, PoseEstimator, StreamOptions
from firstpose.media.exports.results import camera_used
from firstpose.server.schema import OPTICS, FrameOptions, from_text
from firstpose.server.settings import Settings

MAX_FACES = 16  # each costs every other stream its time

_TRACKING = TypeAdapter(StreamOptions)
_TRACKING_NAMES = {field.name for field in fields(StreamOptions)}
_CLEARED_BY_NULL = {field.name for field in fields(StreamOptions) if field.default is None}


@dataclass(frozen=True)
class SessionOptions:
    given: Mapping[str, Any]  # as the client wrote them
    frames: FrameOptions
    tracking: StreamOptions
    estimator: PoseEstimator

    @classmethod
    def parse(cls, given: Mapping[str, Any], settings: Settings) -> "SessionOptions":
        """Null gives an option the server's own value, except that it lifts a region or a greatest distance."""
        frames: dict[str, Any] = {}
        tracking = asdict(settings.stream_options)
        for name, value in given.items():
            if name in _TRACKING_NAMES:
                if value is not None or name in _CLEARED_BY_NULL:
                    tracking[name] = _nested(name, value)
            elif value is not None or name not in FrameOptions.model_fields:
                frames[name] = value
        frame_options = FrameOptions.model_validate(frames)
        stream_options = _TRACKING.validate_python(tracking)
        most_faces = max(MAX_FACES, settings.stream_options.max_faces)
        if stream_options.max_faces > most_faces:
            raise InputError(f"max_faces is at most {most_faces} on a stream")
        return cls(given, frame_options, stream_options, frame_options.applied_to(settings.estimator))

    def changed(self, changes: Mapping[str, Any], settings: Settings) -> "SessionOptions":
        given = dict(self.given)
        if changes.get("camera") is not None or changes.get("fov_deg") is not None:  # either replaces the other
            given |= {"camera": None, "fov_deg": None}
        return self.parse(given | dict(changes), settings)

    def optics(self) -> dict[str, Any]:
        """The options that decide what pose a picture stands for. Tracking cannot go on across a change in them."""
        return {name: getattr(self.estimator, name) for name in OPTICS}

    def described(self) -> dict[str, Any]:
        """Everything that decides which poses a stream gives, in the form that `configure` takes."""
        camera = self.estimator.camera
        return self.optics() | {"camera": None if camera is None else camera_used(camera)} | asdict(self.tracking)


def _nested(name: str, value: Any) -> Any:
    """A query gives a list, or null, as JSON text."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "null")):
        return value
    try:
        return from_text(value)
    except ValueError as error:
        raise InputError(f"{name} is not JSON: {error}") from error
