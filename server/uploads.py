"""Request bodies: bounded in size, number and time, and kept in memory so that no image reaches a disk."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from firstpose.errors import InputError
from firstpose.media.reading.decoding import TooLargeError

from .access import query_options
from .settings import Settings

_FORM_OVERHEAD_BYTES = 2**16


class BusyError(ValueError):
    """A limit on the server's whole load is reached, so the same request may succeed later."""


class Upload(NamedTuple):
    files: list[tuple[str, bytes]]  # a raw body is one file without a name
    fields: dict[str, str]  # from the query and the form


class _InMemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize


class Uploads:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._n_requests, self._n_bytes = settings, 0, 0

    @asynccontextmanager
    async def received(self, request: Request, max_bytes: int, max_files: int) -> AsyncIterator[Upload]:
        """The request's content, which counts against the server's limits until the block ends."""
        too_large = TooLargeError(f"the request is over the limit of {max_bytes >> 20} MB")
        if int(request.headers.get("content-length", 0)) > max_bytes + _FORM_OVERHEAD_BYTES:
            raise too_large
        if self._n_requests >= self._settings.max_requests:
            raise BusyError("too many requests are waiting; try again")
        chunks, n_bytes = [], 0
        self._n_requests += 1
        try:
            try:
                async with asyncio.timeout(self._settings.upload_timeout_s):
                    async for chunk in request.stream():
                        chunks.append(chunk)
                        n_bytes, self._n_bytes = n_bytes + len(chunk), self._n_bytes + len(chunk)
                        if n_bytes > max_bytes + _FORM_OVERHEAD_BYTES:
                            raise too_large
                        if self._n_bytes > self._settings.max_buffered_bytes:
                            raise BusyError("too many uploads are waiting; try again")
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, "the upload did not finish in time") from None
            yield await _parsed(request, chunks, max_files)
        finally:
            self._n_requests, self._n_bytes = self._n_requests - 1, self._n_bytes - n_bytes


async def _parsed(request: Request, chunks: list[bytes], max_files: int) -> Upload:
    """Empties `chunks`, so that the body is held only once."""
    fields = query_options(request)
    content_type = request.headers.get("content-type", "").lower()
    if not (content_type.startswith("multipart/") and "boundary=" in content_type):
        body = b"".join(chunks)
        chunks.clear()
        return Upload([("", body)], fields)

    async def drained() -> AsyncGenerator[bytes, None]:
        chunks.reverse()
        while chunks:
            yield chunks.pop()

    try:
        form = await _InMemoryParser(request.headers, drained(), max_files=max_files, max_fields=32).parse()
    except (MultiPartException, ValueError) as error:
        raise InputError(f"the multipart form is unusable: {error}") from error
    files = []
    for name, value in form.multi_items():
        if isinstance(value, str):
            fields[name] = value
        else:
            files.append((value.filename or "", await value.read()))
            await value.close()
    if not files:
        raise InputError(
            "the form holds no file, or is cut short; attach the image as a file (curl -F image=@photo.jpg)"
        )
    return Upload(files, fields)
