"""Serving the application with uvicorn."""

import mimetypes
import socket
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from firstpose.media.decoding import MAX_BYTES

from .access import is_loopback
from .app import create_app
from .settings import Settings

MAX_CONNECTIONS = 1000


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
        raise ValueError("a server that other machines can reach needs a token")
    if workers > 1 and (settings.source is not None or settings.opentrack):
        raise ValueError("--source and --opentrack need one worker, since workers share nothing")
    make_app = partial(_worker_app, replace(settings, named_streams=workers == 1))
    config = uvicorn.Config(
        make_app() if workers == 1 else make_app,
        factory=workers > 1,
        workers=workers,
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


def _worker_app(settings: Settings) -> FastAPI:
    cv2.setNumThreads(1)  # a pool gains nothing on frames this small, and spins
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry often says text/plain, which browsers refuse
    return create_app(settings)
