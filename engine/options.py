"""What a caller can choose about a stream."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError

Box = tuple[float, float, float, float]  # left, top, right and bottom, in pixels
State = Literal["acquired", "tracking", "lost"]

MAX_SMOOTHING = 100.0


@dataclass(frozen=True)
class StreamOptions:
    """Whom a stream follows, and how it smooths. `PoseEstimator.stream` also takes these as keywords.

    Parameters
    ----------
    smooth : bool or float
        The strength of smoothing, up to 100. True is 1, False is 0, and more is steadier but lags more.
    max_faces : int
        How many people to follow at once.
    region_px : (left, top, right, bottom), optional
        Follow only faces whose middle lies in this part of the frame.
    max_distance_mm : float, optional
        Follow only faces within this distance of the camera.
    min_confidence : float
        Report no pose whose confidence is lower.

    Raises
    ------
    InputError
        If a value is out of range.

    Examples
    --------
    >>> StreamOptions(smooth=2, region_px=[0, 0, 320, 480]).region_px
    (0.0, 0.0, 320.0, 480.0)
    """

    smooth: bool | float = True
    max_faces: int = 1
    region_px: tuple[float, float, float, float] | None = None
    max_distance_mm: float | None = None
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        if not _is_between(self.smooth, 0, MAX_SMOOTHING):
            raise InputError(
                f"smooth must be true, false or a strength from 0 to {MAX_SMOOTHING:g}, not {self.smooth!r}"
            )
        check_max_faces(self.max_faces)
        if self.region_px is not None:
            object.__setattr__(self, "region_px", checked_box("region_px", self.region_px))
        # No face is seen from under 50 mm, so a smaller number is in metres or centimetres.
        if self.max_distance_mm is not None and not _is_between(self.max_distance_mm, 50, math.inf):
            raise InputError(f"max_distance_mm must be at least 50 millimetres, not {self.max_distance_mm!r}")
        if not _is_between(self.min_confidence, 0, 1):
            raise InputError(f"min_confidence must be from 0 to 1, not {self.min_confidence!r}")


def check_max_faces(max_faces: int) -> None:
    if not isinstance(max_faces, Integral) or max_faces < 1:
        raise InputError(f"max_faces must be at least 1, and a whole number, not {max_faces!r}")


def checked_numbers(name: str, values: ArrayLike, count: int, meaning: str) -> list[float]:
    try:
        numbers = np.array(values, float).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) != count or not (np.abs(numbers) < 1e9).all():
        raise InputError(f"{name} must be {meaning}")
    return numbers.tolist()


def checked_box(name: str, box: ArrayLike) -> Box:
    left, top, right, bottom = checked_numbers(name, box, 4, "four finite numbers: left, top, right and bottom")
    if right - left < 1 or bottom - top < 1:
        raise InputError(
            f"{name} ({left:g}, {top:g}, {right:g}, {bottom:g}) holds no whole pixel: "
            "give its left, top, right and bottom in pixels, not a width and a height or shares of the frame"
        )
    return left, top, right, bottom


def _is_between(value: object, lowest: float, highest: float) -> bool:
    return isinstance(value, Real | np.bool_) and lowest <= float(value) <= highest
