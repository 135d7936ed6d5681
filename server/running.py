"""Serving the application with uvicorn."""

import gc
import mimetypes
import socket
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from firstpose.errors import InputError
from firstpose.media.reading.decoding import MAX_BYTES

from .app import create_app
from .connections.http import LimitedHttp
from .connections.websocket import LimitedWebSocket
from .settings import Settings
from .wire import is_loopback

MAX_CONNECTIONS = 1000
_MAX_MESSAGE_BYTES = MAX_BYTES + MAX_BYTES // 2  # above an image's limit, so that a frame past that is told why
_SHUTDOWN_S = 3
_WORKER_START_S = 120  # uvicorn would kill a worker after 5 s, and a first start compiles the kernels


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
    if workers > 1 and (settings.source is not None or settings.senders):
        raise InputError("--source, --opentrack and --vmc need one worker, since workers share nothing")
    settings = replace(settings, named_streams=workers == 1)
    run_app(partial(create_app, settings), host, port, on_ready, workers, tls_files)


def run_app(
    create: Callable[[], FastAPI],
    host: str,
    port: int,
    on_ready: Callable[[int], None],
    workers: int = 1,
    tls_files: tuple[str, str] | None = None,
) -> None:
    """As `serve`, for any application. With several workers, each calls `create`, which must pickle."""
    make_app = partial(_worker_app, create)
    certificate, key = tls_files or (None, None)
    config = uvicorn.Config(
        make_app() if workers == 1 else make_app,
        factory=workers > 1,
        workers=workers,
        http=LimitedHttp,
        ws=LimitedWebSocket,
        log_level="warning",  # uvicorn's info lines hold URLs, and those may hold the token
        access_log=False,
        ws_per_message_deflate=False,
        ws_max_size=_MAX_MESSAGE_BYTES,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_S,
        timeout_worker_healthcheck=_WORKER_START_S,
        ssl_certfile=certificate,
        ssl_keyfile=key,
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
