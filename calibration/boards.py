"""Calibration boards, and pictures of them to print or show."""

import io
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from firstpose.errors import InputError

Paper = Literal["a4", "letter"]
AUTO = "auto"
MOST_CORNERS_A_SIDE = 50
_PAPERS_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9)}
_MARGIN_MM = 10.0  # printers leave up to 6 mm blank
_PRINT_PX_PER_MM = 20
_SCREEN_SIDE_PX = 1920
_MARKER_SHARE = 0.7  # of a square's side: room for a white border, which the detector needs


@dataclass(frozen=True)
class Board:
    """A chessboard or a ChArUco board.

    Parameters
    ----------
    columns, rows : int
        As in OpenCV, a chessboard is counted in inner corners, and a ChArUco board in squares.
    square_mm : float
        The side of a square. It sets the printed size, and does not affect the camera.
    charuco : bool
        The white squares hold ArUco markers, so that any part of the board can be told apart.
    marker_mm : float, optional
        The side of a marker; 0.7 of a square by default.
    dictionary : str
        The markers' dictionary, by OpenCV's name.

    Examples
    --------
    >>> print(Board(9, 6))
    chessboard of 9x6 inner corners
    >>> Board(9, 6).n_squares
    (10, 7)
    """

    columns: int = 9
    rows: int = 6
    square_mm: float = 25.0
    charuco: bool = False
    marker_mm: float | None = None
    dictionary: str = "DICT_6X6_250"

    def __post_init__(self) -> None:
        if not all(count in range(3, MOST_CORNERS_A_SIDE + 1) for count in (self.columns, self.rows)):
            raise InputError(f"a board has from 3 to {MOST_CORNERS_A_SIDE} columns and rows, not {self.size_text}")
        if not 1 <= self.square_mm <= 1000:
            raise InputError(f"a square's side is from 1 to 1000 millimetres, not {self.square_mm}")
        if self.marker_mm is not None and not (self.charuco and 0.2 * self.square_mm < self.marker_mm < self.square_mm):
            raise InputError("a marker belongs to a ChArUco board, and is from 0.2 to 1 times as wide as a square")
        if self.charuco and len(self._dictionary().bytesList) < self.columns * self.rows // 2:
            raise InputError(f"{self.dictionary} has too few markers for a {self.size_text} board")

    def __str__(self) -> str:
        if self.charuco:
            return f"ChArUco board of {self.size_text} squares ({self.dictionary})"
        return f"chessboard of {self.size_text} inner corners"

    @property
    def size_text(self) -> str:
        """Columns and rows as the command and the service take them, such as 9x6."""
        return f"{self.columns}x{self.rows}"

    @property
    def n_squares(self) -> tuple[int, int]:
        """Columns and rows of squares."""
        return (self.columns, self.rows) if self.charuco else (self.columns + 1, self.rows + 1)

    @property
    def corners_mm(self) -> np.ndarray:
        """The inner corners on the board's plane, row by row."""
        xs, ys = np.meshgrid(*(np.arange(count - 1) * self.square_mm for count in self.n_squares))
        return np.column_stack([xs.ravel(), ys.ravel()])

    def as_charuco(self) -> cv2.aruco.CharucoBoard:
        """OpenCV's object for a ChArUco board."""
        marker_mm = self.marker_mm or _MARKER_SHARE * self.square_mm
        return cv2.aruco.CharucoBoard(self.n_squares, self.square_mm, marker_mm, self._dictionary())

    def _dictionary(self) -> cv2.aruco.Dictionary:
        wanted = "DICT_" + self.dictionary.upper().removeprefix("DICT_")
        if not hasattr(cv2.aruco, wanted):
            raise InputError(f"{self.dictionary[:40]} is not an ArUco dictionary; an example is DICT_6X6_250")
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, wanted))


class BoardChoice(NamedTuple):
    """A board as a user asks for it, who may leave its size and its squares' size open."""

    size: str
    square_mm: float | None
    charuco: bool
    marker_mm: float | None
    dictionary: str

    def to_find(self) -> Board | None:
        """None for a chessboard of any size."""
        board = self.to_draw(None)
        return None if self._is_auto and not self.charuco else board

    def to_draw(self, paper: Paper | None) -> Board:
        columns, rows = (Board.columns, Board.rows) if self._is_auto else parse_size(self.size)
        square_mm = Board.square_mm if self.square_mm is None else self.square_mm
        board = Board(columns, rows, square_mm, self.charuco, self.marker_mm, self.dictionary)
        if paper is None or self.square_mm is not None or self.marker_mm is not None:
            return board
        return replace(board, square_mm=min(square_mm, _largest_square_mm(board, paper)))

    @property
    def _is_auto(self) -> bool:
        return self.size.strip().lower() in (AUTO, "")


def parse_size(text: str) -> tuple[int, int]:
    """Two whole numbers as people write them: 9x6, 9 X 6, 9*6, 9,6 or 9 by 6."""
    match = re.fullmatch(r"(\d{1,9}) *(?:[x\u00d7*, ]|by) *(\d{1,9})", " ".join(text.lower().split()))
    if match is None:
        raise InputError(f"{text[:40]!r} is not a size; write it like 9x6 or 640x480")
    return int(match[1]), int(match[2])


def board_picture(board: Board, square_px: int = 100, margin_px: int | None = None) -> np.ndarray:
    """Draw a board.

    Parameters
    ----------
    board : Board
    square_px : int
        The side of a square.
    margin_px : int, optional
        The white margin; one square by default.

    Returns
    -------
    ndarray
        A grey image.

    Examples
    --------
    >>> board_picture(Board(9, 6), square_px=10).shape
    (90, 120)
    """
    columns, rows = board.n_squares
    if board.charuco:
        in_mm = board.as_charuco()
        marker_px = min(round(square_px * in_mm.getMarkerLength() / board.square_mm), square_px - 1)
        if marker_px <= in_mm.getDictionary().markerSize + 2:  # a pixel for each cell, and for its black border
            raise InputError("the markers are too small to draw; make them or the squares larger")
        # In whole pixels, because with fractions OpenCV's rounding can put a marker outside its own image.
        layout = cv2.aruco.CharucoBoard(board.n_squares, square_px, marker_px, in_mm.getDictionary())
        squares = layout.generateImage((columns * square_px, rows * square_px))
    else:
        colours = np.indices((rows, columns)).sum(0) % 2 * 255
        squares = colours.astype(np.uint8).repeat(square_px, 0).repeat(square_px, 1)
    return np.pad(squares, square_px if margin_px is None else margin_px, constant_values=255)


def board_png(board: Board) -> bytes:
    """A board to show on a screen."""
    square_px = np.clip(_SCREEN_SIDE_PX // (max(board.n_squares) + 2), 50, 100)
    return cv2.imencode(".png", board_picture(board, int(square_px)))[1].tobytes()


def board_pdf(board: Board, paper: Paper = "a4") -> bytes:
    """One page with a board at true size.

    Parameters
    ----------
    board : Board
    paper : {"a4", "letter"}

    Raises
    ------
    InputError
        If the board does not fit. The message gives the squares that would.

    Examples
    --------
    >>> board_pdf(Board(9, 6, square_mm=25), "letter")[:4]
    b'%PDF'
    """
    page_mm = _page_mm(board, paper)
    sides_mm = np.multiply(board.n_squares, board.square_mm)
    if (sides_mm > page_mm - 2 * _MARGIN_MM).any():
        raise InputError(
            f"the board is {sides_mm[0]:g}x{sides_mm[1]:g} mm; squares of {_largest_square_mm(board, paper)} mm would "
            f"fit {paper}"
        )

    square_px = round(board.square_mm * _PRINT_PX_PER_MM)
    px_per_mm = square_px / board.square_mm
    page = Image.new("1", tuple(np.rint(page_mm * px_per_mm).astype(int)), 1)
    squares = Image.fromarray(board_picture(board, square_px, 0) > 127)
    page.paste(squares, ((page.width - squares.width) // 2, (page.height - squares.height) // 2))
    caption = f"{board}, squares of {board.square_mm:g} mm. Print at 100% and keep it flat."
    place = page.width // 2, page.height - 6 * px_per_mm
    ImageDraw.Draw(page).text(place, caption, 0, ImageFont.load_default(2.8 * px_per_mm), "ms")
    pdf = io.BytesIO()
    page.save(pdf, "PDF", resolution=px_per_mm * 25.4)
    return pdf.getvalue()


def _page_mm(board: Board, paper: Paper) -> np.ndarray:
    """The paper's width and height, turned to suit the board."""
    if paper not in _PAPERS_MM:
        raise InputError(f"the paper is a4 or letter, not {paper!r}")
    long_mm, short_mm = _PAPERS_MM[paper]
    return np.array((long_mm, short_mm) if board.columns >= board.rows else (short_mm, long_mm))


def _largest_square_mm(board: Board, paper: Paper) -> int:
    return int(min((_page_mm(board, paper) - 2 * _MARGIN_MM) / board.n_squares))
