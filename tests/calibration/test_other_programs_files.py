"""Camera files as other programs write them, and as people type them."""

import io
import json
import pickle
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from camera_files import ROS
from hypothesis import given, settings
from hypothesis import strategies as st

from firstpose import Camera, InputError
from firstpose.calibration import CameraFileError, load_camera
from firstpose.calibration.files.reading import parse_camera

TERMS = [-0.28, 0.08, 0.001, -0.002, 0.0]
FOUR = [-0.014, 0.021, -0.013, 0.0025]
CAMERA = Camera(640, 480, 610, 611, 322, 238, TERMS)
PERFECT = replace(CAMERA, distortion=())
FISHEYE = replace(CAMERA, distortion=FOUR, fisheye=True)
SIZE = {"width": 640, "height": 480}
SEPARATE = SIZE | {"fx": 610, "fy": 611, "cx": 322, "cy": 238}
REALSENSE = SIZE | {"fx": 610, "fy": 611, "ppx": 322, "ppy": 238}
MATRIX = CAMERA.matrix.tolist()
OPEN3D = SIZE | {"intrinsic_matrix": CAMERA.matrix.T.ravel().tolist()}
BY_NAME = {"k1": -0.28, "k2": 0.08, "p1": 0.001, "p2": -0.002}
FOUR_BY_NAME = dict(zip(["k1", "k2", "k3", "k4"], FOUR, strict=True))


def as_file(content):
    if isinstance(content, dict):
        return json.dumps(content, indent=2).encode()
    return content.encode() if isinstance(content, str) else content


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def orb_slam(lens, terms, prefix="Camera"):
    own = {"fx": 610, "fy": 611, "cx": 322, "cy": 238} | terms
    lines = [f'Camera.type: "{lens}"', "Camera.width: 640", "Camera.height: 480", "ORBextractor.nLevels: 8"]
    return "\n".join(["%YAML:1.0", *lines, *(f"{prefix}.{key}: {value}" for key, value in own.items())])


@pytest.mark.parametrize(
    ("content", "camera"),
    [
        (SEPARATE | {"model": "distortion.brown_conrady", "coeffs": TERMS}, CAMERA),
        (REALSENSE | {"model": "RS2_DISTORTION_MODIFIED_BROWN_CONRADY", "coeffs": TERMS}, CAMERA),
        (REALSENSE | {"model": "Kannala Brandt4", "coeffs": [*FOUR, 0]}, FISHEYE),
        (REALSENSE | {"model": 5, "coeffs": [*FOUR, 0]}, FISHEYE),
        (OPEN3D, PERFECT),
        ({"class_name": "PinholeCameraParameters", "extrinsic": [0.5] * 16, "intrinsic": OPEN3D}, PERFECT),
        (orb_slam("PinHole", BY_NAME), CAMERA),
        (orb_slam("PinHole", BY_NAME, "Camera1"), CAMERA),
        (orb_slam("KannalaBrandt8", FOUR_BY_NAME, "Camera1"), FISHEYE),
        ("# cameras\n1 OPENCV 640 480 610 611 322.5 238.5 -0.28 0.08 0.001 -0.002", CAMERA),
        ("7 OPENCV_FISHEYE 640 480 610 611 322.5 238.5 -0.014 0.021 -0.013 0.0025", FISHEYE),
        ("1 SIMPLE_RADIAL 640 480 610 322.5 238.5 -0.1", replace(CAMERA, fy=610, distortion=(-0.1, 0, 0, 0, 0))),
        (npz(camera_matrix=MATRIX, dist_coefs=[TERMS], image_shape=(480, 640, 3)), CAMERA),
        (npz(DIM=(640, 480), K=MATRIX, D=np.reshape(FOUR, (4, 1)), model="fisheye"), FISHEYE),
        ({"cameraMatrix": MATRIX, "distCoefs": [TERMS], "imageSize": "640x480", "model": "C920"}, CAMERA),
        ({"intrinsics": SEPARATE, "distortion": BY_NAME}, CAMERA),
        ({"K": MATRIX, "D": TERMS, "cols": 9, "rows": 6, "image_size": [640, 480], "note": "\N{CAMERA}"}, CAMERA),
        ({"K": MATRIX, "D": TERMS, "w": 640, "h": 480}, CAMERA),
        ({"K": MATRIX, "resolution": SIZE, "distortion": {"type": "equidistant", "coefficients": FOUR}}, FISHEYE),
        (SIZE | {"focal_length": [610, 611], "principal_point": [322, 238], "dist_params": TERMS}, CAMERA),
        (SEPARATE | BY_NAME | {"k3": 0}, CAMERA),
        (SEPARATE | {"depth_scale": 0.001, "translation": [0.1, 0.2, 0.3]}, PERFECT),
        ({"mtx": str(CAMERA.matrix), "dist": "-0.28, 0.08, 0.001, -0.002, 0"} | SIZE, CAMERA),
        (f"base: &size {SIZE}\ncam: {{<<: *size, K: {MATRIX}, D: {TERMS}}}", CAMERA),
    ],
)
def test_each_program_and_spelling(content, camera):
    assert parse_camera(as_file(content)) == camera


@pytest.mark.parametrize(
    "content",
    [npz(DIM=(640, 480), K=MATRIX, D=FOUR), SEPARATE | {"camera_model": "pinhole", "D": FOUR}, SEPARATE | FOUR_BY_NAME],
)
def test_four_unnamed_terms_ask_for_the_lens_model(content, tmp_path):
    path = tmp_path / "camera"
    path.write_bytes(as_file(content))
    with pytest.raises(CameraFileError, match="choose the lens model with --camera-lens") as refusal:
        load_camera(path)
    assert (refusal.value.needs, refusal.value.choices) == ("lens", ["pinhole", "fisheye"])
    assert load_camera(path, lens="fisheye") == FISHEYE
    assert not load_camera(path, lens="pinhole").fisheye


def test_a_choice_cannot_overrule_the_file():
    with pytest.raises(InputError, match="is pinhole, not fisheye"):
        parse_camera(ROS.encode(), lens="fisheye")


def test_stereo_pairs_in_one_mapping():
    file = as_file(SIZE | {"left_K": MATRIX, "left_D": TERMS, "right_K": MATRIX, "right_D": [0] * 5})
    assert parse_camera(file, "left") == CAMERA
    assert not any(parse_camera(file, "right").distortion)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SEPARATE | {"verzeichnung": TERMS}, "'verzeichnung' may be distortion"),
        (SEPARATE | {"radial": [-0.28, 0.08], "tangential": [0.001, 0]}, "'radial' may be distortion"),
        (SEPARATE | {"kappa": -0.1}, "'kappa' may be distortion"),
        (SEPARATE | {"optics": {"k1": -0.28}}, "'optics' may be distortion"),
        (SEPARATE | {"distortion": {"k1": -0.28, "t1": 0.002}}, "'t1' may be distortion"),
        ({"intrinsics": SEPARATE, "lens_warp": TERMS}, "'lens_warp' may be distortion"),
        (SEPARATE | {"D": TERMS[:4], "k3": 0.2}, "both as a list and term by term"),
        (SEPARATE | {"D": TERMS, "dist_coeffs": [0] * 5}, "distortion twice"),
        (SEPARATE | {"D": [0, 28, 0, 8]}, "decimals need a point"),
        (SIZE | {"K": MATRIX}, "distortion_coefficients are missing"),
        (SIZE | {"K": MATRIX, "D": FOUR, "xi": 1.2}, "omnidirectional"),
        (REALSENSE | {"model": "distortion.ftheta", "coeffs": TERMS}, "'ftheta' is not supported"),
        ("1 FOV 640 480 610 611 322 238 0.9", "'fov' is not supported"),
        ("1 OPENCV 640 480 610 611 322 238 -0.28", "takes 8 numbers"),
        (ROS + "roi: {x_offset: 0, y_offset: 0, width: 320, height: 240}", "cropped"),
        (SEPARATE | {"cx": 700}, "outside"),
        (SEPARATE | {"cx": 638, "cy": 360}, "on the edge"),  # a matrix for 1280x720
        ({"K": MATRIX, "D": TERMS, "image_size": [480, 640]}, "width first"),
        (SIZE | {"IntrinsicMatrix": CAMERA.matrix.T.tolist(), "D": TERMS}, "MATLAB"),
        ({"K": MATRIX, "RadialDistortion": TERMS[:2], "ImageSize": [480, 640]}, "MATLAB"),
        (b"MATLAB 5.0 MAT-file, Platform: GLNXA64" + bytes(100), "MATLAB file"),
        *((pickle.dumps({"mtx": CAMERA.matrix}, protocol), "pickle.*savez") for protocol in range(6)),
        (pickle.dumps((CAMERA.matrix, TERMS), 0), "pickle.*savez"),
        (npz(calibration=np.array({"mtx": MATRIX}, object)), "pickle.*savez"),
        ("mtx: !!python/object/apply:numpy.core.multiarray._reconstruct {}", "pickled"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "picture"),
        (bytes(range(256)), "binary"),
        ("a: [1,\nb: }", r"^it is damaged near line 2, or is not a camera file$"),
        ("<a>\n<b></a>", r"^it is damaged near line 2, or is not a camera file$"),
    ],
)
def test_what_cannot_be_read_rightly_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        parse_camera(as_file(content))


@pytest.mark.parametrize("roi", ["{width: 0, height: 0, x_offset: 0}", "{width: 640, height: 480, do_rectify: false}"])
def test_a_roi_of_the_whole_image_is_no_crop(roi):
    assert parse_camera(f"{ROS}roi: {roi}".encode()) == parse_camera(ROS.encode())


KEYS = [
    *SEPARATE,
    *BY_NAME,
    "K",
    "D",
    "K1",
    "ppx",
    "intrinsics",
    "intrinsic_matrix",
    "distortion",
    "data",
    "rows",
    "cols",
]
KEYS += ["model", "fisheye", "roi", "size", "shape", "source", "camera_name", "Camera.fx", "focal_length", "left"]
VALUES = st.recursive(
    st.sampled_from([0, 1, -1, 640, 0.1, 1e308, "", "fisheye", "1 2", None, True, MATRIX, TERMS, FOUR, SEPARATE]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200)
@given(
    st.sampled_from([{}, SEPARATE, OPEN3D, SIZE | {"K": MATRIX, "D": TERMS}]),
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3),
)
def test_any_value_under_any_key_gives_a_camera_or_an_input_error(fields, changes):
    with suppress(InputError):
        assert parse_camera(as_file(fields | changes)).fx > 0
