"""How far a face has slid between two frames, by matching two small patches.

The trees take three or four looks to cross a gap that this crosses in a fifth of the time of one.
"""

import numpy as np
from numba import int64

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, kernel
from firstpose._geometry.view import Head, take_step, view_of

from .patch import sample_patch
from .region import Region

MM_PER_PX = 5.0
FACE_PX, SEARCHED_PX = 24, 40  # so it reaches up to 35 mm either way, which is a metre a second
_MIDDLE = (SEARCHED_PX - FACE_PX) // 2
_MOST_COST_LEFT = 0.5  # a shift that explains less of the change may be a turn, a cover or a lamp


@kernel
def slide_head(earlier: Region, region: Region, head: Head) -> bool:
    """Move a head of the earlier frame sideways to where its face is now, and say whether it has moved."""
    view = view_of(head)
    face = sample_patch(earlier, view, int64(FACE_PX), FACE_PX * MM_PER_PX)
    searched = sample_patch(region, view, int64(SEARCHED_PX), SEARCHED_PX * MM_PER_PX)

    # Downhill from no shift at all, a pixel at a time.
    x = y = int64(_MIDDLE)
    unmoved = least = _cost(face, searched, x, y)
    while 0 < x < 2 * _MIDDLE and 0 < y < 2 * _MIDDLE:
        left, right = _cost(face, searched, x - 1, y), _cost(face, searched, x + 1, y)
        above, below = _cost(face, searched, x, y - 1), _cost(face, searched, x, y + 1)
        lowest = min(min(left, right), min(above, below))
        if not lowest < least:
            break
        least = lowest
        if lowest == min(left, right):
            x += 1 if right < left else -1
        else:
            y += 1 if below < above else -1
    else:
        return False
    if not least < _MOST_COST_LEFT * unmoved:
        return False

    step = np.zeros(6)
    step[3] = (x - _MIDDLE + _vertex(left, least, right)) * MM_PER_PX
    step[4] = (y - _MIDDLE + _vertex(above, least, below)) * MM_PER_PX
    take_step(head, view, step)
    return True


@helper
def _cost(face: np.ndarray, searched: np.ndarray, left: int, top: int) -> float:
    """The sum of squared differences, with the face at this place in the searched patch."""
    cost = simd.splat(0.0)
    for y in range(FACE_PX):
        for x in range(0, FACE_PX, simd.LANES):
            gap = simd.load(face, y * FACE_PX + x) - simd.load(searched, (top + y) * SEARCHED_PX + left + x)
            cost = cost + gap * gap
    return float(simd.total(cost))


@helper
def _vertex(before: float, least: float, after: float) -> float:
    """Where the parabola through three neighbouring costs is lowest, within half a pixel of the middle one."""
    return min(max((before - after) / (2 * (before + after - 2 * least) + 1e-9), -0.5), 0.5)
