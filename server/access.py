"""Who may talk to the server: no other web page, and off loopback nobody without the token."""

import secrets
from html import escape
from urllib.parse import quote, unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from firstpose.errors import InputError

from .errors import Refusal
from .settings import Settings
from .wire import is_loopback

_PAGES = ("/", "/docs")  # where a browser signs in
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; worker-src 'self' blob:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_SIGN_IN_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Sign in to firstpose</title>
<body style="font: 1rem/1.5 system-ui, sans-serif; max-width: 30rem; margin: 4rem auto; padding: 0 1rem">
<h1>firstpose</h1>
<p role="alert">{problem} It is the value of <code>--token</code> or <code>FIRSTPOSE_TOKEN</code>,
or the one in the link that the server printed when it started.</p>
<form>{kept_fields}
<label>Token <input name="token" type="password" autocomplete="current-password" required autofocus></label>
<button>Sign in</button>
</form>
"""


def checked_origin(text: str) -> str:
    """An origin as browsers send it."""
    if text in ("*", "null"):
        return text
    parts = urlsplit(text.strip().lower())
    if not parts.scheme or not parts.netloc or parts.path.strip("/"):
        raise InputError(f"{text!r} is not an origin; write it like https://example.com or http://localhost:5173")
    return f"{parts.scheme}://{parts.netloc.removesuffix(_DEFAULT_PORTS.get(parts.scheme, ''))}"


def query_options(connection: HTTPConnection) -> dict[str, str]:
    """The query without the token, which is no route's option."""
    return {name: value for name, value in connection.query_params.items() if name != "token"}


def may_control(connection: HTTPConnection, settings: Settings) -> bool:
    """Whether a client that was let in may also see the server's own camera, and steer others' streams.

    Without a token, that is for this machine alone: not for a page that --allow-origin admits, nor through a proxy.
    """
    if settings.token is not None:
        return True
    is_proxied = any(name in connection.headers for name in _PROXY_HEADERS)
    return is_loopback(_host_and_port(connection)[0]) and not is_proxied and not _is_cross_origin(connection)


class AccessMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._token = settings.token
        self._allowed_origins = set(settings.allowed_origins)
        self._allowed_hosts = {urlsplit(origin).hostname for origin in settings.allowed_origins} - {None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == "/healthz":
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        refusal = self._refusal(connection)
        if scope["type"] == "websocket":
            if refusal is None:
                await self._app(scope, receive, send)
            else:
                await send({"type": "websocket.close", "code": 1008, "reason": refusal.detail})
            return
        if refusal is not None:
            await _response_to(connection, refusal)(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._added_headers(connection))
            await send(message)

        await self._app(scope, receive, send_with_headers)

    def _refusal(self, connection: HTTPConnection) -> Refusal | None:
        if self._token is None:
            # A name that anyone can point at 127.0.0.1 would make their page the same origin as ours.
            host, _ = _host_and_port(connection)
            if not is_loopback(host) and host not in self._allowed_hosts:
                return Refusal(403, "this host name is not allowed; use localhost, or see --allow-origin")
        elif not _offers(connection, self._token):
            return Refusal(401, "the right token is needed: send 'Authorization: Bearer TOKEN', or add ?token=TOKEN")
        if _is_cross_origin(connection) and self._allowed_origins.isdisjoint([connection.headers["origin"], "*"]):
            return Refusal(403, "pages from this origin are not allowed; see --allow-origin")
        return None

    def _added_headers(self, connection: HTTPConnection) -> dict[str, str]:
        path = connection.scope["path"]
        headers = {"Cross-Origin-Resource-Policy": "same-origin"}  # or another site could show our pictures in an <img>
        if path == "/":
            headers |= _PAGE_HEADERS
        if path == "/" or path.startswith("/page/"):
            headers["Cache-Control"] = "no-cache"  # or a browser mixes the modules of two releases
        # A browser opens a page with ?token=..., and the cookie carries it to what that page loads.
        if self._token is not None and path in _PAGES and "token" in connection.query_params:
            cookie = f"{_cookie_name(connection)}={quote(self._token)}; Path=/; HttpOnly; SameSite=Strict"
            headers["Set-Cookie"] = f"{cookie}; Secure" if self._is_https(connection) else cookie
        return headers

    def _is_https(self, connection: HTTPConnection) -> bool:
        """Whether the browser used https. Any proxy is believed, since a lie only locks out the liar."""
        headers = connection.headers
        return (
            connection.scope["scheme"] == "https"
            or headers.get("x-forwarded-proto", "").lower().startswith("https")
            or "proto=https" in headers.get("forwarded", "").lower().replace('"', "")
            or f"https://{headers.get('host', '').lower()}" in self._allowed_origins
        )


def _host_and_port(connection: HTTPConnection) -> tuple[str, str]:
    """From the Host header. The port may be empty."""
    header = connection.headers.get("host", "").lower()
    if header.startswith("["):
        host, _, rest = header[1:].partition("]")
        return host, rest.removeprefix(":")
    host, _, port = header.partition(":")
    return host, port


def _is_cross_origin(connection: HTTPConnection) -> bool:
    origin = connection.headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != connection.headers.get("host", "").lower()


def _cookie_name(connection: HTTPConnection) -> str:
    """Browsers share cookies among a host's ports, so each server's has its port in its name."""
    _, port = _host_and_port(connection)
    return f"firstpose_token_{port}" if port.isascii() and port.isdigit() else "firstpose_token"


def _offers(connection: HTTPConnection, token: str) -> bool:
    scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
    in_query = connection.query_params.get("token", "").strip()
    offered = [
        bearer if scheme.lower() == "bearer" else "",
        in_query,
        connection.query_params.get("token", "").replace(" ", "+"),  # in a pasted link, a + reads as a space
        unquote(connection.cookies.get(_cookie_name(connection), "")),
    ]
    return any(secrets.compare_digest(text.encode(), token.encode()) for text in offered)


def _response_to(connection: HTTPConnection, refusal: Refusal) -> Response:
    if refusal.status != 401:
        return JSONResponse({"detail": refusal.detail}, refusal.status)
    challenge = {"WWW-Authenticate": "Bearer"}
    if connection.scope["path"] not in _PAGES or "text/html" not in connection.headers.get("accept", ""):
        return JSONResponse({"detail": refusal.detail}, 401, challenge)
    if "token" in connection.query_params:
        problem = "That is not this server's token."
    elif _cookie_name(connection) in connection.cookies:
        problem = "This server's token has changed."
    else:
        problem = "This server needs its token."
    kept_fields = "".join(
        f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">'
        for name, value in query_options(connection).items()
    )
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"}
    page = _SIGN_IN_PAGE.format(problem=problem, kept_fields=kept_fields)
    return HTMLResponse(page, 401, challenge | _PAGE_HEADERS | policy)
