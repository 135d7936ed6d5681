"""What the two clients say on a stream, and what they remember of it. It is free of sockets."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypedDict

import cv2
import numpy as np
from numpy.typing import ArrayLike

from firstpose import Camera, InputError, Pose, Window
from firstpose.frame import checked_frame
from firstpose.media.exports.results import placement_of
from firstpose.options import checked_numbers
from firstpose.server import wire
from firstpose.server.wire import StreamResult

from .reaching import Address, ServerError

Image = bytes | np.ndarray  # an encoded file, or a frame


class Options(TypedDict, total=False):
    """As in the protocol. `guess`, `box_px` and `preview` are for photos; those after them are for streams."""

    camera: Camera | None
    fov_deg: float | None
    eye_distance_mm: float
    mirrored: bool
    rotate: int
    max_faces: int
    landmarks: bool
    covariance: bool
    guess: Pose
    box_px: ArrayLike
    preview: bool
    smooth: bool | float
    region_px: ArrayLike | None
    max_distance_mm: float | None
    min_confidence: float
    windows: bool
    name: str


class Conversation:
    def __init__(self, address: Address, options: Options) -> None:
        self._connection = address.socket("/v1/stream", query_of({"windows": True, **options}))
        self._is_new_connection = True
        self._commands: list[dict[str, Any]] = []  # none acts before the next frame, so they go with that
        self._centre: dict[str, Any] | None = None
        self._pin_px: list[float] | None = None
        self._window: Window | None = None
        self._overview_size: list[int] | None = None  # wanted with that window

    def new_connection(self) -> dict[str, Any]:
        """The arguments for connecting."""
        self._is_new_connection = True
        self._window = None
        return self._connection

    def command(self, kind: str) -> None:
        self._commands.append({"type": kind})

    def follow(self, point_px: ArrayLike | None) -> None:
        self._pin_px = None if point_px is None else checked_numbers("the pixel", point_px, 2, "two numbers: x and y")
        self._commands.append({"type": "follow", "point_px": self._pin_px})
        self._window = None  # that face may lie outside it

    def messages_for(self, image: Image, timestamp_s: float | None, frame_id: int | str | None) -> list[str | bytes]:
        """What to send for a frame. A new connection is first told what the last one knew."""
        if timestamp_s is not None and not math.isfinite(timestamp_s):
            raise InputError(f"timestamp_s must be finite, not {timestamp_s}")
        controls: list[dict[str, Any]] = []
        if self._is_new_connection and self._centre is not None:
            controls.append({"type": "configure", "centre": self._centre})
        if self._is_new_connection and self._pin_px is not None:
            controls.append({"type": "follow", "point_px": self._pin_px})
        controls += self._commands

        window = self._window
        if isinstance(image, np.ndarray) and window and image.shape[:2] == (window.frame_height, window.frame_width):
            data = wire.window_header(window, timestamp_s) + encoded(window.cut(image))
            timestamp_s = None  # the header holds it
            if self._overview_size is not None:
                data = wire.overview_prefix(overview_of(image, *self._overview_size)) + data
        else:
            data = encoded(image)
        if timestamp_s is not None or frame_id is not None:
            controls.append({"type": "frame", "id": frame_id, "timestamp_s": timestamp_s})
        return [*map(_json, controls), data]

    def result_in(self, answers: list[Any]) -> StreamResult:
        """The result among all that the server said to those messages. It raises the first error."""
        self._is_new_connection = False
        self._commands.clear()
        self._window = None
        if answers[-1]["type"] == "result":
            self._remember(answers[-1])
        if answers[0]["type"] == "error":
            raise ServerError(answers[0]["detail"], answers[0]["code"])
        return answers[0]

    def _remember(self, result: StreamResult) -> None:
        self._centre = result.get("centre", self._centre)
        for face in result["faces"]:
            if face["id"] == result.get("pinned_id"):
                left, top, right, bottom = face["box_px"]
                self._pin_px = [(left + right) / 2, (top + bottom) / 2]
        wanted = result.get("next_window")
        camera = result["camera"]
        if wanted is not None and max(camera["width"], camera["height"]) <= wire.MAX_WINDOWED_SIDE_PX:
            width_px = wanted["box_px"][2] - wanted["box_px"][0]
            scale_down = width_px // wanted["size_px"][0]
            self._window = wire.window_at(wanted["box_px"], camera["width"], camera["height"], scale_down)
            self._overview_size = wanted.get("overview_px")


def query_of(options: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else _json(value) for name, value in options.items() if value is not None
    }


def encoded(image: Image) -> bytes:
    """A frame goes as a PGM file: raw grey behind a short header, with no loss and nothing to compress."""
    if isinstance(image, bytes):
        return image
    grey = _grey(image)
    return b"P5 %d %d 255\n" % grey.shape[1::-1] + grey.tobytes()


def overview_of(frame: np.ndarray, width: int, height: int) -> np.ndarray:
    """Each pixel is the mean of nine samples, which is enough against noise, and leaves most of the frame unread."""
    samples = _grey(cv2.resize(frame, (3 * width, 3 * height)))
    return cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA)


def _grey(image: np.ndarray) -> np.ndarray:
    frame = checked_frame(image)
    return frame if frame.shape[2] == 1 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def _json(value: Any) -> str:
    return json.dumps(value, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Camera):
        return asdict(value)
    if isinstance(value, Pose):
        return placement_of(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return float(value)
