"""How long a stream's frames wait, and how much memory the server takes, while another client does its worst.

python benchmarks/neighbours.py [--only WORD] [--server OTHER/bin/firstpose]

Linux, two cores: the server and its workers share one. The stream sends 30 JPEG frames a second. Beside each wait on
the clock is the most processor time that the server's main process spent during one, which other load cannot inflate.
"""

import argparse
import io
import json
import socket
import struct
import threading
import time
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import cv2
import httpx2
import numpy as np
import psutil
from service import FIRSTPOSE, FPS, jpeg_of, running_server
from websockets.sync.client import connect

from firstpose.media import SAMPLE_PHOTO

FLOOD_S = 2


class MemoryWatch:
    """The peak resident memory of a server and its workers together, sampled every 20 ms."""

    def __init__(self, server):
        self.peak_mb = 0
        self._server = server
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    @staticmethod
    def total_mb(server):
        main = psutil.Process(server.process.pid)
        total = 0
        for process in main, *main.children():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 2**20

    def _watch(self):
        while True:
            self.peak_mb = max(self.peak_mb, self.total_mb(self._server))
            if self._stop.wait(0.02):
                return


def posting(path, body, **headers):
    def act(server):
        url = f"http://{server.address}{path}"
        response = httpx2.post(url, content=body, headers=headers, trust_env=False, timeout=300)
        return f"{response.status_code} {response.json().get('detail', '')}"

    return act


def streaming(*frames):
    def act(server):
        with connect(server.stream_url, proxy=None, compression=None) as stream:
            for frame in frames:
                stream.send(frame)
                answer = json.loads(stream.recv())
        return answer.get("detail", "a result")

    return act


def frame_head(n_bytes, first_byte=0x82):
    """A websocket frame's header, with a mask of zeros."""
    if n_bytes < 126:
        return struct.pack(">BBI", first_byte, 0x80 + n_bytes, 0)
    return struct.pack(">BBQI", first_byte, 0xFF, n_bytes, 0)


def raw_socket(server, path="/v1/stream"):
    host, port = server.address.split(":")
    connection = socket.create_connection((host, int(port)))
    connection.sendall(
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
    )
    assert b" 101 " in connection.recv(4096)
    return connection


def half_sending(path):
    def act(server):
        start = frame_head(47 * 2**20 + 1) + bytes(47 * 2**20)
        n_cut_off = 0
        with ExitStack() as stack:
            for _ in range(40):
                try:
                    stack.enter_context(raw_socket(server, path)).sendall(start)
                except ConnectionError:
                    n_cut_off += 1
        return f"{n_cut_off} of 40 were cut off while they sent"

    return act


def flooding(payloads, first_byte=0x81, n_connections=1):
    """The client never reads."""
    unit = b"".join(frame_head(len(payload), first_byte) + payload for payload in payloads)
    burst = unit * (2**18 // len(unit))

    def flood(server):
        end_s = time.monotonic() + FLOOD_S
        with raw_socket(server) as connection, suppress(TimeoutError, ConnectionError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            while time.monotonic() < end_s:
                connection.settimeout(max(0.01, end_s - time.monotonic()))
                connection.sendall(burst)

    def act(server):
        with ThreadPoolExecutor(n_connections) as pool:
            list(pool.map(flood, [server] * n_connections))
        return ""

    return act


def empty_npz():
    array = io.BytesIO()
    np.save(array, np.empty((10_000_000, 0)))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("camera_matrix.npy", array.getvalue())
    return file.getvalue()


def many_scans(n_scans):
    data = cv2.imencode(".jpg", np.zeros((2900, 2900), np.uint8), [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1].tobytes()
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * n_scans + data[-2:]


def many_chunks(photo):
    png = cv2.imencode(".png", photo)[1].tobytes()
    chunk = struct.pack(">I4sI", 0, b"prVt", zlib.crc32(b"prVt"))
    return png[:33] + chunk * 2_500_000 + png[33:]


def misdeeds(photo):
    jpeg = jpeg_of(photo)
    crowd = jpeg_of(np.tile(cv2.resize(photo[50:190, 165:285], (80, 90), interpolation=cv2.INTER_AREA), (8, 16, 1)))
    blank = jpeg_of(np.zeros((720, 1280), np.uint8))
    lenses = [b'{"type":"configure","fov_deg":%d}' % fov_deg for fov_deg in (60, 70)]
    aliases = b"a: &a " + b"x" * 30_000 + b"\nb: [" + b"*a," * 10_000 + b"]"
    keys = b"? " + b"k" * 100_000 + b"\n:\n" + b"".join(b"  k%d: 1\n" % n for n in range(10_000))
    form = b'--b\r\nContent-Disposition: form-data; name="a"; filename="a"\r\n\r\n' + b"\r\n--bx" * 500_000
    return {
        "nothing": lambda _: time.sleep(1) or "",
        "camera file: 60 kB of <?": posting("/v1/camera", b"<?" * 30_000),
        "camera file: an .npz of shape (10000000, 0)": posting("/v1/camera", empty_npz()),
        "camera file: aliases of a long string": posting("/v1/camera", aliases),
        "camera file: 10,000 keys under a long one": posting("/v1/camera", keys),
        "form: 3 MB of near boundaries": posting(
            "/v1/pose", form, **{"content-type": "multipart/form-data; boundary=b"}
        ),
        "frame: 10 MB of JPEG fill bytes": streaming(jpeg[:2] + b"\xff" * 10**7 + jpeg[2:]),
        "frame: a JPEG of 1,000 scans": streaming(many_scans(1000)),
        "frame: a JPEG of 90 scans": streaming(many_scans(84)),
        "frame: a PNG of 2.5 million chunks": streaming(many_chunks(photo)),
        "crowd: 128 faces in 720p, 20 times": streaming(*[crowd, blank] * 20),
        "crowd: the same after a calm start": streaming(*[blank] * 10, crowd),
        "half-sent: 40 streams, 47 MB each": half_sending("/v1/stream"),
        "half-sent: 40 listeners, 47 MB each": half_sending("/v1/streams/a/poses"),
        "flood: configure": flooding(lenses),
        "flood: configure, on 20 connections": flooding(lenses, n_connections=20),
        "flood: bad messages": flooding([b""]),
        "flood: empty frames": flooding([b""], 0x82),
        "flood: pings": flooding([b""], 0x89),
    }


def waits_during(server, work, jpeg):
    """For each frame, the time on the clock and the main process's processor time until its result."""
    waits = []
    with (
        connect(server.stream_url, proxy=None, compression=None, ping_interval=None) as stream,
        ThreadPoolExecutor(1) as pool,
    ):
        stream.send(jpeg)
        stream.recv()
        outcome = pool.submit(work, server)
        while not outcome.done() or len(waits) < 3:
            start = np.array([time.perf_counter(), server.processor_s()])
            stream.send(jpeg)
            assert json.loads(stream.recv())["faces"]
            waits.append([time.perf_counter(), server.processor_s()] - start)
            time.sleep(1 / FPS)
    return np.array(waits), outcome.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    parser.add_argument("--server", help="another release's firstpose command")
    arguments = parser.parse_args()
    photo = cv2.imread(str(SAMPLE_PHOTO))
    print(f"{'the other client sends':45} longest wait  processor  peak memory  it is told")
    with running_server([arguments.server] if arguments.server else FIRSTPOSE) as server:
        for name, work in misdeeds(photo).items():
            if arguments.only in name:
                with MemoryWatch(server) as memory:
                    waits, outcome = waits_during(server, work, jpeg_of(photo))
                clock_ms, processor_ms = 1000 * waits.max(0)
                print(f"{name:45} {clock_ms:9.0f} ms {processor_ms:7.0f} ms {memory.peak_mb:9.0f} MB  {outcome[:70]}")


if __name__ == "__main__":
    main()
