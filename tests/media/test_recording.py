"""What `track` writes, and what is left when something goes wrong."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import FIRSTPOSE
from videos import TONE_FROM_S, damage, encode, rows_of, serving, sliding, small_scene

from firstpose import Camera
from firstpose.calibration import save_camera
from firstpose.media.sources import open_source
from firstpose.media.tracking import Tracker

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def tone_start_s(path):
    with av.open(Path(path)) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        for frame in container.decode(audio=0):
            loud = np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.2)
            if len(loud):
                return frame.time + loud[0] / frame.sample_rate


@pytest.mark.parametrize(
    ("name", "sound"),
    [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.mov", "pcm_s16le"), ("a.ts", "mp2"), ("a.avi", "libmp3lame")],
)
def test_drawn_video_is_h264_with_the_sources_timing_and_sound(run, tmp_path, name, sound):
    times_s = [number / 30 for number in (0, 1, 9, 10, 21, 22, 27)]
    run("track", encode(tmp_path / name, sliding(7), times_s=times_s, sound=sound), "-o", "b.mp4", "-o", "b.mkv")
    if name == "a.avi":  # its muxer has moved the frames, to make room for the sound's lead-in
        times_s = [frame.timestamp_s for frame in open_source(name).frames]
    for drawn in "b.mp4", "b.mkv":
        with av.open(drawn) as container:
            decoder = container.streams.video[0].codec_context
            assert (decoder.name, decoder.pix_fmt) == ("h264", "yuv420p")
            own_times_s = np.array([frame.time for frame in container.decode(video=0)])
        assert own_times_s - own_times_s[0] == pytest.approx(times_s, abs=2e-3)
        assert tone_start_s(drawn) - own_times_s[0] == pytest.approx(TONE_FROM_S, abs=0.03)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".avi"])
def test_drawn_video_has_the_sources_shape_and_colours_with_the_pose_and_its_label(run, tmp_path, suffix):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    stored = cv2.resize(np.rot90(small_scene(), -1), (120, 320), interpolation=cv2.INTER_AREA)
    run("track", encode(tmp_path / "a.mp4", [stored] * 4, prepare=prepare, sound="aac"), "-o", f"b{suffix}")
    images = [frame.image for frame in open_source(f"b{suffix}").frames]
    change = cv2.absdiff(images[0], small_scene())
    assert len(images) == 4
    assert change[:50].mean() < 5
    assert change[100:120, 150:200].max() > 80  # the axes
    assert (images[0][150:].max(2) < 40).sum() > (small_scene()[150:].max(2) < 40).sum() + 500  # behind the label


def test_frames_of_other_and_odd_shapes_are_drawn_between_bars(run, tmp_path):
    cv2.imwrite("1.png", small_scene()[:239, :319])
    cv2.imwrite("2.png", small_scene()[:, 80:240])
    run("track", ".", "-o", "b.mp4")
    first, second = (frame.image for frame in open_source("b.mp4").frames)
    assert first.shape == second.shape == (238, 318, 3)
    assert second[:, :70].max() < 20 and second[:50, 90:230].mean() > 60


def test_a_damaged_video_gives_marked_rows_and_never_replaces_a_whole_result(run, tmp_path):
    video = encode(tmp_path / "a.mp4", sliding(20), g="5")
    run("track", video, "-o", "whole.csv")
    whole = (tmp_path / "whole.csv").read_text()
    damage(video, 6)
    said = run("track", video, "-o", "whole.csv", "-o", "new.csv", "--force", status=1).stderr
    assert "damaged at 0.20 s" in said and "whole.partial.csv" in said
    assert (tmp_path / "whole.csv").read_text() == whole
    rows = rows_of("new.csv")
    assert rows == rows_of("whole.partial.csv")
    assert [row["fault"] for row in rows[5:11]] == ["", "damaged", *["after_damage"] * 3, ""]
    assert (len(rows), rows[6]["state"], rows[6]["yaw_deg"], rows[-1]["state"]) == (20, "lost", "", "tracking")
    run("track", video, "--max-frames", 8, status=1)


def test_one_bad_image_costs_one_frame(run):
    for number in range(4):
        cv2.imwrite(f"{number}.jpg", small_scene())
    Path("2.jpg").write_bytes(Path("2.jpg").read_bytes()[:3000])
    assert "2.jpg: the JPEG image is truncated" in run("track", ".", "-o", "a.csv", status=1).stderr
    assert [row["state"] for row in rows_of("a.csv")] == ["acquired", "tracking", "lost", "acquired"]


def test_an_error_in_the_middle_keeps_what_was_done(run, tmp_path):
    save_camera(Camera.from_fov(320, 240, 70, "calibrated"), "camera.yaml")
    for number, image in enumerate([small_scene(), small_scene(), small_scene()[:, :200]]):
        cv2.imwrite(f"{number}.png", image)
    said = run("track", ".", "-o", "a.csv", "--camera", "camera.yaml", status=1).stderr
    assert "aspect ratio" in said and "a.partial.csv" in said
    assert len(rows_of("a.partial.csv")) == 2


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", pytest.param("SIGHUP", marks=posix_only)])
def test_a_signal_ends_a_file_between_frames_and_keeps_both_results(run, tmp_path, monkeypatch, name):
    uninterrupted = Tracker.run

    def interrupted(tracker, feed, keep_pictures):
        for tracked in uninterrupted(tracker, feed, keep_pictures):
            yield tracked
            if tracked.result["frame"] == 2:
                signal.raise_signal(getattr(signal, name))

    monkeypatch.setattr(Tracker, "run", interrupted)
    (tmp_path / "b.mp4").write_text("whole")
    run("track", encode(tmp_path / "a.mp4", sliding(30)), "-o", "b.mp4", "-o", "b.csv", "--force", status=1)
    assert (tmp_path / "b.mp4").read_text() == "whole"
    assert 3 <= len(rows_of("b.csv")) == len(list(open_source("b.partial.mp4").frames)) < 30


@posix_only
@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.avi", "b.jsonl", "b.png"])
def test_a_full_disk_leaves_the_old_file(run, tmp_path, name):
    import resource

    video = encode(tmp_path / "a.mp4", sliding(10))
    run("track", video, "-o", name)
    whole = (tmp_path / name).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) * 9 // 10, limits[1]))
    try:
        said = run("track", video, "-o", name, "--force", status=1).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "too large" in said
    assert ((tmp_path / name).read_bytes(), names_in(tmp_path)) == (whole, ["a.mp4", name])


@contextmanager
def network_camera():
    jpeg = cv2.imencode(".jpg", small_scene())[1].tobytes()

    class NetworkCamera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=b")
            self.end_headers()
            with suppress(ConnectionError):
                while True:
                    self.wfile.write(b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
                    self.wfile.write(jpeg + b"\r\n")
                    time.sleep(0.04)

    with serving(NetworkCamera) as url:
        yield url


@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGHUP", 0), ("SIGKILL", -9)])
def test_a_live_recording_plays_however_it_ends(tmp_path, estimator, name, status):
    log = tmp_path / "a.jsonl"

    def recorded_s():
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return json.loads(lines[-1])["timestamp_s"] - json.loads(lines[0])["timestamp_s"] if lines else 0

    with network_camera() as url:
        command = [*FIRSTPOSE, "track", url, "-o", tmp_path / "a.mp4", "-o", log]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            while recorded_s() < 1.5 and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(getattr(signal, name))
            assert process.wait(60) == status
    frames = list(open_source(tmp_path / "a.mp4").frames)
    assert frames[-1].timestamp_s > 0.5
    assert name == "SIGKILL" or len(frames) == len(log.read_text().splitlines())
    assert names_in(tmp_path) == ["a.jsonl", "a.mp4"]
