"""Fitted faces, and when two of them are the same one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstpose._cascade.descent import SampledFeatures

from .judge import Verdict

_SAME_FACE_MM = 70.0
_LIKELY_CONFIDENCE, _SURE_CONFIDENCE = 0.75, 0.85
_SIZE_DOUBT = 1.15  # a face may be this much larger than its proposal


class Fit(NamedTuple):
    head: np.ndarray
    verdict: Verdict
    sampled: SampledFeatures | None

    @property
    def distance_mm(self) -> float:
        return math.hypot(*self.head[3].tolist())

    @property
    def is_likely(self) -> bool:
        return self.verdict.confidence >= _LIKELY_CONFIDENCE

    @property
    def is_sure(self) -> bool:
        return self.verdict.confidence >= _SURE_CONFIDENCE


class Findings:
    """The faces found so far, nearest first. A doubtful one may be a sure one seen wrongly, so it rules nothing out."""

    def __init__(self, known: Sequence[Fit], most: int | None) -> None:
        self._known, self._most = list(known), most
        self._settled = list(known)
        self.fits: list[Fit] = []
        self.farthest_mm = math.inf  # once there are enough faces, only a nearer one matters

    def leaves_open(self, start: np.ndarray) -> bool:
        return math.hypot(*start[3].tolist()) < self.farthest_mm * _SIZE_DOUBT and not overlaps(start, self._settled)

    def add(self, fit: Fit | None) -> None:
        if fit is None:
            return
        if overlaps(fit.head, self._known + [f for f in self.fits if f.verdict.confidence >= fit.verdict.confidence]):
            return
        self.fits = sorted([fit, *(f for f in self.fits if not overlaps(fit.head, [f]))], key=lambda f: f.distance_mm)
        likely = [fit for fit in self.fits if fit.is_likely]
        self._settled = self._known + likely
        if self._most and len(likely) >= self._most:
            self.farthest_mm = likely[self._most - 1].distance_mm


def surest(fits: Sequence[Fit | None]) -> Fit | None:
    return max(filter(None, fits), key=lambda fit: fit.verdict.confidence, default=None)


def overlaps(head: np.ndarray, fits: Sequence[Fit]) -> bool:
    """Whether, seen from the camera, this head's middle lies on one of those faces, or theirs on it."""
    return any(sideways_gap_mm(head, fit.head) < _SAME_FACE_MM for fit in fits)


def sideways_gap_mm(head: np.ndarray, other: np.ndarray) -> float:
    """The distance between the rays to two heads, at the nearer one."""
    (x, y, z), (u, v, w) = head[3].tolist(), other[3].tolist()
    first, second = math.hypot(x, y, z) or 1.0, math.hypot(u, v, w) or 1.0
    return math.hypot(x / first - u / second, y / first - v / second, z / first - w / second) * min(first, second)
