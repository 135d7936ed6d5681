"""Metric 6-DoF head pose from a webcam frame or a photo."""

from .camera import Camera
from .errors import InputError
from .estimator import PoseEstimator
from .pose import Pose
from .stream import Stream

__all__ = ["Camera", "InputError", "Pose", "PoseEstimator", "Stream"]
