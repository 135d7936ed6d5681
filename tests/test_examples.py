"""The programs in examples/, and the Python in the docs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from support import CAMERA, board_photos, room, running_server, scene, write_video

from firstpose.calibration import Board, save_camera
from firstpose.media import SAMPLE_PHOTO

ROOT = Path(__file__).parent.parent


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
