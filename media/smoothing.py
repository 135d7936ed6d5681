"""Smoothing without lag, for files, where the frames after a pose are known too.

Each pose becomes the middle of a parabola fitted to its neighbours in time, with nearer ones weighted more (LOESS).
A parabola follows the turning points of a nod, which an average would flatten.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from firstpose import Camera, Estimate
from firstpose.estimate import unchecked_estimate
from firstpose.options import State

from .reading.feed import Moment

# To each side, at strength 1. At 30 frames a second this halves the noise, and keeps 96% of a nod at 2 Hz.
_REACH_S = 0.2
_MAX_REACH_FRAMES = 60  # pictures wait for the frames after them, and this bounds their memory
_FIELD_NAMES = [field.name for field in fields(Estimate)]


class Observed(NamedTuple):
    """What a stream saw at one moment."""

    moment: Moment
    camera: Camera
    poses: list[Estimate]
    states: dict[int, State]
    pinned_id: int | None = None


class _Sample(NamedTuple):
    timestamp_s: float
    placement: list[float]  # the rotation's nine values, then the translation


class _Waiting(NamedTuple):
    observed: Observed
    runs: list[deque[_Sample]]  # for each pose, its face's unbroken run of samples


def smoothed_without_lag(observations: Iterable[Observed], strength: float, fps: float) -> Iterator[Observed]:
    """Nothing is carried across a frame in which a face was lost."""
    reach_s = min(_REACH_S * strength**0.5, _MAX_REACH_FRAMES / fps)
    runs: dict[int | None, deque[_Sample]] = {}
    waiting: deque[_Waiting] = deque()
    try:
        for observed in observations:
            now_s = observed.moment.timestamp_s
            while waiting and (len(waiting) > _MAX_REACH_FRAMES or now_s - _time_s(waiting[0]) >= reach_s):
                yield _smoothed(waiting.popleft(), reach_s)
            runs = {pose.face_id: runs.get(pose.face_id) or deque() for pose in observed.poses}
            for pose in observed.poses:
                placement = [*pose.rotation.ravel().tolist(), *pose.translation_mm.tolist()]
                runs[pose.face_id].append(_Sample(now_s, placement))
            waiting.append(_Waiting(observed, list(runs.values())))
    except Exception:
        yield from (_smoothed(entry, reach_s) for entry in waiting)  # these frames were read, and are not lost
        raise
    yield from (_smoothed(entry, reach_s) for entry in waiting)


def _time_s(entry: _Waiting) -> float:
    return entry.observed.moment.timestamp_s


def _smoothed(entry: _Waiting, reach_s: float) -> Observed:
    now_s = _time_s(entry)
    poses = []
    for pose, run in zip(entry.observed.poses, entry.runs, strict=True):
        while now_s - run[0].timestamp_s >= reach_s:
            run.popleft()
        offsets = tuple(round((sample.timestamp_s - now_s) / reach_s, 3) for sample in run)
        placement = _weights(offsets) @ np.array([sample.placement for sample in run])
        left, _, right = np.linalg.svd(placement[:9].reshape(3, 3))  # the nearest rotation
        values = {name: getattr(pose, name) for name in _FIELD_NAMES}
        values |= {"rotation": left @ right, "translation_mm": placement[9:], "raw": pose}
        poses.append(unchecked_estimate(**values))
    return entry.observed._replace(poses=poses)


@lru_cache(1024)
def _weights(offsets: Sequence[float]) -> np.ndarray:
    """Each sample's share in the parabola's value at offset 0. Offsets are in units of the reach."""
    times = np.array(offsets)
    root_weights = np.sqrt((1 - np.abs(times).clip(max=1) ** 3) ** 3)  # Cleveland's tricube
    powers = np.vander(times, 3, increasing=True)
    return np.linalg.pinv(powers * root_weights[:, None])[0] * root_weights
