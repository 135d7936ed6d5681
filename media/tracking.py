"""A stream run over a source, from moments to results."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from firstpose import Estimate, InputError, Pose, PoseEstimator, StreamOptions
from firstpose.options import State

from .exports.results import FrameResult, frame_result
from .reading.feed import Feed, Moment, Picture
from .smoothing import Observed, smoothed_without_lag

_BURST_FRAMES = 8
_BURST_S = 0.1  # a pipe gives its frames in real time, and they must not wait long


class Tracked(NamedTuple):
    picture: Picture | None
    poses: list[Estimate]
    result: FrameResult


@dataclass
class Tracker:
    """`follow_px` pins the face at a pixel. `centre` may be set while it runs, and adds `recentred` to results."""

    estimator: PoseEstimator
    options: StreamOptions = field(default_factory=StreamOptions)
    follow_px: tuple[float, float] | None = None
    landmarks: bool = False
    covariance: bool = False
    centre: Pose | None = None

    def run(self, feed: Feed, keep_pictures: bool = True) -> Iterator[Tracked]:
        """A result for every moment. A file is smoothed without lag, so its results come a few frames late."""
        looks_ahead = bool(self.options.smooth) and not feed.is_live
        observations = self._observed(feed, replace(self.options, smooth=False) if looks_ahead else self.options)
        if not keep_pictures:
            observations = _without_pictures(observations)
        if looks_ahead:
            observations = smoothed_without_lag(observations, float(self.options.smooth), feed.fps)

        next_number = 0
        for moment, camera, poses, states, pinned_id in observations:
            result = frame_result(
                poses,
                states,
                camera,
                moment.number,
                moment.number - next_number,
                moment.timestamp_s,
                landmarks=self.landmarks,
                covariance=self.covariance,
                centre=self.centre,
            )
            if moment.fault is not None:
                result["fault"] = moment.fault
            if self.follow_px is not None:
                result["pinned_id"] = pinned_id
            yield Tracked(moment.picture, poses, result)
            next_number = moment.number + 1

    def _observed(self, feed: Feed, options: StreamOptions) -> Iterator[Observed]:
        stream = self.estimator.stream(options)
        stream.follow(self.follow_px)
        camera = self.estimator.camera
        is_first_picture = True
        was_lost = False
        for moment in feed.moments if feed.is_live else _in_bursts(feed.moments):
            if moment.picture is None:
                camera = camera or self.estimator.camera_for(*feed.size)
                was_lost = True
                yield Observed(moment, camera, [], {}, stream.pinned_id)
                continue
            frame = moment.picture.for_engine()
            if is_first_picture:
                self._check_pixels(frame.shape[1], frame.shape[0])
                is_first_picture = False
            poses = stream.update_all(frame, moment.timestamp_s)
            camera = self.estimator.camera_for(frame.shape[1], frame.shape[0])
            # The stream never saw the lost frames, but readers of the results did.
            states: dict[int, State] = dict.fromkeys(stream.states, "acquired") if was_lost else stream.states
            yield Observed(moment, camera, poses, states, stream.pinned_id)
            was_lost = False

    def _check_pixels(self, width: int, height: int) -> None:
        """Or a whole video would be tracked only to find nobody."""
        if self.follow_px is not None and not (0 <= self.follow_px[0] < width and 0 <= self.follow_px[1] < height):
            raise InputError(f"the pixel to follow lies outside the {width}x{height} frame")
        if self.options.region_px is not None:
            left, top, right, bottom = self.options.region_px
            if left >= width or top >= height or right <= 0 or bottom <= 0:
                raise InputError(f"the region lies outside the {width}x{height} frame")


def _in_bursts(moments: Iterable[Moment]) -> Iterator[Moment]:
    """Read a few, then give them. Decoding a large frame empties the caches, which slows whatever comes next."""
    burst: list[Moment] = []
    start_s = time.monotonic()
    try:
        for moment in moments:
            burst.append(moment)
            if len(burst) == _BURST_FRAMES or time.monotonic() - start_s > _BURST_S:
                yield from burst
                burst = []
                start_s = time.monotonic()
    except Exception:
        yield from burst
        raise
    yield from burst


def _without_pictures(observations: Iterable[Observed]) -> Iterator[Observed]:
    """So that none is kept in memory while its pose waits to be smoothed."""
    for observed in observations:
        yield observed._replace(moment=observed.moment._replace(picture=None))
