import io
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from camera_files import ROS
from hypothesis import given
from hypothesis import strategies as st

from firstpose import Camera, InputError
from firstpose.calibration import load_camera, save_camera
from firstpose.calibration.files.reading import parse_camera
from firstpose.media.exports.results import camera_used

CAMERA = Camera(640, 480, 520.5, 521.25, 318, 242.5, (-0.2, 0.1, 1e-05, -0.002, 0.0))
SAVED = Path(__file__).with_name("saved")
INI = """\
# oST version 5.0 parameters
[image]
width
640
height
480
[narrow_stereo/left]
camera matrix
520.5 0 318
0 521.25 242.5
0 0 1
distortion
-0.2 0.1 1e-05 -0.002 0
"""
KALIBR = """\
%YAML:1.0 # as OpenCV wants it
cam0:
  camera_model: pinhole
  intrinsics: [520.5, 521.25, 318, 242.5]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.1, 1e-05, -0.002, 0]
  resolution: [640, 480]
"""
JSON = json.dumps(camera_used(CAMERA), indent="\t")


@pytest.mark.parametrize("text", [ROS, INI, KALIBR, JSON], ids=["ros", "ini", "kalibr", "json"])
@pytest.mark.parametrize(
    "resave",
    [
        str.encode,
        lambda text: f"```yaml\n{text}\n```\n".encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(": ", ":\u00a0").replace("{\n", "{\n  // a comment\n").encode(),
        lambda text: ("\n\n" + text.replace("  ", "\t").replace("\n", "  \n")).encode(),
    ],
)
def test_each_format_however_it_was_saved(text, resave):
    assert parse_camera(resave(text)) == CAMERA


@pytest.mark.parametrize("name", ["a.yaml", "opencv.yml", "größe.xml", "a.json"])
@pytest.mark.parametrize(
    "camera",
    [
        CAMERA,
        replace(CAMERA, distortion=(0.1, 0.2, 0.3, 0.4), fisheye=True),
        replace(CAMERA, distortion=np.arange(8) / 7),
    ],
)
def test_saving_and_loading_loses_nothing(tmp_path, name, camera):
    save_camera(camera, tmp_path / name, "opencv" if name.startswith("opencv") else None)
    assert load_camera(tmp_path / name) == camera


@pytest.mark.parametrize("name", ["a.yaml", "a.xml", "a.json"])
@pytest.mark.parametrize("source", ["assumed", "fov", "exif"])
def test_a_camera_that_was_never_calibrated_does_not_come_back_calibrated(tmp_path, name, source):
    camera = replace(CAMERA, source=source, rescaled=True)
    assert parse_camera(json.dumps({"faces": [], "camera": camera_used(camera)}).encode()) == camera
    save_camera(camera, tmp_path / name)
    assert load_camera(tmp_path / name) == camera


@pytest.mark.parametrize(
    "name",
    [
        *("plain.ros.yaml", "plain.opencv.yaml", "rational.ros.yaml", "rational.opencv.json"),
        *("fisheye.ros.yaml", "fisheye.opencv.xml", "fisheye.printed.json"),
    ],
)
def test_files_that_earlier_releases_saved_open_whole(name):
    """Release 0.2.0 (d025543) wrote these, with the writer of ad4f456 unchanged. Never write them again."""
    expected = {
        "plain": CAMERA,
        "rational": replace(CAMERA, distortion=(0.1, 0.2, 0.003, 0.004, 0.5, 0.6, 0.7, 0.8)),
        "fisheye": replace(CAMERA, distortion=(0.1, 0.2, 0.3, 0.4), fisheye=True),
    }
    assert load_camera(SAVED / name) == expected[name.partition(".")[0]]


def test_our_files_are_what_ros_and_opencv_expect(tmp_path):
    save_camera(CAMERA, tmp_path / "ros.yaml")
    assert (tmp_path / "ros.yaml").read_text() == ROS
    save_camera(CAMERA, tmp_path / "cv.yaml", "opencv")
    storage = cv2.FileStorage(str(tmp_path / "cv.yaml"), cv2.FILE_STORAGE_READ)
    np.testing.assert_array_equal(storage.getNode("camera_matrix").mat(), CAMERA.matrix)


def test_a_file_is_never_overwritten_unasked(tmp_path):
    (path := tmp_path / "camera.yaml").write_text("precious")
    with pytest.raises(FileExistsError, match="--force"):
        save_camera(CAMERA, path)
    assert path.read_text() == "precious"
    save_camera(CAMERA, path, overwrite=True)
    assert [*tmp_path.iterdir()] == [path] and load_camera(path) == CAMERA


def test_the_tutorials_npz_needs_its_size():
    ragged = np.array([[1], [2, 3]], object)
    np.savez(
        file := io.BytesIO(), mtx=CAMERA.matrix, dist=[CAMERA.distortion], rvecs=np.zeros((99, 3, 1)), extra=ragged
    )
    assert parse_camera(file.getvalue(), size=(640, 480)) == CAMERA
    with pytest.raises(InputError, match="image size is missing"):
        parse_camera(file.getvalue())
    with pytest.raises(InputError, match="check the size"):
        parse_camera(file.getvalue(), size=(1280, 960))


def test_a_file_with_several_cameras_asks_which():
    chain = (
        KALIBR + KALIBR.partition("\n")[2].replace("cam0", "cam1").replace("radtan", "equidistant").replace(", 0]", "]")
    ).encode()
    with pytest.raises(InputError, match="choose one of cam0, cam1"):
        parse_camera(chain)
    assert parse_camera(chain, "cam0") == CAMERA
    assert parse_camera(chain, "cam1").fisheye


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (ROS[:120], "damaged"),
        (ROS.replace("  rows", "\trows", 1), "spaces, not tabs"),
        (ROS.replace("image_height: 480", ""), "image size is missing"),
        (ROS.replace("520.5", "0").replace("521.25", "0"), "focal length is zero"),
        (ROS.replace("plumb_bob", "double_sphere"), "lens model 'doublesphere' is not supported"),
        (KALIBR.replace("pinhole", "omni"), "camera model 'omni'"),
        (ROS.replace("520.5", "520,5"), "decimals need a point"),
        (INI.replace("520.5", "520,5"), "'520,5', which is not a number"),
        (ROS.replace("318.0, 0.0, 521.25, 242.5, 0.0, 0.0", "0, 0, 521.25, 0, 318, 242.5"), "transposed"),
        (ROS.replace("distortion_coefficients", "distorsion"), "distorsion' may be distortion"),
        (ROS + "image_width: 1280", "given twice"),
        (ROS + "roi: {x_offset: 40}", "cropped"),
        (ROS.replace("-0.2", "nan"), "not finite"),
    ],
)
def test_a_fault_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_camera(text.encode())


@given(
    st.sampled_from([ROS, INI, KALIBR, JSON]),
    st.integers(0, 400),
    st.integers(0, 30),
    st.text("[]{}:,-&*!<>\n 0a'", max_size=6),
)
def test_an_edited_file_gives_a_camera_or_an_input_error(text, start, length, inserted):
    with suppress(InputError):
        assert parse_camera((text[:start] + inserted + text[start + length :]).encode()).fx > 0


@pytest.mark.parametrize(
    ("file", "options", "fx", "first_coefficient"),
    [
        ("files/kalibr-euroc.yaml", {"name": "cam1"}, 457.587, -0.28368),
        ("files/kalibr-fisheye.yaml", {"name": "cam0"}, 190.978, 0.00348),
        ("files/opencv-stereo.yml", {"name": "2", "size": (640, 480)}, 534.803, -0.16916),
        ("files/ros-calib5.ini", {}, 369.345, 0.18954),
        ("files/ros-style-short.yaml", {}, 640, 0),
        ("files/ros-usb-cam.yaml", {}, 438.783, -0.36198),
        ("chessboard/left_intrinsics.yml", {}, 535.916, -0.26637),
        ("charuco/tutorial_camera_charuco.yml", {}, 452.511, 0.12137),
    ],
)
def test_files_from_the_wild(data, file, options, fx, first_coefficient):
    camera = load_camera(data / "calibration" / file, **options)
    assert (camera.fx, camera.distortion[0]) == pytest.approx((fx, first_coefficient), abs=1e-3)
    assert camera.fisheye == ("fisheye" in file)
