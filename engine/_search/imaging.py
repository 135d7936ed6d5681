"""How a frame's faces are seen, and the way between a true pose and the head that kernels hold."""

import math
from typing import NamedTuple

import numpy as np

from firstpose._cascade.shape import ShapeModel
from firstpose._geometry.body import Body, apparent_head, true_placement
from firstpose._geometry.view import LEVER_MM, Head, mirrored_step, view_of
from firstpose.camera import Camera
from firstpose.pose import Pose

# The deviation of the log of an assumed focal length. Twice this spans fields of view from 50 to 92 degrees.
_ASSUMED_FOCAL_DOUBT = 0.2


class Imaging(NamedTuple):
    """What a pose needs to reach pixels and uncertainty."""

    camera: Camera
    lens: np.ndarray  # which knows about mirroring and turning
    head_scale: float  # the true size over the model's
    body: Body
    shape: ShapeModel | None
    unit_covariance: np.ndarray  # of the step to the truth, for an expected error of 1 mm
    is_symmetric: bool  # then that covariance is of views with positive yaw


def head_from_pose(pose: Pose, imaging: Imaging) -> Head:
    return apparent_head(imaging.body, imaging.head_scale, pose.rotation, pose.translation_mm)


def placement_from_head(head: Head, imaging: Imaging) -> tuple[np.ndarray, np.ndarray]:
    """The true rotation and translation."""
    return true_placement(imaging.body.perspective, imaging.body.pivot_mm, imaging.head_scale, head)


def pose_from_head(head: Head, imaging: Imaging) -> Pose:
    return Pose(*placement_from_head(head, imaging))


def covariance_of(pose: Pose, error_mm: float, imaging: Imaging) -> np.ndarray:
    """Of the translation and then a rotation vector applied on the left, in the camera's axes."""
    view = view_of(head_from_pose(pose, imaging))
    view_axes = np.array([view.right, view.down, view.forward]).T
    arm_mm = pose.rotation @ imaging.body.pivot_mm

    # A column for each of a step's six values: turning about the pivot, shifting, and growing.
    jacobian = np.zeros((6, 6))
    jacobian[3:, :3] = view_axes / LEVER_MM
    jacobian[:3, :3] = np.cross(arm_mm, jacobian[3:, :3], axisb=0, axisc=0)
    jacobian[:3, 3:5] = view_axes[:, :2]
    jacobian[:3, 5] = np.divide(view.pivot_mm, -LEVER_MM)
    jacobian[:3] *= imaging.head_scale
    if imaging.is_symmetric and view.yaw_rad < 0:
        jacobian *= mirrored_step(np.ones(6))

    covariance = error_mm**2 * jacobian @ imaging.unit_covariance @ jacobian.T
    if imaging.camera.source == "assumed":
        change = _ASSUMED_FOCAL_DOUBT * _change_with_log_focal_length(pose)
        covariance += np.outer(change, change)
    return covariance


def _change_with_log_focal_length(pose: Pose) -> np.ndarray:
    """A longer lens puts the same picture deeper, and so nearer to the axis. The head turns with its line of sight."""
    x, y, z = pose.translation_mm.tolist()
    turn_per_mm = z / (math.hypot(x, y, z) ** 2 + 1e-9)
    return np.array([0, 0, z, y * turn_per_mm, -x * turn_per_mm, 0])
