"""The server as the producer of a named stream, from a video source that its operator chose."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Literal, NamedTuple

import numpy as np

from firstpose import InputError
from firstpose.media.exports.results import face_of
from firstpose.media.sources import open_source
from firstpose.server.errors import INTERNAL_ERROR
from firstpose.server.isolation.images import preview_jpeg
from firstpose.server.schema import Control
from firstpose.server.service import Service
from firstpose.server.wire import StreamResult

from .hub import Producer, Slot
from .session import Session
from .tracker import Frame, Seen

SourceState = Literal["running", "waiting", "ended", "failed"]

_PREVIEW_EVERY_S = 0.06  # every second frame of a webcam's 30 a second
_PREVIEW_SIDE_PX = 640
_log = logging.getLogger("firstpose")


class Preview(NamedTuple):
    result: StreamResult
    jpeg: bytes | None  # None when the frames have stopped


class OwnSource:
    """A thread reads and tracks. Everything else happens on the event loop."""

    def __init__(self, service: Service, name: str) -> None:
        self._service = service
        self._stop = threading.Event()
        self._source = open_source(name, stop=self._stop)
        self.session = Session(service.settings, {})
        self.failure: str | None = None
        self._has_ended = False
        self._last: StreamResult | None = None
        self._viewers: set[Slot[Preview]] = set()
        self._previewed_s = 0.0

    @property
    def state(self) -> SourceState:
        if self._has_ended:
            return "ended" if self.failure is None else "failed"
        return "waiting" if self._last is None or "reason" in self._last else "running"

    @property
    def n_viewers(self) -> int:
        return len(self._viewers)

    def control(self, message: Control) -> None:
        camera = None if self._last is None else self._last["camera"]
        self.session.control(message, None if camera is None else (camera["width"], camera["height"]))

    @contextmanager
    def viewing(self) -> Iterator[Slot[Preview]]:
        """Pictures are made only while someone views them."""
        slot = Slot[Preview]()
        if self._last is not None and "reason" in self._last:
            slot.put(Preview(self._last, None))
        self._viewers.add(slot)
        try:
            yield slot
        finally:
            self._viewers.remove(slot)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._service.claim_outputs(self)
        task = asyncio.create_task(self._produce())
        try:
            yield
        finally:
            self._stop.set()
            await task

    async def _produce(self) -> None:
        service = self._service
        with service.hub.producing(service.settings.source_name, self.session, self._on_lost) as producer:
            try:
                await asyncio.to_thread(self._track, asyncio.get_running_loop(), producer)
            except (InputError, OSError) as error:
                self.failure = str(error)
                _log.error("firstpose: the video source failed: %s", error)
            except Exception:
                self.failure = INTERNAL_ERROR.detail
                _log.exception("firstpose: the video source failed")
            self._has_ended = True

    def _track(self, loop: asyncio.AbstractEventLoop, producer: Producer) -> None:
        start_s = time.monotonic()
        next_number = 0
        with closing(self._source.frames):
            for number, timestamp_s, image in self._source.frames:
                early_s = 0 if self._source.is_live else start_s + timestamp_s - time.monotonic()
                if self._stop.wait(early_s):
                    return
                frame = Frame(image, None, number, timestamp_s, number - next_number)
                next_number = number + 1
                seen = self.session.track(frame, self.session.choices)
                self._service.send_to_outputs(self, seen.result)
                loop.call_soon_threadsafe(self._publish, producer, seen.result)
                if self._is_preview_due(seen.result):
                    loop.call_soon_threadsafe(self._show, _preview_of(seen, image))

    def _is_preview_due(self, result: StreamResult) -> bool:
        now_s = time.monotonic()
        answers_a_control = "recentre" in result or "centre" in result
        if not self._viewers or (now_s - self._previewed_s < _PREVIEW_EVERY_S and not answers_a_control):
            return False
        self._previewed_s = now_s
        return True

    def _publish(self, producer: Producer, result: StreamResult) -> None:
        self._last = result
        self._service.metrics.count("source", len(result["faces"]))
        self._service.metrics.dropped.inc(result["dropped"])
        producer.publish(result)

    def _on_lost(self, result: StreamResult) -> None:
        self._last = result
        self._show(Preview(result, None))

    def _show(self, preview: Preview) -> None:
        for slot in self._viewers:
            slot.put(preview)


def _preview_of(seen: Seen, image: np.ndarray) -> Preview:
    """The result gains landmarks, which listeners do not pay for."""
    result = seen.result.copy()
    result["faces"] = [
        face | face_of(estimate, landmarks=True) for face, estimate in zip(result["faces"], seen.faces, strict=True)
    ]
    return Preview(result, preview_jpeg(image, _PREVIEW_SIDE_PX))
