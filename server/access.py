"""Who may talk to the server: no other web page, and off loopback nobody without the token."""

import ipaddress
import secrets
from urllib.parse import quote, unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from firstpose.errors import InputError

from .settings import Settings

_COOKIE = "firstpose_token"
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_origin(text: str) -> str:
    """An origin as browsers send it."""
    parts = urlsplit(text.strip().lower())
    if text in ("*", "null"):
        return text
    if not (parts.scheme and parts.netloc) or parts.path.strip("/"):
        raise InputError(f"{text!r} is not an origin; write it like https://example.com or http://localhost:5173")
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"


def query_options(connection: HTTPConnection) -> dict[str, str]:
    """The query without the token, which is no route's option."""
    return {name: value for name, value in connection.query_params.items() if name != "token"}


class AccessMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings
        self.allowed_hosts = {urlsplit(origin).hostname for origin in settings.allowed_origins} - {None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == "/healthz":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        if refusal := self._refusal(connection):
            status, detail = refusal
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close", "code": 1008, "reason": detail})
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return await JSONResponse({"detail": detail}, status, challenge)(scope, receive, send)

        added = {"Cross-Origin-Resource-Policy": "same-origin"}  # or another site could show our pictures in an <img>
        if scope["path"] == "/":
            added |= _PAGE_HEADERS
        # A browser opens a page with ?token=..., and the cookie carries it to what that page loads.
        if self.settings.token and scope["path"] in ("/", "/docs") and "token" in connection.query_params:
            secure = "; Secure" if scope["scheme"] == "https" else ""
            added["Set-Cookie"] = f"{_COOKIE}={quote(self.settings.token)}; Path=/; HttpOnly; SameSite=Strict{secure}"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
            await send(message)

        await self.app(scope, receive, send_with_headers if scope["type"] == "http" else send)

    def _refusal(self, connection: HTTPConnection) -> tuple[int, str] | None:
        headers, token, allowed = connection.headers, self.settings.token, self.settings.allowed_origins
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if token is None:
            # A name that anyone can point at 127.0.0.1 would make their page the same origin as ours.
            name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
            if not is_loopback(name) and name not in self.allowed_hosts:
                return 403, "this host name is not allowed; use localhost, or see --allow-origin"
        else:
            scheme, _, bearer = headers.get("authorization", "").partition(" ")
            offered = [bearer if scheme.lower() == "bearer" else "", connection.query_params.get("token", "")]
            offered.append(unquote(connection.cookies.get(_COOKIE, "")))
            if not any(secrets.compare_digest(text.encode(), token.encode()) for text in offered):
                return 401, "a token is needed: send 'Authorization: Bearer TOKEN', or add ?token=TOKEN"
        if origin is not None and origin.lower().partition("://")[2] != host and not {origin, "*"} & set(allowed):
            return 403, "pages from this origin are not allowed; see --allow-origin"
        return None
