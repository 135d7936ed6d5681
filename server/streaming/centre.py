"""The pose that a user has made their zero.

A new camera or eye distance changes every pose, though the user has not moved. So the zero keeps the optics that it
was measured with, and is worked out anew for others from what the picture showed: the head's pixel, its size there,
and its rotation to the line of sight.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter

from firstpose import Camera, Pose, PoseEstimator
from firstpose._geometry.lens import project, ray_through
from firstpose.server.schema import FromText, GivenCamera, GivenPose

_MIRROR = np.diag([-1.0, 1, 1])


class Centre(GivenPose):
    """Clients hand it back as they got it. Without a camera, as in a face from a result, it is used as it stands."""

    camera: GivenCamera = None
    eye_distance_mm: float = Field(63.0, ge=20, le=120)
    mirrored: bool = False
    rotate: int = Field(0, ge=0, le=270, multiple_of=90)

    @classmethod
    def at(cls, pose: Pose, estimator: PoseEstimator, camera: Camera) -> "Centre":
        return cls(
            rotation=pose.rotation.tolist(),
            translation_mm=pose.translation_mm.tolist(),
            camera=camera,
            eye_distance_mm=estimator.eye_distance_mm,
            mirrored=estimator.mirrored,
            rotate=estimator.rotate,
        )

    def as_seen_by(self, estimator: PoseEstimator, camera: Camera) -> Pose:
        """The pose that this estimator gives, with this camera, for a head at the zero."""
        pose = self.as_pose()
        if self.camera is None:
            return pose
        old_lens = self.camera.lens(self.mirrored, self.rotate)
        new_lens = camera.lens(estimator.mirrored, estimator.rotate)
        size_ratio = estimator.eye_distance_mm / self.eye_distance_mm
        if np.array_equal(old_lens, new_lens):
            return Pose(pose.rotation, pose.translation_mm * size_ratio)

        # A webcam's modes of another shape keep the height of the view, and crop or widen its sides.
        zoom = camera.height / self.camera.height
        old_px = np.array(project(old_lens, self.translation_mm))
        new_px = _middle_px(camera) + zoom * (old_px - _middle_px(self.camera))
        old_pixel_rad = _pixel_rad(old_lens, old_px)
        new_pixel_rad = _pixel_rad(new_lens, new_px)
        if not (old_pixel_rad > 0 and new_pixel_rad > 0):  # NaN, outside what either lens can see
            return pose
        distance_mm = math.hypot(*self.translation_mm) * size_ratio * old_pixel_rad / (zoom * new_pixel_rad)
        translation_mm = distance_mm * _unit_ray(new_lens, new_px)

        to_line_of_sight = pose.rotation_to_line_of_sight
        if estimator.mirrored != self.mirrored:
            to_line_of_sight = _MIRROR @ to_line_of_sight @ _MIRROR
        line_of_sight_from_camera = Pose(np.eye(3), translation_mm).rotation_to_line_of_sight
        return Pose(line_of_sight_from_camera.T @ to_line_of_sight, translation_mm)


_GIVEN_CENTRE: TypeAdapter[Centre | None] = TypeAdapter(Annotated[Centre | None, FromText])


def parse_centre(value: object) -> Centre | None:
    centre = _GIVEN_CENTRE.validate_python(value)
    if centre is not None:
        centre.as_pose()  # refuses what is no rotation now, and not at every later frame
    return centre


def _middle_px(camera: Camera) -> np.ndarray:
    return np.array([camera.width - 1, camera.height - 1]) / 2


def _unit_ray(lens: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    ray = np.array(ray_through(lens, float(pixel[0]), float(pixel[1])))
    return ray / np.linalg.norm(ray)


def _pixel_rad(lens: np.ndarray, pixel: np.ndarray) -> float:
    """The angle that a pixel spans there: the geometric mean of its width and height."""
    ray = _unit_ray(lens, pixel)
    across, down = (math.dist(ray, _unit_ray(lens, pixel + step)) for step in np.eye(2))
    return math.sqrt(across * down)
