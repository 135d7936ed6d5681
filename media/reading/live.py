"""Live sources: only the newest frame is given, a silence is reported, and a lost connection is made again."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress

from firstpose.errors import InputError
from firstpose.media.exports.results import Fault

from .feed import Moment, Picture

Connection = Generator[Picture, None, None]  # ends when the device or the network does

_RETRY_S = 0.5
_FIRST_FRAME_S = 5.0  # cameras take a second or two to start
_SILENCE_S = 1.0  # a webcam in the dark still gives five frames a second
_POLL_S = 0.1  # how soon a request to stop is seen
_SILENT = "the video source gives no frames; reconnecting. Is it unplugged, or in use by another program?"
_log = logging.getLogger("firstpose")


def live_moments(
    connection: Connection, reconnect: Callable[[], Connection], stop: threading.Event
) -> Generator[Moment, None, None]:
    """Runs until it is closed or `stop` is set. While no frame comes, each second gives a "disconnected" moment."""
    reader = _Reader(connection, reconnect)
    reader.start()
    due_s = time.monotonic() + _FIRST_FRAME_S
    is_silent = False
    try:
        while not stop.is_set():
            moment = reader.newest(is_overdue=time.monotonic() > due_s)
            if moment is None:
                continue
            if is_silent != (moment.picture is None):
                is_silent = not is_silent
                _log.warning(_SILENT if is_silent else "the video source is back")
            due_s = time.monotonic() + _SILENCE_S
            yield moment
    finally:
        reader.closed.set()
        reader.join(_SILENCE_S)  # a frozen device may hold its thread for much longer


class _Reader(threading.Thread):
    """Reads as fast as frames come, so that none waits in the driver's queue and grows stale."""

    def __init__(self, connection: Connection, reconnect: Callable[[], Connection]) -> None:
        super().__init__(name="firstpose-source", daemon=True)
        self.closed = threading.Event()
        self._connection = connection
        self._reconnect = reconnect
        self._changed = threading.Condition()
        self._moment: Moment | None = None
        self._failure: Exception | None = None
        self._numbers = itertools.count()
        self._start_s = time.monotonic()

    def newest(self, is_overdue: bool) -> Moment | None:
        """The frame that has come since the last call, after a short wait for one."""
        with self._changed:
            self._changed.wait_for(lambda: self._moment or self._failure, _POLL_S)
            if self._failure is not None:
                raise self._failure
            if self._moment is None and is_overdue:
                self._post(None)
            moment, self._moment = self._moment, None
            return moment

    def run(self) -> None:
        try:
            self._read(self._connection)
            while not self.closed.wait(_RETRY_S):
                with suppress(InputError):  # it is not back yet
                    self._read(self._reconnect())
        except Exception as error:
            with self._changed:
                self._failure = error

    def _read(self, connection: Connection) -> None:
        with closing(connection), suppress(InputError):
            for picture in connection:
                self._post(picture)
                if self.closed.is_set():
                    return

    def _post(self, picture: Picture | None) -> None:
        with self._changed:
            fault: Fault | None = "disconnected" if picture is None else None
            self._moment = Moment(next(self._numbers), time.monotonic() - self._start_s, picture, fault)
            self._changed.notify()
