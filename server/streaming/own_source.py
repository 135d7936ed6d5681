"""The server as the producer of a named stream, from a video source that its operator chose."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Literal, NamedTuple, cast

import numpy as np

from firstpose import InputError
from firstpose.media.exports.results import face_of, frame_result
from firstpose.media.reading.feed import USUAL_FPS, Moment
from firstpose.media.sources import open_feed
from firstpose.server.errors import INTERNAL_ERROR
from firstpose.server.isolation.images import preview_jpeg
from firstpose.server.schema import Command, Control, Follow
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
        settings = service.settings
        self.session = Session(settings, {})
        if settings.follow_px is not None:
            self.session.control(Follow.model_construct(point_px=settings.follow_px))
        folder_fps = settings.webcam.fps or USUAL_FPS
        self._feed = open_feed(name, folder_fps, self._stop, webcam=settings.webcam, camera=settings.estimator.camera)
        self.failure: str | None = None
        self._frame_size = self._feed.size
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
        if isinstance(message, Command) and message.type == "recentre" and self.state != "running":
            raise InputError("the source gives no frames, so the zero is unchanged")
        self.session.control(message, self._frame_size)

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
        with self._feed as feed:
            for moment in feed.moments:
                early_s = 0 if feed.is_live else start_s + moment.timestamp_s - time.monotonic()
                if self._stop.wait(early_s):
                    return
                result, preview = self._result_for(moment, n_dropped=max(0, moment.number - next_number))
                next_number = moment.number + 1
                self._service.send_to_outputs(self, result)
                loop.call_soon_threadsafe(self._publish, producer, result, preview)
            for problem in feed.problems:
                _log.warning("firstpose: the video source was incomplete: %s", problem)

    def _result_for(self, moment: Moment, n_dropped: int) -> tuple[StreamResult, Preview | None]:
        choices = self.session.choices
        preview = None
        if moment.picture is None:
            camera = choices.options.estimator.camera_for(*self._frame_size)
            result = cast(StreamResult, frame_result([], {}, camera, moment.number, n_dropped, moment.timestamp_s))
            if moment.fault == "disconnected":
                result["reason"] = "stalled"
        else:
            image = moment.picture.for_engine()
            self._frame_size = (image.shape[1], image.shape[0])
            seen = self.session.track(Frame(image, None, moment.number, moment.timestamp_s, n_dropped), choices)
            result = seen.result
            if self._is_preview_due(result):
                preview = _preview_of(seen, moment.picture.bgr())
        if moment.fault is not None:
            result["fault"] = moment.fault
        return result, preview

    def _is_preview_due(self, result: StreamResult) -> bool:
        now_s = time.monotonic()
        answers_a_control = "recentre" in result or "centre" in result
        if not self._viewers or (now_s - self._previewed_s < _PREVIEW_EVERY_S and not answers_a_control):
            return False
        self._previewed_s = now_s
        return True

    def _publish(self, producer: Producer, result: StreamResult, preview: Preview | None) -> None:
        self._last = result
        self._service.metrics.count("source", len(result["faces"]))
        self._service.metrics.dropped.inc(result["dropped"])
        producer.publish(result)
        if preview is not None:
            self._show(preview)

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
