"""The server as the producer of a named stream, from a video source that its operator chose."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing

from firstpose.media.sources import Source, SourceFrame
from firstpose.media.tracking import track
from firstpose.server.service import Service

_log = logging.getLogger("firstpose")


@asynccontextmanager
async def tracking_own_source(service: Service, source: Source, stop: threading.Event) -> AsyncIterator[None]:
    """`stop` is the event that the source was opened with."""
    settings, loop = service.settings, asyncio.get_running_loop()
    service.opentrack_owner = source

    async def produce() -> None:
        with service.hub.producing(settings.source_name) as publish:

            def run() -> None:
                with closing(source.frames):
                    for _, poses, result in track(settings.estimator, _in_real_time(source, stop)):
                        service.metrics.count("source", len(poses))
                        service.metrics.dropped.inc(result["dropped"])
                        loop.call_soon_threadsafe(publish, result)
                        if service.opentrack:
                            service.opentrack.send(result)

            try:
                await asyncio.to_thread(run)
            except ValueError as error:
                service.failure = f"the video source failed: {error}"
                _log.error(service.failure)

    producer = asyncio.create_task(produce())
    try:
        yield
    finally:
        stop.set()
        await producer


def _in_real_time(source: Source, stop: threading.Event) -> Iterator[SourceFrame]:
    start_s = time.monotonic()
    for frame in source.frames:
        if stop.wait(0 if source.is_live else start_s + frame.timestamp_s - time.monotonic()):
            return
        yield frame
