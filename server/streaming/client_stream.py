"""A stream whose frames come from a client. Each frame is worked on where its cost can hold up no other stream."""

import time
from contextlib import ExitStack

import numpy as np

from firstpose.server.errors import BusyError
from firstpose.server.isolation.images import MAX_FRAME_PIXELS, decoded_frame, decoded_photo, plain_frame
from firstpose.server.schema import Label, parse_control
from firstpose.server.service import Service
from firstpose.server.wire import StreamResult

from .hub import Producer, Slot
from .session import Arrival, Session, content_of
from .sockets import Peer
from .tracker import Frame

_MOST_QUICK_PIXELS = 1280 * 720  # up to here, passing a frame to another thread would add much to its time
_MOST_QUICK_S = 0.02  # in the engine; a search of a 720p room takes a tenth of this, and a crowd far more
_PROBATION_FRAMES = 8
_MOST_WEBCAM_BYTES = 2**20  # a frame up to this size is never refused for the sake of memory


class ClientStream:
    def __init__(self, peer: Peer, service: Service, session: Session) -> None:
        self._peer = peer
        self._service = service
        self._session = session
        self._producer: Producer | None = None
        self._waiting = Slot[Arrival]()
        self._n_dropped = 0
        self._n_quick_in_a_row = 0
        self._n_large_bytes = 0  # of the frame that waits and the one in hand

    async def run(self, name: str | None) -> None:
        with ExitStack() as stack:
            stack.callback(self._service.release_outputs, self)
            stack.callback(self._release_all)
            if name is not None:
                self._producer = stack.enter_context(self._service.hub.producing(name, self._session))
            await self._peer.until_closed(self._on_message, self._work())

    async def _on_message(self, message: str | bytes) -> None:
        if isinstance(message, str):
            control = parse_control(message)
            self._session.control(control)
            if not isinstance(control, Label):
                await self._peer.slow_down()
            return
        arrival = self._session.accept(message)
        replaced = self._waiting.item
        added_bytes = _large_bytes(arrival) - (0 if replaced is None else _large_bytes(replaced))
        if added_bytes > 0 and self._service.n_frame_bytes + added_bytes > self._service.settings.max_buffered_bytes:
            await self._refuse(arrival, BusyError("too many large frames are waiting; try again"))
            return
        self._hold(added_bytes)
        if replaced is not None:
            self._n_dropped += 1
            self._service.metrics.dropped.inc()
        self._waiting.put(arrival)

    async def _work(self) -> None:
        while True:
            await self._answer(await self._waiting.take())

    async def _answer(self, arrival: Arrival) -> None:
        n_dropped = self._n_dropped
        try:
            result = await self._result_for(arrival, n_dropped)
        except Exception as error:
            await self._refuse(arrival, error)
        else:
            self._n_dropped -= n_dropped
            if arrival.label.id is not None:
                result["id"] = arrival.label.id
            if self._producer is not None:
                self._producer.publish(result)
            self._service.send_to_outputs(self, result)
            await self._peer.send(result)
        self._hold(-_large_bytes(arrival))

    async def _result_for(self, arrival: Arrival, n_dropped: int) -> StreamResult:
        service = self._service
        start_s = time.perf_counter()
        content = content_of(arrival)

        def tracked(grey: np.ndarray) -> StreamResult:
            decoded_s = time.perf_counter()
            processor_s = time.thread_time()
            is_stamped = content.timestamp_s is not None
            timestamp_s = arrival.arrived_s if content.timestamp_s is None else content.timestamp_s
            frame = Frame(grey, content.window, arrival.number, timestamp_s, n_dropped, is_stamped, content.overview)
            result = self._session.track(frame, arrival.choices).result
            was_quick = time.thread_time() - processor_s < _MOST_QUICK_S
            self._n_quick_in_a_row = self._n_quick_in_a_row + 1 if was_quick else 0
            end_s = time.perf_counter()
            service.metrics.record("stream", len(result["faces"]), decoded_s - start_s, end_s - decoded_s)
            result["processing_ms"] = round(1000 * (end_s - start_s), 3)
            return result

        if isinstance(content.image, np.ndarray):
            grey = content.image
        else:
            plain = plain_frame(content.image)
            if plain is None:
                decoded = await service.frame_decoders.run(decoded_frame, content.image)
            elif self._is_quick(plain.n_pixels):
                decoded = plain.decode()
            else:
                return await service.frames.run(lambda: tracked(plain.decode()))
            if decoded is None:
                async with service.large_photo_turn:
                    photo = await service.photo_decoder.run(decoded_photo, content.image)
                    return await service.photos.run(tracked, photo.grey)
            grey = decoded
        if self._is_quick(grey.size):
            return tracked(grey)
        threads = service.frames if grey.size <= MAX_FRAME_PIXELS else service.photos
        return await threads.run(tracked, grey)

    def _is_quick(self, n_pixels: int) -> bool:
        """Whether a frame may be tracked on the event loop. A new stream, or one that showed a crowd, must earn it."""
        return n_pixels <= _MOST_QUICK_PIXELS and self._n_quick_in_a_row >= _PROBATION_FRAMES

    async def _refuse(self, arrival: Arrival, error: Exception) -> None:
        label = {} if arrival.label.id is None else {"id": arrival.label.id}
        await self._peer.send_error(error, "bad_frame", frame=arrival.number, **label)
        await self._peer.slow_down()

    def _hold(self, n_bytes: int) -> None:
        self._n_large_bytes += n_bytes
        self._service.n_frame_bytes += n_bytes

    def _release_all(self) -> None:
        self._hold(-self._n_large_bytes)
        self._waiting.item = None


def _large_bytes(arrival: Arrival) -> int:
    return len(arrival.data) if len(arrival.data) > _MOST_WEBCAM_BYTES else 0
