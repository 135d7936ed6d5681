"""Streams: frames in and results out, listeners to named streams, and recentring one from outside."""

from fastapi import APIRouter, HTTPException, Request, Response, WebSocket
from starlette.requests import HTTPConnection
from typing_extensions import TypedDict

from firstpose.errors import InputError
from firstpose.server.access import may_control, query_options
from firstpose.server.errors import BusyError
from firstpose.server.schema import Problem, check_stream_name
from firstpose.server.service import Service, service_of
from firstpose.server.streaming.client_stream import ClientStream
from firstpose.server.streaming.hub import Listener
from firstpose.server.streaming.session import Session
from firstpose.server.streaming.sockets import Peer

from .openapi import PROBLEMS, Responses

router = APIRouter()

# A proxy sends this while it asks each replica for a name. See deploy/nginx.conf.
_ONLY_IF_KNOWN = "firstpose-only-if-known"
_NO_PRODUCER: Responses = {404: {"model": Problem, "description": "The name has no producer"}}
_NO_FACE: Responses = {409: {"model": Problem, "description": "No face is in view; the zero is unchanged"}}


class Recentring(TypedDict):
    is_recentred: bool


@router.websocket("/v1/stream")
async def stream(socket: WebSocket) -> None:
    service = service_of(socket)
    options = query_options(socket)
    name = options.pop("name", None)

    async def conversation(peer: Peer) -> None:
        if service.n_streams >= service.settings.max_streams:
            raise BusyError(f"the server is at its limit of {service.settings.max_streams} streams", "full")
        if name is not None:
            _check_name(service, name)
        client_stream = ClientStream(peer, service, Session(service.settings, options))
        service.n_streams += 1
        try:
            await client_stream.run(name)
        finally:
            service.n_streams -= 1

    if not await _is_passed_on(socket, name):
        await Peer(socket).serve(conversation)


@router.websocket("/v1/streams/{name}/poses")
async def listen(socket: WebSocket, name: str) -> None:
    service = service_of(socket)
    options = query_options(socket)

    async def conversation(peer: Peer) -> None:
        if service.n_listeners >= service.settings.max_listeners:
            raise BusyError(f"the server is at its limit of {service.settings.max_listeners} listeners", "full")
        if options not in ({}, {"only": "acquired"}):
            raise InputError("a listener's one option is only=acquired")
        _check_name(service, name)
        service.n_listeners += 1
        try:
            with service.hub.listening(name, acquisitions_only=bool(options)) as listener:
                await peer.until_closed(_refuse_message, _forward(listener, peer))
        finally:
            service.n_listeners -= 1

    if not await _is_passed_on(socket, name):
        await Peer(socket).serve(conversation)


@router.post("/v1/streams/{name}/recentre", responses={**PROBLEMS, **_NO_PRODUCER, **_NO_FACE})
async def recentre(request: Request, name: str) -> Recentring:
    """Make the pose now in view the zero of a named stream. The server's own source is named `default`."""
    if not _session_named(request, name).recentre_at_once():
        raise HTTPException(409, "no face is in view, so the zero is unchanged")
    return {"is_recentred": True}


@router.delete("/v1/streams/{name}/recentre", responses={**PROBLEMS, **_NO_PRODUCER})
async def clear_centre(request: Request, name: str) -> Recentring:
    """Clear the zero of a named stream."""
    _session_named(request, name).clear_centre()
    return {"is_recentred": False}


async def _forward(listener: Listener, peer: Peer) -> None:
    while True:
        await peer.send(await listener.next_result())


async def _refuse_message(_: str | bytes) -> None:
    raise InputError("a listener sends nothing; frames go to /v1/stream")


async def _is_passed_on(socket: WebSocket, name: str | None) -> bool:
    """Turn away a proxy that is looking for the replica of a name that is not here."""
    if name is None or _ONLY_IF_KNOWN not in socket.headers or service_of(socket).hub.knows(name):
        return False
    await socket.send_denial_response(Response(status_code=404))
    return True


def _check_name(service: Service, name: str) -> None:
    if not service.settings.named_streams:
        raise InputError("named streams need one worker, since workers share nothing; start without --workers")
    check_stream_name(name)


def _session_named(connection: HTTPConnection, name: str) -> Session:
    service = service_of(connection)
    if not may_control(connection, service.settings):
        raise HTTPException(403, "only this machine, or a holder of the server's token, may recentre a stream")
    _check_name(service, name)
    if name not in service.hub.producers:
        raise HTTPException(404, "this stream name has no producer")
    return service.hub.producers[name].session
