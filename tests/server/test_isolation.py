"""One client must not hurt the others. How long they wait is measured by benchmarks/neighbours.py."""

import asyncio
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient
from sockets import ask, opened
from websockets.exceptions import ConnectionClosed

from firstpose import InputError, PoseEstimator, Stream
from firstpose.media.reading.decoding import TooLargeError
from firstpose.server.app import create_app
from firstpose.server.connections.pace import Pace
from firstpose.server.connections.websocket import MAX_UNFINISHED_BYTES
from firstpose.server.errors import BusyError
from firstpose.server.isolation.images import plain_frame
from firstpose.server.isolation.processes import WorkerProcesses


def with_workers(use, n_processes=1):
    async def run():
        with closing(WorkerProcesses(n_processes, deadline_s=0.3, memory_mb=60)) as workers:
            await use(workers)

    asyncio.run(run())


def test_a_worker_is_stopped_at_its_limits_and_replaced():
    async def use(workers):
        first = await workers.run(os.getpid)
        await workers.run(time.sleep, 0.4)  # the deadline counts work, and not waiting
        with pytest.raises(InputError, match="not an image"):
            await workers.run(exec, "from firstpose.media import Photo; Photo(b'junk')", {})
        with pytest.raises(BusyError, match="memory"):
            await workers.run(bytes, 2**60)
        assert await workers.run(print, "noise") is None
        assert await workers.run(os.getpid) == first != os.getpid()
        with pytest.raises(TooLargeError, match=r"0\.3 s"):
            await workers.run(pow, 3, 10**9)  # holds the GIL for hours
        with pytest.raises(TooLargeError, match="60 MB"):
            await workers.run(exec, "import time; held = b'x' * 2**27; time.sleep(99)", {}, deadline_s=20)
        with pytest.raises(RuntimeError, match="status 3"):
            await workers.run(os._exit, 3)
        assert await workers.run(eval, "'numba' in __import__('sys').modules", {}) is False
        assert not psutil.pid_exists(first)

    with_workers(use)


def test_a_stuck_call_holds_up_no_other():
    async def use(workers):
        stuck = asyncio.ensure_future(workers.run(time.sleep, 99))
        await asyncio.sleep(0)
        assert await workers.run(abs, -2) == 2
        assert not stuck.done()
        stuck.cancel()

    with_workers(use, n_processes=2)


def test_only_a_webcams_formats_are_decoded_in_the_server(frame, jpeg):
    def encoded(suffix, image=frame, *options):
        return cv2.imencode(suffix, image, options)[1].tobytes()

    assert plain_frame(jpeg) and plain_frame(encoded(".pgm", np.zeros((1080, 1920), np.uint8)))
    for data in (
        encoded(".jpg", frame, cv2.IMWRITE_JPEG_PROGRESSIVE, 1),
        encoded(".jpg", np.zeros((3100, 3100), np.uint8)),
        jpeg + bytes(2**20),
        encoded(".png"),
        encoded(".webp"),
    ):
        assert plain_frame(data) is None


def test_other_formats_and_sizes_are_still_tracked(server, frame):
    huge = cv2.resize(frame[..., 1], (3600, 2700))
    for suffix, image in (".png", frame), (".jpg", huge), (".jpg", cv2.resize(frame, (1600, 1200))):
        with opened(server) as connection:
            assert len(ask(connection, cv2.imencode(suffix, image)[1].tobytes())["faces"]) == 1


def frame_head(n_bytes, first_byte=0x82):
    """A websocket frame's header, with a mask of zeros."""
    if n_bytes < 126:
        return struct.pack(">BBI", first_byte, 0x80 + n_bytes, 0)
    return struct.pack(">BBQI", first_byte, 0xFF, n_bytes, 0)


def raw_socket(server, path="/v1/stream"):
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 60)
    connection.sendall(
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
    )
    assert b" 101 " in connection.recv(4096)
    return connection


def is_closed(connection):
    connection.setblocking(False)
    try:
        connection.recv(99)  # a close frame, or the end
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


@pytest.mark.parametrize("in_fragments", [False, True])
def test_half_sent_messages_share_one_budget(server, jpeg, in_fragments):
    n_bytes = 40 * 2**20
    if in_fragments:
        start = frame_head(0, 0x02) + (frame_head(2**20, 0x00) + bytes(2**20)) * 40
    else:
        start = frame_head(n_bytes + 1) + bytes(n_bytes)
    with ExitStack() as stack:
        connections = [stack.enter_context(raw_socket(server)) for _ in range(6)]
        for connection in connections:
            with suppress(ConnectionError):
                connection.sendall(start)
        with opened(server) as other:
            assert len(ask(other, jpeg + bytes(9 * 2**20))["faces"]) == 1
        assert [is_closed(connection) for connection in connections].count(False) <= MAX_UNFINISHED_BYTES // n_bytes


def test_a_listener_can_send_nothing_large(server):
    with opened(server, "/v1/streams/a/poses") as listener, pytest.raises(ConnectionClosed, match="1009"):
        ask(listener, bytes(2**16 + 1))


def test_endless_headers_end_the_connection(server):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 8) as connection, suppress(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 2**20 + b"\r\n\r\n")
        assert b" 200 " not in connection.recv(99)


def test_a_flood_of_controls_is_slowed_while_others_are_served(server, jpeg):
    def text(message):
        data = json.dumps(message).encode()
        return frame_head(len(data), 0x81) + data

    with raw_socket(server) as flooder, opened(server) as other:
        flooder.sendall(text({"type": "reset"}) * 4000 + text({"type": "dance"}))  # 20 s at the permitted pace
        assert len(ask(other, jpeg)["faces"]) == 1
        flooder.setblocking(False)
        with pytest.raises(BlockingIOError):
            flooder.recv(99)


def test_nothing_is_lost_from_a_flood(server, jpeg):
    labels = b"".join(frame_head(26, 0x81) + b'{"type":"frame","id":%d}' % n for n in range(1000, 3000))
    with opened(server) as connection:
        connection.socket.sendall(labels + frame_head(0, 0x8A) * 2000)  # and pongs
        assert ask(connection, jpeg)["id"] == 2999


def test_a_pace_lets_a_burst_pass(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    pace = Pace(per_s=4, burst=2)
    assert [pace.wait_after() for _ in range(4)] == [0, 0, 0.25, 0.5]


def test_our_own_errors_are_logged_and_never_blamed_on_the_client(monkeypatch, caplog, jpeg):
    def fail(*_, **__):
        raise ValueError("a secret of ours")

    app = create_app()
    monkeypatch.setattr(PoseEstimator, "estimate_all", fail)
    with TestClient(app, "http://localhost", raise_server_exceptions=False) as client:
        response = client.post("/v1/pose", content=jpeg)
        assert (response.status_code, "secret" in response.json()["detail"]) == (500, False)
        with pytest.raises(ValueError, match="secret"):  # which uvicorn logs
            TestClient(app, "http://localhost").post("/v1/pose", content=jpeg)
        with client.websocket_connect("ws://localhost/v1/stream") as stream:
            with monkeypatch.context() as patch:
                patch.setattr(Stream, "update_all", fail)
                stream.send_bytes(jpeg)
                answer = stream.receive_json()
            assert (answer["code"], answer["frame"], "secret" in answer["detail"]) == ("internal", 0, False)
            assert "a secret of ours" in caplog.text
            stream.send_bytes(jpeg)
            assert stream.receive_json()["state"] == "acquired"


def test_the_client_loads_neither_numba_nor_the_server():
    program = "import sys, firstpose.server.client; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"numba", "fastapi", "starlette", "uvicorn", "pydantic", "av"}.isdisjoint(modules)


def test_a_stream_stays_off_the_event_loop_while_its_frames_are_slow(monkeypatch, jpeg):
    on_the_loop = []
    processor_s = [0.0]

    def update_all(*_, **__):
        on_the_loop.append(not threading.current_thread().name.startswith("firstpose-"))
        processor_s[0] += 0.5 if len(on_the_loop) == 10 else 0
        return []

    app = create_app()
    monkeypatch.setattr(Stream, "update_all", update_all)
    monkeypatch.setattr(time, "thread_time", lambda: processor_s[0])
    with TestClient(app) as client, client.websocket_connect("ws://localhost/v1/stream") as stream:
        for _ in range(19):
            stream.send_bytes(jpeg)
            stream.receive_json()
    assert on_the_loop == [False] * 8 + [True] * 2 + [False] * 8 + [True]
