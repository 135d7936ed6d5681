import os
import signal
from pathlib import Path

import cv2
import pytest
from hypothesis import settings
from support import CAMERA, running_server, scene
from typer.testing import CliRunner

from firstpose import PoseEstimator
from firstpose.cli import app
from firstpose.media import SAMPLE_PHOTO

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

os.environ.setdefault("OMP_NUM_THREADS", "1")  # PyTorch's threads spin, and crawl beside a second test worker

# Under nohup or in a background job these are ignored, and so would be by the commands that tests stop with them.
for name in ("SIGHUP", "SIGINT"):
    if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
        signal.signal(getattr(signal, name), lambda *_: None)  # a child process starts without its parent's handlers


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("FIRSTPOSE_DATA")
    if not folder:
        pytest.skip("needs the research data sets: set FIRSTPOSE_DATA (see docs/contributing.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def estimator():
    return PoseEstimator(CAMERA)


@pytest.fixture(scope="session")
def frame():
    image = scene()
    image.setflags(write=False)
    return image


@pytest.fixture(scope="session")
def jpeg(frame):
    return cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


@pytest.fixture(scope="session")
def sample():
    return cv2.imread(str(SAMPLE_PHOTO))


@pytest.fixture(scope="session")
def server(estimator):  # the estimator comes first so that the kernels are compiled only once
    with running_server() as running:
        yield running


@pytest.fixture
def run(tmp_path, monkeypatch, estimator):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
