"""PyAV's decoded frames, turned and stretched as a player would show them."""

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace

from .feed import ArrayPicture, Planes
from .pixels import as_8_bit, as_bgr, turned_upright

_HAVE_LUMA_PLANE = {"gray", "nv12", "nv21"} | {f"yuv{j}{n}p" for j in ("", "j") for n in (411, 420, 422, 440, 444)}
_DEEP_GREY = "gray16le", "gray16be"  # infrared and scientific cameras, which may use only 10 of the bits

# The EXIF orientation for the signs of a display matrix's rotating part.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class VideoPicture:
    """`pixel_aspect` is a stored pixel's width over its height."""

    def __init__(self, frame: av.VideoFrame, orientation: int, pixel_aspect: float) -> None:
        self._frame = frame
        self._orientation = orientation
        # Stretch one side rather than shrink the other, so that no detail is lost.
        self._stretch = max(pixel_aspect, 1), max(1 / pixel_aspect, 1)

    def for_engine(self) -> np.ndarray:
        if self._frame.format.name in _HAVE_LUMA_PLANE:
            return self._as_shown(array_of(self._frame.planes[0]))
        if self._frame.format.name in _DEEP_GREY:
            return self._as_shown(as_8_bit(self._frame.to_ndarray()))
        return self._as_shown(array_of(self._frame.reformat(format="gray").planes[0]))

    def bgr(self) -> np.ndarray:
        if self._frame.format.name in _DEEP_GREY:
            return as_bgr(self.for_engine())
        converted = self._frame.reformat(format="bgr24")
        return np.ascontiguousarray(self._as_shown(converted.to_ndarray()))

    def planes(self) -> Planes:
        frame = self._frame
        if frame.format.name in _DEEP_GREY:
            return ArrayPicture(self.for_engine()).planes()
        if frame.format.name != "yuv420p" or frame.color_range == ColorRange.JPEG:
            matrix = Colorspace.ITU601 if frame.format.is_rgb else None
            frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=ColorRange.MPEG)
        y, u, v = (self._as_shown(array_of(plane)) for plane in frame.planes)
        return Planes(y, u, v, {tag: getattr(frame, tag) for tag in ("colorspace", "color_primaries", "color_trc")})

    def _as_shown(self, stored: np.ndarray) -> np.ndarray:
        if self._stretch != (1, 1):
            size = round(stored.shape[1] * self._stretch[0]), round(stored.shape[0] * self._stretch[1])
            stored = cv2.resize(stored, size)
        return turned_upright(stored, self._orientation)


def array_of(plane: VideoPlane) -> np.ndarray:
    """A view of an 8-bit plane, without the padding at the end of its rows."""
    values = np.frombuffer(memoryview(plane), np.uint8)
    return values.reshape(-1, abs(plane.line_size))[: plane.height, : plane.width]


def orientation_of(frame: av.VideoFrame) -> int:
    """Phones store their frames as the sensor gave them, with a matrix that turns or mirrors them."""
    stored = frame.side_data.get("DISPLAYMATRIX")
    if stored is None:
        return 1
    turning = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2].ravel().astype(float)
    signs = np.sign(turning) * (np.abs(turning) > np.abs(turning).max() / 2)
    return _ORIENTATIONS.get(tuple(signs.astype(int).tolist()), 1)
