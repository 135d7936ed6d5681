import csv
import json
import socket
import struct

import cv2
import httpx2
import pytest
from support import CAMERA, board_photos, room, scene, write_video

from firstpose.calibration import Board, load_camera
from firstpose.media import SAMPLE_PHOTO, sources


@pytest.fixture
def video(tmp_path, frame):
    return write_video(tmp_path / "clip é.avi", [frame, frame, room(), frame], fps=10)


def test_pose_prints_a_table_and_says_that_the_camera_is_assumed(run):
    _, header, row, note = run("pose", "--sample").stdout.splitlines()
    assert "yaw" in header and len(row.split()) == 11 and "assumed" in note
    assert len(row) < 80


def test_json_is_the_rest_answer(run, server):
    answer = httpx2.post(f"{server.url}/v1/pose?fov_deg=50", content=SAMPLE_PHOTO.read_bytes(), trust_env=False).json()
    assert json.loads(run("pose", SAMPLE_PHOTO, "--json", "--fov", 50).stdout) == answer


def test_a_bad_file_does_not_stop_the_others(run, tmp_path, jpeg):
    (tmp_path / "[red]a.jpg").write_bytes(jpeg)
    (tmp_path / "b.jpg").write_bytes(b"junk")
    result = run("pose", "b.jpg", "missing.jpg", "[red]a.jpg", status=1)
    assert "[red]a.jpg" in result.stdout
    assert "b.jpg: this is not an image" in result.stderr and "missing.jpg: No such file" in result.stderr


def test_drawings_keep_namesakes_apart_and_overwrite_nothing(run, tmp_path, frame):
    for folder, image in (("a", frame), ("b", room())):
        (tmp_path / folder).mkdir()
        cv2.imwrite(f"{folder}/photo.png", image)
    run("pose", "a", "b", "--draw", "out")
    assert cv2.absdiff(cv2.imread("out/photo.pose.jpg"), frame).max() > 100
    assert cv2.absdiff(cv2.imread("out/photo-2.pose.jpg"), room()).max() < 30
    assert "--force" in run("pose", "a", "--draw", "out", status=1).stderr


def test_track_writes_a_row_for_every_frame_with_the_files_times(run, video, tmp_path):
    run("track", video, "-o", "a.csv", "-o", "a.jsonl", "-o", "a.mp4")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["state"] for row in rows] == ["acquired", "tracking", "lost", "acquired"]
    assert [float(row["timestamp_s"]) for row in rows] == pytest.approx([0, 0.1, 0.2, 0.3])
    assert rows[2]["yaw_deg"] == ""
    assert (tmp_path / "a.jsonl").read_text() == run("track", video).stdout
    assert len(list(sources.open_source("a.mp4").frames)) == 4
    openface = csv.DictReader(run("track", video, "--format", "openface").stdout.splitlines())
    assert [(row["frame"], row[" success"].strip()) for row in openface] == [
        ("1", "1"),
        ("2", "1"),
        ("3", "0"),
        ("4", "1"),
    ]


def test_track_never_destroys_a_file(run, video, tmp_path):
    assert "the source itself" in run("track", video, "-o", video, "--force", status=1).stderr
    (tmp_path / "a.csv").write_text("precious")
    assert "--force" in run("track", video, "-o", "a.csv", status=1).stderr
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/1.jpg").write_text("junk")
    assert "1.jpg" in run("track", "frames", "-o", "a.csv", "--force", status=1).stderr
    assert (tmp_path / "a.csv").read_text() == "precious"


def test_a_folder_plays_in_natural_order_to_opentrack(run, tmp_path):
    for number in (1, 2, 10):
        cv2.imwrite(f"{number}.png", scene((300 + 3 * number, 240, 1.2)))
    (tmp_path / "._1.png").write_text("macOS litter")
    with socket.socket(type=socket.SOCK_DGRAM) as opentrack:
        opentrack.bind(("127.0.0.1", 0))
        opentrack.settimeout(20)
        run("track", ".", "--no-smooth", "--opentrack", f"127.0.0.1:{opentrack.getsockname()[1]}")
        xs_cm = [struct.unpack("<6d", opentrack.recv(100))[0] for _ in range(3)]
    assert xs_cm[0] < xs_cm[1] < xs_cm[2]


def test_calibrate_writes_a_file_that_pose_uses(run, tmp_path, jpeg):
    (tmp_path / "views").mkdir()
    for index, photo in enumerate(board_photos(CAMERA, Board(), 8)):
        cv2.imwrite(f"views/{index}.png", photo)
    assert "standard deviation" in run("calibrate", "views/*.png", "--board", "9 x 6", "--square-mm", 25).stdout
    assert load_camera("camera.yaml").fx == pytest.approx(600, rel=0.005)
    assert cv2.imread("camera.coverage.png") is not None
    assert "--force" in run("calibrate", "views", status=1).stderr

    run("camera", "camera.yaml", "-o", "camera.xml")
    (tmp_path / "face.jpg").write_bytes(jpeg)
    used = json.loads(run("pose", "face.jpg", "--json", "--camera", "camera.xml").stdout)["camera"]
    assert used == json.loads(run("camera", "camera.yaml").stdout) and used["source"] == "calibrated"


def test_the_board_that_we_write_is_the_board_that_we_seek(run):
    run("board", "-o", "board.png", "--board", "7x5")
    assert cv2.findChessboardCorners(cv2.imread("board.png"), (7, 5))[0]
