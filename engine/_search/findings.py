"""The faces that a search has found so far, and what they rule out."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from firstpose._geometry.view import Head, distance_mm

from .fitting import Fit
from .overlap import FaceGrid

_SIZE_DOUBT = 1.15  # a face may be this much larger than its proposal


class Wanted(NamedTuple):
    """Which faces a search is for."""

    most: int | None = None  # only this many, the first in the order of `Findings.best`
    known: Sequence[Fit] = ()  # none at these places
    within_mm: float = math.inf  # a hint that farther ones need not be looked for
    accepts: Callable[[Fit], bool] | None = None


class Findings:
    """One fit for each place. A doubtful fit may be a sure one seen wrongly, so it rules nothing out."""

    def __init__(self, wanted: Wanted, farthest_mm: float) -> None:
        """No face is expected beyond `farthest_mm`."""
        self._wanted = wanted
        self._known = FaceGrid(farthest_mm)
        for fit in wanted.known:
            self._known.add(fit)
        self._found = FaceGrid(farthest_mm)
        self._likely_distances_mm: list[float] = []  # sorted; of the accepted faces alone

    @property
    def has_enough(self) -> bool:
        return self._wanted.most is not None and len(self._likely_distances_mm) >= self._wanted.most

    @property
    def within_mm(self) -> float:
        """Once there are enough likely faces, only a nearer one matters."""
        if self.has_enough:
            return self._likely_distances_mm[: self._wanted.most][-1]
        return self._wanted.within_mm

    def is_worth_fitting(self, start: Head) -> bool:
        if not distance_mm(start) < self.within_mm * _SIZE_DOUBT:  # NaN too, where the lens has no ray
            return False
        if self._known.overlapping(start):
            return False
        return not any(fit.is_likely for fit in self._found.overlapping(start))

    def add(self, fit: Fit | None) -> None:
        """Of the fits at one place, the surest stays."""
        if fit is None or self._known.overlapping(fit.head):
            return
        rivals = self._found.overlapping(fit.head)
        if any(rival.verdict.confidence >= fit.verdict.confidence for rival in rivals):
            return
        for rival in rivals:
            self._found.remove(rival)
            if rival.is_likely and self._accepts(rival):
                del self._likely_distances_mm[bisect.bisect_left(self._likely_distances_mm, rival.distance_mm)]
        self._found.add(fit)
        if fit.is_likely and self._accepts(fit):
            bisect.insort(self._likely_distances_mm, fit.distance_mm)

    def best(self) -> list[Fit]:
        """The likely faces from near to far, and then the doubtful ones, which so never hide a likely one."""
        fits = sorted(filter(self._accepts, self._found), key=lambda fit: (not fit.is_likely, fit.distance_mm))
        return fits[: self._wanted.most]

    def _accepts(self, fit: Fit) -> bool:
        return self._wanted.accepts is None or self._wanted.accepts(fit)
