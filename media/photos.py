"""The poses in a photo, with no more decoded than its faces need."""

from typing import NamedTuple

from firstpose import Camera, Estimate, PoseEstimator

from .reading.decoding import Photo


class PhotoPoses(NamedTuple):
    poses: list[Estimate]
    camera: Camera


def estimate_photo(estimator: PoseEstimator, photo: Photo) -> PhotoPoses:
    """Every face, with the EXIF camera if the estimator has none. Pixels are those of the whole, upright photo."""
    estimator = photo.suit(estimator)
    frame = photo.decode()
    return PhotoPoses(estimator.estimate_all(frame), estimator.camera_for(frame.shape[1], frame.shape[0]))
