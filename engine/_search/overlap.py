"""When two heads are at the same place, and a grid that answers this quickly in a crowd."""

import math
from collections import defaultdict
from collections.abc import Iterator

from firstpose._geometry.view import PIVOT, Head

from .fitting import Fit

SAME_FACE_MM = 70.0  # half the width of a head
_MOST_CELLS = 64  # a face that covers more is compared with every other


def sideways_gap_mm(head: Head, other: Head) -> float:
    """The distance between the rays to two heads, at the nearer one."""
    x, y, z = head[PIVOT].tolist()
    u, v, w = other[PIVOT].tolist()
    first_mm = math.hypot(x, y, z) or 1.0
    second_mm = math.hypot(u, v, w) or 1.0
    chord = math.hypot(x / first_mm - u / second_mm, y / first_mm - v / second_mm, z / first_mm - w / second_mm)
    return chord * min(first_mm, second_mm)


def overlap(head: Head, other: Head) -> bool:
    """Whether, seen from the camera, the middle of one lies on the other."""
    return sideways_gap_mm(head, other) < SAME_FACE_MM


class FaceGrid:
    """A set of fits, filed under the cells of directions that each covers. Faces that overlap share a cell."""

    def __init__(self, farthest_mm: float) -> None:
        self._cell_rad = 8 * SAME_FACE_MM / farthest_mm  # four of the smallest faces, side by side
        self._fits: dict[int, Fit] = {}  # each of these is keyed by `id`, since a fit holds arrays
        self._large: dict[int, Fit] = {}
        self._cells: dict[tuple[int, int], dict[int, Fit]] = defaultdict(dict)

    def __iter__(self) -> Iterator[Fit]:
        return iter(self._fits.values())

    def add(self, fit: Fit) -> None:
        for holder in self._holders(fit):
            holder[id(fit)] = fit

    def remove(self, fit: Fit) -> None:
        for holder in self._holders(fit):
            del holder[id(fit)]

    def near(self, head: Head) -> list[Fit]:
        """Every fit that overlaps the head, among a few that do not."""
        cells = self._cells_under(head) if len(self._fits) > 4 else None
        if cells is None:
            return list(self)
        candidates = dict(self._large)
        for cell in cells:
            candidates.update(self._cells.get(cell, {}))
        return list(candidates.values())

    def overlapping(self, head: Head) -> list[Fit]:
        return [fit for fit in self.near(head) if overlap(head, fit.head)]

    def _holders(self, fit: Fit) -> list[dict[int, Fit]]:
        cells = self._cells_under(fit.head)
        if cells is None:
            return [self._fits, self._large]
        return [self._fits, *(self._cells[cell] for cell in cells)]

    def _cells_under(self, head: Head) -> list[tuple[int, int]] | None:
        """None for a head that is too large to file."""
        x, y, z = head[PIVOT].tolist()
        cell_mm = self._cell_rad * math.hypot(x, y, z)
        if not math.sqrt(_MOST_CELLS) * cell_mm > 2 * SAME_FACE_MM:
            return None
        columns = range(math.floor((x - SAME_FACE_MM) / cell_mm), math.floor((x + SAME_FACE_MM) / cell_mm) + 1)
        rows = range(math.floor((y - SAME_FACE_MM) / cell_mm), math.floor((y + SAME_FACE_MM) / cell_mm) + 1)
        return [(column, row) for column in columns for row in rows]
