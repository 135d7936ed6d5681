"""Metric 6-DoF head pose from a webcam frame or a photo."""

from importlib import import_module
from typing import TYPE_CHECKING

from .camera import Camera
from .errors import InputError
from .options import StreamOptions
from .pose import Pose
from .window import Window

if TYPE_CHECKING:
    from .estimate import Estimate
    from .estimator import PoseEstimator
    from .stream import Stream

__all__ = ["Camera", "Estimate", "InputError", "Pose", "PoseEstimator", "Stream", "StreamOptions", "Window"]

# These load numba, which a client of the service does not need, so they are imported on first use.
_LAZY_MODULES = {"Estimate": ".estimate", "PoseEstimator": ".estimator", "Stream": ".stream"}

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> type:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
