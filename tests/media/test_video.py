import os
import shutil
import subprocess
import sys
from fractions import Fraction
from http.server import BaseHTTPRequestHandler
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from videos import SMALL, damage, encode, serving, sliding, small_scene

from firstpose import Camera, InputError
from firstpose.media.sources import open_feed, open_source


def read(path, **options):
    with open_feed(path, **options) as feed:
        return list(feed.moments), feed.problems


def assert_shows(picture, image, tolerance=4.5):
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    assert cv2.absdiff(picture.bgr(), image).mean() < tolerance
    for form in picture.for_engine(), picture.planes().y:  # their range may be video's narrower one
        assert form.shape == grey.shape
        assert np.corrcoef(form.ravel(), grey.ravel())[0, 1] > 0.99


@pytest.mark.parametrize(("suffix", "stored_size"), [(".mp4", (240, 240)), (".mkv", (320, 120)), (".ts", (160, 240))])
def test_pixels_that_are_not_square_are_made_so(tmp_path, suffix, stored_size):
    def prepare(stream):
        aspect = Fraction(SMALL[0], stored_size[0]) / Fraction(SMALL[1], stored_size[1])
        stream.codec_context.sample_aspect_ratio = aspect

    stored = cv2.resize(small_scene(), stored_size, interpolation=cv2.INTER_AREA)
    path = encode(tmp_path / f"a{suffix}", [stored] * 3, prepare=prepare)
    assert_shows(read(path)[0][0].picture, small_scene())
    calibrated_as_stored = Camera(*stored_size, 250, 300, 100, 100)
    assert_shows(read(path, camera=calibrated_as_stored)[0][0].picture, stored)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_phones_rotation_and_mirroring_are_applied(tmp_path, quarter_turns, is_mirrored):
    stored = np.rot90(small_scene()[:, :: -1 if is_mirrored else 1], -quarter_turns).copy()
    path = encode(
        tmp_path / "a.mp4",
        [stored] * 3,
        prepare=lambda stream: stream.set_display_rotation(90 * quarter_turns, hflip=is_mirrored),
    )
    assert_shows(read(path)[0][-1].picture, small_scene())


def test_joined_recordings_keep_each_ones_shape_and_time_runs_on(tmp_path):
    def squeeze(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    wide, tall = small_scene(), small_scene()[:, 70:250].copy()
    parts = [
        encode(tmp_path / "1.ts", [wide] * 50),
        encode(tmp_path / "2.ts", [tall] * 20),
        encode(tmp_path / "3.ts", [cv2.resize(wide, (160, 240), interpolation=cv2.INTER_AREA)] * 10, prepare=squeeze),
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    moments, problems = read(tmp_path / "a.ts", n_threads=2)
    assert problems == []
    for index, image in (0, wide), (49, wide), (50, tall), (69, tall), (70, wide), (79, wide):
        assert_shows(moments[index].picture, image)
    assert [moment.timestamp_s for moment in moments] == pytest.approx(np.arange(80) / 30, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", {"preset": "veryfast", "bf": "3"}),
        ("a.mov", "libx264", "yuv422p10le", {}),
        ("a.ts", "libx264", "yuv420p", {"preset": "veryfast", "bf": "3"}),
        ("a.h264", "libx264", "yuv420p", {"preset": "veryfast", "bf": "3"}),
        ("a.avi", "libx264", "yuv420p", {"preset": "veryfast", "bf": "3"}),
        ("a.avi", "mjpeg", "yuvj422p", {"b": "20M"}),
        ("a.avi", "rawvideo", "bgr24", {}),
        ("a.flv", "libx264", "yuv420p", {}),
        ("a.mkv", "ffv1", "bgr0", {}),
        ("a.webm", "libvpx", "yuv420p", {"deadline": "realtime"}),
    ],
)
def test_a_sound_file_of_any_kind_is_whole_and_on_time(tmp_path, name, codec, pixel_format, options):
    frames = sliding(12)
    moments, problems = read(encode(tmp_path / name, frames, codec, pixel_format=pixel_format, **options))
    assert (problems, {moment.fault for moment in moments}) == ([], {None})
    assert [moment.timestamp_s for moment in moments] == pytest.approx(np.arange(12) / 30, abs=1e-3)
    assert_shows(moments[-1].picture, frames[-1])


def test_ten_bits_in_a_deep_grey_video_fill_the_range(tmp_path):
    grey = cv2.cvtColor(small_scene(), cv2.COLOR_BGR2GRAY)
    path = encode(tmp_path / "a.mkv", [grey.astype(np.uint16) * 4] * 2, "ffv1", pixel_format="gray16le")
    assert cv2.absdiff(read(path)[0][0].picture.for_engine(), grey).max() <= 1


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_pause_in_a_variable_rate_is_no_damage(tmp_path, suffix):
    times_s = [0, 0.033, 0.1, 0.9, 0.933, 2.0]
    moments, problems = read(encode(tmp_path / f"a{suffix}", sliding(6), times_s=times_s, sound="aac"))
    assert ([moment.timestamp_s for moment in moments], problems) == (pytest.approx(times_s, abs=1e-3), [])


def test_a_pause_in_a_browsers_recording_with_alpha_is_no_damage(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (3, 48, 64, 4), np.uint8)
    options = {"auto-alt-ref": "0", "pixel_format": "yuva420p", "times_s": [0, 0.033, 0.5]}
    assert read(encode(tmp_path / "a.webm", noise, "libvpx", **options))[1] == []


@pytest.mark.skipif(not shutil.which("mkvmerge"), reason="needs mkvmerge, from MKVToolNix")
def test_sound_packed_several_packets_to_a_block_is_no_damage(tmp_path):
    source = encode(tmp_path / "a.mp4", sliding(40), sound="aac", preset="veryfast")
    subprocess.run(["mkvmerge", "--quiet", "--output", tmp_path / "a.mkv", source], check=True)
    assert read(tmp_path / "a.mkv")[1] == []


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(
    ("name", "codec", "n_header_bytes", "options"),
    [
        ("a.mp4", "libx264", 0, {}),
        ("a.mp4", "libx264", 0, {"preset": "veryfast", "bf": "2"}),
        ("a.mkv", "libx264", 0, {}),
        ("a.mkv", "libx264", 7, {}),
        ("a.ts", "libx264", 0, {}),
        ("a.webm", "libvpx", 7, {"deadline": "realtime"}),
        ("a.flv", "libx264", 16, {}),
        ("a.avi", "mjpeg", 8, {"pixel_format": "yuvj420p", "qmax": "3"}),
        ("a.avi", "mjpeg", 0, {"pixel_format": "yuvj420p", "qmax": "3"}),
    ],
)
def test_damage_is_read_past_and_marked(tmp_path, name, codec, n_header_bytes, options, n_threads):
    frames = sliding(40)
    path = encode(tmp_path / name, frames, codec, g="10", **options)
    damage(path, 13, n_header_bytes)
    moments, problems = read(path, n_threads=n_threads)
    assert "damaged" in problems[0]
    assert [moment.number for moment in moments] == list(range(40))
    assert [moment.timestamp_s for moment in moments] == pytest.approx(np.arange(40) / 30, abs=2e-3)
    lost = [moment.number for moment in moments if moment.picture is None]
    assert lost and 10 <= min(lost) <= max(lost) < 30
    assert all(moments[number].fault == "damaged" for number in lost)
    assert moments[-1].fault is None
    for moment in moments:
        if moment.fault is None:
            assert_shows(moment.picture, frames[moment.number])


@pytest.mark.parametrize("index", [0, 19])
def test_damage_at_either_end_is_marked_too(tmp_path, index):
    path = encode(tmp_path / "a.mp4", sliding(20), g="10")
    damage(path, index)
    moments, problems = read(path, n_threads=3)
    assert (len(moments), moments[index].fault, len(problems)) == (20, "damaged", 1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_file_that_is_cut_short_says_so(tmp_path, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else None
    path = encode(tmp_path / name, sliding(40), container_options=options, g="1")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    moments, problems = read(path)
    assert 10 < len(moments) < 30
    assert "cut short" in problems[-1]


def test_a_broadcast_that_starts_between_key_frames_is_not_damaged(tmp_path):
    path = encode(tmp_path / "a.ts", sliding(30), g="10")
    with av.open(path) as container:
        start = list(container.demux(video=0))[4].pos
    path.write_bytes(path.read_bytes()[start:])
    moments, problems = read(path)
    assert (len(moments), problems) == (20, [])


@pytest.mark.parametrize("name", ["a.webm", "a.ts", "a.avi"])
@pytest.mark.parametrize("has_length", [True, False])
def test_the_url_of_a_file_plays_once_and_whole(tmp_path, name, has_length):
    class WithoutLength(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write((tmp_path / name).read_bytes())

    if name == "a.webm":  # as a browser records it, with no duration
        encode(tmp_path / name, sliding(8), "libvpx", container_options={"live": "1"}, deadline="realtime")
    else:
        encode(tmp_path / name, sliding(8))
    with serving(None if has_length else WithoutLength, tmp_path) as url, open_feed(f"{url}/{name}") as feed:
        assert [moment.number for moment in islice(feed.moments, 20)] == list(range(8))
        assert feed.problems == []


def test_a_password_in_a_url_is_never_shown(tmp_path):
    with serving(folder=tmp_path) as url, pytest.raises(InputError, match="404") as raised:
        open_source(url.replace("//", "//me:secret@") + "/gone.mp4")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "name", ["größe 顔.mp4", "100%d.mp4", "http:a.mp4", os.fsdecode(b"caf\xc3\xa9") + "\udce9.mp4"]
)
def test_a_file_may_have_any_name(run, tmp_path, name):
    if sys.platform != "linux" and ("\udce9" in name or ":" in name):
        pytest.skip("this system does not allow the name")
    encode(tmp_path / "a.mp4", sliding(3)).rename(tmp_path / name)
    run("track", name, "-o", f"drawn {name}", "-o", f"{name}.csv")
    run("track", name, "-o", "results")
    assert "1 done before" in run("track", name, "-o", "results").stderr
    assert len(read(tmp_path / f"drawn {name}")[0]) == 3


def test_the_library_and_the_command_load_no_pyav_until_a_video_is_opened():
    program = "import sys, firstpose.cli, firstpose.media.sources; assert 'av' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
