"""Following faces from frame to frame."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ._search.findings import Wanted
from ._search.fitting import Fit, fit_face, fit_nearby
from ._search.framing import Framing
from ._search.imaging import placement_from_head
from ._search.overlap import overlap, sideways_gap_mm
from ._search.search import contains, find_faces
from ._tracking.smoothing import PoseFilter
from ._tracking.windows import window_round
from .errors import InputError
from .estimate import Estimate
from .options import State, StreamOptions, checked_numbers
from .window import Window

_SAME_PERSON_MM = 130.0  # sideways; two heads cannot be closer
_SAME_PERSON_DEPTH_RATIO = 1.35
_MEMORY_S = 2.0  # a face that comes back to its place within this time keeps its id
_NEWCOMER_EVERY = 5  # frames between searches for more faces while some are being followed


@dataclass
class _Track:
    face_id: int
    fit: Fit
    seen_s: float
    state: State = "lost"
    filter: PoseFilter = field(default_factory=PoseFilter)


class Stream:
    """Made by `PoseEstimator.stream`. It reports only what the current frame shows, and never holds a pose."""

    def __init__(self, prepare: Callable[[np.ndarray, Window | None], Framing], options: StreamOptions) -> None:
        self._prepare, self.options, self.is_pinned = prepare, options, False
        self._pin_px: list[float] | None = None
        self.next_window: Window | None = None
        self._tracks: list[_Track] = []
        self._ids, self._n_frames = itertools.count(), 0

    @property
    def states(self) -> dict[int, State]:
        """For each face id in the last frame: whether it was just acquired or is being tracked."""
        return {track.face_id: track.state for track in self._tracks if track.state != "lost"}

    @property
    def state(self) -> State:
        """Acquired if the last frame acquired any face, lost if it had none, and otherwise tracking."""
        states = self.states.values()
        return "acquired" if "acquired" in states else "tracking" if states else "lost"

    def follow(self, pixel: ArrayLike | None) -> None:
        """Follow the face at a pixel, or with None return to the default rules."""
        self._pin_px = None if pixel is None else checked_numbers("the pixel", pixel, 2, "two finite numbers: x and y")
        self.is_pinned = pixel is not None
        if pixel is not None:
            self._tracks = []
            self.next_window = None

    def update(
        self, frame: np.ndarray, timestamp_s: float | None = None, window: Window | None = None
    ) -> Estimate | None:
        """The pose of the face with the lowest id, or None. The timestamp defaults to now."""
        return next(iter(self.update_all(frame, timestamp_s, window)), None)

    def update_all(
        self, frame: np.ndarray, timestamp_s: float | None = None, window: Window | None = None
    ) -> list[Estimate]:
        """Up to `max_faces` poses, in order of `face_id`."""
        now_s = time.monotonic() if timestamp_s is None else timestamp_s
        if not math.isfinite(now_s):
            raise InputError(f"timestamp_s must be finite, not {now_s}")
        framing = self._prepare(frame, window)
        self._tracks = [t for t in self._tracks if t.state != "lost" or abs(now_s - t.seen_s) < _MEMORY_S]
        followed = [track for track in self._tracks if track.state != "lost"]

        fits: dict[int, Fit] = {}
        for track in followed:
            fit = fit_nearby(framing.scene, track.fit.head) or fit_face(framing.scene, track.fit.head).fit
            if (
                fit
                and _is_same_person(fit, track.fit)
                and self._accepts(framing, fit)
                and not any(overlap(fit.head, f.head) for f in fits.values())
            ):
                fits[track.face_id] = fit
        self._n_frames += 1
        is_due = len(fits) < max(len(followed), 1) or self._n_frames % _NEWCOMER_EVERY == 0
        if is_due and len(fits) < self.options.max_faces:
            self._acquire(framing, fits, followed, now_s)

        poses = []
        for track in self._tracks:
            if track.face_id not in fits:
                track.state, track.filter = "lost", PoseFilter(float(self.options.smooth))
                continue
            track.state = "acquired" if track.state == "lost" else "tracking"
            elapsed_s = float(now_s - track.seen_s)
            track.fit, track.seen_s = fits[track.face_id], now_s
            placement = placement_from_head(track.fit.head, framing.imaging)
            smoothed = (
                track.filter.update(*placement, elapsed_s if 1e-6 < elapsed_s < 1e6 else None)
                if self.options.smooth
                else None
            )
            pose = framing.estimate_at(placement, track.fit, track.face_id, None)
            poses.append(pose if smoothed is None else framing.estimate_at(smoothed, track.fit, track.face_id, pose))
        self.next_window = None
        if len(fits) == self.options.max_faces:
            self._pin_px = None
            self.next_window = window_round([fit.head for fit in fits.values()], framing.imaging, False)
        return poses

    def _accepts(self, framing: Framing, fit: Fit) -> bool:
        options = self.options
        if options.region_px is not None and not contains(options.region_px, framing.pixel_of(fit.head)):
            return False
        if fit.distance_mm * framing.imaging.head_scale > (options.max_distance_mm or math.inf):
            return False
        if self._pin_px is not None and not contains(tuple(framing.estimate_of(fit).box_px), tuple(self._pin_px)):
            return False
        return fit.verdict.confidence >= options.min_confidence

    def _acquire(self, framing: Framing, fits: dict[int, Fit], followed: list[_Track], now_s: float) -> None:
        """Give missing people their faces back, and then fill free places with the nearest strangers."""
        missing = sorted(
            (track for track in self._tracks if track.face_id not in fits), key=lambda t: t.state == "lost"
        )
        found = find_faces(
            framing.scene,
            framing.min_eye_distance_px,
            Wanted(
                None if missing else self.options.max_faces - len(fits),
                list(fits.values()),
                accepts=lambda fit: self._accepts(framing, fit),
            ),
        )
        for track in missing:
            matches = [index for index, fit in enumerate(found) if _is_same_person(fit, track.fit)]
            if matches and len(fits) < self.options.max_faces:
                nearest = min(matches, key=lambda index: sideways_gap_mm(found[index].head, track.fit.head))
                fits[track.face_id] = found.pop(nearest)
        # A place stays empty for the frame in which its person left, so that a change of person is never silent.
        n_taken = len(fits.keys() | {track.face_id for track in followed})
        for fit in found[: max(0, self.options.max_faces - n_taken)]:
            self._tracks.append(_Track(next(self._ids), fit, now_s, filter=PoseFilter(float(self.options.smooth))))
            fits[self._tracks[-1].face_id] = fit


def _is_same_person(fit: Fit, last: Fit) -> bool:
    is_as_far = 1 / _SAME_PERSON_DEPTH_RATIO < fit.distance_mm / last.distance_mm < _SAME_PERSON_DEPTH_RATIO
    return is_as_far and sideways_gap_mm(fit.head, last.head) < _SAME_PERSON_MM
