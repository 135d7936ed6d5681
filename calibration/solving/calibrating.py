"""Calibration from photos, a video or a live camera."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from firstpose.calibration.boards import Board
from firstpose.frame import grey_of
from firstpose.media.reading.decoding import Photo, read_photo
from firstpose.media.sources import Source

from . import selection
from .detection import BoardView, find_board, other_board_hint, shrunken
from .solver import LEAST_VIEWS, Calibration, CalibrationError, solve

Picture = np.ndarray | bytes | str | PathLike[str]
_VIDEO_INTERVAL_S = 0.2


class _Finder:
    """Looks for the board, and remembers enough of the misses to explain them."""

    def __init__(self, board: Board) -> None:
        self.board, self.n_found, self.n_missed = board, 0, 0
        self._misses: list[np.ndarray] = []

    def find(self, name: str, grey: np.ndarray) -> BoardView | None:
        if view := find_board(name, grey, self.board):
            self.n_found += 1
        else:
            self.n_missed += 1
            if self.n_missed & (self.n_missed - 1) == 0:  # the 1st, 2nd, 4th, 8th...: a video may start without it
                self._misses = [*self._misses[-3:], shrunken(grey)]
        return view

    def hint(self) -> str | None:
        hints = Counter(hint for grey in self._misses if (hint := other_board_hint(grey, self.board)))
        return hints.most_common(1)[0][0] if hints else None

    def check(self) -> None:
        if self.n_found < LEAST_VIEWS and self.n_missed:
            hint = self.hint() or "show the whole board, evenly lit, with a white margin round it"
            raise CalibrationError(
                f"a {self.board} is in {self.n_found} of {self.n_found + self.n_missed} images; {hint}"
            )


def calibrate(
    pictures: Iterable[Picture | tuple[str, Picture]], board: Board, fisheye: bool = False, mirrored: bool = False
) -> Calibration:
    """Calibrate from photos of a board: paths, encoded bytes or frames, each alone or as (name, picture).

    With `mirrored` the photos are mirror images. The camera always describes the unmirrored image.
    """
    finder, views, left_out, names = _Finder(board), [], {}, Counter[str]()
    for number, entry in enumerate(pictures, 1):
        name, picture = entry if isinstance(entry, tuple) else ("", entry)
        name = name or (Path(picture).name if isinstance(picture, str | PathLike) else f"image {number}")
        names[name] += 1
        name += f" ({names[name]})" if names[name] > 1 else ""
        try:
            grey = _unmirrored(_grey(picture), mirrored)
        except ValueError as error:
            raise type(error)(f"{name}: {error}") from error
        if view := finder.find(name, grey):
            views.append(view)
        else:
            left_out[name] = "no board found"
    finder.check()
    return solve(views, fisheye, left_out)


def calibrate_video(
    source: Source,
    board: Board,
    fisheye: bool = False,
    mirrored: bool = False,
    tell: Callable[[int, str], None] = lambda *_: None,
) -> Calibration:
    """Calibrate from the sharp, distinct frames of a video. A live source is read until they suffice.

    `tell` gets the number of views so far and advice for the person who holds the board.
    """
    finder, views, signatures, due_s = _Finder(board), list[BoardView](), list[np.ndarray](), -math.inf
    for number, timestamp_s, image in source.frames:
        if timestamp_s < due_s:
            continue
        due_s, grey = timestamp_s + _VIDEO_INTERVAL_S - 1e-3, _unmirrored(grey_of(image), mirrored)
        if (view := finder.find(f"frame {number}", grey)) is None:
            if not finder.n_found and finder.n_missed % 25 == 1:
                tell(0, finder.hint() or f"Show the whole {board}")
        elif advice := selection.objection(grey, view, signatures):
            tell(len(views), advice)
        else:
            views.append(view)
            signatures.append(selection.signature(view))
            tell(len(views), selection.NEXT_VIEW_ADVICE)
            if source.is_live and len(views) >= selection.WANTED_VIEWS:
                try:
                    return solve(views, fisheye)
                except CalibrationError as error:
                    tell(len(views), str(error))
    finder.check()
    return solve(views, fisheye)


def _unmirrored(grey: np.ndarray, mirrored: bool) -> np.ndarray:
    return cv2.flip(grey, 1) if mirrored else grey


def _grey(picture: Picture) -> np.ndarray:
    if isinstance(picture, bytes):
        return Photo(picture).decode()
    return read_photo(picture).decode() if isinstance(picture, str | PathLike) else grey_of(picture)
