"""A stream run over a source."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from firstpose import Pose, PoseEstimator
from firstpose.media.exports.results import FrameResult, frame_result

from .sources import SourceFrame


class Tracked(NamedTuple):
    image: np.ndarray
    poses: list[Pose]
    result: FrameResult


def track(
    estimator: PoseEstimator, frames: Iterable[SourceFrame], smooth: bool = True, max_faces: int = 1
) -> Iterator[Tracked]:
    stream, next_number = estimator.stream(smooth=smooth, max_faces=max_faces), 0
    for number, timestamp_s, image in frames:
        poses = stream.update_all(image, timestamp_s)
        camera = estimator.camera_for(image.shape[1], image.shape[0])
        yield Tracked(image, poses, frame_result(poses, stream, camera, number, number - next_number, timestamp_s))
        next_number = number + 1
