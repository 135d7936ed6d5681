"""`pose` on many photos, and on large ones."""

import csv
import io
import json
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from support import FIRSTPOSE, assert_close, room, scene
from videos import rows_of

from firstpose import PoseEstimator
from firstpose.media import Photo
from firstpose.media.parallel import map_on_threads
from firstpose.media.photos import estimate_photo


class WatchedPhoto(Photo):
    def __init__(self, data):
        super().__init__(data)
        self.reductions = []

    def decode(self, colour=False, upright=True, reduction=1):
        self.reductions.append(reduction)
        return super().decode(colour, upright, reduction)


@pytest.mark.parametrize(("zooms", "reductions"), [((4,), [2]), ((4, 1.25), [2, 1])])
def test_a_large_jpeg_is_decoded_whole_only_for_a_small_face(estimator, zooms, reductions):
    upright = scene(*[(700 + 1300 * index, 900, zoom) for index, zoom in enumerate(zooms)], size=(2601, 1951))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright[..., ::-1])).save(file := io.BytesIO(), "JPEG", exif=exif, quality=92)
    photo, plain = WatchedPhoto(file.getvalue()), PoseEstimator(fov_deg=60)
    poses, camera = estimate_photo(plain, photo)
    assert (photo.reductions, len(poses), camera) == (reductions, len(zooms), plain.camera_for(2601, 1951))
    for pose, whole in zip(poses, plain.estimate_all(photo.decode()), strict=True):
        assert_close(pose, whole.rotation, whole.translation_mm, 1.5, 0.015)
        assert np.abs(pose.landmarks - whole.landmarks).mean() < 3
        assert pose.camera == camera


def test_work_comes_back_in_order_and_runs_only_a_little_ahead():
    second_is_done, started = threading.Event(), []

    def work(number):
        started.append(number)
        assert number != 0 or second_is_done.wait(60)
        second_is_done.set()
        return number

    results = map_on_threads(work, count(), n_workers=2)
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    results.close()
    assert len(started) < 50


SPAWNING = """
import sys
from firstpose.cli import app
from firstpose.media import parallel

parallel._START_METHOD, parallel._LEAST_ITEMS_PER_PROCESS = "spawn", 1
app(sys.argv[1:])
"""


@pytest.mark.parametrize("command", [FIRSTPOSE, [sys.executable, "-c", SPAWNING]], ids=["here", "as on Windows"])
def test_worker_processes_give_what_one_thread_does(run, command):
    for number in range(70):
        cv2.imwrite(f"{number}.jpg", scene((130 + number, 110, 0.9), size=(320, 240)))
    Path("40.jpg").write_text("junk")
    finished = subprocess.run([*command, "pose", ".", "--json", "-j", "2"], capture_output=True, text=True, check=False)
    alone = run("pose", ".", "--json", "-j", 1, status=1)
    assert (finished.stdout, finished.returncode) == (alone.stdout, 1), finished.stderr
    assert "40.jpg: this is not an image" in finished.stderr


def test_pose_writes_csv_in_order_with_a_row_for_every_photo(run, frame):
    cv2.imwrite("=1.jpg", scene((160, 240, 1.4), (480, 240, 1.1)))
    Path("2.jpg").write_text("junk")
    cv2.imencode(".png", room())[1].tofile("3, é.png")
    names = "=1.jpg", "2.jpg", "3, é.png"
    run("pose", *names, "-o", "a.csv", "--boxes", "-j", 3, status=1)
    rows = rows_of("a.csv")
    assert [(row["image"], row["face"]) for row in rows] == [
        ("./=1.jpg", "0"),
        ("./=1.jpg", "1"),
        *zip(names[1:], ("", ""), strict=True),
    ]
    assert [bool(row["error"]) for row in rows] == [False, False, True, False]
    assert float(rows[0]["box_left_px"]) < 160 < float(rows[0]["box_right_px"])
    printed = run("pose", *names, "--csv", "--boxes", "-j", 1, status=1).stdout
    assert list(csv.DictReader(printed.splitlines())) == rows

    assert "--force" in run("pose", "=1.jpg", "-o", "a.csv", status=1).stderr
    run("pose", "mistyped.jpg", "-o", "a.csv", "--force", status=1)
    assert rows_of("a.csv") == rows


def test_without_a_camera_the_table_leads_with_angles_that_need_none(run):
    def first_angles(*options):
        return [float(word) for word in run("pose", "--sample", *options).stdout.splitlines()[2].split()[1:4]]

    [narrow], [wide] = (json.loads(run("pose", "--sample", "--json", "--fov", fov).stdout)["faces"] for fov in (40, 80))
    assert abs(narrow["pitch_deg"] - wide["pitch_deg"]) > 8
    assert first_angles() == pytest.approx(narrow["line_of_sight_angles_deg"], abs=3)
    assert first_angles() == pytest.approx(wide["line_of_sight_angles_deg"], abs=3)
    assert first_angles("--fov", 80)[1] == pytest.approx(wide["pitch_deg"], abs=0.051)


def test_rotate_gives_a_sideways_cameras_upright_pose(run, frame):
    cv2.imwrite("upright.png", frame)
    cv2.imwrite("sideways.png", np.rot90(frame))
    [upright] = json.loads(run("pose", "upright.png", "--json").stdout)["faces"]
    [turned] = json.loads(run("pose", "sideways.png", "--json", "--rotate", 90).stdout)["faces"]
    assert np.abs(np.subtract(turned["rotation"], upright["rotation"])).max() < 0.03
