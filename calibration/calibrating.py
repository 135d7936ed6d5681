"""Calibration from photos, a video or a live camera."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from firstpose.errors import InputError
from firstpose.frame import grey_of
from firstpose.media.reading.decoding import Photo, read_photo
from firstpose.media.reading.pixels import is_sideways, turned_upright

from .boards import Board
from .finding.detection import Finding, find_board
from .finding.guidance import Reason, judge_frame
from .solving.result import Calibration
from .solving.solver import LEAST_VIEWS, CalibrationError, WrongLensError, solve
from .views import BoardView

if TYPE_CHECKING:
    from firstpose.media.sources import Source

Picture = np.ndarray | bytes | str | PathLike[str]
_VIDEO_INTERVAL_S = 0.2  # a hand moves little in less
_ZOOM_SLACK = 0.04  # EXIF gives whole millimetres, and focusing can tip a phone's 26 over to 27
_NO_BOARD = "no board found"
_UPRIGHT, _MIRRORED, _UPSIDE_DOWN = 1, 2, 3  # EXIF orientations


class _Tags(NamedTuple):
    """What EXIF says of a photo."""

    orientation: int
    fov_deg: float | None


def calibrate(
    pictures: Iterable[Picture | tuple[str, Picture]],
    board: Board | None = None,
    fisheye: bool = False,
    mirrored: bool = False,
) -> Calibration:
    """Calibrate from photos of a board.

    Parameters
    ----------
    pictures : iterable
        Paths, encoded bytes or frames, each alone or as (name, picture). One at a time is held in memory.
    board : Board, optional
        By default, the chessboard that most of the photos show, of whatever size.
    fisheye : bool
        Fit the fisheye model, for a lens wider than about 120 degrees.
    mirrored : bool
        The photos are mirror images. The camera always describes the unmirrored image.

    Returns
    -------
    Calibration

    Raises
    ------
    CalibrationError
        If the photos cannot fix the camera. The message says what to change.

    Examples
    --------
    >>> from firstpose.calibration import board_picture
    >>> calibrate([board_picture(Board(9, 6))] * 3, Board(10, 7))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    firstpose...CalibrationError: ... is in 0 of 3 images; there is a chessboard of 9x6: count inner corners...
    """
    if isinstance(pictures, str | bytes | PathLike):
        raise InputError("calibrate takes several pictures, such as Path('views').glob('*.jpg')")
    findings: dict[str, Finding] = {}
    tags: dict[str, _Tags] = {}
    for number, entry in enumerate(pictures, 1):
        name, picture = _named(entry, number, findings)
        try:
            grey, tags[name] = _as_stored(picture)
        except InputError as error:
            findings[name] = Finding(instead=str(error))
        else:
            findings[name] = find_board(name, _unmirrored(grey, mirrored), board)

    board, views, left_out = _sorted_out(findings, board)
    views = _of_one_zoom(views, tags, left_out)
    counts = Counter(tags[view.name].orientation for view in views)
    orientation = _common_orientation(counts)
    # The mirroring is that of the upright picture, so it is put back for the turn.
    for turn in (_MIRRORED, orientation, _MIRRORED) if mirrored else (orientation,):
        views = [_turned(view, turn) for view in views]
    found = replace(solve(views, fisheye, left_out), board=board)
    if len(counts) > 1:
        example = next(view.name for view in views if tags[view.name].orientation == orientation)
        note = f"The photos were taken {len(counts)} ways up. The camera is for pictures held like {example}."
        return replace(found, advice=[*found.advice, note])
    return found


def calibrate_video(
    source: "Source",
    board: Board | None = None,
    fisheye: bool = False,
    mirrored: bool = False,
    tell: Callable[[int, str], None] = lambda *_: None,
) -> Calibration:
    """Calibrate from the sharp, distinct frames of a video. A live source is read until they suffice.

    Parameters
    ----------
    source : Source
        From `firstpose.media.open_source`.
    board, fisheye, mirrored
        As for `calibrate`. Without a board, the largest whole chessboard that is seen is taken.
    tell : callable
        Gets the number of views so far, and advice for the person who holds the board.

    Returns
    -------
    Calibration

    Raises
    ------
    CalibrationError
        If the video ends before its frames fix the camera.
    """
    views: list[BoardView] = []
    signatures: list[np.ndarray] = []
    objections = Counter[tuple[Reason, str]]()
    is_size_open = board is None
    due_s = -math.inf
    for frame in source.frames:
        if frame.timestamp_s < due_s:
            continue
        due_s = frame.timestamp_s + _VIDEO_INTERVAL_S - 1e-3
        grey = _unmirrored(grey_of(frame.image), mirrored)
        # With no preview to watch, people take left and right as their own, as in a mirror.
        verdict = judge_frame(f"frame {frame.number}", grey, board, signatures, shown_mirrored=True)
        advice = verdict.advice
        if is_size_open and _is_larger(verdict.finding, board):  # a hand hid a whole row of the first views
            board = None
            views.clear()
            signatures.clear()
        if verdict.finding.view is None or verdict.signature is None:
            objections[verdict.reason, advice] += 1
        else:
            board = verdict.finding.board
            views.append(verdict.finding.view)
            signatures.append(verdict.signature)
            if source.is_live and verdict.is_ready:
                try:
                    return replace(solve(views, fisheye), board=board)
                except WrongLensError:
                    raise
                except CalibrationError as error:
                    advice = str(error)
        tell(len(views), advice)

    if len(views) < LEAST_VIEWS and objections:
        # Frames without the board are the commonest in any video, and say the least.
        _, advice = max(objections, key=lambda objection: (objection[0] != "no_board", objections[objection]))
        raise CalibrationError(f"{len(views)} of {len(views) + objections.total()} frames can be used. {advice}")
    return replace(solve(views, fisheye), board=board)


def _is_larger(finding: Finding, board: Board | None) -> bool:
    """Whether a picture shows, in place of `board`, a whole chessboard with more corners."""
    if board is None or finding.board is None or finding.instead is None:
        return False
    return len(finding.board.corners_mm) > len(board.corners_mm)


def _named(entry: Picture | tuple[str, Picture], number: int, taken: dict[str, Finding]) -> tuple[str, Picture]:
    name, picture = entry if isinstance(entry, tuple) else ("", entry)
    if not name:
        name = Path(picture).name if isinstance(picture, str | PathLike) else f"image {number}"
    return f"{name} ({number})" if name in taken else name, picture


def _unmirrored(grey: np.ndarray, mirrored: bool) -> np.ndarray:
    """Markers cannot be read in a mirror."""
    return turned_upright(grey, _MIRRORED) if mirrored else grey


def _as_stored(picture: Picture) -> tuple[np.ndarray, _Tags]:
    """The pixels as the sensor gave them, without the EXIF orientation, which only tells how the camera was held."""
    if isinstance(picture, bytes):
        photo = Photo(picture)
    elif isinstance(picture, str | PathLike):
        photo = read_photo(picture)
    else:
        return grey_of(picture), _Tags(_UPRIGHT, None)
    return photo.decode(upright=False), _Tags(photo.orientation, photo.exif_fov_deg)


def _sorted_out(
    findings: dict[str, Finding], board: Board | None
) -> tuple[Board | None, list[BoardView], dict[str, str]]:
    """The board that most pictures show, its views, and why each other picture is left out."""
    boards = Counter(finding.board for finding in findings.values() if finding.view is not None)
    if boards:
        [(board, _)] = boards.most_common(1)
    views = []
    left_out = {}
    for name, finding in findings.items():
        view = finding.view or finding.partial
        if view is None:
            left_out[name] = finding.instead or _NO_BOARD
        elif finding.board == board:
            views.append(view)
        elif finding.is_too_small:
            left_out[name] = "the board is too small in the picture: bring it closer"
        elif finding.partial is not None:
            left_out[name] = "part of the board is hidden, in glare or out of the picture"
        else:
            left_out[name] = f"it shows a {finding.board}"

    if len(views) < LEAST_VIEWS and left_out:
        causes = Counter(cause for cause in left_out.values() if cause != _NO_BOARD)
        cause = causes.most_common(1)[0][0] if causes else "show all of the board, close, sharp and evenly lit"
        raise CalibrationError(f"a {board or 'whole chessboard'} is in {len(views)} of {len(findings)} images; {cause}")
    return board, views, left_out


def _of_one_zoom(views: list[BoardView], tags: dict[str, _Tags], left_out: dict[str, str]) -> list[BoardView]:
    """Near a board, a phone changes to another of its lenses unasked. Such views go into `left_out`."""
    fovs_deg = {name: each.fov_deg for name, each in tags.items() if each.fov_deg is not None}
    counts = Counter(fovs_deg[view.name] for view in views if view.name in fovs_deg)
    if not counts:
        return views
    [(usual_deg, _)] = counts.most_common(1)
    for name, fov_deg in fovs_deg.items():
        if not math.isclose(fov_deg, usual_deg, rel_tol=_ZOOM_SLACK):
            left_out[name] = f"another lens or zoom: {fov_deg:.0f} degrees by its EXIF, not {usual_deg:.0f}"
    return [view for view in views if view.name not in left_out]


def _common_orientation(counts: Counter[int]) -> int:
    """The way up that the camera will describe. A phone that points down tags its photos at random."""
    believed = [each for each in sorted(counts) if each != _UPSIDE_DOWN or _UPRIGHT not in counts]
    return max(believed, key=lambda each: counts[each], default=_UPRIGHT)


def _turned(view: BoardView, orientation: int) -> BoardView:
    """The view as it would be found in the picture after an EXIF orientation."""
    right, bottom = np.subtract(view.size, 1)
    stored_px = np.array([[(0, 0), (right, 0)], [(0, bottom), (right, bottom)]], float)
    (origin_px, along_top_px), (down_side_px, _) = turned_upright(stored_px, orientation)
    axes = np.sign([along_top_px - origin_px, down_side_px - origin_px])
    size = view.size[::-1] if is_sideways(orientation) else view.size
    return replace(view, size=size, image_px=(view.image_px - origin_px) @ axes.T)
