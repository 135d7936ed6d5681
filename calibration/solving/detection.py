"""Finding a board's corners in an image."""

from dataclasses import dataclass

import cv2
import numpy as np

from firstpose.calibration.boards import Board

_SEARCH_SIDE_PX = 1280  # larger images are searched shrunken, and only the corners' last digits come from them
_LEAST_CORNERS = 8


@dataclass(frozen=True, eq=False)
class BoardView:
    """Corners on the board's plane, and where an image of `size` (width, height) shows them."""

    name: str
    size: tuple[int, int]
    board_mm: np.ndarray
    image_px: np.ndarray


def find_board(name: str, grey: np.ndarray, board: Board) -> BoardView | None:
    small = shrunken(grey)
    found = None if min(small.shape) < 32 else (_find_charuco if board.charuco else _find_chessboard)(small, board)
    if found is None:
        return None
    indices, corners_px = found
    corners_px = ((corners_px + 0.5) * np.divide(grey.shape, small.shape)[::-1] - 0.5).astype(np.float32)
    if not board.charuco or small is not grey:
        gaps_px = np.linalg.norm(corners_px[:, None] - corners_px, axis=2)
        # The window must stay clear of the next corner, or of the marker inside the square.
        reach_px = max(2, round(gaps_px[gaps_px > 0].min() * (0.12 if board.charuco else 0.3)))
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)
        corners_px = cv2.cornerSubPix(grey, corners_px, (reach_px, reach_px), (-1, -1), criteria)
    return BoardView(name, (grey.shape[1], grey.shape[0]), board.corners_mm[indices], corners_px.astype(float))


def shrunken(grey: np.ndarray) -> np.ndarray:
    scale = _SEARCH_SIDE_PX / max(grey.shape)
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    return grey if scale >= 1 else cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def other_board_hint(grey: np.ndarray, board: Board) -> str | None:
    """What the image shows instead of the board that was asked for and not found."""
    small = shrunken(grey)
    if min(small.shape) < 32:
        return None
    for name in ("DICT_4X4_1000", "DICT_5X5_1000", "DICT_6X6_1000", "DICT_7X7_1000"):
        detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name)))
        if len(ids := np.ravel(detector.detectMarkers(small)[1])) >= 6:
            return (
                f"there is a ChArUco board with markers 0 to {ids.max()} of {name}; give that dictionary, "
                "its columns and rows of squares in that order, and its marker size"
            )
    # OpenCV's size-free finder sees boards in furniture and miscounts real ones, so it only suggests sizes to try.
    found, _, meta = cv2.findChessboardCornersSBWithMeta(small, (3, 3), cv2.CALIB_CB_LARGER)
    sizes = [(board.columns - 1, board.rows - 1), meta.shape] if found else []
    for rows, columns in map(sorted, sizes):
        if rows >= 3 and 4 <= columns <= 50 and _find_chessboard(small, Board(columns, rows)):
            return (
                f"there is a chessboard of {columns}x{rows}: count inner corners, where four squares meet, not squares"
            )
    return None


def _find_chessboard(grey: np.ndarray, board: Board) -> tuple[np.ndarray, np.ndarray] | None:
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    found, corners_px = cv2.findChessboardCorners(grey, (board.columns, board.rows), flags=flags)
    return (np.arange(len(corners_px)), corners_px.reshape(-1, 2)) if found else None


def _find_charuco(grey: np.ndarray, board: Board) -> tuple[np.ndarray, np.ndarray] | None:
    layout = board.as_charuco()
    for is_legacy in (False, True)[: 2 - board.rows % 2]:  # OpenCV 4.6 changed boards with an even number of rows
        layout.setLegacyPattern(is_legacy)
        corners_px, indices, _, _ = cv2.aruco.CharucoDetector(layout).detectBoard(grey)
        if indices is not None and len(indices) >= _LEAST_CORNERS and not layout.checkCharucoCornersCollinear(indices):
            return indices.ravel(), corners_px.reshape(-1, 2)
    return None
