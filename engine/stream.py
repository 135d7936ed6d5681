"""Following faces from frame to frame."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ._geometry.lens_layout import lens_of_part
from ._search.fitting import Fit
from ._search.framing import Framing, estimate_of
from ._search.imaging import Imaging, placement_from_head
from ._tracking.clock import Clock
from ._tracking.people import People, Person
from ._tracking.watch import tap_spacing_px
from ._tracking.windows import window_round
from .errors import InputError
from .estimate import Estimate
from .frame import checked_frame
from .options import State, StreamOptions, checked_numbers
from .window import MAX_OVERVIEW_PIXELS, Window


class Stream:
    """Follows people through one video. Make one with `PoseEstimator.stream`.

    It reports only what the current frame shows, and never holds a pose. It remembers how each face looks, to see
    past what covers it and to know it again. That memory stays in this object, and is never stored or sent.

    Examples
    --------
    >>> import cv2
    >>> from firstpose import PoseEstimator
    >>> from firstpose.media import SAMPLE_PHOTO
    >>> frame = cv2.imread(str(SAMPLE_PHOTO))
    >>> stream = PoseEstimator().stream(smooth=2)
    >>> for number, image in enumerate([frame, frame, np.zeros_like(frame), frame]):
    ...     face = stream.update(image, number / 30)
    ...     print(stream.state, face and face.face_id)
    acquired 0
    tracking 0
    lost None
    acquired 0
    """

    def __init__(self, prepare: Callable[[np.ndarray, Window | None], Framing], options: StreamOptions) -> None:
        self._prepare = prepare
        self._people = People(options)
        self._clock = Clock()
        self._imaging: Imaging | None = None  # of the last frame
        self._states: dict[int, State] = {}

    @property
    def options(self) -> StreamOptions:
        """The options in force. Setting them keeps the people who are followed, and the pin."""
        return self._people.options

    @options.setter
    def options(self, options: StreamOptions) -> None:
        if not isinstance(options, StreamOptions):
            raise InputError(f"a stream's options must be a StreamOptions, not {type(options).__name__}")
        self._people.options = options

    @property
    def states(self) -> dict[int, State]:
        """For each face id in the last frame: whether it was just acquired or is being tracked."""
        return dict(self._states)

    @property
    def state(self) -> State:
        """Acquired if the last frame acquired any face, lost if it had none, and otherwise tracking."""
        if not self._states:
            return "lost"
        return "acquired" if "acquired" in self._states.values() else "tracking"

    @property
    def is_pinned(self) -> bool:
        """Whether `follow` is in force."""
        return self._people.pinned is not None or self._people.pin_px is not None

    @property
    def pinned_id(self) -> int | None:
        """The id of the person whom `follow` chose, once a face has been found at its pixel."""
        return None if self._people.pinned is None else self._people.pinned.face_id

    @property
    def timestamp_warning(self) -> str | None:
        """What is implausible about the timestamps, such as that they seem to be milliseconds. It is logged once."""
        return self._clock.warning

    @property
    def next_window(self) -> Window | None:
        """The part of the next frame that the stream needs, or None while it has to search the whole.

        Where frames cross a network, send only this part. Now and then it is the whole frame at a small scale, in
        which the stream looks for a nearer face. `glance` makes that rare.

        Examples
        --------
        >>> import cv2
        >>> from firstpose import PoseEstimator
        >>> from firstpose.media import SAMPLE_PHOTO
        >>> frame = cv2.imread(str(SAMPLE_PHOTO))
        >>> stream = PoseEstimator().stream()
        >>> first = stream.update(frame, 0.0)
        >>> window = stream.next_window
        >>> second = stream.update(window.cut(frame), 0.033, window)
        >>> bool(abs(second.eyes_px - first.eyes_px).max() < 1)
        True
        """
        people = self._people
        heads = [person.tracker.last_heads for person in people.holders if person.fit is not None]
        if self._imaging is None or not heads or len(heads) < len(people.holders) or people.pin_px is not None:
            return None
        is_look_due = self._clock.now_s + self._clock.interval_s >= people.next_look_s
        if is_look_due and people.wants_any_face:
            return None
        return window_round(heads, self._imaging, is_whole=is_look_due and people.challenger_range_mm() > 0)

    @property
    def next_overview_size(self) -> tuple[int, int] | None:
        """The width and height of the overview that `glance` could use with the next frame, or None."""
        people, clock = self._people, self._clock
        if self._imaging is None or not clock.interval_s < people.next_look_s - clock.now_s <= 2 * clock.interval_s:
            return None
        eyes_px = people.challenger_eyes_px(self._imaging.lens)
        if eyes_px is None:
            return None
        camera, step_px = self._imaging.camera, tap_spacing_px(eyes_px)
        width, height = max(1, camera.width // step_px), max(1, camera.height // step_px)
        return (width, height) if width * height <= MAX_OVERVIEW_PIXELS else None

    def glance(self, overview: np.ndarray) -> None:
        """Take an overview of the last frame: all of it, shrunk to about `next_overview_size`, which is tiny.

        While overviews show no change, `next_window` asks for the whole frame only every six seconds.

        Raises
        ------
        InputError
            If the overview is no image.

        Examples
        --------
        >>> import cv2
        >>> from firstpose import PoseEstimator
        >>> from firstpose.media import SAMPLE_PHOTO
        >>> frame = cv2.imread(str(SAMPLE_PHOTO))
        >>> stream, widths = PoseEstimator().stream(), []
        >>> for number in range(40):
        ...     window, size = stream.next_window, stream.next_overview_size
        ...     face = stream.update(window.cut(frame) if window else frame, number / 30, window)
        ...     if size:
        ...         stream.glance(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
        ...     widths.append(window.width if window else 512)
        >>> max(widths[20:]) < 256
        True
        """
        image = checked_frame(overview)
        imaging = self._imaging
        if imaging is not None:
            zoom_x, zoom_y = image.shape[1] / imaging.camera.width, image.shape[0] / imaging.camera.height
            self._people.glance(image, lens_of_part(imaging.lens, 0, 0, zoom_x, zoom_y))

    def follow(self, pixel: ArrayLike | None) -> None:
        """Follow the face at a pixel, and let nobody displace it.

        If no face is there, the stream keeps a place for the first that comes. When the person leaves, it waits for
        them for as long as it takes.

        Parameters
        ----------
        pixel : (x, y) or None
            In the whole frame. None returns to the default rules.

        Raises
        ------
        InputError
            If the pixel is not two numbers.
        """
        if pixel is None:
            self._people.pin(None)
            return
        x, y = checked_numbers("the pixel to follow", pixel, 2, "two finite numbers: x and y")
        self._people.pin_at((x, y), self._imaging)

    def update(
        self, frame: np.ndarray, timestamp_s: float | None = None, window: Window | None = None
    ) -> Estimate | None:
        """As `update_all`, for one face: the pinned one, or else the one with the lowest id. None if it is not seen."""
        faces = self.update_all(frame, timestamp_s, window)
        if self.is_pinned:
            faces = [face for face in faces if face.face_id == self.pinned_id]
        return faces[0] if faces else None

    def update_all(
        self, frame: np.ndarray, timestamp_s: float | None = None, window: Window | None = None
    ) -> list[Estimate]:
        """Take the next frame.

        Parameters
        ----------
        frame : ndarray
            The whole frame, or with `window` an image of that part, at any scale.
        timestamp_s : float, optional
            When the frame was taken, in seconds. Without it, frames are as far apart as the calls, and at least a
            thirtieth of a second.
        window : Window, optional
            The part of the whole frame that `frame` shows. Poses and pixels are still those of the whole.

        Returns
        -------
        list of Estimate
            Up to `max_faces`, in order of `face_id`.

        Raises
        ------
        InputError
            If the frame, the timestamp or the window cannot be used. The stream is then as it was.
        """
        framing = self._prepare(frame, window)
        self._clock.advance(timestamp_s)
        self._people.update(framing, self._clock.now_s)
        self._imaging = framing.imaging

        self._states = {}
        faces = []
        for person in self._people.holders:
            if person.fit is not None:
                self._states[person.face_id] = "tracking" if person.was_seen else "acquired"
                faces.append(self._estimate_of(person, person.fit, framing.imaging))
        return faces

    def _estimate_of(self, person: Person, fit: Fit, imaging: Imaging) -> Estimate:
        placement = placement_from_head(fit.head, imaging)
        if not person.was_seen or self._clock.has_jumped or not self.options.smooth:
            person.filter.reset()
        if not self.options.smooth:
            return estimate_of(fit, imaging, placement, person.face_id)
        smoothed = person.filter.update(*placement, self._clock.interval_s, float(self.options.smooth))
        raw = estimate_of(fit, imaging, placement, person.face_id)
        return estimate_of(fit, imaging, smoothed, person.face_id, raw)
