"""A worker process. It reads pickled calls from its standard input, and ends when the server closes that.

It writes its process id, and then for each call STARTED and a pair of the result and the error.
"""

import os
import pickle
import signal
import sys
import traceback
from contextlib import suppress
from typing import IO, Any

import cv2

from firstpose.media.reading.decoding import is_out_of_memory

STARTED = "started"
_NICENESS = 5  # a third of a stream's share of a busy core


def send(pipe: IO[bytes], value: object) -> None:
    pickle.dump(value, pipe, protocol=5)  # which writes a frame's pixels without copying them
    pipe.flush()


def _answer_one(calls: IO[bytes], answers: IO[bytes]) -> None:
    function, arguments = pickle.load(calls)  # imports the function's module, which the deadline should not count
    send(answers, STARTED)
    outcome: tuple[Any, Exception | None]
    try:
        outcome = (function(*arguments), None)
    except Exception as error:
        if is_out_of_memory(error):
            error = MemoryError()
        error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        outcome = (None, error)
    send(answers, outcome)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too, but the server decides when we end
    cv2.setNumThreads(1)
    if sys.platform != "win32":
        os.nice(_NICENESS)
    with suppress(EOFError, OSError, pickle.UnpicklingError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a library prints must not get among the answers
        send(answers, os.getpid())
        while True:
            _answer_one(sys.stdin.buffer, answers)


if __name__ == "__main__":
    main()
