"""`track` and `pose` beside what bounds them, on inputs that it makes from the sample photo.

    python benchmarks/commands.py [--frames 300] [--photos 500] [--only track|draw|pose|large|cores]

The commands run in this process, so start-up is left out. Every row but the one on cores is CPU time on one thread,
the best of the repeats, so a busy machine changes its ratio little. That one is wall-clock time, and needs an idle one.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from firstpose import PoseEstimator
from firstpose.cli import app
from firstpose.media import SAMPLE_PHOTO
from firstpose.media.exports.video import ENCODER_OPTIONS
from firstpose.media.parallel import n_cores

FPS = 30
CLIP_FRAMES = 30  # one sway of the head, whose packets are repeated to make a longer video
WEBCAM_BITS_PER_S = 8_000_000  # of 1080p, as webcam software and video sites use
ROWS = "track", "draw", "pose", "large", "cores"


def picture(size: tuple[int, int], phase: float, rng: np.random.Generator) -> np.ndarray:
    """A head at a desk's distance in a plain room, with a sensor's noise."""
    width, height = size
    blocks = np.random.default_rng(0).integers(60, 200, (9, 16, 3), np.uint8)
    image = cv2.blur(cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST), (5, 5))
    head = cv2.imread(str(SAMPLE_PHOTO))[:230, 120:330]
    placing = cv2.getRotationMatrix2D((105, 102), 6 * np.sin(phase), height / 380)
    placing[:, 2] += (width / 2 - 105 + width / 40 * np.cos(phase), height * 0.45 - 102)
    cv2.warpAffine(head, placing, size, image, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)
    return cv2.add(image, cv2.cvtColor(rng.integers(0, 7, (height, width), np.uint8), cv2.COLOR_GRAY2BGR))


def write_video(path: Path, n_frames: int) -> Path:
    rng = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "b": str(WEBCAM_BITS_PER_S)})
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        packets = []
        for index in range(CLIP_FRAMES):
            image = picture((1920, 1080), 2 * np.pi * index / CLIP_FRAMES, rng)
            packets += stream.encode(av.VideoFrame.from_ndarray(image, "bgr24"))
        packets += stream.encode(None)
        for start in range(0, n_frames, CLIP_FRAMES):
            for packet in packets:
                again = av.Packet(bytes(packet))
                again.pts, again.dts, again.duration = packet.pts + start, packet.dts + start, 1
                again.time_base, again.is_keyframe, again.stream = Fraction(1, FPS), packet.is_keyframe, stream
                container.mux(again)
    return path


def write_photos(folder: Path, size: tuple[int, int], count: int) -> list[Path]:
    rng = np.random.default_rng(0)
    kinds = [cv2.imencode(".jpg", picture(size, phase, rng), [cv2.IMWRITE_JPEG_QUALITY, 90])[1] for phase in (0, 2)]
    folder.mkdir()
    paths = [folder / f"{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        path.write_bytes(kinds[index % len(kinds)])
    return paths


def command(*arguments: object) -> Callable[[], None]:
    def run() -> None:
        with contextlib.redirect_stderr(io.StringIO()) as said:
            if app([*map(str, arguments), "--force"], standalone_mode=False):
                raise SystemExit(said.getvalue())

    return run


def bare_decode(video: Path) -> None:
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass


def bare_transcode(video: Path, output: Path) -> None:
    with av.open(video) as source, av.open(output, "w") as container:
        source.streams.video[0].codec_context.thread_count = 1
        stream = container.add_stream("libx264", FPS, ENCODER_OPTIONS)
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        stream.codec_context.thread_count = 1
        for frame in source.decode(video=0):
            frame.pict_type = 0  # or the encoder would copy the source's choice
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def bare_search(paths: list[Path]) -> None:
    estimator = PoseEstimator()
    for path in paths:
        estimator.estimate_all(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE))


def compare(
    name: str,
    goal: str,
    work: tuple[Callable[[], None], Callable[[], None]],
    count: int,
    repeats: int,
    clock: Callable[[], float] = time.process_time,
) -> None:
    """`work` is ours and then its bound. They take turns, so both meet the same machine."""
    best_ms = [np.inf, np.inf]
    for _ in range(repeats):
        for index, function in enumerate(work):
            start_s = clock()
            function()
            best_ms[index] = min(best_ms[index], 1000 * (clock() - start_s) / count)
    print(f"| {name} | {best_ms[0]:.2f} | {best_ms[1]:.2f} | {best_ms[0] / best_ms[1]:.2f} | {goal} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=300, help=f"a multiple of {CLIP_FRAMES}")
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", choices=ROWS, action="append")
    arguments = parser.parse_args()
    rows, repeats = arguments.only or ROWS, arguments.repeats
    n_frames = max(1, arguments.frames // CLIP_FRAMES) * CLIP_FRAMES
    cv2.setNumThreads(1)

    print("| Path, and its bound | ms each | Bound, ms | Ratio | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table, drawn = folder / "poses.csv", folder / "drawn.mp4"
        command("pose", "--sample", "-o", table)()  # the first command loads what it needs
        if {"track", "draw", "cores"} & set(rows):
            video = write_video(folder / "video.mp4", n_frames)
        if {"pose", "cores"} & set(rows):
            photos = write_photos(folder / "photos", (1280, 720), arguments.photos)
            pose = "pose", folder / "photos", "-o", table

        if "track" in rows:
            work = command("track", video, "-o", table, "-j", 1), lambda: bare_decode(video)
            compare("`track` on 1080p H.264; a bare decode", "at most 1.25", work, n_frames, repeats)
        if "draw" in rows:
            work = command("track", video, "-o", drawn, "-j", 1), lambda: bare_transcode(video, drawn)
            compare("The same, drawn; a bare decode and encode", "at most 1.3", work, n_frames, 1)
        if "pose" in rows:
            work = command(*pose, "-j", 1), lambda: bare_search(photos)
            compare("`pose` on 720p JPEGs; a bare decode and search", "at most 1.2", work, len(photos), repeats)
        if "large" in rows:
            large = write_photos(folder / "large", (4032, 3024), 20)
            work = command("pose", folder / "large", "-o", table, "-j", 1), lambda: bare_search(large)
            compare("`pose` on 12-megapixel JPEGs; the same at full size", "under 1", work, len(large), repeats)
        if "cores" in rows and n_cores() < 2:
            print("| The rows on cores need two | | | | |")
        elif "cores" in rows:
            work = command(*pose, "-j", 1), command(*pose, "-j", 2)
            compare("`pose` on one core; on two", "at least 1.8", work, len(photos), repeats, time.perf_counter)
            twin = folder / "twin.mp4"
            twin.write_bytes(video.read_bytes())
            study = "track", video, twin, "-o", folder / "results"
            work = command(*study, "-j", 1), command(*study, "-j", 2)
            compare("`track` on two videos on one core; on two", "", work, 2 * n_frames, repeats, time.perf_counter)


if __name__ == "__main__":
    main()
