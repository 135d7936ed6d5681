"""Serving the application with uvicorn."""

import asyncio
import gc
import mimetypes
import socket
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from firstpose.errors import InputError
from firstpose.media.reading.decoding import MAX_BYTES

from .access import is_loopback
from .app import create_app
from .settings import Settings

MAX_CONNECTIONS = 1000
HEADER_TIMEOUT_S = 10.0


class _ImpatientHttp(HttpToolsProtocol):
    """uvicorn waits for ever for a request's headers, so silent clients would use up the connections."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_headers()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect_headers()

    def on_headers_complete(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None
        super().on_headers_complete()

    def _expect_headers(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(HEADER_TIMEOUT_S, self.transport.close)


def serve(
    settings: Settings,
    host: str,
    port: int,
    on_ready: Callable[[int], None],
    workers: int = 1,
    tls_files: tuple[str, str] | None = None,
) -> None:
    """Run until SIGTERM or Ctrl-C. `on_ready` gets the port. `tls_files` are the certificate and its key."""
    if not is_loopback(host) and not settings.token:
        raise InputError("a server that other machines can reach needs a token")
    if workers > 1 and (settings.source is not None or settings.opentrack):
        raise InputError("--source and --opentrack need one worker, since workers share nothing")
    run_app(
        partial(create_app, replace(settings, named_streams=workers == 1)), host, port, on_ready, workers, tls_files
    )


def run_app(
    create: Callable[[], FastAPI],
    host: str,
    port: int,
    on_ready: Callable[[int], None],
    workers: int = 1,
    tls_files: tuple[str, str] | None = None,
) -> None:
    make_app = partial(_worker_app, create)
    config = uvicorn.Config(
        make_app() if workers == 1 else make_app,
        factory=workers > 1,
        workers=workers,
        http=_ImpatientHttp,
        log_level="warning",  # uvicorn's info lines hold URLs, and those may hold the token
        access_log=False,
        ws_per_message_deflate=False,
        ws_max_size=MAX_BYTES + MAX_BYTES // 2,  # above our own limit, so that a frame past that is told why
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=3,
        ssl_certfile=tls_files[0] if tls_files else None,
        ssl_keyfile=tls_files[1] if tls_files else None,
    )
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        on_ready(listener.getsockname()[1])
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            Multiprocess(config, sockets=[listener]).run()


def _worker_app(create: Callable[[], FastAPI]) -> FastAPI:
    cv2.setNumThreads(1)  # a pool gains nothing on frames this small, and spins
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry often says text/plain, which browsers refuse
    app = create()
    gc.freeze()  # a full collection of the libraries' objects would stall every stream
    return app
