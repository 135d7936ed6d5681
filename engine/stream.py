"""Following faces from frame to frame."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ._search.findings import Fit, overlaps, sideways_gap_mm
from ._search.search import Search
from ._tracking.smoothing import PoseFilter
from .errors import InputError
from .pose import Pose

State = Literal["acquired", "tracking", "lost"]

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

    def __init__(self, prepare: Callable[[np.ndarray], Search], smooth: bool, max_faces: int) -> None:
        if max_faces < 1:
            raise InputError(f"max_faces must be at least 1, not {max_faces}")
        self._prepare, self._smooth, self._max_faces = prepare, smooth, max_faces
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

    def update(self, frame: np.ndarray, timestamp_s: float | None = None) -> Pose | None:
        """The pose of the face with the lowest id, or None. The timestamp defaults to now."""
        return next(iter(self.update_all(frame, timestamp_s)), None)

    def update_all(self, frame: np.ndarray, timestamp_s: float | None = None) -> list[Pose]:
        """Up to `max_faces` poses, in order of `face_id`."""
        now_s = time.monotonic() if timestamp_s is None else timestamp_s
        if not math.isfinite(now_s):
            raise InputError(f"timestamp_s must be finite, not {now_s}")
        search = self._prepare(frame)
        self._tracks = [t for t in self._tracks if t.state != "lost" or abs(now_s - t.seen_s) < _MEMORY_S]
        followed = [track for track in self._tracks if track.state != "lost"]

        fits: dict[int, Fit] = {}
        for track in followed:
            fit = search.resumed(track.fit.head) or search.near(track.fit.head)
            if fit and _is_same_person(fit, track.fit) and not overlaps(fit.head, list(fits.values())):
                fits[track.face_id] = fit
        self._n_frames += 1
        is_due = len(fits) < max(len(followed), 1) or self._n_frames % _NEWCOMER_EVERY == 0
        if is_due and len(fits) < self._max_faces:
            self._acquire(search, fits, followed, now_s)

        poses = []
        for track in self._tracks:
            if track.face_id not in fits:
                track.state, track.filter = "lost", PoseFilter()
                continue
            track.state = "acquired" if track.state == "lost" else "tracking"
            track.fit, track.seen_s = fits[track.face_id], now_s
            pose = search.pose_of(track.fit, track.face_id)
            poses.append(track.filter.update(pose, now_s) if self._smooth else pose)
        return poses

    def _acquire(self, search: Search, fits: dict[int, Fit], followed: list[_Track], now_s: float) -> None:
        """Give missing people their faces back, and then fill free places with the nearest strangers."""
        missing = sorted(
            (track for track in self._tracks if track.face_id not in fits), key=lambda t: t.state == "lost"
        )
        found = search.faces(None if missing else self._max_faces - len(fits), list(fits.values()))
        for track in missing:
            matches = [index for index, fit in enumerate(found) if _is_same_person(fit, track.fit)]
            if matches and len(fits) < self._max_faces:
                nearest = min(matches, key=lambda index: sideways_gap_mm(found[index].head, track.fit.head))
                fits[track.face_id] = found.pop(nearest)
        # A place stays empty for the frame in which its person left, so that a change of person is never silent.
        n_taken = len(fits.keys() | {track.face_id for track in followed})
        for fit in found[: max(0, self._max_faces - n_taken)]:
            self._tracks.append(_Track(next(self._ids), fit, now_s))
            fits[self._tracks[-1].face_id] = fit


def _is_same_person(fit: Fit, last: Fit) -> bool:
    is_as_far = 1 / _SAME_PERSON_DEPTH_RATIO < fit.distance_mm / last.distance_mm < _SAME_PERSON_DEPTH_RATIO
    return is_as_far and sideways_gap_mm(fit.head, last.head) < _SAME_PERSON_MM
