"""The server as an operator meets it: limits, a memory cap, TLS and stopping."""

import asyncio
import io
import json
import re
import shutil
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
import uvicorn
from fastapi.testclient import TestClient
from image_files import png_declaring
from PIL import Image
from support import running_server
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from firstpose.server import running
from firstpose.server.app import create_app
from firstpose.server.client import Client, ServerError
from firstpose.server.connections import http as limited_http
from firstpose.server.settings import Settings

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def connected(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 30)


def post_head(n_bytes):
    return b"POST /v1/pose HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % n_bytes


@on_linux
def test_every_limit_holds_under_a_memory_cap(jpeg):
    import resource

    Image.new("L", (12000, 9900), 90).save(huge := io.BytesIO(), "AVIF", speed=10)
    with running_server() as server, httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as http:
        assert http.post("/v1/pose", content=jpeg).status_code == 200
        used = int(re.search(r"VmData:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + (400 << 20),) * 2)

        assert http.post("/v1/pose", content=png_declaring(30000, 30000)).status_code == 413
        assert http.post("/v1/pose", content=(bytes(2**20) for _ in range(600))).status_code == 413
        response = http.post("/v1/pose", content=huge.getvalue())
        assert (response.status_code, "memory" in response.json()["detail"]) == (503, True)
        with ExitStack() as stack:  # 600 MB of uploads that never finish
            uploads = [stack.enter_context(connected(server)) for _ in range(20)]
            for upload in uploads:
                upload.sendall(post_head(31 << 20) + bytes(30 << 20))
            assert b" 503 " in uploads[-1].recv(99)
        with connect(f"{server.socket_url}/v1/stream", proxy=None) as stream, pytest.raises(ConnectionClosed):
            stream.send(bytes(49 << 20))
            stream.recv()
        assert len(http.post("/v1/pose", content=jpeg).json()["faces"]) == 1


def test_streams_listeners_and_large_frames_past_their_limits(jpeg):
    settings, url = Settings(max_streams=1, max_listeners=0, max_buffered_bytes=2**20), "ws://localhost/v1"
    with TestClient(create_app(settings)) as client, client.websocket_connect(f"{url}/stream") as first:
        for path in "stream", "streams/a/poses":
            with client.websocket_connect(f"{url}/{path}") as refused:
                assert "at its limit" in refused.receive_json()["detail"]
                assert refused.receive()["code"] == 1013
        first.send_bytes(jpeg + bytes(2**20))
        assert first.receive_json() == {
            "type": "error",
            "code": "busy",
            "detail": "too many large frames are waiting; try again",
            "frame": 0,
        }
        first.send_bytes(jpeg)
        assert first.receive_json()["state"] == "acquired"


def test_silent_and_slow_clients_are_dropped_and_make_room(monkeypatch):
    monkeypatch.setattr(limited_http, "HEADER_TIMEOUT_S", 1.0)
    monkeypatch.setattr(running, "MAX_CONNECTIONS", 4)
    health, answers = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", []

    async def serve_and_probe(server, sockets):
        serving = asyncio.create_task(server.serve(sockets))

        async def answer_to(request):
            reader, writer = await asyncio.open_connection(*sockets[0].getsockname())
            writer.write(request)
            with closing(writer):
                return await asyncio.wait_for(reader.read(99), 30)

        stalled = asyncio.gather(*map(answer_to, (b"", health[:20], post_head(9))))
        while not server.server_state.tasks:
            await asyncio.sleep(0.01)
        answers.extend([await answer_to(health), *await stalled, await answer_to(health)])
        server.should_exit = True
        await serving

    monkeypatch.setattr(uvicorn.Server, "run", lambda *arguments: asyncio.run(serve_and_probe(*arguments)))
    running.serve(Settings(upload_timeout_s=1), "127.0.0.1", 0, lambda _: None)
    assert [answer[9:12] for answer in answers] == [b"503", b"", b"", b"408", b"200"]


@on_linux
def test_sigterm_lets_a_request_finish_and_tells_streams_to_come_back(jpeg):
    with (
        running_server() as server,
        connected(server) as upload,
        connect(f"{server.socket_url}/v1/stream", proxy=None) as stream,
    ):
        upload.sendall(post_head(len(jpeg)) + jpeg[:99])
        stream.send(jpeg)
        stream.recv()
        server.process.terminate()
        with pytest.raises(ConnectionClosed, match="1012"):
            stream.recv()
        upload.sendall(jpeg[99:])
        assert len(json.loads(upload.makefile("rb").read().partition(b"\r\n\r\n")[2])["faces"]) == 1


def test_two_workers_share_the_streams(jpeg):
    with running_server("--workers", 2) as server, Client(server.url) as client, ThreadPoolExecutor(8) as pool:

        def state(_):
            with client.stream() as stream:
                return stream.update(jpeg)["state"]

        assert set(pool.map(state, range(16))) == {"acquired"}
        with pytest.raises(ServerError, match="one worker"), client.stream(name="desk") as stream:
            stream.update(jpeg)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls(tmp_path, jpeg):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=firstpose -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=cert)
    with running_server("--tls-cert", cert, "--tls-key", key, "--token", "sesame") as server:
        assert (
            "; Secure" in httpx2.get(f"{server.url}/?token=sesame", verify=trust, trust_env=False).headers["set-cookie"]
        )
        with connect(f"{server.socket_url}/v1/stream?token=sesame", ssl=trust, proxy=None) as stream:
            stream.send(jpeg)
            assert json.loads(stream.recv())["state"] == "acquired"
