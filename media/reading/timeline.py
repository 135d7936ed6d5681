"""Numbers and times for a video's frames, those that damage has cost included."""

import math
from collections.abc import Iterator

from .feed import Moment, Picture
from .losses import MORE_THAN_A_FIELD

_LONGEST_STEP_BACK_S = 1.0  # by a frame that damage has put out of order
_LEAST_STEP_S = 0.001
_LONGEST_GAP_FRAMES = 10**5  # a longer one is a damaged timestamp


class Timeline:
    """Its times start at zero and always rise, whatever the file's own do. `start_s` is zero on the file's clock.

    A gap in the times counts as lost frames only after damage, since a variable frame rate has gaps too.
    """

    def __init__(self, start_s: float | None, fps: float, starts_at_first_frame: bool) -> None:
        self.first_damage_s: float | None = None
        self.n_lost = 0
        self._origin_s = start_s
        self._fps = fps
        self._starts_at_first_frame = starts_at_first_frame
        self._number = 0
        self._last_s = -math.inf
        self._due_s = 0.0  # of the next frame
        self._is_after_damage = False  # until a key frame, pictures are built on damaged ones

    def note_damage(self) -> None:
        self._is_after_damage = True
        if self.first_damage_s is None:
            self.first_damage_s = self._due_s

    def up_to_picture(self, picture: Picture, own_s: float | None, is_key_frame: bool) -> Iterator[Moment]:
        """The frames that were lost before this picture, and then its own."""
        time_s = self._time_for(own_s, is_key_frame)
        yield from self._lost_before(time_s)
        if is_key_frame:
            self._is_after_damage = False
        yield Moment(self._number, round(time_s, 9), picture, "after_damage" if self._is_after_damage else None)
        self._number += 1
        self._last_s = time_s
        self._due_s = time_s + 1 / self._fps

    def up_to_end(self, last_packet_s: float) -> Iterator[Moment]:
        """Packets that gave no frame. A decoder that is being emptied does not report their errors."""
        if self._origin_s is None or not math.isfinite(last_packet_s):
            return
        last_s = last_packet_s - self._origin_s
        if last_s - self._last_s > MORE_THAN_A_FIELD / self._fps:
            self.note_damage()
            yield from self._lost_before(last_s + 1 / self._fps)

    def _time_for(self, own_s: float | None, is_key_frame: bool) -> float:
        if own_s is None:  # raw streams have no times
            return self._due_s
        is_first = self._starts_at_first_frame and self._number == 0 and not self._is_after_damage
        earliest_s = self._last_s if is_key_frame else self._last_s - _LONGEST_STEP_BACK_S
        # Time starts again where two recordings were joined.
        if self._origin_s is None or is_first or own_s - self._origin_s < earliest_s:
            self._origin_s = own_s - self._due_s
        return max(own_s - self._origin_s, self._last_s + _LEAST_STEP_S, 0.0)

    def _lost_before(self, time_s: float) -> Iterator[Moment]:
        n_missing = round((time_s - self._due_s) * self._fps)
        if not self._is_after_damage or n_missing > _LONGEST_GAP_FRAMES:
            return
        for index in range(n_missing):
            yield Moment(self._number, round(self._due_s + index / self._fps, 9), None, "damaged")
            self._number += 1
            self.n_lost += 1
