"""Request bodies: bounded in size, number and time, and kept in memory so that no image reaches a disk."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from firstpose.errors import InputError
from firstpose.media.reading.decoding import TooLargeError

from .access import query_options
from .errors import BusyError
from .settings import Settings

_FORM_OVERHEAD_BYTES = 2**16
_MAX_FORM_FIELDS = 32
_MAX_FIELD_BYTES = 2**16
_FORM_SLICE_BYTES = 2**15  # the parser is written in Python, and may have to step through every byte


class Upload(NamedTuple):
    files: list[tuple[str, bytes]]  # a raw body is one file without a name
    fields: dict[str, str]  # from the query and the form


class _InMemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize


class Uploads:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._n_requests = 0
        self._n_bytes = 0

    @asynccontextmanager
    async def received(self, request: Request, max_bytes: int, max_files: int) -> AsyncIterator[Upload]:
        """The request's content, which counts against the server's limits until the block ends."""
        _check_length(int(request.headers.get("content-length", 0)), max_bytes)
        if self._n_requests >= self._settings.max_requests:
            raise BusyError("too many requests are waiting; try again")
        chunks: deque[bytes] = deque()
        n_bytes = 0
        self._n_requests += 1
        try:
            try:
                async with asyncio.timeout(self._settings.upload_timeout_s):
                    async for chunk in request.stream():
                        chunks.append(chunk)
                        n_bytes += len(chunk)
                        self._n_bytes += len(chunk)
                        _check_length(n_bytes, max_bytes)
                        if self._n_bytes > self._settings.max_buffered_bytes:
                            raise BusyError("too many uploads are waiting; try again")
                    upload = await _parsed(request, chunks, max_files)
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, "the upload did not finish in time") from None
            yield upload
        finally:
            chunks.clear()
            self._n_requests -= 1
            self._n_bytes -= n_bytes


def _check_length(n_bytes: int, max_bytes: int) -> None:
    if n_bytes > max_bytes + _FORM_OVERHEAD_BYTES:
        limit = f"{max_bytes >> 20} MB" if max_bytes >= 2**20 else f"{max_bytes >> 10} kB"
        raise TooLargeError(f"the request is over the limit of {limit}")


async def _parsed(request: Request, chunks: deque[bytes], max_files: int) -> Upload:
    """Empties `chunks`, so that the body is held only once."""
    fields = query_options(request)
    content_type = request.headers.get("content-type", "").lower()
    if not content_type.startswith("multipart/") or "boundary=" not in content_type:
        body = b"".join(chunks)
        chunks.clear()
        return Upload([("", body)], fields)

    parser = _InMemoryParser(
        request.headers,
        _in_slices(chunks),
        max_files=max_files,
        max_fields=_MAX_FORM_FIELDS,
        max_part_size=_MAX_FIELD_BYTES,
    )
    try:
        form = await parser.parse()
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


async def _in_slices(chunks: deque[bytes]) -> AsyncGenerator[bytes, None]:
    """Streams get their turn between slices."""
    while chunks:
        chunk = chunks.popleft()
        for start in range(0, len(chunk), _FORM_SLICE_BYTES):
            yield chunk[start : start + _FORM_SLICE_BYTES]
            await asyncio.sleep(0)
