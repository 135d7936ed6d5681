"""What every websocket does: read messages while it works, answer faults, and slow down a client that floods."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect
from pydantic_core import to_json

from firstpose.server.connections.pace import Pace
from firstpose.server.errors import BusyError, refusal_for
from firstpose.server.wire import REFUSED, TRY_LATER

_INTERNAL_ERROR = 1011
_CONTROLS_PER_S = 200  # a dragged slider sends 60 to 144. The dearest takes about 0.3 ms
_CONTROL_BURST = 20


class Peer:
    """The client at the other end of an accepted websocket."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._pace = Pace(_CONTROLS_PER_S, _CONTROL_BURST)

    async def serve(self, conversation: Callable[["Peer"], Awaitable[None]]) -> None:
        """A conversation that raises is told why, and closed."""
        await self._socket.accept()
        with suppress(WebSocketDisconnect):
            try:
                await conversation(self)
            except WebSocketDisconnect:
                raise
            except Exception as error:
                status = await self.send_error(error, "bad_option")
                await self._socket.close({503: TRY_LATER, 500: _INTERNAL_ERROR}.get(status, REFUSED))

    async def send(self, message: object) -> None:
        await self._socket.send_text(to_json(message).decode())

    async def send_bytes(self, data: bytes) -> None:
        await self._socket.send_bytes(data)

    async def send_error(self, error: Exception, code: str, **fields: object) -> int:
        """`code` is for an error that is the client's fault. Gives the status that HTTP would have."""
        status, detail = refusal_for(error)
        if isinstance(error, BusyError):
            code = error.code
        elif status == 500:
            code = "internal"
        await self.send({"type": "error", "code": code, "detail": detail, **fields})
        return status

    async def slow_down(self) -> None:
        """Call this after anything that costs time and is no frame. It waits only if such things come too often."""
        wait_s = self._pace.wait_after()
        if wait_s > 0:
            await asyncio.sleep(wait_s)

    async def until_closed(
        self, on_message: Callable[[str | bytes], Awaitable[None]], work: Coroutine[Any, Any, None]
    ) -> None:
        """Run `work`, and meanwhile pass on each message. One that raises gets an error, and the socket stays open."""
        tasks = [asyncio.create_task(self._read(on_message)), asyncio.create_task(work)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        errors = [task.exception() for task in done]
        has_left = any(error is None or isinstance(error, WebSocketDisconnect) for error in errors)
        if not has_left:  # once the client has, a failure to send to it is no fault
            done.pop().result()

    async def _read(self, on_message: Callable[[str | bytes], Awaitable[None]]) -> None:
        while True:
            message = await self._socket.receive()
            if message["type"] == "websocket.disconnect":
                return
            text = message.get("text")
            try:
                await on_message(message["bytes"] if text is None else text)
            except WebSocketDisconnect:
                return
            except Exception as error:
                await self.send_error(error, "bad_message")
                await self.slow_down()
            del message, text  # or an idle stream would hold its last frame, outside the budget
