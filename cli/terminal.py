"""What long commands need of the terminal: signals, single keys and a progress bar."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from rich.progress import MofNCompleteColumn, Progress

from .shared import stderr

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C, a kill and a closed terminal set `stop`, so that files are finished. A second Ctrl-C does not wait."""

    def handle(number: int, _: FrameType | None) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        # Not set here: the handler may have interrupted code that holds the event's lock.
        threading.Thread(target=stop.set).start()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _STOP_SIGNALS if is_main and signal.getsignal(number) != signal.SIG_IGN]  # nohup
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def progress_bar(is_wanted: bool = True) -> Iterator[Progress]:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    is_hidden = not (is_wanted and stderr.is_terminal)
    progress = Progress(*columns, console=stderr, redirect_stdout=False, transient=True, disable=is_hidden)
    progress.start()
    try:
        yield progress
    finally:
        with suppress(OSError):  # the terminal may have been closed
            progress.stop()


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def reading_keys() -> Iterator[Callable[[], str] | None]:
        """A function that gives the keys pressed since its last call, or None if there is no keyboard."""
        yield (lambda: msvcrt.getwch() if msvcrt.kbhit() else "") if sys.stdin and sys.stdin.isatty() else None

else:
    import select
    import termios
    import tty

    @contextmanager
    def reading_keys() -> Iterator[Callable[[], str] | None]:
        """A function that gives the keys pressed since its last call, or None if there is no keyboard."""
        if not _owns_terminal():
            yield None
            return
        descriptor = sys.stdin.fileno()

        def pressed() -> str:
            if not select.select([descriptor], [], [], 0)[0] or not _owns_terminal():
                return ""
            return os.read(descriptor, 64).decode(errors="ignore")

        settings = termios.tcgetattr(descriptor)
        tty.setcbreak(descriptor)
        try:
            yield pressed
        finally:
            if _owns_terminal():
                termios.tcsetattr(descriptor, termios.TCSAFLUSH, settings)

    def _owns_terminal() -> bool:
        """A job in the background is suspended if it touches the terminal, and a closed terminal raises."""
        try:
            return sys.stdin is not None and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        except (OSError, ValueError):
            return False
