"""Camera intrinsics, in OpenCV's model."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._geometry.lens import make_lens, project_points, ray_through
from .errors import InputError

ASSUMED_FOV_DEG = 70.0  # diagonal; most webcams lie between 55 and 85
CameraSource = Literal["calibrated", "fov", "exif", "assumed"]
_MAX_SIDE_PX = 2**27


@dataclass(frozen=True)
class Camera:
    """Focal lengths and the principal point are in pixels of an upright, unmirrored image of this size.

    `distortion` holds OpenCV's coefficients: 4, 5, 8, 12 or 14 of them, or k1 to k4 with `fisheye`.
    `source` says where the values came from, and `rescaled` that they were adapted from another image size.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    source: CameraSource = "calibrated"
    rescaled: bool = False

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            size = getattr(self, name)
            if not 1 <= size <= _MAX_SIDE_PX or size != int(size):
                raise InputError(f"camera {name} must be a positive whole number of pixels, not {size}")
            object.__setattr__(self, name, int(size))
        diagonal_px = math.hypot(self.width, self.height)
        for name in ("fx", "fy"):
            if not diagonal_px / 30 <= getattr(self, name) <= diagonal_px * 300:
                raise InputError(
                    f"camera {name}={getattr(self, name)} is no focal length in pixels for a "
                    f"{self.width}x{self.height} image; a typical one is {0.7 * diagonal_px:.0f}"
                )
        for name, size in (("cx", self.width), ("cy", self.height)):
            if not -size <= getattr(self, name) <= 2 * size:
                raise InputError(
                    f"camera {name}={getattr(self, name)} lies far outside the {self.width}x{self.height} image"
                )
        for name in ("fx", "fy", "cx", "cy"):
            object.__setattr__(self, name, float(getattr(self, name)))

        distortion = np.asarray(() if self.distortion is None else self.distortion, float).ravel()
        lengths = (0, 4) if self.fisheye else (0, 4, 5, 8, 12, 14)
        if len(distortion) not in lengths:
            raise InputError(f"camera distortion has {len(distortion)} coefficients; expected one of {lengths}")
        if not (np.abs(distortion) < 1e6).all():
            raise InputError(f"camera distortion {distortion.tolist()} is not finite, or absurdly large")
        object.__setattr__(self, "distortion", tuple(distortion.tolist()))

    @classmethod
    def from_fov(cls, width: int, height: int, fov_deg: float, source: CameraSource = "fov") -> "Camera":
        """An undistorted camera from its *diagonal* field of view, the figure on a webcam's box."""
        focal_px = math.hypot(width, height) / 2 / math.tan(math.radians(checked_fov_deg(fov_deg)) / 2)
        return cls(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, source=source)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def fov_deg(self) -> float:
        """The diagonal field of view. Distortion counts wherever its model reaches the corners."""
        corners = (-0.5, -0.5), (self.width - 0.5, self.height - 0.5)
        for lens in (self.lens(), replace(self, distortion=()).lens()):
            cosine = float(np.dot(ray_through(lens, *corners[0]), ray_through(lens, *corners[1])))
            if math.isfinite(cosine):
                return math.degrees(math.acos(max(-1, min(cosine, 1))))
        return 180.0

    def for_size(self, width: int, height: int) -> "Camera":
        """This camera for the same picture at another resolution."""
        if (width, height) == (self.width, self.height):
            return self
        scale_x, scale_y = width / self.width, height / self.height
        if abs(scale_x - scale_y) > max(1, scale_x) / min(self.width, self.height):  # more than rounding explains
            raise InputError(
                f"the camera is for {self.width}x{self.height} images, and this one is {width}x{height}. Another "
                "aspect ratio means another field of view: calibrate in this mode, or give a field of view"
            )
        fx, fy = self.fx * scale_x, self.fy * scale_y
        cx, cy = (self.cx + 0.5) * scale_x - 0.5, (self.cy + 0.5) * scale_y - 0.5
        return replace(self, width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, rescaled=True)

    def project(self, points_mm: ArrayLike) -> np.ndarray:
        """The pixels, as rows, of points in the camera's frame."""
        return project_points(
            self.lens(), np.eye(3), np.zeros(3), np.array(points_mm, float, order="C").reshape(-1, 3)
        )[0]

    def lens(self, mirrored: bool = False) -> np.ndarray:
        """The array that the engine's kernels take."""
        fx, cx = (-self.fx, self.width - 1 - self.cx) if mirrored else (self.fx, self.cx)
        return make_lens(fx, self.fy, cx, self.cy, self.distortion, self.fisheye)


def checked_fov_deg(fov_deg: float) -> float:
    if not 2 <= fov_deg <= 170:
        raise InputError(f"the field of view must be from 2 to 170 degrees, not {fov_deg}")
    return fov_deg
