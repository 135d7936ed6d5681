"""The preview and controls of the server's own video source. It is the one place where a picture leaves the server."""

from fastapi import APIRouter, WebSocket
from starlette.requests import HTTPConnection

from firstpose import InputError
from firstpose.server.access import may_control, query_options
from firstpose.server.errors import BusyError
from firstpose.server.schema import parse_control
from firstpose.server.service import service_of
from firstpose.server.streaming.hub import Slot
from firstpose.server.streaming.own_source import OwnSource, Preview
from firstpose.server.streaming.sockets import Peer
from firstpose.server.wire import REFUSED

router = APIRouter()

_MAX_VIEWERS = 8


def source_of(connection: HTTPConnection) -> OwnSource | None:
    return connection.app.state.source


@router.websocket("/v1/source")
async def view(socket: WebSocket) -> None:
    if not may_control(socket, service_of(socket).settings):
        await socket.close(REFUSED)  # before accepting, which makes it a 403
        return

    async def conversation(peer: Peer) -> None:
        source = source_of(socket)
        if source is None:
            raise InputError("this server has no video source; start it with --source")
        if query_options(socket):
            raise InputError("the source takes no options in the query; send a configure message")
        if source.n_viewers >= _MAX_VIEWERS:
            raise BusyError(f"the server is at its limit of {_MAX_VIEWERS} previews", "full")

        async def on_message(message: str | bytes) -> None:
            if isinstance(message, bytes):
                raise InputError("the source has its own frames; yours go to /v1/stream")
            source.control(parse_control(message))
            await peer.slow_down()

        with source.viewing() as previews:
            await peer.until_closed(on_message, _forward(previews, peer))

    await Peer(socket).serve(conversation)


async def _forward(previews: Slot[Preview], peer: Peer) -> None:
    while True:
        preview = await previews.take()
        await peer.send(preview.result)
        if preview.jpeg is not None:
            await peer.send_bytes(preview.jpeg)
