"""Calibration boards, and pictures of them to print or show."""

import io
import re
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from firstpose.errors import InputError

Paper = Literal["a4", "letter"]
_PAPERS_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9)}
_MARGIN_MM = 10.0
_PRINT_PX_PER_MM = 20


@dataclass(frozen=True)
class Board:
    """As in OpenCV, a chessboard is counted in inner corners and a ChArUco board in squares.

    `marker_mm` defaults to 0.7 of a square.
    """

    columns: int = 9
    rows: int = 6
    square_mm: float = 25.0
    charuco: bool = False
    marker_mm: float | None = None
    dictionary: str = "DICT_6X6_250"

    def __post_init__(self) -> None:
        if not (3 <= self.columns <= 50 and 3 <= self.rows <= 50):
            raise InputError(f"a board has from 3 to 50 columns and rows, not {self.columns}x{self.rows}")
        if not 1 <= self.square_mm <= 1000:
            raise InputError(f"a square's side is from 1 to 1000 millimetres, not {self.square_mm}")
        if self.marker_mm is not None and not (self.charuco and 0.2 * self.square_mm < self.marker_mm < self.square_mm):
            raise InputError("a marker belongs to a ChArUco board, and is from 0.2 to 1 times as wide as a square")
        if self.charuco and len(self._dictionary().bytesList) < self.columns * self.rows // 2:
            raise InputError(f"{self.dictionary} has too few markers for a {self.columns}x{self.rows} board")

    def __str__(self) -> str:
        if self.charuco:
            return f"ChArUco board of {self.columns}x{self.rows} squares ({self.dictionary})"
        return f"chessboard of {self.columns}x{self.rows} inner corners"

    @property
    def n_squares(self) -> tuple[int, int]:
        return (self.columns, self.rows) if self.charuco else (self.columns + 1, self.rows + 1)

    @property
    def corners_mm(self) -> np.ndarray:
        """The inner corners on the board's plane, row by row."""
        xs, ys = np.meshgrid(*(np.arange(count - 1) * self.square_mm for count in self.n_squares))
        return np.column_stack([xs.ravel(), ys.ravel()])

    def as_charuco(self) -> cv2.aruco.CharucoBoard:
        marker_mm = self.marker_mm or 0.7 * self.square_mm
        return cv2.aruco.CharucoBoard(self.n_squares, self.square_mm, marker_mm, self._dictionary())

    def _dictionary(self) -> cv2.aruco.Dictionary:
        name = "DICT_" + self.dictionary.upper().removeprefix("DICT_")
        if not hasattr(cv2.aruco, name):
            raise InputError(f"{self.dictionary} is not an ArUco dictionary; an example is DICT_6X6_250")
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))


def parse_size(text: str) -> tuple[int, int]:
    """Two whole numbers as people write them: 9x6, 9 X 6, 9*6 or 9,6."""
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7*,]\s*(\d{1,9})\s*", text)):
        raise InputError(f"{text!r} is not a size; write it like 9x6 or 640x480")
    return int(match[1]), int(match[2])


def board_picture(board: Board, square_px: int = 100, margin_px: int | None = None) -> np.ndarray:
    """A grey image with a white margin, by default of one square."""
    columns, rows = board.n_squares
    if board.charuco:
        squares = board.as_charuco().generateImage((columns * square_px, rows * square_px))
    else:
        squares = (
            (np.indices((rows, columns)).sum(0) % 2 * 255).astype(np.uint8).repeat(square_px, 0).repeat(square_px, 1)
        )
    return np.pad(squares, square_px if margin_px is None else margin_px, constant_values=255)


def board_pdf(board: Board, paper: Paper = "a4") -> bytes:
    """One page with the board at true size."""
    is_wide, sides_mm = board.columns >= board.rows, np.multiply(board.n_squares, board.square_mm)
    page_mm = np.array(_PAPERS_MM[paper][:: 1 if is_wide else -1])
    if (sides_mm > page_mm - 2 * _MARGIN_MM).any():
        most_mm = int(min((page_mm - 2 * _MARGIN_MM) / board.n_squares))
        raise InputError(f"the board is {sides_mm[0]:g}x{sides_mm[1]:g} mm; squares of {most_mm} mm would fit {paper}")

    square_px = round(board.square_mm * _PRINT_PX_PER_MM)
    px_per_mm = square_px / board.square_mm
    page = Image.new("1", tuple(np.rint(page_mm * px_per_mm).astype(int)), 1)
    squares = Image.fromarray(board_picture(board, square_px, 0) > 127)
    page.paste(squares, ((page.width - squares.width) // 2, (page.height - squares.height) // 2))
    caption = f"{board}, squares of {board.square_mm:g} mm. Print at 100% and keep it flat."
    place = page.width // 2, page.height - 6 * px_per_mm
    ImageDraw.Draw(page).text(place, caption, 0, ImageFont.load_default(2.8 * px_per_mm), "ms")
    page.save(pdf := io.BytesIO(), "PDF", resolution=px_per_mm * 25.4)
    return pdf.getvalue()
