"""Every name that the user docs of release 0.2.0 show still works. Never remove one without an upgrade step."""

import inspect
import pkgutil
import re

import cv2
import httpx2
import numpy as np
import pytest
import typer
from support import CAMERA, write_video

from firstpose import Camera, Pose, PoseEstimator
from firstpose.cli import app
from firstpose.media import draw_pose, read_photo
from firstpose.media.sources import open_source
from firstpose.server.client import Client

# Each callable, with the parameters that the docs give by name.
CALLABLES = {
    "firstpose:PoseEstimator": "camera fov_deg eye_distance_mm mirrored min_eye_distance_px model",
    "firstpose:Camera": "width height fx fy cx cy distortion fisheye",
    "firstpose:Camera.from_fov": "width height fov_deg",
    "firstpose:Pose": "rotation translation_mm",
    "firstpose:Pose.relative_to": "centre",
    "firstpose:Stream.update": "frame timestamp_s",
    "firstpose:Stream.update_all": "frame timestamp_s",
    "firstpose.frame:grey_of": "",
    "firstpose.calibration:Board": "square_mm",
    "firstpose.calibration:calibrate": "",
    "firstpose.calibration:load_camera": "name size",
    "firstpose.calibration:save_camera": "",
    "firstpose.server.client:Client": "token",
    "firstpose.server.client:Client.listen": "name acquisitions_only",
    "firstpose.server.client:AsyncClient": "token",
    "firstpose.server.client:AsyncClient.pose": "",
    "firstpose.server.client:AsyncClient.stream": "",
    "firstpose.server.client:AsyncClient.listen": "name acquisitions_only",
}
POSE_MEMBERS = """
    rotation translation_mm matrix yaw_deg pitch_deg roll_deg angles_deg quaternion_xyzw rvec tvec opengl_matrix
    yaw pitch roll quaternion rotation_to_line_of_sight confidence error_mm covariance eyes_px box_px landmarks mesh_mm
    face_id
"""
CAMERA_OPTIONS = "camera camera-name camera-size fov eye-distance-mm mirrored min-eye-distance-px model"
BOARD_OPTIONS = "board square-mm charuco marker-mm dictionary"
COMMANDS = {
    "pose": f"sample json landmarks covariance draw force {CAMERA_OPTIONS}",
    "track": f"o format no-smooth max-faces fps opentrack force {CAMERA_OPTIONS}",
    "serve": f"host token allow-origin source opentrack max-streams workers tls-cert tls-key {CAMERA_OPTIONS}",
    "board": f"o paper force {BOARD_OPTIONS}",
    "calibrate": f"o format fisheye mirrored force {BOARD_OPTIONS}",
    "camera": "o format camera-name camera-size force",
    "annotate": f"mesh {CAMERA_OPTIONS}",
    "import": "force",
    "train": "o preset method adapt scratch mesh force",
    "evaluate": f"o held-out json force {CAMERA_OPTIONS}",
    "inspect": f"point stage force {CAMERA_OPTIONS}",
    "rebuild-model": "o force",
}
ROUTES = "/v1/pose /v1/calibration /v1/calibration/view /v1/camera /v1/calibration/board /v1/mesh"
METRICS = "frames_total faces_total dropped_frames_total stage_seconds streams listeners"
FACE_FIELDS = """
    rotation translation_mm quaternion_xyzw yaw_deg pitch_deg roll_deg confidence box_px eyes_px covariance
    landmarks_px axes_px
"""


@pytest.mark.parametrize("name", CALLABLES)
def test_the_callables_take_their_parameters(name):
    parameters = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert set(CALLABLES[name].split()) <= set(parameters)


@pytest.mark.parametrize("name", ["firstpose.calibration:CalibrationError", "firstpose.server.client:ServerError"])
def test_the_errors_are_value_errors(name):
    assert issubclass(pkgutil.resolve_name(name), ValueError)


def test_the_library(estimator, frame):
    pose = estimator.stream(smooth=True, max_faces=4).update(frame, 0.0)
    assert isinstance(pose, Pose)
    for member in POSE_MEMBERS.split():
        assert np.isfinite(getattr(pose, member)).all(), member
    assert pose.project(pose.mesh_mm).shape == (468, 2)
    assert pose.relative_to(pose.raw).translation_mm == pytest.approx(np.zeros(3), abs=1e-6)
    assert (pose.camera.source, pose.camera.rescaled) == ("calibrated", False)
    assert estimator.mean_mesh_mm.shape == (468, 3)

    guess = Pose.from_rvec_tvec(pose.rvec + 0.1, pose.tvec + 15)
    assert estimator.objective(frame, guess) > estimator.objective(frame, estimator.refine(frame, guess))
    with pytest.raises(ValueError, match="fx"):
        Camera(640, 480, 0, 0, 0, 0)


def test_photos_and_videos(frame, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.jpg"), frame)
    photo = read_photo(str(tmp_path / "photo.jpg"))
    decoded = photo.decode(colour=True)
    [pose] = photo.suit(PoseEstimator(), decoded).estimate_all(decoded)
    draw_pose(decoded, pose)
    assert not np.array_equal(decoded, photo.decode(colour=True))

    stream = PoseEstimator(CAMERA).stream(smooth=False)
    seen = []
    for number, timestamp_s, image in open_source(str(write_video(tmp_path / "a.avi", [frame] * 2))).frames:
        stream.update(image, timestamp_s)
        seen.append((number, stream.state))
    assert seen == [(0, "acquired"), (1, "tracking")]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_commands_take_their_options(name):
    parameters = typer.main.get_command(app).commands[name].params
    options = {flag.lstrip("-"): option for option in parameters for flag in option.opts + option.secondary_opts}
    assert set(COMMANDS[name].split()) <= set(options)
    if name == "serve":
        for option in COMMANDS[name].split():
            assert options[option].envvar == "FIRSTPOSE_" + option.upper().replace("-", "_")


def test_the_service(server, frame):
    with Client(server.url) as client:
        photo = client.pose(frame, fov_deg=70, landmarks=True, covariance=True)
        with client.stream(smooth=True, max_faces=1) as stream:
            result = stream.update(frame, timestamp_s=0.0, frame_id="first")
    assert set(FACE_FIELDS.split()) <= set(photo["faces"][0])
    assert {"width", "height", "fx", "fy", "cx", "cy", "fov_deg", "source", "rescaled"} <= set(photo["camera"])
    assert {"type", "frame", "dropped", "state", "timestamp_s", "id", "processing_ms", "camera"} <= set(result)
    assert {"id", "state", "raw"} <= set(result["faces"][0])

    with httpx2.Client(base_url=server.url, trust_env=False) as http:
        assert set(ROUTES.split()) <= set(http.get("/openapi.json").json()["paths"])
        assert {http.get(path).status_code for path in ("/", "/docs", "/healthz")} == {200}
        assert set(METRICS.split()) <= set(re.findall(r"# TYPE firstpose_(\w+)", http.get("/metrics").text))
        exported = re.findall(r"export (?:class|function|const) (\w+)", http.get("/page/firstpose.js").text)
        assert {"Firstpose", "threeMatrix"} <= set(exported)
