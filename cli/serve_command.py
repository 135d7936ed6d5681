"""`firstpose serve`."""

import os
import secrets
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from firstpose import PoseEstimator, StreamOptions
from firstpose.errors import InputError
from firstpose.media.exports.senders import SenderOptions
from firstpose.media.sources import WebcamOptions
from firstpose.server.settings import Settings

from . import shared
from .shared import Follow, Port, env_option, stderr


@shared.options_of(shared.estimator_options, shared.stream_options, shared.webcam_options, shared.sender_options)
def serve(
    estimator: PoseEstimator,
    stream_options: StreamOptions,
    webcam: WebcamOptions,
    senders: SenderOptions,
    host: Annotated[str, env_option("host", "The address to bind. Off loopback a token is required.")] = "127.0.0.1",
    port: Port = 8000,
    token: Annotated[str | None, env_option("token", "Required of every client. Generated if one is needed.")] = None,
    allow_origin: Annotated[
        list[str] | None, env_option("allow-origin", "Another site whose pages may connect.")
    ] = None,
    source: Annotated[
        str | None, env_option("source", "Track this webcam (a number or name), video or URL as a named stream.")
    ] = None,
    source_name: Annotated[str, env_option("source-name", "That stream's name.")] = Settings.source_name,
    follow: Follow = None,
    max_streams: Annotated[int, env_option("max-streams", "For each worker.", min=1)] = Settings.max_streams,
    workers: Annotated[
        int, env_option("workers", "Processes. With more than one, named streams are refused.", min=1)
    ] = 1,
    tls_cert: Annotated[Path | None, env_option("tls-cert", "A certificate, to serve https.", exists=True)] = None,
    tls_key: Annotated[Path | None, env_option("tls-key", "The certificate's key.", exists=True)] = None,
) -> None:
    """Serve the browser page, the REST API and the websockets."""
    # The other commands start faster without FastAPI.
    from firstpose.server import access, running, schema, wire

    schema.check_stream_name(source_name, "--source-name")
    if source is None and (follow is not None or webcam != WebcamOptions()):
        raise InputError("--follow and the webcam's options need --source; the page chooses its own camera")
    if bool(tls_cert) != bool(tls_key):
        raise InputError("--tls-cert and --tls-key go together")
    tls_files = (str(tls_cert), str(tls_key)) if tls_cert else None
    # A token from the environment is a deployment's secret, and must stay out of its logs.
    is_secret = bool(token) and token == os.environ.get("FIRSTPOSE_TOKEN")
    token = (token or "").strip() or None
    if token is None and not wire.is_loopback(host):
        token = secrets.token_urlsafe(24)
    settings = Settings(
        estimator,
        token=token,
        allowed_origins=tuple(map(access.checked_origin, allow_origin or [])),
        stream_options=stream_options,
        source=source,
        source_name=source_name,
        webcam=webcam,
        follow_px=shared.follow_pixel(follow),
        senders=senders,
        max_streams=max_streams,
    )

    def on_ready(bound_port: int) -> None:
        link = f"{'https' if tls_files else 'http'}://{_name_in_link(host)}:{bound_port}/"
        if token is None:
            stderr.print(f"firstpose is ready at {link}")
        elif is_secret:
            stderr.print(f"firstpose is ready at {link} (sign in with the value of FIRSTPOSE_TOKEN)")
        else:
            stderr.print(f"firstpose is ready at {link}?token={quote(token, safe='')}")

    running.serve(settings, host, port, on_ready, workers, tls_files)


def _name_in_link(host: str) -> str:
    if host in ("0.0.0.0", "::", ""):
        return "localhost"
    return f"[{host}]" if ":" in host else host
