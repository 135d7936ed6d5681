"""Typed clients for a firstpose server, for plain and for asyncio programs. They load neither numba nor the server."""

from .asynchronous import AsyncClient, AsyncStreamClient
from .blocking import Client, StreamClient
from .conversation import Options
from .reaching import ServerError

__all__ = ["AsyncClient", "AsyncStreamClient", "Client", "Options", "ServerError", "StreamClient"]
