"""The websockets: frames in and results out, and listeners to named streams."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic_core import to_json
from starlette.types import Message

from firstpose.errors import InputError
from firstpose.media.exports.results import FrameResult
from firstpose.server.access import query_options
from firstpose.server.schema import StreamOptions, check_stream_name, described
from firstpose.server.service import Service, service_of
from firstpose.server.streaming.hub import Slot
from firstpose.server.streaming.session import FrameError, Job, Session
from firstpose.server.uploads import BusyError

router = APIRouter()

_REFUSED, _TRY_LATER = 1008, 1013  # websocket close codes
_MOST_WEBCAM_BYTES = 2**20  # a frame up to this size is never refused for the sake of memory
_MOST_STREAM_PIXELS = 9_000_000  # a larger frame waits with the photos, where it delays no other stream


@router.websocket("/v1/stream")
async def stream(socket: WebSocket) -> None:
    await _serve(socket, _stream)


@router.websocket("/v1/streams/{name}/poses")
async def listen(socket: WebSocket) -> None:
    await _serve(socket, _listen)


async def _serve(socket: WebSocket, run: Callable[[WebSocket, Service, dict[str, str]], Awaitable[None]]) -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            await run(socket, service_of(socket), query_options(socket))
        except ValueError as error:
            await _send_error(socket, error)
            await socket.close(_TRY_LATER if isinstance(error, BusyError) else _REFUSED)


async def _stream(socket: WebSocket, service: Service, query: dict[str, str]) -> None:
    if service.n_streams >= service.settings.max_streams:
        raise BusyError(f"the server is at its limit of {service.settings.max_streams} streams")
    name = query.pop("name", None)
    session = Session(service.settings.estimator, StreamOptions.model_validate(query), service.metrics)
    slot, n_dropped = Slot[Job](), 0
    publish: Callable[[FrameResult], None] | None = None

    async def on_message(message: Message) -> None:
        nonlocal n_dropped
        try:
            if message.get("text") is not None:
                return session.control(message["text"])
            job, n_bytes = session.accept(message["bytes"]), len(message["bytes"])
            if n_bytes > _MOST_WEBCAM_BYTES:
                others = sum(service.frame_bytes.values()) - service.frame_bytes.get(session, 0)
                if others + n_bytes > service.settings.max_buffered_bytes:
                    raise FrameError(BusyError("too many large frames are waiting; try again"), job.number, job.id)
            service.frame_bytes[session] = n_bytes
        except ValueError as error:
            return await _send_error(socket, error)
        if slot.item is not None:
            n_dropped += 1
            service.metrics.dropped.inc()
        slot.put(job)

    async def work() -> None:
        nonlocal n_dropped
        while True:
            job = await slot.take()
            dropped, n_dropped = n_dropped, 0
            worker = service.frames if job.n_pixels <= _MOST_STREAM_PIXELS else service.photos
            try:
                result = (
                    session.process(job, dropped) if job.is_quick else await worker.run(session.process, job, dropped)
                )
            except ValueError as error:
                n_dropped += dropped
                await _send_error(socket, FrameError(error, job.number, job.id))
                continue
            if publish:
                publish(result)
            if service.opentrack and service.opentrack_owner in (None, session):
                service.opentrack_owner = session
                service.opentrack.send(result)
            await socket.send_text(to_json(result).decode())

    service.n_streams += 1
    try:
        with ExitStack() as stack:
            if name is not None:
                publish = stack.enter_context(service.hub.producing(_checked_name(service, name)))
            await _until_closed(socket, on_message, work())
    finally:
        service.n_streams -= 1
        service.frame_bytes.pop(session, None)
        if service.opentrack_owner is session:
            service.opentrack_owner = None


async def _listen(socket: WebSocket, service: Service, query: dict[str, str]) -> None:
    if service.n_listeners >= service.settings.max_listeners:
        raise BusyError(f"the server is at its limit of {service.settings.max_listeners} listeners")
    if query not in ({}, {"only": "acquired"}):
        raise InputError("a listener's one option is only=acquired")

    async def on_message(_: Message) -> None:
        await _send_error(socket, ValueError("a listener sends nothing; frames go to /v1/stream"))

    async def forward() -> None:
        while True:
            await socket.send_text(to_json(await listener.next_result()).decode())

    service.n_listeners += 1
    try:
        with service.hub.listening(_checked_name(service, socket.path_params["name"]), bool(query)) as listener:
            await _until_closed(socket, on_message, forward())
    finally:
        service.n_listeners -= 1


def _checked_name(service: Service, name: str) -> str:
    if not service.settings.named_streams:
        raise InputError("named streams need one worker, since workers share nothing; start without --workers")
    check_stream_name(name)
    return name


async def _until_closed(
    socket: WebSocket, on_message: Callable[[Message], Awaitable[None]], work: Coroutine[Any, Any, None]
) -> None:
    async def read() -> None:
        while (message := await socket.receive())["type"] != "websocket.disconnect":
            await on_message(message)

    tasks = [asyncio.create_task(read()), asyncio.create_task(work)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    errors = [task.exception() for task in done]
    if all(errors) and not any(isinstance(error, WebSocketDisconnect) for error in errors):
        done.pop().result()


async def _send_error(socket: WebSocket, error: ValueError) -> None:
    fields = error.fields if isinstance(error, FrameError) else {}
    await socket.send_json({"type": "error", "detail": described(error), **fields})
