"""Writers for tracked frames: JSON Lines, CSV or an annotated video."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, TextIO

import cv2
import numpy as np

from firstpose.errors import InputError
from firstpose.media.tracking import Tracked

from .drawing import draw_pose
from .tables import OPENFACE_TABLE, OWN_TABLE

TextFormat = Literal["jsonl", "csv", "openface"]
VIDEO_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
Writer = Callable[[Tracked], None]
_LONGEST_PAUSE_S = 10.0


def text_writer(file: TextIO, text_format: TextFormat) -> Writer:
    """Each frame is flushed, so a reader at the end of a pipe is never behind."""
    if text_format == "jsonl":
        return lambda tracked: print(json.dumps(tracked.result), file=file, flush=True)
    table, rows = OPENFACE_TABLE if text_format == "openface" else OWN_TABLE, csv.writer(file, lineterminator="\n")
    rows.writerow(table.header)

    def write(tracked: Tracked) -> None:
        rows.writerows(table.rows(tracked.result))
        file.flush()

    return write


@contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Writer]:
    """A video at a steady rate. Frames repeat or are left out as their timestamps require."""
    with ExitStack() as stack:
        video, size, start_s, n_written = None, (0, 0), 0.0, 0

        def write(tracked: Tracked) -> None:
            nonlocal video, size, start_s, n_written
            picture: np.ndarray = tracked.image.copy()
            for pose in tracked.poses:
                draw_pose(picture, pose)
            if video is None:
                size, start_s = picture.shape[1::-1], tracked.result["timestamp_s"]
                video = cv2.VideoWriter(
                    str(path), cv2.VideoWriter.fourcc(*VIDEO_CODECS[path.suffix.lower()]), fps, size
                )
                stack.callback(video.release)
                if not video.isOpened():
                    raise InputError(f"OpenCV cannot write a {path.suffix} video of {size[0]}x{size[1]} there")
            n_due = round((tracked.result["timestamp_s"] - start_s) * fps) + 1
            for _ in range(min(n_due - n_written, round(_LONGEST_PAUSE_S * fps))):
                video.write(cv2.resize(picture, size))
            n_written = max(n_written, n_due)

        yield write
