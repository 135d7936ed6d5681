"""Looking for a board in a picture, and saying what is there instead."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from firstpose.calibration.boards import Board
from firstpose.calibration.views import LEAST_CORNERS, BoardView

from .chessboard import Grid, find_grids

_CHESSBOARD_SIDE_PX = 2560  # larger pictures are shrunk, which costs less accuracy than a printer does
_MARKER_SIDE_PX = 1280  # OpenCV's thresholds for markers and blobs suit pictures up to about this size
_LEAST_SIDE_PX = 32
_LEAST_UNASKED_CORNERS = 12  # three by three turns up in window frames and checked shirts
_SURELY_A_BOARD_CORNERS = 24  # past a smaller one, the search goes on for a larger
_SMALL_SQUARE_PX = 12  # below it, JPEG's blocks and a webcam's blur begin to hide corners
_LEAST_MARKERS = 6
_LEAST_CIRCLES = 12
_DICTIONARIES = "DICT_4X4_1000", "DICT_5X5_1000", "DICT_6X6_1000", "DICT_7X7_1000"  # each holds its smaller namesakes


class Finding(NamedTuple):
    """`board` is the board of `view` or of `partial`, or else another whole chessboard that the picture shows."""

    view: BoardView | None = None
    board: Board | None = None
    instead: str | None = None  # what the picture shows in place of the board, and what to do about it
    partial: BoardView | None = None  # of a chessboard whose rim is not all in view, so that its size is in doubt

    @property
    def is_too_small(self) -> bool:
        """Whether the rest of a partial board was lost for the smallness of its squares."""
        return self.partial is not None and self.partial.square_px < _SMALL_SQUARE_PX


def find_board(name: str, grey: np.ndarray, board: Board | None) -> Finding:
    """Look for `board`, or with None for a whole chessboard of any size."""
    if min(grey.shape) < _LEAST_SIDE_PX:
        return Finding()
    if board is not None and board.charuco:
        view = _find_charuco(name, grey, board)
        if view is not None:
            return Finding(view, board)

    small = _shrunken(grey, _CHESSBOARD_SIDE_PX)
    others = []
    for grid in find_grids(small):
        if board is not None and not board.charuco and sorted(grid.size) == sorted((board.columns, board.rows)):
            return Finding(_view_of(grid, name, board, small, grey), board)
        if grid.contrasts.size >= _LEAST_UNASKED_CORNERS:
            others.append(grid)
        if board is None and grid.is_whole and grid.contrasts.size >= _SURELY_A_BOARD_CORNERS:
            break

    markers = _describe_markers(grey, board)
    if markers is not None:
        return Finding(instead=markers)
    if not others:
        return Finding(instead=_describe_circles(grey))
    largest = max(others, key=lambda grid: np.abs(np.linalg.det(grid.axes_px)).sum())  # by its area in the picture
    seen = Board(*largest.size)
    view = _view_of(largest, name, seen, small, grey)
    if not largest.is_whole:
        return Finding(board=seen, partial=view)
    if board is None:
        return Finding(view, seen)
    return Finding(board=seen, instead=_describe_other(seen, board))


def _view_of(grid: Grid, name: str, board: Board, small: np.ndarray, grey: np.ndarray) -> BoardView:
    columns, rows = grid.size
    is_seen = grid.contrasts.ravel() != 0
    board_mm = replace(board, columns=columns, rows=rows).corners_mm
    image_px = _enlarged(grid.corners_px.reshape(-1, 2), small, grey)
    return BoardView(name, (grey.shape[1], grey.shape[0]), board_mm, image_px).only(is_seen)


def _find_charuco(name: str, grey: np.ndarray, board: Board) -> BoardView | None:
    small = _shrunken(grey, _MARKER_SIDE_PX)
    layout = board.as_charuco()
    for is_legacy in (False,) if board.rows % 2 else (False, True):  # OpenCV 4.6 changed boards of even rows
        layout.setLegacyPattern(is_legacy)
        corners_px, indices, _, _ = cv2.aruco.CharucoDetector(layout).detectBoard(small)
        if indices is not None and len(indices) >= LEAST_CORNERS and not layout.checkCharucoCornersCollinear(indices):
            break
    else:
        return None

    corners_px = _enlarged(corners_px.reshape(-1, 2), small, grey).astype(np.float32)
    if small is not grey:
        gaps_px = np.linalg.norm(corners_px[:, None] - corners_px, axis=2)
        reach_px = max(2, round(0.12 * gaps_px[gaps_px > 0].min()))  # clear of the marker inside the square
        criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3
        corners_px = cv2.cornerSubPix(grey, corners_px, (reach_px, reach_px), (-1, -1), criteria)
    board_mm = board.corners_mm[indices.ravel().astype(int)]
    return BoardView(name, (grey.shape[1], grey.shape[0]), board_mm, corners_px.astype(float))


def _shrunken(grey: np.ndarray, longest_side_px: int) -> np.ndarray:
    scale = longest_side_px / max(grey.shape)
    if scale >= 1:
        return grey
    return cv2.resize(grey, [max(1, round(side * scale)) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)


def _enlarged(corners_px: np.ndarray, small: np.ndarray, grey: np.ndarray) -> np.ndarray:
    return (corners_px + 0.5) * np.divide(grey.shape, small.shape)[::-1] - 0.5


def _describe_other(seen: Board, wanted: Board) -> str:
    if wanted.charuco:
        return f"there is a {seen}, with no markers that can be read: bring it closer, and hold it still"
    counted_squares = sorted(seen.n_squares) == sorted((wanted.columns, wanted.rows))
    cure = "count inner corners, where four squares meet, not squares" if counted_squares else "give that size, or auto"
    return f"there is a chessboard of {seen.columns}x{seen.rows}: {cure}"


def _describe_markers(grey: np.ndarray, wanted: Board | None) -> str | None:
    small = _shrunken(grey, _MARKER_SIDE_PX)
    for name in _DICTIONARIES:
        detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name)))
        ids = detector.detectMarkers(small)[1]
        if ids is not None and len(ids) >= _LEAST_MARKERS:
            seen = f"there is a ChArUco board with markers 0 to {ids.max()} of {name}"
            needs = "that dictionary, its columns and rows of squares in that order, and its marker size"
            if wanted is not None and wanted.charuco:
                return f"{seen}. If it is close and sharp, check that you gave {needs}"
            return f"{seen}, which must be asked for as one, with {needs}. A plain chessboard needs nothing"
    return None


def _describe_circles(grey: np.ndarray) -> str | None:
    """A grid is many round dots that each have five like-sized neighbours close by."""
    settings = cv2.SimpleBlobDetector.Params()
    settings.filterByCircularity = True  # which leaves out window panes
    settings.thresholdStep = 25
    blobs = cv2.SimpleBlobDetector.create(settings).detect(_shrunken(grey, _MARKER_SIDE_PX // 2))[:1000]
    if len(blobs) < _LEAST_CIRCLES:
        return None
    centres_px = np.array([blob.pt for blob in blobs])
    diameters_px = np.array([blob.size for blob in blobs])
    is_near = np.linalg.norm(centres_px[:, None] - centres_px, axis=2) < 6 * diameters_px
    is_alike = np.abs(np.log(diameters_px[:, None] / diameters_px)) < 0.15
    n_neighbours = (is_near & is_alike).sum(1) - 1
    if np.count_nonzero(n_neighbours >= 5) < max(_LEAST_CIRCLES, 0.6 * len(blobs)):
        return None
    return "there is a grid of circles, which is not supported; use a chessboard"
