"""Calibration over HTTP, as a guided capture uses it."""

import json

import cv2
import httpx2
import pytest
from camera_files import ROS
from support import CAMERA, board_photo, board_photos

from firstpose.calibration import Board


@pytest.fixture(scope="module")
def http(server):
    with httpx2.Client(base_url=server.url, timeout=120) as client:
        yield client


def jpeg_of(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


def test_a_capture_of_a_board_whose_size_is_not_given(http):
    board = Board(11, 8, 20)
    frames = list(map(jpeg_of, board_photos(CAMERA, board, 6)))
    first = http.post("/v1/calibration/view", content=frames[0]).json()
    assert (first["board"], first["reason"], len(first["corners_px"])) == ("11x8", "kept", 88)
    options = {"board": first["board"], "taken": json.dumps([first["signature"]] * first["most"])}
    again = http.post("/v1/calibration/view", params=options, content=frames[0]).json()
    assert (again["reason"], again["signature"], again["ready"]) == ("repeat", None, True)

    files = [("photos", ("view", frame)) for frame in [*frames, b"not a picture"]]
    answer = http.post("/v1/calibration", files=files).json()
    assert answer["board"] == "11x8"
    assert answer["camera"]["fx"] == pytest.approx(CAMERA.fx, rel=0.005)
    assert "not an image" in answer["left_out"]["view (7)"]


def test_a_board_that_is_cut_off_is_given_no_size(http):
    frame = jpeg_of(board_photo(CAMERA, Board(), (0.2, 0.2, 0), (200, 0, 450)))
    answer = http.post("/v1/calibration/view", content=frame).json()
    assert (answer["board"], answer["reason"]) == (None, "no_board")


def test_a_camera_files_open_choices_are_asked_one_by_one(http):
    matrix = [[280, 0, 320], [0, 280, 240], [0, 0, 1]]
    file = json.dumps({side: {"K": matrix, "D": [0.1, 0.02, -0.01, 0.003]} for side in ("left", "right")})
    options = {}
    for needs, choices, value in (
        ("name", ["left", "right"], "right"),
        ("lens", ["pinhole", "fisheye"], "fisheye"),
        ("size", [], "640x480"),
    ):
        refusal = http.post("/v1/camera", params=options, content=file)
        assert (refusal.status_code, refusal.json()["needs"], refusal.json()["choices"]) == (400, needs, choices)
        assert "--" not in refusal.json()["detail"]
        options[needs] = value
    assert http.post("/v1/camera", params=options, content=file).json()["fisheye"] is True
    assert list(http.post("/v1/camera", content=ROS[:120]).json()) == ["detail"]


@pytest.mark.parametrize("size", ["13x9", "50x50", "3x20", "auto"])
def test_a_board_of_any_size_fits_the_paper(http, size):
    assert http.get("/v1/calibration/board", params={"board": size, "paper": "letter"}).content.startswith(b"%PDF")


def test_a_link_to_an_impossible_board_answers_a_sentence(http):
    answer = http.get("/v1/calibration/board?board=<b>", headers={"Accept": "text/html"})
    assert answer.status_code == 400
    assert answer.headers["content-type"].startswith("text/plain")
    assert answer.text.startswith("This board cannot be made")
