import os

import httpx2
import pytest
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from support import running_server

from firstpose.server.access import checked_origin
from firstpose.server.app import create_app
from firstpose.server.client import Client, ServerError
from firstpose.server.running import serve
from firstpose.server.settings import Settings


def client_of(**settings):
    return TestClient(create_app(Settings(**settings)), "http://localhost:8000")


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ({}, True),
        ({"origin": "http://localhost:8000"}, True),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, True),
        ({"origin": "https://app.example"}, True),
        ({"origin": "https://other.example"}, False),
        ({"origin": "http://localhost:9000"}, False),
        ({"origin": "null"}, False),
        ({"host": "rebound.example:8000", "origin": "http://rebound.example:8000"}, False),
        ({"host": "127.0.0.1.example"}, False),
    ],
)
def test_other_pages_are_kept_out(jpeg, headers, is_allowed):
    with client_of(allowed_origins=(checked_origin("HTTPS://app.example:443/"),)) as client:
        assert client.post("/v1/pose", content=jpeg, headers=headers).status_code == (200 if is_allowed else 403)
        try:
            with client.websocket_connect("ws://localhost:8000/v1/streams/a/poses", headers=dict(headers)):
                assert is_allowed
        except WebSocketDisconnect:
            assert not is_allowed


def test_a_token_guards_everything_but_health():
    with client_of(token="sesame") as client:
        assert client.get("/healthz").status_code == 200
        for path in (
            "/",
            "/docs",
            "/openapi.json",
            "/metrics",
            "/page/main.js",
            "/v1/mesh",
            "/?token=wrong",
            "/?token=é",
        ):
            assert client.get(path).status_code == 401
        with pytest.raises(WebSocketDisconnect), client.websocket_connect("ws://localhost:8000/v1/stream"):
            pass
        assert client.get("/metrics", headers={"authorization": "Bearer sesame"}).status_code == 200
        assert "HttpOnly" in client.get("/?token=sesame").headers["set-cookie"]
        assert client.get("/page/main.js").status_code == 200
        assert client.post("/v1/pose", headers={"origin": "http://localhost:9000"}).status_code == 403


@pytest.mark.parametrize("query", ["a+b/c=", "a%2Bb%2Fc%3D"])
def test_a_token_may_be_pasted_as_it_is(query):
    with client_of(token="a+b/c=") as client:
        assert client.get(f"/?token={query}").status_code == 200
        assert client.get("/v1/server").status_code == 200


@pytest.mark.parametrize(
    ("headers", "is_secure"),
    [
        ({}, False),
        ({"x-forwarded-proto": "https"}, True),
        ({"forwarded": 'for=192.0.2.1;proto="https"'}, True),
        ({"host": "pose.example"}, True),
    ],
)
def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(headers, is_secure):
    with client_of(token="sesame", allowed_origins=("https://pose.example",)) as client:
        assert ("; Secure" in client.get("/?token=sesame", headers=headers).headers["set-cookie"]) == is_secure


def test_the_sign_in_form_keeps_the_query_as_text():
    with client_of(token="sesame") as client:
        form = client.get("/", params={"name": '"><script>', "token": "wrong"}, headers={"accept": "text/html"})
    assert (form.status_code, "<script>" in form.text, "wrong" in form.text) == (401, False, False)


def test_the_library_refuses_to_serve_the_network_without_a_token():
    with pytest.raises(ValueError, match="needs a token"):
        serve(Settings(), "0.0.0.0", 0, lambda _: pytest.fail("it started"))


def test_workers_take_options_from_the_environment_and_log_no_token(jpeg):
    env = os.environ | {"FIRSTPOSE_TOKEN": "sesame", "FIRSTPOSE_FOV": "55"}
    with running_server("--workers", 2, env=env) as server, Client(server.url, "sesame") as client:
        assert client.pose(jpeg)["camera"]["fov_deg"] == pytest.approx(55)
        assert httpx2.get(f"{server.url}/v1/mesh?token=sesame", trust_env=False, timeout=60).status_code == 200
        with pytest.raises(ServerError, match="need one worker"):
            next(client.listen("desk"))
        server.process.terminate()
        assert "sesame" not in server.process.stderr.read()
