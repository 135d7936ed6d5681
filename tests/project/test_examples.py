"""The programs in examples/, and the Python and commands in the docs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from documents import ROOT, commands_in
from support import CAMERA, board_photos, room, running_server, scene, write_video

from firstpose.calibration import Board, save_camera
from firstpose.media import SAMPLE_PHOTO


def output_of(*command):
    return subprocess.check_output(list(map(str, command)), text=True, timeout=120)


def test_the_flow_tracker_is_started_rescued_and_dropped(estimator, tmp_path):
    frames = [scene((300 + 2 * index, 240, 1.4)) for index in range(4)] + [scene((330, 250, 1.5, 28)), room()]
    lines = output_of(sys.executable, ROOT / "examples/flow_tracker.py", write_video(tmp_path / "a.avi", frames))
    assert [line.split()[1] for line in lines.splitlines()] == ["started", *["followed"] * 3, "rescued", "searching"]


def test_the_listener(estimator, frame, tmp_path):
    with running_server("--source", write_video(tmp_path / "a.avi", [frame] * 120, fps=2)) as server:
        assert re.match(
            r"face 0 at \d{3} mm", output_of(sys.executable, ROOT / "examples/listener.py", server.url, "default")
        )


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and sh")
def test_the_curl_call(server):
    assert len(json.loads(output_of("sh", ROOT / "examples/post_photo.sh", SAMPLE_PHOTO, server.url))["faces"]) == 1


@pytest.mark.parametrize("page", ["README.md", "docs/library.md", "docs/protocol.md", "docs/calibration.md"])
def test_the_python_in_the_docs_runs(page, server, frame, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("photo.jpg", frame)
    write_video("video.avi", [frame] * 3)
    save_camera(CAMERA, "camera.yaml")
    Path("views").mkdir()
    for index, photo in enumerate(board_photos(CAMERA, Board(), 6)):
        cv2.imwrite(f"views/{index}.jpg", photo)
    assert blocks
    exec("\n".join(blocks).replace("http://127.0.0.1:8000", server.url), {})


def test_the_commands_in_the_docs_run(run, frame):
    cv2.imwrite("photo.jpg", frame)
    Path("holiday").mkdir()
    cv2.imwrite("holiday/beach.jpg", frame)
    write_video(Path("talk.avi"), [frame] * 3).rename("talk.mp4")
    for words in commands_in("docs/cli.md", "firstpose"):
        arguments = words[: words.index(">")] if ">" in words else words
        run(
            *(argument if argument != "0" else "talk.mp4" for argument in arguments)
        )  # a video stands in for the webcam
    assert all(Path(name).exists() for name in ("drawn/beach.pose.jpg", "poses.csv", "annotated.mp4"))


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_calls_in_the_docs_run(server, jpeg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photo.jpg").write_bytes(jpeg)
    for words in commands_in("docs/protocol.md", "curl"):
        arguments = [word.replace("http://127.0.0.1:8000", server.url) for word in words]
        assert len(json.loads(output_of("curl", "-s", "--noproxy", "*", *arguments))["faces"]) == 1
