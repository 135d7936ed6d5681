"""What one picture shows of a board."""

import math
from dataclasses import dataclass, replace

import numpy as np

LEAST_CORNERS = 8
EDGE_SHARE = 0.15  # an edge counts as reached within this; an A4 print's corners get there while all of it is in view
LEAST_SPAN = 0.2  # a smaller board shows too little perspective: at 640x480, an A4 print beyond about 90 cm


@dataclass(frozen=True, eq=False)
class BoardView:
    """The corners of a board that one picture shows.

    Parameters
    ----------
    name : str
        What reports call the picture.
    size : (int, int)
        The picture's width and height.
    board_mm : ndarray, shape (n, 2)
        The corners on the board's own plane.
    image_px : ndarray, shape (n, 2)
        The same corners in the picture. (0, 0) is the centre of the top left pixel.
    """

    name: str
    size: tuple[int, int]
    board_mm: np.ndarray
    image_px: np.ndarray

    @property
    def span(self) -> float:
        """The distance between the farthest two corners, roughly, as a share of the picture's diagonal."""
        reach_px = np.linalg.norm(self.image_px - self.image_px.mean(0), axis=1).max()
        return float(2 * reach_px / math.hypot(*self.size))

    @property
    def square_px(self) -> float:
        """The usual distance from one corner to the next."""
        return float(np.median(np.linalg.norm(np.diff(self.image_px, axis=0), axis=1)))

    @property
    def edge_gaps(self) -> np.ndarray:
        """From the corners to the picture's left, top, right and bottom edge, as shares of its width or height."""
        shares = self.image_px / self.size
        return np.concatenate([shares.min(0), 1 - shares.max(0)])

    def only(self, which: np.ndarray | slice) -> "BoardView":
        """This view with some of its corners."""
        return replace(self, board_mm=self.board_mm[which], image_px=self.image_px[which])
