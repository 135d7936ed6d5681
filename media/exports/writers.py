"""Which writer a file's name asks for, and the writers of text."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, TextIO

from firstpose import InputError
from firstpose.media.reading.feed import Feed
from firstpose.media.tracking import Tracked

from .tables import Extras, FrameTable, OpenFaceTable, write_rows

TextFormat = Literal["jsonl", "csv", "openface"]
TEXT_SUFFIXES: dict[str, TextFormat] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}
VIDEO_SUFFIXES = ".mp4", ".mov", ".mkv", ".avi"
PLOT_SUFFIXES = ".png", ".svg", ".pdf"
_SUFFIXES = *TEXT_SUFFIXES, *VIDEO_SUFFIXES, *PLOT_SUFFIXES


class Writer(Protocol):
    def write(self, tracked: Tracked) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class TextStyle:
    """Without a `format`, a file's name decides. `head_scale` is the person's size over the mean."""

    format: TextFormat | None = None
    extras: Extras = field(default_factory=Extras)
    head_scale: float = 1.0


class TextWriter:
    """With `flushes`, a reader at the end of a pipe is never behind, and a crash loses nothing."""

    def __init__(
        self, file: TextIO, text_format: TextFormat, style: TextStyle, flushes: bool, close: Callable[[], None]
    ) -> None:
        self._file = file
        self._flushes = flushes
        self._close = close
        self._table: FrameTable | OpenFaceTable | None = None
        if text_format != "jsonl":
            self._table = OpenFaceTable(style.head_scale) if text_format == "openface" else FrameTable(style.extras)
            write_rows(file, [self._table.header], self._table.separator)

    def write(self, tracked: Tracked) -> None:
        if self._table is None:
            self._file.write(json.dumps(tracked.result) + "\n")
        else:
            write_rows(self._file, self._table.rows(tracked.result), self._table.separator)
        if self._flushes:
            self._file.flush()

    def close(self) -> None:
        self._close()


def check_output_name(path: Path, style: TextStyle) -> None:
    if not has_known_suffix(path) and style.format is None:
        raise InputError(f"{path}: name it {', '.join(_SUFFIXES)}, or give --format")


def has_known_suffix(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_video_name(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def open_writer(path: Path, feed: Feed, style: TextStyle, n_threads: int = 0) -> Writer:
    """PyAV and matplotlib load slowly, so each is imported only for a file that needs it."""
    if is_video_name(path):
        from .video import VideoWriter

        return VideoWriter(path, feed, n_threads)
    if path.suffix.lower() in PLOT_SUFFIXES:
        from .plot import PlotWriter

        return PlotWriter(path)
    text_format = style.format or TEXT_SUFFIXES[path.suffix.lower()]
    flushes = feed.is_live or not path.is_file()
    file = path.open("w", encoding="utf-8", newline="")
    return TextWriter(file, text_format, style, flushes, file.close)
