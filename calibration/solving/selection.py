"""Telling views of a board apart."""

from collections.abc import Sequence

import cv2
import numpy as np

from firstpose.calibration.views import BoardView

_REPEAT_DISTANCE = 0.02  # between placements; closer views are the same picture again


def placement(view: BoardView) -> np.ndarray:
    """Place (2), log size and foreshortening (2), scaled so that like changes are about equally worth a new view."""
    centre_px = view.image_px.mean(0)
    spread_px = np.sqrt(view.image_px.var(0).sum())
    homography = cv2.findHomography((view.image_px - centre_px) / spread_px, view.board_mm - view.board_mm.mean(0))[0]
    foreshortening = np.zeros(2) if homography is None else homography[2, :2] / homography[2, 2]
    return np.array([*centre_px / view.size, 0.5 * np.log(spread_px / max(view.size)), *2.5 * foreshortening])


def is_square_on(own: np.ndarray) -> bool:
    """Whether a placement shows little perspective for its size: under about 20 degrees, for a usual webcam."""
    apparent_size = np.exp(2 * own[2])
    return bool(np.linalg.norm(own[3:5]) < 0.6 * apparent_size)


def most_varied(views: Sequence[BoardView], count: int) -> list[BoardView]:
    """Up to `count` views, in their order, without repeats: each pick is the farthest from those before it."""
    placements = np.array([placement(view) for view in views])
    distances = np.full(len(views), np.inf)
    chosen: list[int] = []
    while len(chosen) < count and distances.max(initial=0) > _REPEAT_DISTANCE:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(placements - placements[chosen[-1]], axis=1))
    return [views[index] for index in sorted(chosen)]
