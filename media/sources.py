"""Frames with timestamps, from a webcam, a stream URL, a video file or a folder."""

import logging
import threading
import time
from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from firstpose.errors import InputError
from firstpose.media.reading.decoding import images_in, read_photo

_RETRY_S = 0.5
_NETWORK_TIMEOUT_MS = 5000
_log = logging.getLogger("firstpose")


class SourceFrame(NamedTuple):
    number: int  # counts dropped frames too
    timestamp_s: float
    image: np.ndarray


class Source(NamedTuple):
    frames: Generator[SourceFrame, None, None]
    n_frames: int | None
    fps: float
    is_live: bool


def open_source(name: str, folder_fps: float = 30.0, stop: threading.Event | None = None) -> Source:
    """A live source gives only its newest frame and reconnects, until it is closed or `stop` is set."""
    path, is_url = Path(name), "://" in name
    is_camera = name.startswith("/dev/video") or (name.isdecimal() and not path.exists())
    if is_url or is_camera:
        label = "the stream" if is_url else f"camera {name}"  # a URL may hold a password
        capture, problem = _connect(name), "is it connected, allowed, and not in use by another program?"
    elif path.is_dir():
        paths = images_in(path)
        return Source(_folder_frames(paths, folder_fps), len(paths), folder_fps, False)
    elif path.exists():
        label, capture, problem = name, cv2.VideoCapture(str(path.absolute())), "it is not a video that OpenCV can read"
    else:
        raise InputError(f"{name} does not exist")
    if not capture.isOpened():
        raise InputError(f"cannot open {label}: {problem}")

    n_frames = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
    if is_camera or (is_url and not n_frames):  # a URL with a length is a file
        return Source(_live_frames(name, capture, stop or threading.Event()), None, _fps(capture), True)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store a rotation beside the frames
    return Source(_file_frames(label, capture, n_frames), n_frames or None, _fps(capture), False)


def _fps(capture: cv2.VideoCapture) -> float:
    return fps if 0 < (fps := capture.get(cv2.CAP_PROP_FPS)) < 1000 else 30.0


def _connect(name: str) -> cv2.VideoCapture:
    if "://" not in name:
        return cv2.VideoCapture(int(name)) if name.isdecimal() else cv2.VideoCapture(name)
    timeouts = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        _NETWORK_TIMEOUT_MS,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        _NETWORK_TIMEOUT_MS,
    ]
    return cv2.VideoCapture(name, cv2.CAP_FFMPEG, timeouts)


def _folder_frames(paths: list[Path], fps: float) -> Generator[SourceFrame, None, None]:
    for number, path in enumerate(paths):
        try:
            image = read_photo(path).decode(colour=True)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
        yield SourceFrame(number, number / fps, image)


def _file_frames(name: str, capture: cv2.VideoCapture, n_declared: int) -> Generator[SourceFrame, None, None]:
    number, timestamp_s, fps = 0, 0.0, _fps(capture)
    try:
        while (read := capture.read())[0]:
            own_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            timestamp_s = (
                own_s if number == 0 or own_s > timestamp_s else timestamp_s + 1 / fps
            )  # raw streams have none
            yield SourceFrame(number, timestamp_s, read[1])
            number += 1
    finally:
        capture.release()
    if not number:
        raise InputError(f"{name} holds no frame that OpenCV can read")
    if timestamp_s + 1 / fps < 0.9 * n_declared / fps:
        _log.warning("%s ended after %d of its %d frames: it may be cut short", name, number, n_declared)


def _live_frames(name: str, capture: cv2.VideoCapture, stop: threading.Event) -> Generator[SourceFrame, None, None]:
    newest: deque[SourceFrame] = deque(maxlen=1)
    arrived, closed = threading.Event(), threading.Event()

    def keep_reading(capture: cv2.VideoCapture) -> None:
        number, start_s, was_read = 0, time.monotonic(), True
        while not closed.is_set():
            is_read, image = capture.read()
            if is_read:
                newest.append(SourceFrame(number, time.monotonic() - start_s, image))
                arrived.set()
                number += 1
            else:
                if was_read:
                    _log.warning("the video source stopped; reconnecting")
                capture.release()
                if not closed.wait(_RETRY_S):
                    capture = _connect(name)
            was_read = is_read
        capture.release()

    reader = threading.Thread(target=keep_reading, args=(capture,), name="firstpose-source", daemon=True)
    reader.start()
    try:
        while not stop.is_set():
            arrived.wait(0.1)
            arrived.clear()
            if newest:
                yield newest.pop()
    finally:
        closed.set()
        reader.join(1)
