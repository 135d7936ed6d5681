"""The example node, started by the guide's command, between real rclpy peers. `scripts/ros` runs this."""

import json
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from documents import ROOT, commands_in
from scipy.spatial.transform import Rotation
from support import CAMERA, room, scene, turned_view

from firstpose import Camera

ROS_PYTHON = os.environ.get("FIRSTPOSE_ROS_PYTHON")
pytestmark = pytest.mark.skipif(not ROS_PYTHON, reason="needs a Python with ROS 2: run scripts/ros")

# DDS finds its peers by multicast, so it gets a network of its own.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up multicast on && exec "$@"', "sh"]
WIDE = Camera(640, 480, 450, 450, 300, 250, (-0.25, 0.08, 0, 0, 0))


def info_of(camera, rectified=CAMERA):
    projection = np.column_stack([rectified.matrix, np.zeros(3)])
    return {
        "width": camera.width,
        "height": camera.height,
        "distortion_model": "plumb_bob",
        "d": list(camera.distortion),
        "k": camera.matrix.ravel().tolist(),
        "p": projection.ravel().tolist(),
    }


def shot(frame, info, expects_pose=True, encoding="rgb8"):
    height, width = frame.shape[:2]
    image = {"width": width, "height": height, "step": 3 * width, "encoding": encoding}
    return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), {"image": image, "info": info, "expects_pose": expects_pose}


def play(folder, shots, image_topic="/camera/image_raw", options=()):
    plan = {"image_topic": image_topic, "shots": []}
    for index, (pixels, description) in enumerate(shots):
        pixels.tofile(folder / f"{index}.raw")
        plan["shots"].append(description | {"file": str(folder / f"{index}.raw")})
    (folder / "plan.json").write_text(json.dumps(plan), encoding="utf-8")

    [documented] = [words for words in commands_in("docs/guides/robots.md", "python3") if "--ros-args" in words]
    node = [word.replace("/camera/image_raw", image_topic) for word in documented]
    driver = [ROS_PYTHON, Path(__file__).with_name("camera_driver.py"), folder / "plan.json"]
    output = subprocess.check_output([*ISOLATED, *driver, ROS_PYTHON, *node, *options], cwd=ROOT, timeout=400)
    played = json.loads(output)
    assert played["status"] == 0
    assert "Traceback" not in played["log"]
    return played["answers"], played["log"]


def assert_is_the_face(received, pose):
    forward, left, up = Rotation.from_quat(received["orientation"]).as_matrix().T
    assert received["frame"] == "camera_optical_frame"
    assert received["position"] == pytest.approx(pose.translation_mm / 1000, abs=0.025)
    assert forward == pytest.approx(-pose.rotation[:, 2], abs=0.08)
    assert left == pytest.approx(pose.rotation[:, 0], abs=0.08)
    assert up == pytest.approx(-pose.rotation[:, 1], abs=0.08)


def test_a_camera_s_images_become_poses_and_frames(estimator, tmp_path):
    frame = scene((420, 200, 1.4, 15))
    pose = estimator.estimate(frame)
    shots = [
        shot(frame, None, expects_pose=False),
        shot(frame, info_of(CAMERA), expects_pose=False, encoding="32FC1"),
        shot(frame, info_of(CAMERA)),
        shot(turned_view(frame, WIDE, np.eye(3)), info_of(WIDE)),
        shot(room(), info_of(WIDE), expects_pose=False),
    ]
    (early, unreadable, plain, wide, empty), log = play(tmp_path, shots)

    assert early == unreadable == empty == {"pose": None, "tf": None}
    assert "waiting for a usable CameraInfo on /camera/camera_info" in log
    assert "'32FC1'" in log

    assert_is_the_face(plain["pose"], pose)
    assert_is_the_face(plain["tf"]["face_0"], pose)
    deviations = np.sqrt(np.reshape(plain["pose"]["covariance"], (6, 6)).diagonal())
    assert deviations == pytest.approx(np.sqrt(pose.covariance.diagonal()) / (1000, 1000, 1000, 1, 1, 1), rel=0.5)

    gaze = plain["tf"]["gaze_0"]
    right, down, ahead = Rotation.from_quat(gaze["orientation"]).as_matrix().T
    assert gaze["frame"] == "face_0"
    assert np.allclose([right, down, ahead], [(0, -1, 0), (0, 0, -1), (1, 0, 0)])

    assert set(wide["tf"]) == {"face_1", "gaze_1"}, "a new lens must not reuse a name"
    assert_is_the_face(wide["pose"], pose)


def test_rectified_images_of_two_people(estimator, tmp_path):
    frame = scene((160, 220, 1.3), (480, 240, 1.0))
    shots = [shot(frame, info_of(WIDE, rectified=CAMERA))]
    [answer], _ = play(tmp_path, shots, "/camera/image_rect_color", ["-p", "max_faces:=2"])

    near, far = estimator.estimate_all(frame)
    assert_is_the_face(answer["pose"], near)
    assert_is_the_face(answer["tf"]["face_0"], near)
    assert_is_the_face(answer["tf"]["face_1"], far)
