"""The server under load, on loopback. Linux, two cores: the server gets one to itself.

python benchmarks/load.py streams    # how many a core holds; --server OTHER/bin/firstpose measures another release
python benchmarks/load.py photos     # streams beside photos, the time to stop, and the largest photos' memory
python benchmarks/load.py soak [--minutes 10]
"""

import argparse
import asyncio
import io
import os
import random
import time
from contextlib import suppress

import cv2
import frames
import httpx2
import numpy as np
import uvloop
from neighbours import MemoryWatch
from PIL import Image
from service import FIRSTPOSE, FPS, desk_clip, jpeg_of, recordings, report, round_trips, running_server
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

MOST_P99_S = 0.010


async def many_streams(url, sendings, n_streams):
    """They start over one second, so that their hard frames do not come at once. Their first ten are not timed."""
    start_s = time.perf_counter() + 0.3 + n_streams / 400
    first_dues_s = [start_s + (index % FPS + index / n_streams) / FPS for index in range(n_streams)]
    trips_s = await asyncio.gather(*(round_trips(url, sendings, due_s) for due_s in first_dues_s))
    return np.concatenate([seconds[10:] for seconds in trips_s])


def streams_held(server, name, query, sendings):
    """By bisection, from a little over the count at which frames sent back to back would fill the core."""
    before_s = server.processor_s()
    uvloop.run(round_trips(server.stream_url + query, sendings))
    held = 0
    too_many = min(400, int(1.3 * len(sendings) / (server.processor_s() - before_s) / FPS) + 2)
    for _ in range(5):
        count = (held + too_many + 1) // 2
        seconds = uvloop.run(many_streams(server.stream_url + query, sendings, count))
        report(f"  {count} streams", seconds)
        if np.quantile(seconds, 0.99) < MOST_P99_S:
            held = count
        else:
            too_many = count
    print(f"{name}: one core holds {held} streams with a 99th percentile under {1000 * MOST_P99_S:g} ms")


def capacity(other_server):
    n_frames = 3 * FPS
    with running_server([other_server] if other_server else FIRSTPOSE) as server:
        streams_held(server, "640x480 JPEG", "", [[jpeg_of(image)] for image in frames.biwi_clip()[:n_frames]])
        if not other_server:
            found = recordings(server, desk_clip((1280, 720), n_frames))
            streams_held(server, "720p as JPEG windows", "?windows=true", found["JPEG windows"].messages)


async def beside_photos(address, work, photo):
    """The work's result, and how many photos were answered meanwhile. Each is posted as soon as the last is done."""
    task = asyncio.ensure_future(work)
    count = 0
    async with httpx2.AsyncClient(base_url=f"http://{address}", trust_env=False, timeout=60) as http:
        with suppress(httpx2.TransportError):  # the server was stopped, which the work reports too
            while photo and not task.done():
                (await http.post("/v1/pose", content=photo)).raise_for_status()
                count += 1
    return await task, count


async def unruly_client(address, jpegs, end_s):
    """Again and again: streams properly, vanishes, never reads, or sends junk."""
    host, port = address.split(":")
    while time.monotonic() < end_s:
        kind = random.choice(("proper", "vanishes", "deaf", "junk", "deaf listener", "half an upload", "silent"))
        transport = None
        with suppress(WebSocketException, OSError, TimeoutError):
            async with asyncio.timeout(random.uniform(0.5, 8) if random.random() < 0.95 else 70):
                if kind in ("half an upload", "silent"):
                    _, writer = await asyncio.open_connection(host, port)
                    head = b"POST /v1/pose HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000000\r\n\r\n"
                    writer.write(b"" if kind == "silent" else head + bytes(10**6))
                    transport = writer.transport
                    await asyncio.sleep(99)
                path = "/v1/streams/a/poses" if kind == "deaf listener" else "/v1/stream?landmarks=true"
                socket = await connect(
                    f"ws://{address}{path}{'&name=a' * (kind == 'proper')}", proxy=None, ping_interval=None
                )
                transport = socket.transport
                if kind in ("deaf", "deaf listener", "vanishes"):
                    transport.pause_reading()
                for jpeg in jpegs * 9:
                    if kind == "junk":
                        await socket.send(random.choice((os.urandom(5000), jpeg[:3000], "{", '{"type": "x"}', b"")))
                    elif kind in ("proper", "deaf") or (kind == "vanishes" and jpeg is jpegs[0]):
                        await socket.send(jpeg)
                    if kind in ("proper", "junk"):
                        await socket.recv()
                    await asyncio.sleep(1 / 30)
        if transport:
            transport.abort()
        await asyncio.sleep(0.05)


async def soak(server, jpegs, minutes):
    end_s = time.monotonic() + 60 * minutes
    clients = [asyncio.create_task(unruly_client(server.address, jpegs, end_s)) for _ in range(24)]
    readings = []
    while time.monotonic() < end_s:
        await asyncio.sleep(6 * minutes)
        readings.append(round(MemoryWatch.total_mb(server)))
    print("memory in MB at each tenth of the soak, with the workers':", *readings)
    for client in clients:
        client.cancel()


async def stop_seconds(server, sendings, photo):
    """With busy streams, a photo in hand and an upload that never ends."""
    streams = asyncio.ensure_future(beside_photos(server.address, many_streams(server.stream_url, sendings, 15), photo))
    _, writer = await asyncio.open_connection(*server.address.split(":"))
    writer.write(b"POST /v1/pose HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
    await asyncio.sleep(2)
    start_s = time.perf_counter()
    server.process.terminate()
    await asyncio.to_thread(server.process.wait)
    await asyncio.gather(streams, return_exceptions=True)
    return time.perf_counter() - start_s


def largest_photos(image):
    """The peak memory of the server and its workers, for one photo at the limit of 120 megapixels."""
    picture = Image.fromarray(cv2.resize(image[..., ::-1], (12640, 9480)))
    for name, options in (("JPEG", {}), ("JPEG", {"progressive": True, "subsampling": 0}), ("WEBP", {"method": 0})):
        file = io.BytesIO()
        picture.save(file, name, quality=30, **options)
        with running_server() as server, MemoryWatch(server) as memory:
            url = f"http://{server.address}/v1/pose"
            httpx2.post(url, content=file.getvalue(), trust_env=False, timeout=99).raise_for_status()
        print(f"120 megapixels of {name} {options}: at most {memory.peak_mb:.0f} MB")


def with_photos():
    clip = frames.biwi_clip()
    sendings = [[jpeg_of(image)] for image in clip]
    photo = jpeg_of(cv2.resize(clip[0], (4000, 3000)))
    with running_server() as server:
        for posted in (None, photo):
            work = many_streams(server.stream_url, sendings, 20)
            seconds, n_photos = uvloop.run(beside_photos(server.address, work, posted))
            report(f"20 streams of 640x480 JPEG, {n_photos} photos of 12 megapixels", seconds)
        print(f"SIGTERM to exit: {uvloop.run(stop_seconds(server, sendings, photo)):.1f} s")
    largest_photos(clip[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["streams", "photos", "soak"], nargs="?", default="streams")
    parser.add_argument("--server", help="another release's firstpose command")
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    if arguments.what == "streams":
        capacity(arguments.server)
    elif arguments.what == "photos":
        with_photos()
    else:
        with running_server() as server:
            uvloop.run(soak(server, list(map(jpeg_of, frames.biwi_clip())), arguments.minutes))


if __name__ == "__main__":
    main()
