"""The server's cost for a frame, and its start-up, latency and memory. Linux, two cores: the server gets one.

python benchmarks/service.py cost       # processor time for a frame, beside its bare decode
python benchmarks/service.py latency
python benchmarks/service.py start-up
"""

import argparse
import asyncio
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import frames
import httpx2
import numpy as np
import uvloop
from websockets.asyncio.client import connect
from websockets.sync.client import connect as connect_blocking

from firstpose import PoseEstimator
from firstpose._geometry.rotations import angle_between_deg
from firstpose.media import Photo
from firstpose.server import wire
from firstpose.server.client.conversation import encoded, overview_of

FIRSTPOSE = [sys.executable, "-m", "firstpose.cli"]
FIRST_POSE = "import cv2, firstpose; assert firstpose.PoseEstimator().estimate(cv2.imread({!r}))"
CORES = sorted(os.sched_getaffinity(0))
FPS = 30


class Server(NamedTuple):
    address: str
    process: subprocess.Popen

    @property
    def stream_url(self):
        return f"ws://{self.address}/v1/stream"

    def memory_mb(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024

    def processor_s(self):
        """Of all its threads, in the kernel too."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def running_server(command=FIRSTPOSE):
    """The server and its workers have the last core, and this process the first."""
    cv2.setNumThreads(1)
    os.sched_setaffinity(0, CORES[-1:])
    arguments = [*command, "serve", "--port", "0", "--max-streams", "400"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(filter(None, (re.search(r"http://(\S+)/", line) for line in process.stderr)))[1]
            os.sched_setaffinity(0, CORES[:1])
            gc.freeze()
            yield Server(address, process)
        finally:
            process.terminate()


def jpeg_of(image, quality=80):
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def desk_clip(size, n_frames):
    """BIWI's clip as a 16:9 webcam shows someone at a desk: enlarged round the face, with sensor noise."""
    clip = frames.biwi_clip()[:n_frames]
    x, y = PoseEstimator().estimate(clip[0]).eyes_px.mean(0)
    left = int(np.clip(x - 213, 0, 640 - 427))
    top = int(np.clip(y - 110, 0, 480 - 240))
    noise = np.empty((size[1], size[0], 3), np.int16)
    cv2.setRNGSeed(0)
    cv2.randn(noise, (0, 0, 0), (3, 3, 3))
    for number, image in enumerate(clip):
        enlarged = cv2.resize(image[top : top + 240, left : left + 427], size)
        yield cv2.add(enlarged, np.roll(noise, 7 * number, 0), dtype=cv2.CV_8U)


class Recording:
    """What a client sends that obeys the server's windows, and what it hears. Replaying it costs the client little."""

    def __init__(self, socket, encode_window, encode_whole):
        self.messages = []
        self.results = []
        self._socket = socket
        self._encode_window = encode_window
        self._encode_whole = encode_whole

    def send(self, image):
        height, width = image.shape[:2]
        timestamp_s = len(self.messages) / FPS
        wanted = self.results[-1].get("next_window") if self.results else None
        if wanted is None:
            messages = [json.dumps({"type": "frame", "timestamp_s": timestamp_s}), self._encode_whole(image)]
        else:
            left, _, right, _ = wanted["box_px"]
            window = wire.window_at(wanted["box_px"], width, height, (right - left) // wanted["size_px"][0])
            messages = [wire.window_header(window, timestamp_s) + self._encode_window(window.cut(image))]
            if "overview_px" in wanted:
                messages[0] = wire.overview_prefix(overview_of(image, *wanted["overview_px"])) + messages[0]
        for message in messages:
            self._socket.send(message)
        self.messages.append(messages)
        self.results.append(json.loads(self._socket.recv()))


def recordings(server, images):
    """The same frames as whole JPEGs, as the page's JPEG windows, and as the Python client's raw windows."""
    options = {"compression": None, "proxy": None}
    with (
        connect_blocking(server.stream_url, **options) as whole,
        connect_blocking(f"{server.stream_url}?windows=true", **options) as page,
        connect_blocking(f"{server.stream_url}?windows=true", **options) as python,
    ):
        found = {
            "whole JPEG": Recording(whole, None, jpeg_of),
            # A browser writes three channels even for grey.
            "JPEG windows": Recording(page, lambda grey: jpeg_of(cv2.merge([grey] * 3), 90), jpeg_of),
            "raw windows": Recording(python, encoded, encoded),
        }
        for image in images:
            for recording in found.values():
                recording.send(image)
    return found


async def round_trips(url, sendings, first_due_s=None):
    """Each sending is a frame's messages. With `first_due_s` they go at a camera's rate, and each is timed from when
    it was due, so that a server which falls behind cannot hide it."""
    seconds = []
    async with connect(url, compression=None, proxy=None) as socket:
        for number, messages in enumerate(sendings):
            start_s = time.perf_counter()
            if first_due_s is not None:
                due_s = first_due_s + number / FPS
                await asyncio.sleep(due_s - start_s)
                start_s = min(due_s, time.perf_counter())
            for message in messages:
                await socket.send(message)
            answer = await socket.recv()
            seconds.append(time.perf_counter() - start_s)
            assert answer.startswith('{"type":"result"'), answer
    return seconds


def report(name, seconds):
    print(f"{name}: median {1000 * np.median(seconds):.3f} ms, p99 {1000 * np.quantile(seconds, 0.99):.2f} ms")
    return float(np.median(seconds))


def durations(run, items, clock=time.perf_counter):
    seconds = []
    for item in items:
        start_s = clock()
        run(item)
        seconds.append(clock() - start_s)
    return seconds


def frame_cost(sizes, n_frames, n_rounds=5):
    """The least of several rounds, each with the first search of the whole frame and every later look round."""
    with running_server() as server:
        for size in sizes:
            found = recordings(server, desk_clip(size, n_frames))
            whole = found["whole JPEG"]
            jpegs = [np.frombuffer(messages[-1], np.uint8) for messages in whole.messages]
            decode_s = min(
                np.mean(durations(lambda data: cv2.imdecode(data, cv2.IMREAD_GRAYSCALE), jpegs, time.process_time))
                for _ in range(3)
            )
            print(f"{size[0]}x{size[1]}: the bare grey decode takes {1000 * decode_s:.3f} ms")
            for name, recording in found.items():
                url = server.stream_url + ("" if recording is whole else "?windows=true")
                cost_s = min(_processor_s_of(server, url, recording.messages) for _ in range(n_rounds))
                n_bytes = np.mean([sum(map(len, messages)) for messages in recording.messages])
                gaps_deg = [
                    angle_between_deg(np.array(own["faces"][0]["rotation"]), np.array(other["faces"][0]["rotation"]))
                    for own, other in zip(recording.results, whole.results, strict=True)
                    if own["faces"] and other["faces"]
                ]
                print(
                    f"  {name}: {1000 * cost_s:.3f} ms, {cost_s / decode_s:.2f}x the decode, {n_bytes / 1000:.1f} kB; "
                    f"{len(gaps_deg)} of {n_frames} poses, a median of {np.median(gaps_deg):.2f} degrees from the first"
                )
        outside_s = min(
            _processor_s_of(server, server.stream_url, [[encoded(np.zeros((8, 8), np.uint8))]] * 500)
            for _ in range(n_rounds)
        )
        print(f"a message with a blank frame of 8x8: {1000 * outside_s:.3f} ms")


def _processor_s_of(server, url, sendings):
    before_s = server.processor_s()
    uvloop.run(round_trips(url, sendings))
    return (server.processor_s() - before_s) / len(sendings)


def seconds_of(command, **environment):
    start_s = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start_s


def start_up():
    clip = frames.biwi_clip()
    with tempfile.TemporaryDirectory() as folder:
        photo = f"{folder}/photo.jpg"
        cv2.imwrite(photo, clip[0])
        library = [sys.executable, "-c", FIRST_POSE.format(photo)]
        print(f"first compile: {seconds_of(library, NUMBA_CACHE_DIR=folder):.1f} s")
        print(f"process start to first pose: {np.median([seconds_of(library) for _ in range(5)]):.2f} s")
        print(f"firstpose pose: {np.median([seconds_of([*FIRSTPOSE, 'pose', photo]) for _ in range(5)]):.2f} s")
        video = cv2.VideoWriter(f"{folder}/a.mp4", cv2.VideoWriter.fourcc(*"mp4v"), FPS, frames.SIZE)
        for image in clip * 12:
            video.write(image)
        video.release()
        print(f"firstpose track, 3000 frames: {seconds_of([*FIRSTPOSE, 'track', f'{folder}/a.mp4']):.2f} s")
        boards = frames.data_folder() / "calibration/chessboard"
        calibrate = [*FIRSTPOSE, "calibrate", boards, "-o", f"{folder}/camera.yaml"]
        print(f"firstpose calibrate, 13 photos: {seconds_of(calibrate):.2f} s")


async def ages_under_overload(url, payloads, period_s, duration_s=5):
    """From when each answered frame was due to be sent, so that a blocked sender hides nothing."""
    count = round(duration_s / period_s)
    ages_s = []
    async with connect(url, compression=None, proxy=None) as socket:
        start_s = time.perf_counter()

        async def send():
            for number in range(count):
                while time.perf_counter() < start_s + number * period_s:
                    await asyncio.sleep(0)
                await socket.send(payloads[number % len(payloads)])

        sender = asyncio.create_task(send())
        number = 0
        while number < count - 1:
            number = json.loads(await socket.recv())["frame"]
            ages_s.append(time.perf_counter() - start_s - number * period_s)
        await sender
    return ages_s


def latency():
    clip = frames.biwi_clip()
    jpegs = list(map(jpeg_of, clip))
    greys = [[cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).tobytes()] for image in clip]
    large = jpeg_of(cv2.resize(clip[0], (4000, 3000)), 95)
    with running_server() as server, httpx2.Client(base_url=f"http://{server.address}", trust_env=False) as http:
        url = server.stream_url
        stream = PoseEstimator().stream()
        own_s = []
        trips_s = []
        for _ in range(5):
            own_s += durations(lambda data: stream.update(Photo(data).decode()), jpegs * 2)
            trips_s += uvloop.run(round_trips(url, [[jpeg] for jpeg in jpegs * 2]))
        work_s = report("decoding and engine, in this process", own_s)
        trip_s = report("websocket, JPEG", trips_s)
        print(f"the websocket adds {1000 * (trip_s - work_s):.3f} ms")
        report("websocket, raw grey", uvloop.run(round_trips(f"{url}?raw_size=[640,480]", greys * 8)))
        pngs = [[cv2.imencode(".png", image)[1].tobytes()] for image in clip]
        report("websocket, PNG, through a worker process", uvloop.run(round_trips(url, pngs))[1:])
        report("age of results at three times capacity", uvloop.run(ages_under_overload(url, jpegs, trip_s / 3)))

        def post(data):
            http.post("/v1/pose", content=data, timeout=60).raise_for_status()

        report("POST, 640x480", durations(post, jpegs))
        report("POST, 12 megapixels", durations(post, [large] * 21)[1:])
        print(f"the main process: {server.memory_mb('VmRSS'):.0f} MB, at most {server.memory_mb('VmHWM'):.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["cost", "latency", "start-up"], nargs="?", default="cost")
    parser.add_argument("--quick", action="store_true", help="for cost: 720p alone")
    arguments = parser.parse_args()
    if arguments.what == "latency":
        latency()
    elif arguments.what == "start-up":
        start_up()
    elif arguments.quick:
        frame_cost([(1280, 720)], 250)
    else:
        frame_cost([(1280, 720), (1920, 1080)], 250)


if __name__ == "__main__":
    main()
