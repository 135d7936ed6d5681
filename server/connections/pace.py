"""A limit on how often something happens."""

import time


class Pace:
    """A token bucket: `per_s` events a second on average, and `burst` at once."""

    def __init__(self, per_s: float, burst: int) -> None:
        self._per_s = per_s
        self._burst_s = burst / per_s
        self._paid_until_s = 0.0

    def wait_after(self, n_events: int = 1) -> float:
        """Count events, and give the seconds to wait before any more."""
        now_s = time.monotonic()
        self._paid_until_s = max(self._paid_until_s, now_s - self._burst_s) + n_events / self._per_s
        return max(0.0, self._paid_until_s - now_s)
