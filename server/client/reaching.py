"""How the two clients reach a server, read its refusals, and decide to try again."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import httpx2
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus

from firstpose.server import wire

DEFAULT_URL = "http://127.0.0.1:8000"
RECONNECT_S = 60.0  # a server frees the name of a connection that broke silently after 40 s
_HTTP_TIMEOUT_S = 60  # also for a handshake, which waits while a server's workers start
_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 4.0


class ServerError(ValueError):
    """The server refused something, and this is its reason. A stream stays usable after a bad frame.

    Attributes
    ----------
    code : str or None
        On a websocket, the kind of error, such as ``"bad_frame"`` or ``"name_taken"``.
    """

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.code = code


SOCKET_ERRORS = (ConnectionClosed, InvalidHandshake, OSError, EOFError, ServerError)


class Address:
    """The arguments for the HTTP and websocket libraries."""

    def __init__(self, url: str, token: str | None) -> None:
        self._url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._is_local = wire.is_loopback(httpx2.URL(url).host)  # a proxy in the environment must not get local frames

    def http(self) -> dict[str, Any]:
        trust_env = not self._is_local
        return {"base_url": self._url, "headers": self._headers, "timeout": _HTTP_TIMEOUT_S, "trust_env": trust_env}

    def socket(self, path: str, query: Mapping[str, str]) -> dict[str, Any]:
        uri = f"{self._url.replace('http', 'ws', 1)}{path}?{urlencode(query)}"
        proxy = None if self._is_local else True
        return {
            "uri": uri,
            "additional_headers": self._headers,
            "compression": None,
            "proxy": proxy,
            "open_timeout": _HTTP_TIMEOUT_S,
        }

    def listener(self, name: str, acquisitions_only: bool) -> dict[str, Any]:
        return self.socket(stream_path(name, "poses"), {"only": "acquired"} if acquisitions_only else {})


class Retries:
    """When to connect again. An outage lasts from a broken connection until `succeeded`."""

    def __init__(self, reconnect_s: float) -> None:
        self._reconnect_s = reconnect_s
        self._outage: tuple[Exception, float] | None = None  # its cause, and when to give up
        self._wait_s = _FIRST_RETRY_S

    def succeeded(self) -> None:
        self._outage = None
        self._wait_s = _FIRST_RETRY_S

    def wait_after(self, error: Exception) -> float:
        """The seconds to wait before the next attempt. It raises if none would help, or once the time is up."""
        if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
            raise ServerError("the server no longer lets this client in; has its token changed?") from error
        if not self._may_pass(error):
            raise error
        if self._outage is None:
            self._outage = (error, time.monotonic() + self._reconnect_s)
        cause, give_up_s = self._outage
        left_s = give_up_s - time.monotonic()
        if left_s <= 0:
            self.succeeded()  # so that a later call has its own time
            raise cause
        wait_s = min(self._wait_s, left_s)
        self._wait_s = min(2 * self._wait_s, _LONGEST_RETRY_S)
        return wait_s

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, ServerError):  # the server may still hold the name for our own broken connection
            return self._outage is not None and error.code in ("name_taken", "full")
        if isinstance(error, ConnectionClosed) and error.rcvd is not None:
            return error.rcvd.code not in (wire.REFUSED, wire.TOO_BIG)
        return True


def stream_path(name: str, ending: str) -> str:
    return f"/v1/streams/{quote(name, safe='')}/{ending}"


def answer_of(response: httpx2.Response) -> Any:
    if response.is_error and response.headers.get("content-type") == "application/json":
        raise ServerError(response.json()["detail"])
    return response.raise_for_status().json()


def checked(message: Any) -> wire.StreamResult:
    """A websocket's message. It raises for an error after which the server closes the connection."""
    if message["type"] == "error" and "frame" not in message and message["code"] != "bad_message":
        raise ServerError(message["detail"], message["code"])
    return message
