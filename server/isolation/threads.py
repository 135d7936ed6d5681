"""Threads for work whose time and memory are bounded by a size that was checked."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from firstpose.media.reading.decoding import is_out_of_memory
from firstpose.server.errors import BusyError

Result = TypeVar("Result")

OUT_OF_MEMORY = "the server has too little memory for this image; send a smaller one"


class WorkerThreads(ThreadPoolExecutor):
    """Each kind of work has its own, so that it cannot crowd out another. `yields` lowers their priority."""

    def __init__(self, name: str, n_threads: int, yields: bool) -> None:
        super().__init__(n_threads, f"firstpose-{name}", _lower_priority if yields else None)

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self, function, *arguments)
        except Exception as error:
            if is_out_of_memory(error):
                raise BusyError(OUT_OF_MEMORY) from None
            raise

    def close(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere this would lower the whole process
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + 10)
