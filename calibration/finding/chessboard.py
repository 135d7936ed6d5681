"""A chessboard of any size: three by three corners are found, and then grown a row at a time.

This follows Geiger, Moosmann, Car and Schuster (ICRA 2012). OpenCV's finders must be told the size, or miscount it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from firstpose.calibration.boards import MOST_CORNERS_A_SIDE
from firstpose.calibration.views import LEAST_CORNERS

from . import corners

_COARSEST_SIDE_PX = 160
_LARGEST_SQUARE_PX = 56  # larger squares are measured in a halved image, which the corners' samples cover densely
_LEAST_SQUARE_PX = 3.0
_SEEDS_A_LEVEL = 60
_MOST_GROWN = 12  # bounds the time spent on a picture of tiles or of many boards
_THREE_BY_THREE = np.dstack(np.meshgrid([-1.0, 0.0, 1.0], [-1.0, 0.0, 1.0]))


class Grid(NamedTuple):
    corners_px: np.ndarray  # (rows, columns, 2)
    contrasts: np.ndarray  # (rows, columns), signed by colour; 0 where a corner is hidden and its place is a guess
    is_whole: bool = False  # the board's rim was seen on every side

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        return self.contrasts.shape[1], self.contrasts.shape[0]

    @property
    def axes_px(self) -> np.ndarray:
        """(rows, columns, 2, 2): the steps to the next column and to the next row."""
        down, across = np.gradient(self.corners_px, axis=(0, 1))
        return np.stack([across, down], axis=2)

    def turned(self) -> "Grid":
        """The same corners, numbered from the next side. A quarter turn puts the other colour on the diagonal."""
        return Grid(np.rot90(self.corners_px), -np.rot90(self.contrasts), self.is_whole)


def find_grids(grey: np.ndarray) -> Iterator[Grid]:
    """The chessboards in a picture, roughly the nearest first, each with at least as many columns as rows."""
    levels: list[np.ndarray] = [grey.astype(np.float32)]
    while min(levels[-1].shape) >= 2 and max(levels[-1].shape) >= 2 * _COARSEST_SIDE_PX:
        levels.append(cv2.pyrDown(levels[-1]))  # its pixel i lies on pixel 2 i of the level below
    levels[0] = cv2.GaussianBlur(levels[0], (0, 0), 0.7)  # against noise and jagged edges

    outlines: list[np.ndarray] = []
    for seed_px in _seeds(levels, outlines):
        square_px = np.linalg.norm(np.diff(seed_px, axis=1), axis=2).mean()
        level = int(np.clip(np.ceil(np.log2(square_px / _LARGEST_SQUARE_PX)), 0, len(levels) - 1))
        grid = _grown(levels[level], seed_px / 2**level)
        if grid is None:
            continue
        grid = grid._replace(corners_px=grid.corners_px * 2**level)
        outlines.append(cv2.convexHull(grid.corners_px.reshape(-1, 2).astype(np.float32)))
        if np.count_nonzero(grid.contrasts) >= LEAST_CORNERS:
            yield _upright(grid)
        if len(outlines) == _MOST_GROWN:
            return


def _seeds(levels: list[np.ndarray], outlines: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Rough places of three by three corners, outside the `outlines` that the caller has added so far."""
    for level in reversed(range(len(levels))):
        candidates_px, strengths = corners.candidates(levels[level])
        for centre_px, strength in zip(candidates_px[:_SEEDS_A_LEVEL], strengths, strict=False):
            place = tuple(centre_px * 2**level)
            if any(cv2.pointPolygonTest(outline, place, True) > -2 * 2**level for outline in outlines):
                continue
            alike_px = candidates_px[strengths > strength / 3]  # noise between the corners is much weaker
            seed_px = _seed_at(levels[level], centre_px, alike_px)
            if seed_px is not None:
                yield seed_px * 2**level


def _seed_at(image: np.ndarray, centre_px: np.ndarray, candidates_px: np.ndarray) -> np.ndarray | None:
    """Tries each pair of the nearest candidates as the board's two directions, the nearest pairs first."""
    steps_px = candidates_px - centre_px
    lengths_px = np.linalg.norm(steps_px, axis=1)
    nearest = [index for index in np.argsort(lengths_px)[:10] if lengths_px[index] >= _LEAST_SQUARE_PX]
    if len(nearest) < 2:
        return None
    pairs = np.array(nearest)[np.column_stack(np.tril_indices(len(nearest), -1))]
    axes_px = steps_px[pairs]
    places_px = centre_px + _THREE_BY_THREE.reshape(9, 2) @ axes_px
    contrasts = corners.contrast(image, places_px.reshape(-1, 2), axes_px.repeat(9, 0)).reshape(-1, 3, 3)
    matches = np.flatnonzero(_alternate(contrasts))
    return places_px[matches[0]].reshape(3, 3, 2) if len(matches) else None


def _alternate(contrasts: np.ndarray) -> np.ndarray:
    """Whether each three by three (..., 3, 3) holds nine corners whose colours alternate."""
    chequer = np.array([[1, -1, 1], [-1, 1, -1], [1, -1, 1]])
    return np.abs((np.sign(contrasts) * chequer).sum((-2, -1))) == 9


def _grown(image: np.ndarray, seed_px: np.ndarray) -> Grid | None:
    grid = _refined(image, Grid(seed_px, np.ones((3, 3))), is_rough=True)
    if not _alternate(grid.contrasts):
        return None
    # Clutter can fake half of a short row. So rows with hidden corners wait until whole rows have made them long.
    for least_share in (1.0, 0.5):
        grid = _extended(image, grid, least_share)
    return _refined(image, grid, is_rough=False)


def _extended(image: np.ndarray, grid: Grid, least_share: float) -> Grid:
    """Adds rows on every side, as long as `least_share` of their corners are found."""
    is_open = [True] * 4
    is_whole = True
    while any(is_open):
        for side in range(4):
            if is_open[side]:
                row_px, contrasts, n_in_view = _next_row(image, grid)
                n_corners = int(np.count_nonzero(contrasts))
                if n_corners >= max(least_share * len(row_px), 3) and len(grid.contrasts) < MOST_CORNERS_A_SIDE:
                    grid = Grid(np.vstack([grid.corners_px, row_px[None]]), np.vstack([grid.contrasts, contrasts]))
                else:
                    is_open[side] = False
                    is_whole = is_whole and n_in_view >= 2 and 3 * n_corners <= n_in_view
            grid = grid.turned()
    return grid._replace(is_whole=is_whole)


def _next_row(image: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, int]:
    """The row after the last: its places, its contrasts, and how many of the places lie in the picture."""
    third_last_px, second_last_px, last_px = grid.corners_px[-3:]
    # Each column continues as a parabola, which follows both perspective and a lens's curve.
    expected_px = 3 * last_px - 3 * second_last_px + third_last_px
    axes_px = np.stack([np.gradient(expected_px, axis=0), expected_px - last_px], axis=1)
    signs = (-1) ** np.arange(len(last_px))
    colours = -signs * np.sign(np.sign(grid.contrasts[-1]) @ signs)
    row_px, contrasts = _measured(image, expected_px, axes_px, is_rough=True)
    is_corner = contrasts * colours > 0.2 * np.median(np.abs(grid.contrasts[-1]))
    n_in_view = np.count_nonzero(_in_view(image, expected_px, axes_px))
    return np.where(is_corner[:, None], row_px, expected_px), contrasts * is_corner, int(n_in_view)


def _refined(image: np.ndarray, grid: Grid, is_rough: bool) -> Grid:
    shape = grid.contrasts.shape
    corners_px, contrasts = _measured(image, grid.corners_px.reshape(-1, 2), grid.axes_px.reshape(-1, 2, 2), is_rough)
    return Grid(corners_px.reshape(*shape, 2), contrasts.reshape(shape) * (grid.contrasts != 0), grid.is_whole)


def _measured(
    image: np.ndarray, expected_px: np.ndarray, axes_px: np.ndarray, is_rough: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The corners near the expected places, and their contrasts. Where there is none, the place stays."""
    found_px = corners.refined(image, expected_px, axes_px, is_rough)
    sides_px = np.linalg.norm(axes_px, axis=2)
    is_near = np.linalg.norm(found_px - expected_px, axis=1) < 0.3 * sides_px.max(1)
    is_usable = is_near & (sides_px.min(1) >= _LEAST_SQUARE_PX) & _in_view(image, found_px, axes_px)
    contrasts = corners.contrast(image, found_px, axes_px) * is_usable
    return np.where(contrasts[:, None] != 0, found_px, expected_px), contrasts


def _in_view(image: np.ndarray, corners_px: np.ndarray, axes_px: np.ndarray) -> np.ndarray:
    """Whether enough of each corner's four squares lies in the picture to place it."""
    margins_px = 0.35 * np.linalg.norm(axes_px, axis=1)
    last_px = np.array(image.shape[::-1]) - 1
    return ((corners_px >= margins_px) & (corners_px <= last_px - margins_px)).all(1)


def _upright(grid: Grid) -> Grid:
    """Numbers the corners alike in every view, so that a bend in the print stays at the same corners.

    Where the colours cannot tell the board's ends apart, it is taken to be held the same way up each time.
    """
    if np.linalg.det(grid.axes_px).sum() < 0:
        grid = Grid(grid.corners_px[::-1], -grid.contrasts[::-1], grid.is_whole)
    turns = [grid]
    for _ in range(3):
        turns.append(turns[-1].turned())

    def preference(turn: Grid) -> tuple[bool, bool, float]:
        columns, rows = turn.size
        chequer = (-1) ** np.add.outer(np.arange(rows), np.arange(columns))
        return columns >= rows, bool((turn.contrasts * chequer).sum() < 0), float(turn.axes_px[..., 0, 0].mean())

    return max(turns, key=preference)
