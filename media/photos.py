"""The poses in a photo, with no more of it decoded than its faces need."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firstpose import Camera, Estimate, PoseEstimator

from .reading.decoding import Photo

_REDUCTIONS = 8, 4, 2  # libjpeg's
_LEAST_SOUGHT_PX = 20.0  # the eye distance down to which a search finds as much as in a larger image
_LEAST_PX_PER_MM = 0.5  # the trees read a face at 0.37, and average any finer detail away


class PhotoPoses(NamedTuple):
    poses: list[Estimate]
    camera: Camera


def estimate_photo(estimator: PoseEstimator, photo: Photo) -> PhotoPoses:
    """Every face in a photo, nearest first, with the EXIF camera if the estimator has none.

    A large JPEG is searched at a reduced size, and decoded whole only if one of its faces is too small for that.
    Pixels are always those of the whole, upright photo.

    Examples
    --------
    >>> from firstpose.media import SAMPLE_PHOTO, read_photo
    >>> poses, camera = estimate_photo(PoseEstimator(), read_photo(SAMPLE_PHOTO))
    >>> len(poses), camera.source
    (1, 'assumed')
    """
    estimator = photo.suit(estimator)
    if photo.format == "JPEG":
        found = _from_reduced(estimator, photo)
        if found is not None:
            return found
    frame = photo.decode()
    return PhotoPoses(estimator.estimate_all(frame), estimator.camera_for(frame.shape[1], frame.shape[0]))


def _from_reduced(estimator: PoseEstimator, photo: Photo) -> PhotoPoses | None:
    sought_px = estimator._min_eye_distance_px_for(*photo.size)
    reduction = next((factor for factor in _REDUCTIONS if sought_px / factor >= _LEAST_SOUGHT_PX), None)
    if reduction is None or min(photo.size) < 64 * reduction:
        return None
    imaging = estimator.imaging_for(*photo.upright_size)
    frame = photo.decode(reduction=reduction)
    camera = imaging.camera.for_size(frame.shape[1], frame.shape[0])
    reduced = replace(estimator, camera=camera, fov_deg=None, min_eye_distance_px=sought_px / reduction)
    poses = reduced.estimate_all(frame)
    farthest_mm = camera.fy * imaging.head_scale / _LEAST_PX_PER_MM
    if any(np.linalg.norm(pose.translation_mm) > farthest_mm for pose in poses):
        return None
    return PhotoPoses([replace(pose, imaging=imaging) for pose in poses], imaging.camera)
