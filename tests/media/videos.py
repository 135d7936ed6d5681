"""Video files as cameras, phones and browsers write them, and the damage that they come to."""

import csv
import threading
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
from support import scene

SMALL = 320, 240
TONE_HZ, TONE_FROM_S = 440, 0.5


def small_scene(x=160, roll_deg=0.0):
    return scene((x, 110, 0.9, roll_deg), size=SMALL)


def encode(
    path,
    frames,
    codec="libx264",
    fps=30,
    times_s=None,
    sound=None,
    pixel_format="yuv420p",
    prepare=lambda stream: None,
    container_options=None,
    **options,
):
    """`sound` names a codec, for silence and then a tone. `prepare` may change the stream before it starts."""
    times_s = times_s or [index / fps for index in range(len(frames))]
    options = ({"preset": "ultrafast", "crf": "16"} if codec == "libx264" else {"b": "2M"}) | options
    with av.open(Path(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, fps, options)
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = pixel_format
        encoder.thread_count = 1
        encoder.time_base = Fraction(1, fps if Path(path).suffix in (".avi", ".h264") else 30000)
        prepare(stream)
        audio = container.add_stream(sound, 48000, layout="mono") if sound else None
        for image, time_s in zip(frames, times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(image, {(3,): "bgr24", (4,): "bgra", (): pixel_format}[image.shape[2:]])
            frame.pts = round(time_s / encoder.time_base)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            seconds = np.arange(round((times_s[-1] + 1 / fps) * 48000)) / 48000
            samples = 0.5 * np.sin(2 * np.pi * TONE_HZ * seconds) * (seconds >= TONE_FROM_S)
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 48000, 0, Fraction(1, 48000)
            container.mux(audio.encode(frame) + audio.encode(None))
    return path


def sliding(count):
    """Each frame is unlike the last, so that no packet is too small to damage."""
    return [small_scene(130 + index) for index in range(count)]


def damage(path, index, n_bytes_before=0):
    """Overwrite one video packet, and with `n_bytes_before` the container's header for it too."""
    with av.open(Path(path)) as container:
        packet = [packet for packet in container.demux(video=0) if packet.size][index]
        position, content = packet.pos, bytes(packet)
    data = bytearray(Path(path).read_bytes())
    start = position if Path(path).suffix == ".ts" else data.index(content, position)
    data[start - n_bytes_before : start + len(content)] = b"\0" * (n_bytes_before + len(content))
    Path(path).write_bytes(data)


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(handler=None, folder=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler or partial(_QuietFiles, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
