"""uvicorn's websocket connection, with limits on unfinished messages and on floods.

uvicorn holds a message until it is whole, and parses all that a read gives in one go. The application sees neither,
so it could bound neither the memory of half-sent messages nor the time that 40,000 tiny ones take from the event loop.
"""

import asyncio
from collections import deque
from typing import Any, ClassVar

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame
from websockets.http11 import Request

from .pace import Pace

MAX_UNFINISHED_BYTES = 128 * 2**20  # of all connections together
MAX_TEXT_BYTES = 2**16  # of a message on any socket but /v1/stream, which alone takes frames

# The parser gets its input in slices. The least holds at most 700 messages, or about 4 ms of work. Slices grow while
# a large message arrives.
_LEAST_SLICE_BYTES = 2**12
_MOST_SLICE_BYTES = 2**15
_FLOOD_MESSAGES = 32  # more in a slice, or waiting for the application, is a flood
_FLOOD_MESSAGES_PER_S = 10_000  # shared by all that flood: about a tenth of a core
_RETRY_S = 0.005
_LARGE_MESSAGE_BYTES = 2**20
_FRAGMENT_OVERHEAD_BYTES = 64  # what Python spends to keep even an empty one


class LimitedWebSocket(WebSocketsSansIOProtocol):
    _unfinished_bytes: ClassVar[dict["LimitedWebSocket", int]] = {}
    _floods: ClassVar[Pace] = Pace(_FLOOD_MESSAGES_PER_S, burst=1)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._unparsed: deque[memoryview] = deque()
        self._resumption: asyncio.TimerHandle | None = None  # set while this connection is made to wait
        self._n_parsed = 0  # messages, fragments and pings in the last slice
        self._fragment_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._unparsed.append(memoryview(data))
        if self._resumption is not None:
            return
        # uvicorn stops and restarts reading for each message, which is needless while the application keeps up.
        keeps_up = self.queue.empty() and not self.read_paused
        if keeps_up:
            self.read_paused = True
        self._parse()
        if keeps_up:
            self.read_paused = False
        if self._resumption is None and self._unfinished_bytes.get(self, 0) > _LARGE_MESSAGE_BYTES:
            self._wait(0)  # or uvloop would read 8 MB of it before it turned to anyone else

    def connection_lost(self, exc: Exception | None) -> None:
        if self._resumption is not None:
            self._resumption.cancel()
        self._unfinished_bytes.pop(self, None)
        # The connection is in reference cycles, and its buffers must not wait for the garbage collector.
        self._unparsed.clear()
        self.frames.clear()
        self.conn.reader.buffer.clear()
        super().connection_lost(exc)

    def handle_connect(self, event: Request) -> None:
        if event.path.partition("?")[0] != "/v1/stream":
            self.conn.max_message_size = MAX_TEXT_BYTES
        super().handle_connect(event)

    def handle_events(self) -> None:
        self._n_parsed = len(self.conn.events)
        super().handle_events()

    def handle_cont(self, event: Frame) -> None:
        if len(self.frames) == 1:
            self._fragment_bytes = len(self.frames[0])
        self._fragment_bytes += len(event.data) + _FRAGMENT_OVERHEAD_BYTES
        super().handle_cont(event)

    async def receive(self) -> Any:
        message = await super().receive()
        if self._resumption is not None:
            self.transport.pause_reading()  # uvicorn resumes whenever the application has caught up
        return message

    def _parse(self) -> None:
        while self._unparsed and not self.transport.is_closing():
            # Pings are answered at once, so a client that does not read must not be read from either.
            if self.queue.qsize() > _FLOOD_MESSAGES or not self.writable.is_set():
                self._wait(_RETRY_S)
                break
            self._n_parsed = 0
            super().data_received(self._next_slice())  # type: ignore[arg-type]
            if self._n_parsed > _FLOOD_MESSAGES:
                self._wait(self._floods.wait_after(self._n_parsed))
                break
        self._keep_to_budget()

    def _resume(self) -> None:
        self._resumption = None
        self._parse()
        if self._resumption is None and not self.read_paused and not self.transport.is_closing():
            self.transport.resume_reading()

    def _next_slice(self) -> memoryview:
        n_bytes = min(max(len(self.conn.reader.buffer), _LEAST_SLICE_BYTES), _MOST_SLICE_BYTES)
        data = self._unparsed.popleft()
        if len(data) > n_bytes:
            self._unparsed.appendleft(data[n_bytes:])
        return data[:n_bytes]

    def _wait(self, seconds: float) -> None:
        self.transport.pause_reading()
        self._resumption = self.loop.call_later(seconds, self._resume)

    def _keep_to_budget(self) -> None:
        """Past the budget, close whoever holds the most, so that they cannot keep others' frames out."""
        held = self._unfinished_bytes
        n_bytes = len(self.conn.reader.buffer)
        if self.frames:
            n_bytes += self._fragment_bytes if len(self.frames) > 1 else len(self.frames[0])
        if n_bytes == 0:
            held.pop(self, None)
            return
        held[self] = n_bytes
        while sum(held.values()) > MAX_UNFINISHED_BYTES:
            largest = max(held, key=held.__getitem__)
            del held[largest]
            largest._drop()

    def _drop(self) -> None:
        self.conn.fail(CloseCode.TRY_AGAIN_LATER, "too many large messages are half sent; try again")
        self.transport.write(b"".join(self.conn.data_to_send()))
        self.close_sent = True
        self.transport.abort()
