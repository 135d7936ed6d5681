"""The first half of localisation: a network slides over an image pyramid and proposes places, sizes and tilts."""

import math

import cv2
import numpy as np

from firstpose._compiling.jit import kernel

from .layers import ACTIVATION_SCALE, Network
from .network import run_network

EYE_DISTANCE_MM = 63.0
LEVEL_RATIO = math.sqrt(2)
SMALLEST_EYES_PX = 8.0  # a level answers for eye distances from this to LEVEL_RATIO times this
NOMINAL_PX_PER_MM = SMALLEST_EYES_PX * math.sqrt(LEVEL_RATIO) / EYE_DISTANCE_MM
CELL_PX = 8
CELL_CENTRE_PX = 0.5
# The network's outputs at a cell, and a proposal's columns.
SCORE, X, Y, SIZE, ROLL = range(5)
_SMALLEST_LEVEL_PX = 14
_OVERLAP = 1.09  # the network also knows faces this far outside its band

# On a log scale exposure is an offset, which the first layer's zero-sum filters ignore.
LOG_GREY = np.rint((np.log(np.arange(256) + 8) - 4.5) * ACTIVATION_SCALE).astype(np.int16)


def level_sizes(width: int, height: int, min_eye_distance_px: float) -> list[tuple[int, int]]:
    """Smallest first, which puts the largest faces first."""
    scale, sizes = SMALLEST_EYES_PX / _OVERLAP / min_eye_distance_px, []
    while min(height, width) * scale >= _SMALLEST_LEVEL_PX:
        sizes.append((round(width * scale), round(height * scale)))
        scale /= LEVEL_RATIO
    return sizes[::-1]


def largest_new_px_per_mm(level_width: int, width: int) -> float:
    """The largest face, in the frame's pixels, that this level finds and the smaller levels do not."""
    return NOMINAL_PX_PER_MM * math.sqrt(LEVEL_RATIO) / _OVERLAP * width / level_width


class Pyramid:
    """Shrunken copies of a grey image, made when asked for."""

    def __init__(self, grey: np.ndarray) -> None:
        self._octaves = [grey]

    def level(self, size: tuple[int, int]) -> np.ndarray:
        # Linear resizing averages enough up to a factor of two, and is far faster than by area.
        while (last := self._octaves[-1]).shape[1] >= 2 * size[0]:
            self._octaves.append(cv2.resize(last, (last.shape[1] // 2, last.shape[0] // 2)))
        return cv2.resize(next(octave for octave in self._octaves if octave.shape[1] < 2 * size[0]), size)


@kernel
def propose(network: Network, level: np.ndarray, min_score: float, width: int, height: int) -> np.ndarray:
    """A row for each peak of the score: its logit, the pivot's pixel, px per mm and roll, in a frame of that size."""
    image = np.empty(level.shape, np.int16)
    for y in range(level.shape[0]):
        for x in range(level.shape[1]):
            image[y, x] = LOG_GREY[level[y, x]]
    cells = run_network(network, image)

    n_rows, n_columns = cells.shape[0] - 2, cells.shape[1] - 2
    zoom_x, zoom_y = width / level.shape[1], height / level.shape[0]
    found, n_found = np.empty((n_rows * n_columns, 5)), 0
    for y in range(1, n_rows + 1):
        for x in range(1, n_columns + 1):
            cell = cells[y, x]
            if cell[SCORE] < min_score * ACTIVATION_SCALE:
                continue
            is_peak = True
            for j in range(max(y - 1, 1), min(y + 1, n_rows) + 1):
                for i in range(max(x - 1, 1), min(x + 1, n_columns) + 1):
                    is_peak &= cells[j, i, SCORE] <= cell[SCORE]
            if is_peak:
                level_x = (x - 1 + cell[X] / ACTIVATION_SCALE) * CELL_PX + CELL_CENTRE_PX
                level_y = (y - 1 + cell[Y] / ACTIVATION_SCALE) * CELL_PX + CELL_CENTRE_PX
                found[n_found, SCORE] = cell[SCORE] / ACTIVATION_SCALE
                found[n_found, X], found[n_found, Y] = (level_x + 0.5) * zoom_x - 0.5, (level_y + 0.5) * zoom_y - 0.5
                found[n_found, SIZE] = NOMINAL_PX_PER_MM * math.exp(cell[SIZE] / ACTIVATION_SCALE) * zoom_x
                found[n_found, ROLL] = cell[ROLL] / ACTIVATION_SCALE
                n_found += 1
    return found[:n_found]
