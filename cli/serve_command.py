"""`firstpose serve`."""

import secrets
from pathlib import Path
from typing import Annotated

from firstpose import PoseEstimator
from firstpose.errors import InputError
from firstpose.server.settings import Settings

from .shared import Opentrack, Port, env_option, stderr, with_estimator


@with_estimator
def serve(
    estimator: PoseEstimator,
    host: Annotated[str, env_option("host", "The address to bind. Off loopback a token is required.")] = "127.0.0.1",
    port: Port = 8000,
    token: Annotated[str | None, env_option("token", "Required of every client. Generated if one is needed.")] = None,
    allow_origin: Annotated[
        list[str] | None, env_option("allow-origin", "Another site whose pages may connect.")
    ] = None,
    source: Annotated[str | None, env_option("source", "Track this webcam, video or URL as a named stream.")] = None,
    source_name: Annotated[str, env_option("source-name", "That stream's name.")] = Settings.source_name,
    opentrack: Opentrack = None,
    max_streams: Annotated[int, env_option("max-streams", "For each worker.", min=1)] = Settings.max_streams,
    workers: Annotated[
        int, env_option("workers", "Processes. With more than one, named streams are refused.", min=1)
    ] = 1,
    tls_cert: Annotated[Path | None, env_option("tls-cert", "A certificate, to serve https.", exists=True)] = None,
    tls_key: Annotated[Path | None, env_option("tls-key", "The certificate's key.", exists=True)] = None,
) -> None:
    """Serve the browser page, the REST API and the websockets."""
    # The other commands start faster without FastAPI.
    from firstpose.server import access, running, schema

    schema.check_stream_name(source_name, "--source-name")
    if bool(tls_cert) != bool(tls_key):
        raise InputError("--tls-cert and --tls-key go together")
    token = (token or "").strip() or None
    generated = None if token or access.is_loopback(host) else secrets.token_urlsafe(24)
    origins = tuple(map(access.checked_origin, allow_origin or []))
    settings = Settings(estimator, token or generated, origins, source, source_name, opentrack, max_streams=max_streams)

    def on_ready(bound_port: int) -> None:
        name = "localhost" if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
        query = f"?token={generated}" if generated else ""
        stderr.print(f"firstpose is ready at http{'s' * bool(tls_cert)}://{name}:{bound_port}/{query}")

    running.serve(settings, host, port, on_ready, workers, (str(tls_cert), str(tls_key)) if tls_cert else None)
