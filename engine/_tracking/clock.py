"""A stream's own time, which only moves forward, from whatever timestamps it is given."""

import logging
import math
import time
from numbers import Real

from firstpose.errors import InputError

_USUAL_INTERVAL_S = 1 / 30
_SHORTEST_INTERVAL_S = 2e-4  # 5,000 frames a second
_LONGEST_INTERVAL_S = 4.0  # the frames of a camera at 240 a second are further apart than this, in milliseconds
_ODD_INTERVALS = 4  # in a row; a single one is a seek or a pause


class Clock:
    def __init__(self) -> None:
        self.now_s = 0.0
        self.interval_s = _USUAL_INTERVAL_S  # since the frame before
        self.has_jumped = False  # back, as after a seek
        self.warning: str | None = None
        self._last_stamp_s: float | None = None
        self._last_wall_s: float | None = None
        self._n_odd = 0

    def advance(self, timestamp_s: float | None) -> None:
        if timestamp_s is None:
            self._advance_by_wall()
        elif isinstance(timestamp_s, float | Real) and abs(timestamp_s) < math.inf:
            self._advance_by_stamp(float(timestamp_s))
        else:
            raise InputError(f"timestamp_s must be a finite number of seconds, not {timestamp_s!r}")
        self.now_s += self.interval_s

    def _advance_by_wall(self) -> None:
        """Frames from a file come faster than they were filmed, so none counts as quicker than a usual camera's."""
        wall_s = time.monotonic()
        elapsed_s = 0.0 if self._last_wall_s is None else wall_s - self._last_wall_s
        self.interval_s = max(elapsed_s, _USUAL_INTERVAL_S)
        self.has_jumped = False
        self._last_wall_s = wall_s
        self._last_stamp_s = None

    def _advance_by_stamp(self, timestamp_s: float) -> None:
        elapsed_s = _USUAL_INTERVAL_S if self._last_stamp_s is None else timestamp_s - self._last_stamp_s
        self.has_jumped = elapsed_s < 1e-6
        self.interval_s = _USUAL_INTERVAL_S if self.has_jumped else min(elapsed_s, 1e6)
        self._last_stamp_s = timestamp_s
        self._last_wall_s = None

        self._n_odd = 0 if _SHORTEST_INTERVAL_S <= elapsed_s < _LONGEST_INTERVAL_S else self._n_odd + 1
        if self._n_odd == _ODD_INTERVALS and self.warning is None:
            self.warning = _complaint(elapsed_s)
            logging.getLogger("firstpose").warning("firstpose: %s", self.warning)


def _complaint(elapsed_s: float) -> str:
    if elapsed_s <= 0:
        return "the timestamps do not advance, so nothing is smoothed: give each frame's own time in seconds, or none"
    if elapsed_s < _SHORTEST_INTERVAL_S:
        return f"the timestamps are {elapsed_s:.2g} s apart, so smoothing lags: give the times of filming, in seconds"
    return (
        f"the timestamps are {elapsed_s:.4g} s apart, so nothing is smoothed or waited for: "
        "if they are in milliseconds or a smaller unit, give them in seconds"
    )
