"""Start-up, latency and memory of the command and the server. Linux, two cores: the server gets one to itself.

python benchmarks/service.py
"""

import asyncio
import gc
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import frames
import httpx2
import numpy as np
import uvloop
from websockets.asyncio.client import connect

from firstpose import PoseEstimator
from firstpose.media import Photo

FIRSTPOSE = [sys.executable, "-m", "firstpose.cli"]
FIRST_POSE = "import cv2, firstpose; assert firstpose.PoseEstimator().estimate(cv2.imread({!r}))"


def seconds_of(command, **environment):
    start_s = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start_s


def start_up(clip):
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(photo := f"{folder}/photo.jpg", clip[0])
        library = [sys.executable, "-c", FIRST_POSE.format(photo)]
        print(f"first compile: {seconds_of(library, NUMBA_CACHE_DIR=folder):.1f} s")
        print(f"process start to first pose: {np.median([seconds_of(library) for _ in range(5)]):.2f} s")
        print(f"firstpose pose: {np.median([seconds_of([*FIRSTPOSE, 'pose', photo]) for _ in range(5)]):.2f} s")
        video = cv2.VideoWriter(f"{folder}/a.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 30, frames.SIZE)
        for image in clip * 12:
            video.write(image)
        video.release()
        print(f"firstpose track, 3000 frames: {seconds_of([*FIRSTPOSE, 'track', f'{folder}/a.mp4']):.2f} s")
        boards = frames.data_folder() / "calibration/chessboard"
        calibrate = [*FIRSTPOSE, "calibrate", boards, "-o", f"{folder}/camera.yaml"]
        print(f"firstpose calibrate, 13 photos: {seconds_of(calibrate):.2f} s")


def memory_mb_of(process, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


@contextmanager
def server():
    frames.use_core(-1)
    with subprocess.Popen([*FIRSTPOSE, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(filter(None, (re.search(r"http://(\S+)/", line) for line in process.stderr)))[1]
            frames.use_core(0)
            gc.freeze()
            yield address, partial(memory_mb_of, process), process
        finally:
            process.terminate()


def report(name, seconds):
    print(f"{name}: median {1000 * np.median(seconds):.3f} ms, p99 {1000 * np.quantile(seconds, 0.99):.2f} ms")
    return float(np.median(seconds))


def durations(run, items):
    seconds = []
    for item in items:
        start_s = time.perf_counter()
        run(item)
        seconds.append(time.perf_counter() - start_s)
    return seconds


async def round_trips(url, payloads, first_due_s=0.0, period_s=0.0):
    """With a period, each is timed from when it was due, so that a server which falls behind cannot hide it."""
    seconds = []
    async with connect(url, compression=None, proxy=None) as socket:
        for number, payload in enumerate(payloads):
            due_s = first_due_s + number * period_s if period_s else math.inf
            if period_s:
                await asyncio.sleep(due_s - time.perf_counter())
            start_s = min(due_s, time.perf_counter())
            await socket.send(payload)
            await socket.recv()
            seconds.append(time.perf_counter() - start_s)
    return seconds


async def ages_under_overload(url, payloads, period_s, duration_s=10):
    """From when each answered frame was due to be sent, so that a blocked sender hides nothing."""
    count, ages_s = round(duration_s / period_s), []
    async with connect(url, compression=None, proxy=None) as socket:
        start_s = time.perf_counter()

        async def send():
            for number in range(count):
                while time.perf_counter() < start_s + number * period_s:
                    await asyncio.sleep(0)
                await socket.send(payloads[number % len(payloads)])

        sender, number = asyncio.create_task(send()), 0
        while number < count - 1:
            number = json.loads(await socket.recv())["frame"]
            ages_s.append(time.perf_counter() - start_s - number * period_s)
        await sender
    return ages_s


async def many_streams(url, payloads, n_streams):
    """Each plays the clip forth and back from a place of its own, so that its hard frames do not all come at once."""
    start_s, looped = time.perf_counter() + 0.5, (payloads + payloads[::-1]) * 2

    async def one(index):
        own = looped[2 * len(payloads) * index // n_streams :][: len(payloads)]
        return (await round_trips(url, own, start_s + index / n_streams / 30, 1 / 30))[10:]

    return np.concatenate(await asyncio.gather(*map(one, range(n_streams))))


def main():
    clip = frames.biwi_clip()
    start_up(clip)
    jpegs = [cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes() for image in clip]
    greys = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).tobytes() for image in clip]
    large = cv2.imencode(".jpg", cv2.resize(clip[0], (4000, 3000)))[1].tobytes()
    with server() as (address, memory_mb, _), httpx2.Client(base_url=f"http://{address}", trust_env=False) as http:
        url, stream = f"ws://{address}/v1/stream", PoseEstimator().stream()
        own_s, trips_s = [], []
        for _ in range(5):
            own_s += durations(lambda data: stream.update(Photo(data).decode()), jpegs * 2)
            trips_s += uvloop.run(round_trips(url, jpegs * 2))
        work_s, trip_s = report("decoding and engine, in this process", own_s), report("websocket, JPEG", trips_s)
        print(f"the websocket adds {1000 * (trip_s - work_s):.3f} ms")
        report("websocket, raw grey", uvloop.run(round_trips(f"{url}?raw_size=[640,480]", greys * 8)))
        report("age of results at three times capacity", uvloop.run(ages_under_overload(url, jpegs, trip_s / 3)))
        report("POST, 640x480", durations(lambda data: http.post("/v1/pose", content=data).raise_for_status(), jpegs))
        report(
            "POST, 12 megapixels",
            durations(lambda data: http.post("/v1/pose", content=data).raise_for_status(), [large] * 20),
        )
        print(f"server memory: {memory_mb('VmRSS'):.0f} MB, at most {memory_mb('VmHWM'):.0f} MB")


if __name__ == "__main__":
    main()
