"""What every kind of video source gives: a run of moments, most of which have a picture."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import cv2
import numpy as np

from firstpose.media.exports.results import Fault

from .pixels import as_bgr

if TYPE_CHECKING:
    from .sound import Sound

USUAL_FPS = 30.0  # for a source that does not state its rate
_BT601 = 6  # FFmpeg's number for the matrix that OpenCV converts with


class Planes(NamedTuple):
    """A picture as video encoders take it: 8-bit luma of limited range, and chroma at half the size."""

    y: np.ndarray
    u: np.ndarray
    v: np.ndarray
    colour_tags: dict[str, int]  # in FFmpeg's names and numbers


class Picture(Protocol):
    """One upright frame with square pixels. Each form is made when it is asked for, and must not be changed."""

    def for_engine(self) -> np.ndarray:
        """Grey or BGR, whichever costs less."""

    def bgr(self) -> np.ndarray: ...

    def planes(self) -> Planes: ...


class ArrayPicture(NamedTuple):
    image: np.ndarray

    def for_engine(self) -> np.ndarray:
        return self.image

    def bgr(self) -> np.ndarray:
        return as_bgr(self.image)

    def planes(self) -> Planes:
        height, width = self.image.shape[:2]
        even = cv2.copyMakeBorder(self.bgr(), 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        packed = cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420)
        u, v = packed[len(even) :].reshape(2, len(even) // 2, -1)
        return Planes(packed[:height, :width], u, v, {"colorspace": _BT601})


class Moment(NamedTuple):
    number: int  # counts dropped and lost frames too
    timestamp_s: float
    picture: Picture | None  # None if the frame is lost, and then `fault` says why
    fault: Fault | None = None


@dataclass
class Feed:
    """An open source. Close it, or use it in a `with` block."""

    moments: Generator[Moment, None, None]
    size: tuple[int, int]  # the width and height to assume until a picture has come
    fps: float
    n_frames: int | None = None  # as the source states it, which may be a little off
    is_live: bool = False
    problems: list[str] = field(default_factory=list)  # why what has been read of a file is not whole
    sound: "Sound | None" = None
    release: Callable[[], None] = lambda: None

    def close(self) -> None:
        self.moments.close()
        self.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def believable_fps(stated_fps: float) -> float:
    return stated_fps if 0 < stated_fps < 1000 else USUAL_FPS  # 1000 and 90000 are clocks, not rates
