"""Frames with timestamps, from a webcam, a stream URL, a video file or a folder."""

import logging
import threading
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firstpose import Camera, InputError

from .files import describe
from .reading.decoding import images_in, read_photo
from .reading.feed import USUAL_FPS, ArrayPicture, Feed, Moment
from .reading.live import Connection, live_moments
from .reading.webcams import Webcam, WebcamOptions, find_device

__all__ = ["Source", "SourceFrame", "WebcamOptions", "open_feed", "open_source"]

_log = logging.getLogger("firstpose")


class SourceFrame(NamedTuple):
    number: int  # counts dropped and lost frames too
    timestamp_s: float
    image: np.ndarray


class Source(NamedTuple):
    frames: Generator[SourceFrame, None, None]
    n_frames: int | None
    fps: float
    is_live: bool


def open_source(
    name: str | Path,
    folder_fps: float = USUAL_FPS,
    stop: threading.Event | None = None,
    *,
    webcam: WebcamOptions | None = None,
    camera: Camera | None = None,
) -> Source:
    """Open a source of upright BGR frames with square pixels.

    Parameters
    ----------
    name : str or Path
        A video file or its URL, a folder of frames, a live stream's URL, or a webcam's number or name.
    folder_fps : float
        The frame rate of a folder.
    stop : threading.Event, optional
        Ends a live source from another thread.
    webcam : WebcamOptions, optional
        The size, rate, format and exposure to ask of a webcam.
    camera : Camera, optional
        The calibration that will be used. A webcam is asked for its size.

    Returns
    -------
    Source
        Its `frames` are (number, timestamp_s, image). A live source gives only its newest frame and reconnects, until
        `frames` is closed. A file's unreadable frames are left out, with a gap in the numbers and a logged warning.

    Raises
    ------
    InputError
        If the source cannot be opened, or has no readable frame.

    Examples
    --------
    >>> from firstpose.media import SAMPLE_PHOTO
    >>> [(number, image.shape) for number, _, image in open_source(SAMPLE_PHOTO.parent).frames]
    [(0, (512, 512, 3))]
    """
    feed = open_feed(name, folder_fps, stop, webcam=webcam, camera=camera)
    return Source(_bgr_frames(feed), feed.n_frames, feed.fps, feed.is_live)


def open_feed(
    name: str | Path,
    folder_fps: float = USUAL_FPS,
    stop: threading.Event | None = None,
    *,
    webcam: WebcamOptions | None = None,
    camera: Camera | None = None,
    colour: bool = True,
    n_threads: int = 0,
) -> Feed:
    """As `open_source`, for a caller that must hear of lost frames and unplugging, or wants no needless conversion.

    Without `colour` a folder's frames are grey. `n_threads` is for a video's decoder, and 0 means one for each core.
    """
    path = Path(name)
    text = str(name)
    stop = stop or threading.Event()
    calibrated_size = None if camera is None else (camera.width, camera.height)
    is_url = "://" in text
    webcam = webcam or WebcamOptions()
    if not is_url and (text.startswith(("/dev/video", "/dev/v4l/")) or not text or not path.exists()):
        device = find_device(text)
        if device is None:
            raise InputError(f"{name} does not exist, and no webcam has that name")
        opened = Webcam(device, webcam, calibrated_size)
        moments = live_moments(opened.pictures(), opened.reconnect, stop)
        return Feed(moments, opened.mode.size, opened.mode.fps, is_live=True)

    if webcam.size or webcam.pixel_format or webcam.exposure_ms:
        _log.warning("the source is no webcam, so the size, format and exposure that were asked for have no effect")
    if not is_url and path.is_dir():
        return _folder_feed(images_in(path), folder_fps, colour)

    from .reading.video import Video  # PyAV is large, and its wheels hold GPL code

    def pictures_of(stream: Video) -> Connection:
        with closing(stream):
            yield from (moment.picture for moment in stream.moments() if moment.picture is not None)

    video = Video(text if is_url else path, calibrated_size, n_threads)
    if not video.is_live:
        return video.feed()
    moments = live_moments(pictures_of(video), lambda: pictures_of(Video(text, calibrated_size, n_threads)), stop)
    return Feed(moments, video.size, video.fps, is_live=True)


def _bgr_frames(feed: Feed) -> Generator[SourceFrame, None, None]:
    with feed:
        for moment in feed.moments:
            if moment.picture is not None:
                yield SourceFrame(moment.number, moment.timestamp_s, moment.picture.bgr())
    for problem in feed.problems:
        _log.warning("the video is incomplete: %s", problem)


def _folder_feed(paths: list[Path], fps: float, colour: bool) -> Feed:
    problems: list[str] = []

    def moments() -> Generator[Moment, None, None]:
        for number, path in enumerate(paths):
            try:
                moment = Moment(number, number / fps, ArrayPicture(read_photo(path).decode(colour)))
            except (InputError, OSError) as error:
                problems.append(f"{path.name}: {describe(error)}")
                moment = Moment(number, number / fps, None, "damaged")
            yield moment

    return Feed(moments(), _first_size(paths), fps, len(paths), problems=problems)


def _first_size(paths: list[Path]) -> tuple[int, int]:
    failures = []
    for path in paths:
        try:
            return read_photo(path).upright_size
        except (InputError, OSError) as error:
            failures.append(f"{path}: {describe(error)}")
    raise InputError(failures[0])
