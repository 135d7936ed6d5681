"""The client for plain programs."""

import json
import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from typing import Self, Unpack

import httpx2
from numpy.typing import ArrayLike
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from firstpose.server.wire import PhotoAnswer, StreamResult, lost_after

from .conversation import Conversation, Image, Options, encoded, query_of
from .reaching import DEFAULT_URL, RECONNECT_S, SOCKET_ERRORS, Address, Retries, answer_of, checked, stream_path


class Client:
    """A firstpose server.

    Parameters
    ----------
    url : str
    token : str, optional
        The server's token, if it has one.
    reconnect_s : float
        How long a stream's `update` tries to connect again after its connection broke.

    Examples
    --------
    >>> with Client("http://127.0.0.1:8000") as client:  # nothing connects until it is needed
    ...     results = client.listen("desk")
    """

    def __init__(self, url: str = DEFAULT_URL, token: str | None = None, reconnect_s: float = RECONNECT_S) -> None:
        self._address = Address(url, token)
        self._reconnect_s = reconnect_s

    @cached_property
    def _http(self) -> httpx2.Client:
        return httpx2.Client(**self._address.http())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def pose(self, image: Image, **options: Unpack[Options]) -> PhotoAnswer:
        """The faces in a frame, or in an image file's bytes.

        Raises
        ------
        ServerError
            If the server refuses the image or an option.
        """
        return answer_of(self._http.post("/v1/pose", content=encoded(image), params=query_of(options)))

    @contextmanager
    def stream(self, **options: Unpack[Options]) -> Iterator["StreamClient"]:
        """Open a stream, for use in a ``with`` block. The first connection must succeed; later ones are retried."""
        with closing(StreamClient(self._address, options, self._reconnect_s)) as stream:
            stream._connect()
            yield stream

    def listen(
        self, name: str, acquisitions_only: bool = False, reconnect: bool = True
    ) -> Generator[StreamResult, None, None]:
        """The results of a named stream, without end.

        The first connection must succeed. If it breaks later, a `lost` result has the reason "disconnected", and the
        listener tries again for as long as it takes, unless `reconnect` is false.
        """
        retries = None
        last = None
        while True:
            try:
                with connect(**self._address.listener(name, acquisitions_only)) as socket:
                    retries = retries or Retries(math.inf if reconnect else 0)
                    while True:
                        last = checked(json.loads(socket.recv()))
                        retries.succeeded()
                        yield last
            except SOCKET_ERRORS as error:
                if retries is None:
                    raise
                wait_s = retries.wait_after(error)
            if last is not None and not acquisitions_only:
                yield lost_after(last, "disconnected")
            last = None
            time.sleep(wait_s)

    def recentre(self, name: str = "default") -> None:
        """Make the pose now in view the zero of a named stream. It raises ServerError if no face is in view."""
        answer_of(self._http.post(stream_path(name, "recentre")))

    def clear_centre(self, name: str = "default") -> None:
        """Clear the zero of a named stream."""
        answer_of(self._http.delete(stream_path(name, "recentre")))


class StreamClient:
    """Made by `Client.stream`. Its zero and its pinned face outlast a reconnection, but face ids start again."""

    def __init__(self, address: Address, options: Options, reconnect_s: float) -> None:
        self._conversation = Conversation(address, options)
        self._retries = Retries(reconnect_s)
        self._open = ExitStack()
        self._socket: ClientConnection | None = None

    def update(self, image: Image, timestamp_s: float | None = None, frame_id: int | str | None = None) -> StreamResult:
        """Send a frame, or an image file's bytes, and wait for its result.

        Of a frame, only the window that the server asks for is sent, unless the stream has ``windows=False``.

        Raises
        ------
        ServerError
            If the server refuses the frame, after which the stream goes on, or the stream itself.
        websockets.ConnectionClosed
            If the connection broke, and no new one could be made in `reconnect_s`.
        """
        while True:
            try:
                answers = self._exchange(image, timestamp_s, frame_id)
            except SOCKET_ERRORS as error:
                self.close()
                time.sleep(self._retries.wait_after(error))
            else:
                self._retries.succeeded()
                return self._conversation.result_in(answers)

    def follow(self, point_px: ArrayLike | None) -> None:
        """From the next frame, follow the face at a pixel. None returns to the default rules."""
        self._conversation.follow(point_px)

    def recentre(self) -> None:
        """Make the next frame's pose the zero. That frame's result says "done" or "no_face" under ``recentre``."""
        self._conversation.command("recentre")

    def clear_centre(self) -> None:
        """From the next frame, give no ``recentred`` poses."""
        self._conversation.command("clear_centre")

    def _connect(self) -> ClientConnection:
        if self._socket is None:
            self._socket = self._open.enter_context(connect(**self._conversation.new_connection()))
        return self._socket

    def close(self) -> None:
        self._socket = None
        self._open.close()

    def _exchange(self, image: Image, timestamp_s: float | None, frame_id: int | str | None) -> list[StreamResult]:
        socket = self._connect()
        with suppress(ConnectionClosed):  # the reason is waiting to be read
            for message in self._conversation.messages_for(image, timestamp_s, frame_id):
                socket.send(message)
        answers: list[StreamResult] = []
        while not answers or "frame" not in answers[-1]:
            answers.append(checked(json.loads(socket.recv())))
        return answers
