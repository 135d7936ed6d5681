"""uvicorn's HTTP connection, with limits on a request's headers."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_TIMEOUT_S = 10.0
MAX_HEADER_BYTES = 2**17  # a query may hold a whole face, with its landmarks, as a guess


class LimitedHttp(HttpToolsProtocol):
    """uvicorn waits for ever for headers of any length, so a few clients could use up the connections or memory."""

    _deadline: asyncio.TimerHandle | None = None  # set while headers are awaited
    _n_header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_headers()

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self._deadline is not None:
            self._n_header_bytes += len(data)
            if self._n_header_bytes > MAX_HEADER_BYTES:
                self.transport.close()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect_headers()

    def on_headers_complete(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = None
        self._n_header_bytes = 0
        super().on_headers_complete()

    def _expect_headers(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(HEADER_TIMEOUT_S, self.transport.close)
