"""The example node's conversions, which need no ROS."""

import runpy
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from documents import ROOT
from scipy.spatial.transform import Rotation

from firstpose import Camera, InputError, Pose

conversions = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/ros/conversions.py")))

BLUE, GREEN, RED = 30, 120, 240
GREY = round(0.114 * BLUE + 0.587 * GREEN + 0.299 * RED)
# The smallest tile of each encoding for one flat colour, as rows of bytes two pixels wide.
TILES = {
    "mono8": [[GREY] * 2],
    "8UC1": [[GREY] * 2],
    "bgr8": [[BLUE, GREEN, RED] * 2],
    "8UC3": [[BLUE, GREEN, RED] * 2],
    "rgb8": [[RED, GREEN, BLUE] * 2],
    "bgra8": [[BLUE, GREEN, RED, 255] * 2],
    "rgba8": [[RED, GREEN, BLUE, 255] * 2],
    "uyvy": [[60, GREY, 200, GREY]],
    "yuv422": [[60, GREY, 200, GREY]],
    "yuyv": [[GREY, 60, GREY, 200]],
    "yuv422_yuy2": [[GREY, 60, GREY, 200]],
    "bayer_rggb8": [[RED, GREEN], [GREEN, BLUE]],
    "bayer_bggr8": [[BLUE, GREEN], [GREEN, RED]],
    "bayer_gbrg8": [[GREEN, BLUE], [RED, GREEN]],
    "bayer_grbg8": [[GREEN, RED], [BLUE, GREEN]],
}


def image_message(encoding, padding=0):
    tile = np.array(TILES[encoding], np.uint8)
    rows = np.pad(np.tile(tile, (6 // len(tile), 4)), ((0, 0), (0, padding)))
    return SimpleNamespace(encoding=encoding, width=8, height=6, step=rows.shape[1], data=rows.tobytes())


def info_message(**changes):
    fields = {
        "width": 1280,
        "height": 960,
        "distortion_model": "plumb_bob",
        "d": [-0.2, 0.05, 0.001, 0.002, 0],
        "k": [900, 0, 650, 0, 910, 470, 0, 0, 1],
        "p": [800, 0, 640, 0, 0, 810, 480, 0, 0, 0, 1, 0],
        "binning_x": 0,
        "binning_y": 0,
        "roi": SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    }
    return SimpleNamespace(**fields | changes)


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("encoding", conversions.ENCODINGS)
def test_each_encoding_gives_the_same_grey(encoding, padding):
    frame = conversions.frame_from_image(image_message(encoding, padding))
    assert frame == pytest.approx(np.full((6, 8), GREY), abs=1)


@pytest.mark.parametrize("change", [{"data": b""}, {"step": 8}, {"width": 9}, {"width": 0}, {"height": 0, "data": b""}])
def test_an_image_that_contradicts_itself_is_refused(change):
    with pytest.raises(InputError, match="are not a"):
        conversions.frame_from_image(SimpleNamespace(**vars(image_message("bgr8")) | change))


def test_a_region_and_binning_move_the_pixels_as_the_driver_does():
    info = info_message(binning_x=2, binning_y=4, roi=SimpleNamespace(x_offset=200, y_offset=80, width=800, height=640))
    point_mm = np.array([[90.0, -40, 600]])
    matrix = np.reshape(info.k, (3, 3)).astype(float)
    on_sensor = cv2.projectPoints(point_mm, np.zeros(3), np.zeros(3), matrix, np.array(info.d))[0].ravel()

    camera = conversions.camera_from_info(info, rectified=False)
    assert (camera.width, camera.height) == (400, 160)
    assert camera.project(point_mm)[0] == pytest.approx((on_sensor - (200, 80) + 0.5) / (2, 4) - 0.5)


def test_each_kind_of_camera():
    assert conversions.camera_from_info(info_message(), rectified=True) == Camera(1280, 960, 800, 810, 640, 480)
    assert conversions.camera_from_info(info_message(k=[0] * 9), rectified=False) is None
    assert conversions.camera_from_info(info_message(distortion_model="equidistant", d=[0.1, 0, 0, 0]), False).fisheye
    with pytest.raises(InputError, match="'omni'"):
        conversions.camera_from_info(info_message(distortion_model="omni"), rectified=False)


def test_a_face_that_looks_at_the_camera_has_x_towards_it_and_z_up():
    pose = Pose.from_angles(0, 0, 0, (100, -50, 600))
    forward, left, up = Rotation.from_quat(conversions.orientation_xyzw(pose)).as_matrix().T
    assert conversions.position_m(pose) == pytest.approx([0.1, -0.05, 0.6])
    assert np.allclose([forward, left, up], [(0, 0, -1), (1, 0, 0), (0, -1, 0)])


def test_the_covariance_is_that_of_the_published_poses():
    rng = np.random.default_rng(0)
    pose = Pose.from_angles(40, -20, 10, (100, -50, 600))
    errors = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) * (3, 3, 10, 0.01, 0.02, 0.01)
    centre = Rotation.from_quat(conversions.orientation_xyzw(pose))

    published = []
    for error in errors:
        noisy = Pose(Rotation.from_rotvec(error[3:]).as_matrix() @ pose.rotation, pose.translation_mm + error[:3])
        about_fixed_axes = (Rotation.from_quat(conversions.orientation_xyzw(noisy)) * centre.inv()).as_rotvec()
        published.append([*conversions.position_m(noisy), *about_fixed_axes])
    assert conversions.covariance_si(np.cov(errors.T)) == pytest.approx(np.cov(np.transpose(published)).ravel())
