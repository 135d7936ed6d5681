import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler

import cv2
import numpy as np
import pytest
from fake_webcams import FakeWebcam, plug_in
from support import room
from videos import serving

from firstpose import Camera, InputError
from firstpose.calibration import save_camera
from firstpose.media.reading import live, webcams
from firstpose.media.sources import WebcamOptions, open_feed, open_source


def webcam(name, shade, path=None):
    return FakeWebcam(name, path or name, np.full((480, 640, 3), shade, np.uint8))


def shade_of(moment):
    return None if moment.picture is None else int(moment.picture.bgr()[0, 0, 0])


def test_cameras_lists_names_and_modes(run, monkeypatch):
    plug_in(monkeypatch, webcam("Integrated Camera", 1), webcam("HD Pro Webcam C920", 2))
    assert run("cameras").stdout.splitlines() == ["0  Integrated Camera", "1  HD Pro Webcam C920"]
    assert "1280x720 at 60 frames a second MJPG" in run("cameras", "--modes").stdout
    plug_in(monkeypatch)
    assert "No webcam" in run("cameras", status=1).stderr


def test_a_webcam_is_chosen_by_number_path_or_name(monkeypatch):
    plug_in(monkeypatch, webcam("Integrated Camera", 1), webcam("C920 Camera", 2), webcam("c920.mp4 grabber", 3))
    for name, shade in ("1", 2), ("/dev/video2", 3), ("integrated", 1), ("C920 camera", 2):
        with open_feed(name) as feed:
            assert shade_of(next(feed.moments)) == shade
    for name, cause in ("camera", r"0 \(Integrated"), ("c920.mp4", "does not exist"), ("7", "connected"), ("", "exist"):
        with pytest.raises(InputError, match=cause):
            open_feed(name)


@pytest.mark.parametrize("backend", [cv2.CAP_V4L2, cv2.CAP_DSHOW])
def test_sixty_frames_a_second_at_16_to_9_are_in_reach(run, monkeypatch, backend):
    plug_in(monkeypatch, camera := webcam("C920", 1), backend=backend)
    run("track", "c920", "--size", "1280x720", "--fps", 60, "--max-frames", 1)
    assert set(camera.modes_read) == {((1280, 720), 60, "MJPG")}


def test_a_mode_that_is_lacking_is_named(run, monkeypatch, caplog):
    plug_in(monkeypatch, webcam("C920", 1))
    assert "the nearest is 1280x720" in run("track", 0, "--size", "1920x1080", status=1).stderr
    assert "no such mode" in run("track", 0, "--pixel-format", "H264", status=1).stderr
    run("track", 0, "--size", "1280x720", "--fps", 60, "--pixel-format", "yuyv", "--max-frames", 1)
    assert "it gives 1280x720 at 10 frames a second YUYV" in caplog.text


def test_a_recording_that_never_started_leaves_no_file(run, monkeypatch, tmp_path):
    plug_in(monkeypatch, webcam("C920", 1))
    run("track", 0, "-o", "a.csv", "-o", "a.mp4", "--follow", "900,900", status=1)
    assert not list(tmp_path.iterdir())


def test_a_calibration_selects_its_own_mode(run, monkeypatch):
    plug_in(monkeypatch, webcam("C920", 1))
    save_camera(Camera.from_fov(1280, 720, 78, "calibrated"), "camera.yaml")
    assert '"width": 1280' in run("track", 0, "--camera", "camera.yaml", "--max-frames", 1).stdout


@pytest.mark.parametrize(("backend", "exposure", "automatic"), [(cv2.CAP_V4L2, 80, 3), (cv2.CAP_DSHOW, -7, 1)])
def test_exposure_is_in_each_systems_unit_and_is_handed_back(monkeypatch, backend, exposure, automatic):
    plug_in(monkeypatch, camera := webcam("C920", 1), backend=backend)
    with open_feed("0", webcam=WebcamOptions(exposure_ms=8)) as feed:
        next(feed.moments)
        assert camera.controls[cv2.CAP_PROP_EXPOSURE] == exposure
        assert backend == cv2.CAP_DSHOW or camera.controls[cv2.CAP_PROP_AUTO_EXPOSURE] == 1
    assert camera.controls[cv2.CAP_PROP_AUTO_EXPOSURE] == automatic


def test_macos_is_given_time_to_ask_for_permission(monkeypatch, caplog):
    plug_in(monkeypatch, camera := webcam("FaceTime HD", 1), backend=cv2.CAP_AVFOUNDATION)
    camera.n_refusals = 3
    with open_feed("0") as feed:
        assert shade_of(next(feed.moments)) == 1
    assert caplog.text.count("answer its prompt") == 1

    camera.n_refusals = 10**9
    monkeypatch.setattr(webcams, "_PERMISSION_WAIT_S", 0.05)
    with pytest.raises(InputError, match="System Settings"):
        open_feed("0")


@pytest.mark.parametrize("other_name", ["Integrated Camera", "C920"])
def test_unplugging_is_reported_and_only_the_same_webcam_is_taken_back(monkeypatch, other_name):
    ours, other = webcam("C920", 1, "port 1"), webcam(other_name, 2, "port 2")
    plug_in(monkeypatch, ours, other)
    monkeypatch.setattr(live, "_SILENCE_S", 0.1)
    shades = []
    with open_feed("0", webcam=WebcamOptions((1280, 720))) as feed:
        next(moment for moment in feed.moments if moment.picture)
        ours.is_plugged_in = False  # the other one is now number 0
        while shades.count(None) < 3:
            shades.append(shade_of(moment := next(feed.moments)))
        assert moment.fault == "disconnected"
        ours.path, ours.is_plugged_in = "port 3", True
        shades.append(shade_of(next(moment for moment in feed.moments if moment.picture)))
    assert 2 not in shades and shades[-1] == 1
    assert {mode[0] for mode in ours.modes_read} == {(1280, 720)}


def test_a_frozen_webcam_is_reported(monkeypatch):
    plug_in(monkeypatch, camera := webcam("C920", 1))
    monkeypatch.setattr(live, "_SILENCE_S", 0.1)
    with open_feed("0") as feed:
        next(feed.moments)
        camera.is_frozen = True
        assert next(moment for moment in feed.moments if moment.picture is None).fault == "disconnected"
        camera.is_frozen = False


def test_a_slow_reader_gets_the_newest_frame(monkeypatch):
    plug_in(monkeypatch, camera := webcam("C920", 1))
    with closing(open_source("0").frames) as frames:
        first = next(frames)
        while len(camera.modes_read) < first.number + 10:
            time.sleep(0.01)
        assert next(frames).number >= first.number + 8


def test_a_network_camera_that_hangs_up_is_reconnected(jpeg):
    connections = []

    class NetworkCamera(BaseHTTPRequestHandler):
        def do_GET(self):
            connections.append(self)
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=b")
            self.end_headers()
            with suppress(ConnectionError):
                for _ in range(10):
                    self.wfile.write(
                        b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
                    )

    with serving(NetworkCamera) as url, closing(open_source(url).frames) as frames:
        later = next(frame for frame in frames if frame.number >= 15)
    assert later.image.shape == (480, 640, 3)
    assert len(connections) > 1


def test_a_bad_image_leaves_a_gap_in_a_folder(tmp_path, caplog):
    for number in (1, 10):
        cv2.imwrite(str(tmp_path / f"{number}.png"), room((32, 24)))
    (tmp_path / "2.png").write_text("junk")
    assert [frame.number for frame in open_source(str(tmp_path)).frames] == [0, 2]
    assert "2.png: this is not an image" in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone.mp4", "does not exist"), ("notes.mp4", "not a video"), ("notes.txt", "not a video"), (".", "no images")],
)
def test_an_unusable_source_names_the_cause(tmp_path, monkeypatch, name, cause):
    plug_in(monkeypatch)
    for notes in "notes.mp4", "notes.txt":
        (tmp_path / notes).write_text("hello\n" * 1000)
    with pytest.raises(InputError, match=cause):
        open_source(str(tmp_path / name))
