"""Camera intrinsics, in OpenCV's model."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._geometry.lens_layout import lens_of_mirror_image, make_lens
from .errors import InputError
from .options import checked_box

ASSUMED_FOV_DEG = 70.0  # diagonal; most webcams lie between 55 and 85
CameraSource = Literal["calibrated", "fov", "exif", "assumed"]
_MAX_SIDE_PX = 2**27
_MOST_FOCAL_LENGTHS_OFF_AXIS = 3  # a crop may lie this far from the principal point, which is 72 degrees


@dataclass(frozen=True)
class Camera:
    """A camera's intrinsics, for unmirrored images of one size.

    Parameters
    ----------
    width, height : int
        The image's size in pixels.
    fx, fy, cx, cy : float
        The focal lengths and the principal point, in pixels. (0, 0) is the centre of the top-left pixel.
    distortion : sequence of float
        OpenCV's coefficients: 4, 5, 8, 12 or 14 of them, or k1 to k4 with `fisheye`.
    fisheye : bool
        Whether the model is that of `cv2.fisheye`.
    source : {"calibrated", "fov", "exif", "assumed"}
        Where the values came from.
    rescaled : bool
        Whether they were adapted from another image size.

    Raises
    ------
    InputError
        If a value cannot be that of a real camera.

    Examples
    --------
    >>> camera = Camera(width=640, height=480, fx=600, fy=600, cx=319.5, cy=239.5)
    >>> round(camera.fov_deg, 1)
    67.4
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
        for name, size, focal_px in (("cx", self.width, self.fx), ("cy", self.height, self.fy)):
            margin_px = max(size, _MOST_FOCAL_LENGTHS_OFF_AXIS * focal_px)
            if not -margin_px <= getattr(self, name) <= size + margin_px:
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
        """An undistorted camera from its *diagonal* field of view, the figure on a webcam's box.

        Examples
        --------
        >>> round(Camera.from_fov(640, 480, 90).fx)
        400
        """
        focal_px = math.hypot(width, height) / 2 / math.tan(math.radians(checked_fov_deg(fov_deg)) / 2)
        return cls(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, source=source)

    @property
    def matrix(self) -> np.ndarray:
        """OpenCV's 3x3 camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def fov_deg(self) -> float:
        """The diagonal field of view. Distortion counts wherever its model reaches the corners."""
        corners_px = np.array([(-0.5, -0.5), (self.width - 0.5, self.height - 0.5)])
        middle_px = corners_px.mean(0)
        rays = np.array([self._ray_through(*pixel) for pixel in (corners_px[0], middle_px, corners_px[1])])
        # Each half is measured alone, since the angle between two rays is never more than 180 degrees.
        sines = np.linalg.norm(np.cross(rays[::2], rays[1]), axis=1)
        return math.degrees(np.arctan2(sines, rays[::2] @ rays[1]).sum())

    def _ray_through(self, x_px: float, y_px: float) -> tuple[float, float, float]:
        """A pixel's ray. Where the distortion's model has none, it is that of the ideal lens."""
        if any(self.distortion):
            from ._geometry.lens import ray_through  # here, so that a camera alone loads no numba

            ray = ray_through(self.lens(), x_px, y_px)
            if math.isfinite(ray[0]):
                return ray
        x = (x_px - self.cx) / self.fx
        y = (y_px - self.cy) / self.fy
        radius = math.hypot(x, y)
        angle_rad = min(radius, math.pi) if self.fisheye else math.atan(radius)
        sideways = math.sin(angle_rad) / radius if radius else 0.0
        return x * sideways, y * sideways, math.cos(angle_rad)

    def for_size(self, width: int, height: int) -> "Camera":
        """This camera for the same picture at another resolution.

        Raises
        ------
        InputError
            If the aspect ratio differs.

        Examples
        --------
        >>> Camera(640, 480, 600, 600, 319.5, 239.5).for_size(320, 240).fx
        300.0
        """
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

    def crop(self, box_px: ArrayLike) -> "Camera":
        """The camera of `frame[top:bottom, left:right]`, with which a crop gives the whole frame's pose.

        Parameters
        ----------
        box_px : (left, top, right, bottom)
            Whole pixels. As in a slice, a box that passes the right or bottom edge ends there.

        Raises
        ------
        InputError
            If the box is empty, has fractions of pixels, or starts outside the image.

        Examples
        --------
        >>> crop = Camera(640, 480, 600, 600, 319.5, 239.5).crop((400, 100, 600, 300))
        >>> crop.width, crop.cx
        (200, -80.5)
        """
        box = checked_box("a crop", box_px)
        left, top, right, bottom = map(int, box)
        if box != (left, top, right, bottom) or not (0 <= left < self.width and 0 <= top < self.height):
            raise InputError(f"a crop is whole pixels and starts inside the {self.width}x{self.height} image: {box}")
        width = min(right, self.width) - left
        height = min(bottom, self.height) - top
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def project(self, points_mm: ArrayLike) -> np.ndarray:
        """The pixels, as rows, of points in the camera's frame.

        Examples
        --------
        >>> Camera(640, 480, 600, 600, 319.5, 239.5).project([100, 0, 600]).round(1).tolist()
        [[419.5, 239.5]]
        """
        from ._geometry.lens import project_points  # here, so that a camera alone loads no numba

        points_mm = np.array(points_mm, float, order="C").reshape(-1, 3)
        return project_points(self.lens(), np.eye(3), np.zeros(3), points_mm)[0]

    def lens(self, mirrored: bool = False, rotate: int = 0) -> np.ndarray:
        """The array that the engine's kernels take. It is no part of the public interface."""
        quarter_turns = (-rotate if mirrored else rotate) // 90 % 4  # a mirror reverses a turn
        lens = make_lens(self.fx, self.fy, self.cx, self.cy, self.distortion, self.fisheye, quarter_turns)
        return lens_of_mirror_image(lens, self.width) if mirrored else lens


def checked_fov_deg(fov_deg: float) -> float:
    if not 2 <= fov_deg <= 170:
        raise InputError(f"the field of view must be from 2 to 170 degrees, not {fov_deg}")
    return fov_deg
