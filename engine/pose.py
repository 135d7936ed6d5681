"""A head's pose, and everything that follows from it."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._cascade.descent import SampledFeatures
from ._cascade.shape import ShapeModel, deformed_mesh
from ._geometry import rotations
from ._geometry.body import Body, apparent_head, true_placement
from ._geometry.lens import project_points
from ._geometry.view import LEVER_MM, MIRROR_SIGNS, view_of
from .camera import Camera
from .errors import InputError

_EYE_CORNERS, _EYE_CENTRES = np.array([33, 133, 362, 263]), np.array([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])
_FLIP_YZ = np.diag([1.0, -1, -1, 1])


class Imaging(NamedTuple):
    """How a frame's faces are seen: what a pose needs to reach pixels and uncertainty."""

    camera: Camera
    lens: np.ndarray  # which knows about mirroring
    head_scale: float  # the true size over the model's
    body: Body
    shape: ShapeModel | None
    unit_covariance: np.ndarray
    is_symmetric: bool  # then that covariance is of views with positive yaw


@dataclass(frozen=True, eq=False)
class Pose:
    """`X_camera = rotation @ X_head + translation_mm`, in the frames of docs/conventions.md.

    `confidence` is the probability that the rotation is within 10 degrees, and `error_mm` the objective's value.
    A pose that you build yourself, as a guess, has neither these nor any pixels.
    """

    rotation: np.ndarray
    translation_mm: np.ndarray
    confidence: float = 0.0
    error_mm: float = math.inf
    face_id: int | None = None  # set by streams
    raw: "Pose | None" = field(default=None, repr=False)  # set by smoothing streams: the pose before smoothing
    imaging: Imaging | None = field(default=None, repr=False)
    sampled: SampledFeatures | None = field(default=None, repr=False)  # the shape is read from it only when asked for

    def __post_init__(self) -> None:
        if self.imaging is not None and np.shape(self.rotation) == (3, 3) and np.shape(self.translation_mm) == (3,):
            return  # the engine's own poses are sound, and the full check would cost a tenth of a frame
        rotation, translation_mm = np.array(self.rotation, float), np.array(self.translation_mm, float).ravel()
        if rotation.shape != (3, 3) or not (np.abs(rotation) < 1.01).all():
            raise InputError("rotation must be a 3x3 rotation matrix; for a rotation vector use Pose.from_rvec_tvec")
        if np.abs(rotation.T @ rotation - np.eye(3)).max() > 0.02 or np.linalg.det(rotation) < 0:
            raise InputError("rotation is not a rotation matrix: it scales, shears or mirrors")
        if translation_mm.shape != (3,) or not (np.abs(translation_mm) < 1e9).all():
            raise InputError("translation_mm must be three finite numbers")
        left, _, right = np.linalg.svd(rotation)  # removes the rounding of a printed matrix
        object.__setattr__(self, "rotation", left @ right)
        object.__setattr__(self, "translation_mm", translation_mm)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds this face's mesh, and not the megabyte of trees that read it."""
        state = {own.name: getattr(self, own.name) for own in fields(self) if own.name != "sampled"}
        if self.imaging:
            state |= {"imaging": self.imaging._replace(shape=None), "_unscaled_mesh_mm": self._unscaled_mesh_mm}
        return state

    @classmethod
    def from_rvec_tvec(cls, rvec: ArrayLike, tvec: ArrayLike) -> "Pose":
        """From OpenCV's vectors, as `solvePnP` gives them for points in the head frame in mm."""
        if np.size(rvec) != 3 or not np.isfinite(rvec).all():
            raise InputError("rvec must be three finite numbers")
        return cls(rotations.rotation_from_rvec(rvec), np.asarray(tvec))

    @classmethod
    def from_angles(cls, yaw_deg: float, pitch_deg: float, roll_deg: float, translation_mm: ArrayLike) -> "Pose":
        return cls(rotations.rotation_from_angles(yaw_deg, pitch_deg, roll_deg), np.asarray(translation_mm))

    @cached_property
    def angles_deg(self) -> tuple[float, float, float]:
        """Yaw, pitch and roll."""
        return rotations.angles_from_rotation(self.rotation)

    @property
    def yaw_deg(self) -> float:
        return self.angles_deg[0]

    @property
    def pitch_deg(self) -> float:
        return self.angles_deg[1]

    @property
    def roll_deg(self) -> float:
        return self.angles_deg[2]

    @property
    def quaternion_xyzw(self) -> np.ndarray:
        return np.array(rotations.quaternion_from_rotation(self.rotation))

    yaw, pitch, roll, quaternion = yaw_deg, pitch_deg, roll_deg, quaternion_xyzw

    @property
    def rvec(self) -> np.ndarray:
        return rotations.rvec_from_rotation(self.rotation)

    @property
    def tvec(self) -> np.ndarray:
        return self.translation_mm

    @property
    def matrix(self) -> np.ndarray:
        """The 4x4 transform from the head's frame to the camera's."""
        return np.vstack([np.column_stack([self.rotation, self.translation_mm]), (0, 0, 0, 1)])

    @property
    def opengl_matrix(self) -> np.ndarray:
        """`matrix` for a camera that looks along -z with y up, and a model with y up that faces +z."""
        return _FLIP_YZ @ self.matrix @ _FLIP_YZ

    @property
    def rotation_to_line_of_sight(self) -> np.ndarray:
        """The rotation that a camera turned to look at this head would report: the identity when it faces the lens."""
        axis = np.cross(self.translation_mm, (0, 0, 1))
        angle = math.atan2(math.hypot(*axis), self.translation_mm[2])
        return rotations.rotation_from_rvec(axis * angle / (math.hypot(*axis) or 1)) @ self.rotation

    def relative_to(self, centre: "Pose") -> "Pose":
        """This pose in the head frame of another, such as the user's resting pose. It has no pixels."""
        translation_mm = centre.rotation.T @ (self.translation_mm - centre.translation_mm)
        return Pose(centre.rotation.T @ self.rotation, translation_mm, self.confidence, self.error_mm, self.face_id)

    @property
    def camera(self) -> Camera:
        """The camera that was used, at the frame's size. Its `source` says whether it was only assumed."""
        return self._seen.camera

    @property
    def mesh_mm(self) -> np.ndarray:
        """The 468 vertices of this face, with its expression, in the head frame."""
        return self._unscaled_mesh_mm * self._seen.head_scale

    @cached_property
    def landmarks(self) -> np.ndarray:
        """The pixels of `mesh_mm`, hidden vertices included."""
        return self.project(self.mesh_mm)

    @property
    def eyes_px(self) -> np.ndarray:
        """The centres of the mean face's right eye, then its left. An object has none."""
        has_eyes = self._seen.body.is_face
        return _EYE_CENTRES.dot(self._projected_mean[0].take(_EYE_CORNERS, 0)) if has_eyes else np.empty((0, 2))

    @property
    def box_px(self) -> np.ndarray:
        """The left, top, right and bottom of the mean face, so talking leaves it still. It may leave the frame."""
        return self._projected_mean[1]

    def project(self, points_mm: ArrayLike) -> np.ndarray:
        """The pixels, in the frame as it was given, of points in the head frame."""
        points_mm = np.array(points_mm, float, order="C").reshape(-1, 3)
        return project_points(self._seen.lens, self.rotation, self.translation_mm, points_mm)[0]

    @cached_property
    def _unscaled_mesh_mm(self) -> np.ndarray:
        shape, mean_mm = self._seen.shape, self._seen.body.mesh_mm
        return deformed_mesh(shape, mean_mm, self.sampled) if shape and self.sampled else mean_mm

    @cached_property
    def _projected_mean(self) -> tuple[np.ndarray, np.ndarray]:
        seen = self._seen
        return project_points(seen.lens, self.rotation * seen.head_scale, self.translation_mm, seen.body.mesh_mm)

    @property
    def covariance(self) -> np.ndarray:
        """6x6, of the translation in mm and then a rotation vector in radians applied on the left, in camera axes."""
        seen = self._seen
        view = view_of(head_from_pose(self, seen))
        axes = np.array([view.right, view.down, view.forward]).T
        jacobian = np.zeros((6, 6))
        jacobian[3:, :3] = axes / LEVER_MM
        jacobian[:3, :3] = np.cross(self.rotation @ seen.body.pivot_mm, jacobian[3:, :3], axisb=0, axisc=0)
        jacobian[:3, 3:5], jacobian[:3, 5] = axes[:, :2], np.divide(view.pivot_mm, -LEVER_MM)
        jacobian[:3] *= seen.head_scale
        jacobian *= self.error_mm * (MIRROR_SIGNS if seen.is_symmetric and view.yaw_rad < 0 else 1)
        return jacobian @ seen.unit_covariance @ jacobian.T

    @property
    def _seen(self) -> Imaging:
        if self.imaging is None:
            raise InputError("this pose was not estimated from a frame, so it has no camera; use Camera.project")
        return self.imaging


def head_from_pose(pose: Pose, imaging: Imaging) -> np.ndarray:
    return apparent_head(imaging.body, imaging.head_scale, pose.rotation, pose.translation_mm)


def pose_from_head(head: np.ndarray, imaging: Imaging, **more: Any) -> Pose:
    rotation, translation_mm = true_placement(imaging.body.perspective, imaging.body.pivot_mm, imaging.head_scale, head)
    return Pose(rotation, translation_mm, imaging=imaging, **more)
