"""Typed clients for a firstpose server, for plain and for asyncio programs."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import quote, urlencode

import httpx2
import numpy as np
from websockets.asyncio import client as async_sockets
from websockets.exceptions import ConnectionClosed
from websockets.sync import client as sync_sockets

from firstpose import Camera, Pose
from firstpose.frame import grey_of
from firstpose.media.exports.results import FrameResult, PhotoResult, placement_of

from .access import is_loopback

Image = bytes | np.ndarray  # an encoded file, or a frame


class Options(TypedDict, total=False):
    """As in docs/protocol.md. `guess` is for photos; `smooth` and `name` are for streams."""

    camera: Camera
    fov_deg: float
    eye_distance_mm: float
    mirrored: bool
    max_faces: int
    landmarks: bool
    covariance: bool
    guess: Pose
    smooth: bool
    name: str


class ServerError(ValueError):
    """The server refused something, and this is its reason. A stream stays usable after a bad frame."""


class _Address:
    def __init__(self, url: str = "http://127.0.0.1:8000", token: str | None = None) -> None:
        self._url, self._headers = url.rstrip("/"), {"Authorization": f"Bearer {token}"} if token else {}
        is_local = is_loopback(httpx2.URL(url).host)  # a proxy in the environment must not get local frames
        self._http_options: dict[str, Any] = {
            "base_url": url,
            "headers": self._headers,
            "timeout": 60,
            "trust_env": not is_local,
        }
        self._proxy = None if is_local else True

    def _socket(self, path: str, options: Any) -> dict[str, Any]:
        uri = f"{self._url.replace('http', 'ws', 1)}{path}?{urlencode(_query(options))}"
        return {"uri": uri, "additional_headers": self._headers, "compression": None, "proxy": self._proxy}

    def _listener(self, name: str, acquisitions_only: bool) -> dict[str, Any]:
        return self._socket(
            f"/v1/streams/{quote(name, safe='')}/poses", {"only": "acquired"} if acquisitions_only else {}
        )


class Client(_Address):
    @cached_property
    def _http(self) -> httpx2.Client:
        return httpx2.Client(**self._http_options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def pose(self, image: Image, **options: Unpack[Options]) -> PhotoResult:
        return _answer(self._http.post("/v1/pose", content=_encoded(image), params=_query(options)))

    @contextmanager
    def stream(self, **options: Unpack[Options]) -> Iterator["StreamClient"]:
        with sync_sockets.connect(**self._socket("/v1/stream", options)) as socket:
            yield StreamClient(socket)

    def listen(self, name: str, acquisitions_only: bool = False) -> Iterator[FrameResult]:
        with sync_sockets.connect(**self._listener(name, acquisitions_only)) as socket:
            yield from map(_result, socket)


class StreamClient:
    def __init__(self, socket: sync_sockets.ClientConnection) -> None:
        self._socket = socket

    def update(self, image: Image, timestamp_s: float | None = None, frame_id: int | str | None = None) -> FrameResult:
        """Send a frame and wait for its result."""
        with suppress(ConnectionClosed):  # the reason is waiting to be read
            for message in _frame_messages(image, timestamp_s, frame_id):
                self._socket.send(message)
        return _result(self._socket.recv())

    def recentre(self) -> None:
        self._socket.send(_RECENTRE)


class AsyncClient(_Address):
    @cached_property
    def _http(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(**self._http_options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def pose(self, image: Image, **options: Unpack[Options]) -> PhotoResult:
        return _answer(await self._http.post("/v1/pose", content=_encoded(image), params=_query(options)))

    @asynccontextmanager
    async def stream(self, **options: Unpack[Options]) -> AsyncIterator["AsyncStreamClient"]:
        async with async_sockets.connect(**self._socket("/v1/stream", options)) as socket:
            yield AsyncStreamClient(socket)

    async def listen(self, name: str, acquisitions_only: bool = False) -> AsyncIterator[FrameResult]:
        async with async_sockets.connect(**self._listener(name, acquisitions_only)) as socket:
            async for message in socket:
                yield _result(message)


class AsyncStreamClient:
    def __init__(self, socket: async_sockets.ClientConnection) -> None:
        self._socket = socket

    async def update(
        self, image: Image, timestamp_s: float | None = None, frame_id: int | str | None = None
    ) -> FrameResult:
        """Send a frame and wait for its result."""
        with suppress(ConnectionClosed):
            for message in _frame_messages(image, timestamp_s, frame_id):
                await self._socket.send(message)
        return _result(await self._socket.recv())

    async def recentre(self) -> None:
        await self._socket.send(_RECENTRE)


_RECENTRE = json.dumps({"type": "recentre"})


def _query(options: Any) -> dict[str, str]:
    def plain(value: Any) -> Any:
        return (
            asdict(value)
            if isinstance(value, Camera)
            else placement_of(value)
            if isinstance(value, Pose)
            else float(value)
        )

    return {
        name: value if isinstance(value, str) else json.dumps(value, default=plain) for name, value in options.items()
    }


def _encoded(image: Image) -> bytes:
    """A frame goes as a PGM file: raw grey behind a short header, with no loss and nothing to compress."""
    if isinstance(image, bytes):
        return image
    grey = grey_of(image)
    return b"P5 %d %d 255\n" % grey.shape[::-1] + grey.tobytes()


def _frame_messages(image: Image, timestamp_s: float | None, frame_id: int | str | None) -> list[str | bytes]:
    if timestamp_s is None and frame_id is None:
        return [_encoded(image)]
    return [json.dumps({"type": "frame", "id": frame_id, "timestamp_s": timestamp_s}, allow_nan=False), _encoded(image)]


def _answer(response: httpx2.Response) -> PhotoResult:
    if response.is_error and response.headers.get("content-type") == "application/json":
        raise ServerError(response.json()["detail"])
    return response.raise_for_status().json()


def _result(message: str | bytes) -> FrameResult:
    result = json.loads(message)
    if result["type"] == "error":
        raise ServerError(result["detail"])
    return result
