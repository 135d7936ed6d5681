"""A second core for the first run's compile.

Only the command does this. In a library's host, `sys.executable` may be some other program than Python.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from firstpose.media.parallel import n_cores

_COMPILE_FITTER = "from firstpose._warm_up import warm_shipped_fitter; warm_shipped_fitter()"


class _Assistant(event.Listener):  # type: ignore[misc]  # numba has no types
    process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        if self.process is None and n_cores() > 1 and not getattr(sys, "frozen", False):
            nowhere = subprocess.DEVNULL
            command = [sys.executable, "-P", "-c", _COMPILE_FITTER]  # -P: import nothing from the working folder
            self.process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def assisted_compiling() -> Iterator[None]:
    """Once anything has to be compiled, another process puts the kernels that are needed last into the cache."""
    assistant = _Assistant()
    try:
        with event.install_listener("numba:compile", assistant):
            yield
    finally:
        if assistant.process is not None:
            assistant.process.terminate()
            assistant.process.wait()
