"""What to tell a person who is showing a board to a camera. It keeps no state, so a server can answer any frame."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from firstpose.calibration.boards import Board
from firstpose.calibration.solving.selection import is_square_on, placement
from firstpose.calibration.views import EDGE_SHARE, LEAST_SPAN, BoardView

from . import corners
from .detection import Finding, find_board

Reason = Literal["kept", "no_board", "other_board", "too_far", "moving", "soft", "repeat", "square_on"]
Edge = Literal["left", "top", "right", "bottom"]

WANTED_VIEWS = 15
SIGNATURE_LENGTH = 9  # a view's placement, then its edge gaps
_ENOUGH_VIEWS = 20  # even with an empty edge: a circular fisheye's cannot be reached
_EDGES: tuple[Edge, ...] = "left", "top", "right", "bottom"
_DISTINCT_DISTANCE = 0.16  # between placements: a shift of a sixth of the picture
_MOST_SQUARE_ON = 5
# Blur as a standard deviation. Corners survive more, but motion also bends the board under a rolling shutter.
_MOST_MOTION_SQUARES = 0.05
_LEAST_MOTION_PX = 2.0  # a still camcorder's blur is oval by up to 1.9
_MOTION_OVER_SOFTNESS = 1.2  # a round blur measures less oval than this
_MOST_SOFTNESS_SQUARES = 0.15
_BLUR_SAMPLES = 40
_ADVICE: dict[Reason, str] = {
    "kept": "Got it. Now move the board to {where}, and tilt it another way",
    "no_board": "Show the board to the camera: close, flat and well lit",
    "too_far": "Bring the board closer, until it spans half the picture",
    "moving": "Hold the board still",
    "soft": "The picture is out of focus: try another distance, add light, or wipe the lens",
    "repeat": "Move the board to {where}, or tilt it another way",
    "square_on": "Tilt the board more, by 30 to 45 degrees, without bending it",
}


class Verdict(NamedTuple):
    finding: Finding
    reason: Reason
    advice: str
    signature: np.ndarray | None  # for a view worth keeping: what later calls need to know of it
    empty_edges: list[Edge]
    is_ready: bool  # the views kept, with this one, are worth solving


def judge_frame(
    name: str, grey: np.ndarray, board: Board | None, taken: Sequence[np.ndarray], shown_mirrored: bool = False
) -> Verdict:
    """Whether to add a frame to the views whose signatures are `taken`.

    With `shown_mirrored` the person watches a mirror image, so the advice swaps left and right.
    """
    finding = find_board(name, grey, board)
    reason: Reason = "no_board" if finding.instead is None else "other_board"
    signature = None
    if finding.view is not None:
        reason = _judge_view(grey, finding.view, taken)
        if reason == "kept":
            signature = _signature(finding.view)
            taken = [*taken, signature]
    elif finding.is_too_small:
        reason = "too_far"

    empty_edges = _empty_edges(taken)
    if finding.instead is not None:
        advice = finding.instead[0].upper() + finding.instead[1:]
    elif finding.partial is not None and not finding.is_too_small:
        advice = "Part of the board is hidden, in glare or out of the picture: show all of it"
    else:
        advice = _ADVICE[reason].format(where=_next_place(empty_edges, shown_mirrored))
    is_ready = len(taken) >= (_ENOUGH_VIEWS if empty_edges else WANTED_VIEWS)
    return Verdict(finding, reason, advice, signature, empty_edges, is_ready)


def _judge_view(grey: np.ndarray, view: BoardView, taken: Sequence[np.ndarray]) -> Reason:
    if view.span < LEAST_SPAN:
        return "too_far"
    shortest_px, longest_px = corners.blur_px(grey, *_some_corners(view))
    motion_px = np.sqrt(longest_px**2 - shortest_px**2)
    if motion_px > max(_MOST_MOTION_SQUARES * view.square_px, _LEAST_MOTION_PX, _MOTION_OVER_SOFTNESS * shortest_px):
        return "moving"
    if longest_px > _MOST_SOFTNESS_SQUARES * view.square_px:
        return "soft"

    own = _signature(view)
    if _empty_edges([*taken, own]) != _empty_edges(taken):
        return "kept"
    if any(np.linalg.norm(own[:5] - other[:5]) < _DISTINCT_DISTANCE for other in taken):
        return "repeat"
    if is_square_on(own) and sum(map(is_square_on, taken)) >= _MOST_SQUARE_ON:
        return "square_on"
    return "kept"


def _next_place(empty_edges: list[Edge], shown_mirrored: bool) -> str:
    if not empty_edges:
        return "a new place"
    edge = empty_edges[0]
    word = {"left": "right", "right": "left"}.get(edge, edge) if shown_mirrored else edge
    return f"the {word} edge of the picture"


def _signature(view: BoardView) -> np.ndarray:
    return np.concatenate([placement(view), view.edge_gaps])


def _empty_edges(taken: Sequence[np.ndarray]) -> list[Edge]:
    gaps = np.reshape(taken, (-1, SIGNATURE_LENGTH))[:, 5:].min(0, initial=1)
    return [edge for edge, gap in zip(_EDGES, gaps, strict=True) if gap > EDGE_SHARE]


def _some_corners(view: BoardView) -> tuple[np.ndarray, np.ndarray]:
    """Corners from all over the board, each with its axes, which are fitted to its neighbours."""
    chosen = np.unique(np.linspace(0, len(view.image_px) - 1, _BLUR_SAMPLES).astype(int))
    axes_px = []
    for index in chosen:
        steps_mm = view.board_mm - view.board_mm[index]
        distances_mm = np.linalg.norm(steps_mm, axis=1)
        nearest = np.argsort(distances_mm)[1:9]
        steps_squares = steps_mm[nearest] / distances_mm[nearest[0]]
        axes_px.append(np.linalg.lstsq(steps_squares, view.image_px[nearest] - view.image_px[index], rcond=None)[0])
    return view.image_px[chosen], np.array(axes_px)
