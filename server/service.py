"""What one running server's routes share."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import HTTPConnection

from firstpose.media.exports.opentrack import OpentrackSender
from firstpose.media.reading.decoding import is_out_of_memory
from firstpose.server.streaming.hub import Hub

from .metrics import Metrics
from .settings import Settings
from .uploads import BusyError, Uploads

Result = TypeVar("Result")


class Worker(ThreadPoolExecutor):
    """One thread, so that one image at a time is in memory, and a kind of work cannot crowd out another."""

    def __init__(self, name: str, yields: bool) -> None:
        super().__init__(1, f"firstpose-{name}", _lower_priority if yields else None)

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self, function, *arguments)
        except Exception as error:
            if is_out_of_memory(error):
                raise BusyError("the server has too little memory for this image; send a smaller one") from None
            raise


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere this would lower the whole process
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + 10)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.metrics, self.hub, self.uploads = settings, Metrics(), Hub(), Uploads(settings)
        self.frames, self.photos = Worker("frames", yields=False), Worker("photos", yields=True)
        self.calibrations = Worker("calibrations", yields=True)
        self.opentrack = OpentrackSender(settings.opentrack) if settings.opentrack else None
        self.opentrack_owner: object | None = None  # one stream at a time, or two heads would fight over the view
        self.failure: str | None = None
        self.n_streams = self.n_listeners = 0
        self.frame_bytes: dict[object, int] = {}  # of each stream's newest frame
        self.metrics.streams.set_function(lambda: self.n_streams)
        self.metrics.listeners.set_function(lambda: self.n_listeners)

    def close(self) -> None:
        for worker in (self.frames, self.photos, self.calibrations):
            worker.shutdown(wait=False, cancel_futures=True)
        if self.opentrack:
            self.opentrack.close()


def service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.service
