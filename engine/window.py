"""A part of a frame that stands for the whole while a face is being tracked."""

from dataclasses import dataclass
from numbers import Integral

import cv2
import numpy as np

from .errors import InputError
from .frame import check_size, checked_frame

MAX_OVERVIEW_PIXELS = 2**15  # a larger one would cost more than it saves


@dataclass(frozen=True)
class Window:
    """A rectangle of a frame, and how far its image may be shrunk. See `Stream.next_window`.

    Parameters
    ----------
    left, top, width, height : int
        The rectangle, in the pixels of the whole frame. It lies inside the frame.
    frame_width, frame_height : int
        The size of the whole frame.
    scale_down : int
        The side of the square of frame pixels that one pixel of the image averages.

    Raises
    ------
    InputError
        If the rectangle is empty or leaves the frame.

    Examples
    --------
    >>> window = Window(200, 100, 288, 288, frame_width=640, frame_height=480, scale_down=2)
    >>> window.cut(np.zeros((480, 640, 3), np.uint8)).shape
    (144, 144)
    """

    left: int
    top: int
    width: int
    height: int
    frame_width: int
    frame_height: int
    scale_down: int = 1

    def __post_init__(self) -> None:
        if set(map(type, vars(self).values())) != {int}:
            for name, value in vars(self).items():
                if not isinstance(value, Integral):
                    raise InputError(f"a window's {name} must be a whole number, not {value!r}")
                object.__setattr__(self, name, int(value))
        check_size(self.frame_width, self.frame_height)
        fits_across = 0 <= self.left < self.left + self.width <= self.frame_width
        fits_down = 0 <= self.top < self.top + self.height <= self.frame_height
        if not (fits_across and fits_down):
            raise InputError(
                f"a window of {self.width}x{self.height} at ({self.left}, {self.top}) does not lie inside "
                f"a frame of {self.frame_width}x{self.frame_height}"
            )
        if not 1 <= self.scale_down <= min(self.width, self.height):
            raise InputError(f"a window's scale_down must be from 1 to its shorter side, not {self.scale_down}")

    @property
    def image_size(self) -> tuple[int, int]:
        """The width and height of the image that is wanted."""
        return self.width // self.scale_down, self.height // self.scale_down

    def cut(self, frame: np.ndarray) -> np.ndarray:
        """The window's grey image, from a whole BGR, BGRA or grey frame.

        Raises
        ------
        InputError
            If the frame has another size than the one that the window was made for.
        """
        frame = checked_frame(frame)
        height, width, n_channels = frame.shape
        if (width, height) != (self.frame_width, self.frame_height):
            raise InputError(
                f"the window is for frames of {self.frame_width}x{self.frame_height}, and this one is {width}x{height}"
            )
        part = frame[self.top : self.top + self.height, self.left : self.left + self.width]
        grey = part[..., 0] if n_channels == 1 else cv2.cvtColor(part, cv2.COLOR_BGR2GRAY)
        return cv2.resize(grey, self.image_size, interpolation=cv2.INTER_AREA)
