"""The client for asyncio programs. It mirrors `blocking`, where each method is described."""

import asyncio
import json
import math
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Self, Unpack

import httpx2
from numpy.typing import ArrayLike
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from firstpose.server.wire import PhotoAnswer, StreamResult, lost_after

from .conversation import Conversation, Image, Options, encoded, query_of
from .reaching import DEFAULT_URL, RECONNECT_S, SOCKET_ERRORS, Address, Retries, answer_of, checked, stream_path


class AsyncClient:
    """`Client` for asyncio: the same parameters and methods, with ``await``, ``async with`` and ``async for``."""

    def __init__(self, url: str = DEFAULT_URL, token: str | None = None, reconnect_s: float = RECONNECT_S) -> None:
        self._address = Address(url, token)
        self._reconnect_s = reconnect_s

    @cached_property
    def _http(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(**self._address.http())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def pose(self, image: Image, **options: Unpack[Options]) -> PhotoAnswer:
        """See `Client.pose`."""
        return answer_of(await self._http.post("/v1/pose", content=encoded(image), params=query_of(options)))

    @asynccontextmanager
    async def stream(self, **options: Unpack[Options]) -> AsyncIterator["AsyncStreamClient"]:
        """See `Client.stream`."""
        stream = AsyncStreamClient(self._address, options, self._reconnect_s)
        await stream._connect()
        try:
            yield stream
        finally:
            await stream.close()

    async def listen(
        self, name: str, acquisitions_only: bool = False, reconnect: bool = True
    ) -> AsyncGenerator[StreamResult, None]:
        """See `Client.listen`."""
        retries = None
        last = None
        while True:
            try:
                async with connect(**self._address.listener(name, acquisitions_only)) as socket:
                    retries = retries or Retries(math.inf if reconnect else 0)
                    while True:
                        last = checked(json.loads(await socket.recv()))
                        retries.succeeded()
                        yield last
            except SOCKET_ERRORS as error:
                if retries is None:
                    raise
                wait_s = retries.wait_after(error)
            if last is not None and not acquisitions_only:
                yield lost_after(last, "disconnected")
            last = None
            await asyncio.sleep(wait_s)

    async def recentre(self, name: str = "default") -> None:
        """See `Client.recentre`."""
        answer_of(await self._http.post(stream_path(name, "recentre")))

    async def clear_centre(self, name: str = "default") -> None:
        """See `Client.clear_centre`."""
        answer_of(await self._http.delete(stream_path(name, "recentre")))


class AsyncStreamClient:
    """`StreamClient` for asyncio. Made by `AsyncClient.stream`."""

    def __init__(self, address: Address, options: Options, reconnect_s: float) -> None:
        self._conversation = Conversation(address, options)
        self._retries = Retries(reconnect_s)
        self._socket: ClientConnection | None = None

    async def update(
        self, image: Image, timestamp_s: float | None = None, frame_id: int | str | None = None
    ) -> StreamResult:
        """See `StreamClient.update`."""
        while True:
            try:
                answers = await self._exchange(image, timestamp_s, frame_id)
            except SOCKET_ERRORS as error:
                await self.close()
                await asyncio.sleep(self._retries.wait_after(error))
            else:
                self._retries.succeeded()
                return self._conversation.result_in(answers)

    async def follow(self, point_px: ArrayLike | None) -> None:
        """See `StreamClient.follow`."""
        self._conversation.follow(point_px)

    async def recentre(self) -> None:
        """See `StreamClient.recentre`."""
        self._conversation.command("recentre")

    async def clear_centre(self) -> None:
        """See `StreamClient.clear_centre`."""
        self._conversation.command("clear_centre")

    async def _connect(self) -> ClientConnection:
        if self._socket is None:
            self._socket = await connect(**self._conversation.new_connection())
        return self._socket

    async def close(self) -> None:
        socket = self._socket
        self._socket = None
        if socket is not None:
            await socket.close()

    async def _exchange(
        self, image: Image, timestamp_s: float | None, frame_id: int | str | None
    ) -> list[StreamResult]:
        socket = await self._connect()
        with suppress(ConnectionClosed):  # the reason is waiting to be read
            for message in self._conversation.messages_for(image, timestamp_s, frame_id):
                await socket.send(message)
        answers: list[StreamResult] = []
        while not answers or "frame" not in answers[-1]:
            answers.append(checked(json.loads(await socket.recv())))
        return answers
