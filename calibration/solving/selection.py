"""Choosing sharp, distinct views of a board."""

from collections.abc import Sequence

import cv2
import numpy as np

from .detection import BoardView

WANTED_VIEWS = 15
NEXT_VIEW_ADVICE = "Got it. Now move and tilt the board"
REPEAT_DISTANCE = 0.02  # closer views are the same picture again
DISTINCT_DISTANCE = 0.16
_MOST_BLUR = 0.11  # of a square's side


def signature(view: BoardView) -> np.ndarray:
    """Place, size and foreshortening, scaled so that like changes are about equally worth a new view."""
    centre_px, board_mm = view.image_px.mean(0), view.board_mm - view.board_mm.mean(0)
    spread_px = np.sqrt(view.image_px.var(0).sum())
    homography = cv2.findHomography((view.image_px - centre_px) / spread_px, board_mm)[0]
    foreshortening = np.zeros(2) if homography is None else homography[2, :2] / homography[2, 2]
    return np.array([*centre_px / view.size, 0.5 * np.log(spread_px / max(view.size)), *2.5 * foreshortening])


def distance_to(own: np.ndarray, others: Sequence[np.ndarray]) -> float:
    return min((float(np.linalg.norm(own - other)) for other in others), default=np.inf)


def blur(grey: np.ndarray, view: BoardView) -> float:
    """The width of the board's edges over a square's side, in the worse direction. Motion blurs only one."""
    side_px = np.median(np.linalg.norm(np.diff(view.image_px, axis=0), axis=1))
    reach = max(3, round(side_px / 4))
    widths_px = []
    for x, y in view.image_px.tolist():
        patch = cv2.GaussianBlur(
            cv2.getRectSubPix(grey, (2 * reach + 1,) * 2, (x, y), patchType=cv2.CV_32F), (3, 3), 0.6
        )
        down, across = np.gradient(patch)
        slopes = [np.abs(across * np.cos(a) + down * np.sin(a)).max() for a in np.radians((0, 45, 90, 135))]
        widths_px.append(np.ptp(patch) / (np.array(slopes) + 1e-6))
    return float(max(0, np.median(widths_px, axis=0).max() - 3) / side_px)  # 3 px is what a sharp edge measures


def objection(grey: np.ndarray, view: BoardView, taken: Sequence[np.ndarray]) -> str | None:
    """Why a live capture should not add this view to those with the signatures `taken`, as advice."""
    if blur(grey, view) > _MOST_BLUR:
        return "Hold the board still"
    own = signature(view)
    if distance_to(own, taken) < DISTINCT_DISTANCE:
        return "Move the board to a new place, or tilt it another way"
    n_flat = sum(_is_flat(other) for other in taken)
    return "Tilt the board more, by 30 to 45 degrees" if _is_flat(own) and n_flat >= WANTED_VIEWS // 3 else None


def _is_flat(own: np.ndarray) -> bool:
    return bool(np.linalg.norm(own[3:]) < 0.6 * np.exp(2 * own[2]))  # foreshortening grows with apparent size


def most_varied(views: Sequence[BoardView], count: int) -> list[BoardView]:
    """Up to `count` views, in their order, without repeats: each pick is the farthest from those before it."""
    signatures = np.array([signature(view) for view in views])
    distances, chosen = np.full(len(views), np.inf), list[int]()
    while len(chosen) < count and distances.max(initial=0) > REPEAT_DISTANCE:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(signatures - signatures[chosen[-1]], axis=1))
    return [views[index] for index in sorted(chosen)]
