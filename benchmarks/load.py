"""The server under load, on loopback. Linux, two cores: the server gets one to itself.

python benchmarks/load.py [SOAK_MINUTES]
"""

import asyncio
import io
import os
import random
import sys
import time
from contextlib import suppress

import cv2
import frames
import httpx2
import uvloop
from PIL import Image
from service import many_streams, report, server
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException


def jpegs_of(images, size):
    resized = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images)
    return [cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes() for image in resized]


async def beside_photos(address, work, photo):
    """The work's result, and how many photos were answered meanwhile. Each is posted as soon as the last is done."""
    task, count = asyncio.ensure_future(work), 0
    async with httpx2.AsyncClient(base_url=f"http://{address}", trust_env=False, timeout=60) as http:
        while photo and not task.done():
            (await http.post("/v1/pose", content=photo)).raise_for_status()
            count += 1
    return await task, count


def capacity(address, clip, photo):
    url, near = f"ws://{address}/v1/stream", [image[120:360, 160:480] for image in clip]
    greys = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).tobytes() for image in clip]
    for name, query, payloads, counts in (
        ("320x240 JPEG", "", jpegs_of(near, (320, 240)), (40,)),
        ("640x480 grey", "?raw_size=[640,480]", greys, (40,)),
        ("640x480 JPEG", "", jpegs_of(clip, frames.SIZE), (20, 25, 30)),
    ):
        for count in counts:
            for posted in (None, photo):
                work = many_streams(url + query, payloads, count)
                seconds, n_photos = uvloop.run(beside_photos(address, work, posted))
                report(f"{count} streams of {name}, {n_photos} photos", seconds)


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


async def soak(address, memory_mb, jpegs, minutes):
    end_s = time.monotonic() + 60 * minutes
    clients = [asyncio.create_task(unruly_client(address, jpegs, end_s)) for _ in range(24)]
    readings = []
    while time.monotonic() < end_s:
        await asyncio.sleep(6 * minutes)
        readings.append(round(memory_mb("VmRSS")))
    print("memory in MB at each tenth of the soak:", *readings)
    for client in clients:
        client.cancel()


async def stop_seconds(address, process, jpegs, photo):
    """With busy streams, a photo in hand and an upload that never ends."""
    streams = asyncio.ensure_future(beside_photos(address, many_streams(f"ws://{address}/v1/stream", jpegs, 15), photo))
    _, writer = await asyncio.open_connection(*address.split(":"))
    writer.write(b"POST /v1/pose HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
    await asyncio.sleep(2)
    start_s = time.perf_counter()
    process.terminate()
    await asyncio.to_thread(process.wait)
    await asyncio.gather(streams, return_exceptions=True)
    return time.perf_counter() - start_s


def largest_photos(image):
    """The server's peak memory for one photo at the limit of 120 megapixels."""
    picture = Image.fromarray(cv2.resize(image[..., ::-1], (12640, 9480)))
    for name, options in (("JPEG", {}), ("JPEG", {"progressive": True, "subsampling": 0}), ("WEBP", {"method": 0})):
        picture.save(file := io.BytesIO(), name, quality=30, **options)
        with server() as (address, memory_mb, _):
            httpx2.post(
                f"http://{address}/v1/pose", content=file.getvalue(), trust_env=False, timeout=99
            ).raise_for_status()
            print(f"120 megapixels of {name} {options}: at most {memory_mb('VmHWM'):.0f} MB")


def main(minutes):
    clip = frames.biwi_clip()
    jpegs, [photo] = jpegs_of(clip, frames.SIZE), jpegs_of(clip[:1], (4000, 3000))
    with server() as (address, memory_mb, process):
        capacity(address, clip, photo)
        print(f"SIGTERM to exit: {uvloop.run(stop_seconds(address, process, jpegs, photo)):.1f} s")
    with server() as (address, memory_mb, _):
        uvloop.run(soak(address, memory_mb, jpegs, minutes))
    largest_photos(clip[0])


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
