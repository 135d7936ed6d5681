import io
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CAMERA, assert_close

from firstpose import Pose, PoseEstimator
from firstpose._classic.fitter import Classic
from firstpose._model.file import SHIPPED_FILE, body_to_arrays, load_model, model_from_arrays, read_model
from firstpose.training.classic.learning import characteristic_directions, classic_to_arrays
from firstpose.training.classic.m5 import learn_m5, stacked

# Every array of format 1, besides the networks' layers.
FORMAT_1 = [
    "mesh_mm",
    "triangles",
    "points_mm",
    "patch_px",
    "cell_mm",
    "radius_mm",
    "thresholds",
    "blend_widths",
    "directions",
    "weights",
    "scales",
    "constants",
    "error_weights",
    "odds_weights",
    "covariance",
    "gates",
]


@pytest.fixture(scope="module")
def arrays():
    with np.load(SHIPPED_FILE) as loaded:
        return dict(loaded)


def test_the_shipped_file_is_small_and_loads_by_path(estimator, frame):
    assert len(SHIPPED_FILE.read_bytes()) <= 12_000_000
    pose = PoseEstimator(estimator.camera, model=str(SHIPPED_FILE)).estimate(frame)
    np.testing.assert_array_equal(pose.matrix, estimator.estimate(frame).matrix)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("format_version", lambda array: array + 1, "format is 3"),
        ("weights", lambda array: array[:, :, :-1], "scales"),
        ("weights", lambda array: array.astype(np.int16), "weights"),
        ("points_mm", lambda array: array * np.nan, "not finite"),
        ("points_mm", lambda array: array[1:], "thresholds"),
        ("patch_px", lambda array: array + 1, "multiples of 8"),
        ("triangles", lambda array: array + 1, "triangle"),
        ("mesh_mm", lambda array: array.astype(object), "Object arrays"),
        ("proposer_1_weights", lambda array: array[:, :, 1:], "layer 1"),
        ("proposer_0_stride", lambda array: array - 1, "strides"),
        ("eye_finder_0_padding", lambda array: array + 5, "layer 0"),
        ("modes_mm", lambda array: array[:, 1:], "modes_mm"),
        ("shape_weights", lambda array: array[1:], "shape_weights"),
        ("scale", lambda array: array * 0, "scale"),
        ("gates", None, "no array 'gates'"),
    ],
)
def test_a_spoiled_array_is_refused(arrays, name, spoil, cause):
    spoiled = {key: spoil(array) if key == name else array for key, array in arrays.items() if spoil or key != name}
    np.savez(file := io.BytesIO(), **spoiled)
    with pytest.raises(ValueError, match=cause):
        load_model(file)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-999], lambda data: data[:9999] + data[9999:].swapcase()]
)
def test_a_damaged_file_is_refused(damage):
    with pytest.raises(ValueError, match="not a usable firstpose model"):
        load_model(io.BytesIO(damage(SHIPPED_FILE.read_bytes())))


def test_a_format_1_file_still_gives_its_pose_and_its_rigid_mesh(arrays, estimator, frame):
    old = {name: array for name, array in arrays.items() if name in FORMAT_1 or name.startswith(("proposer", "eye_"))}
    np.savez(file := io.BytesIO(), format_version=1, **old)
    pose, today = PoseEstimator(CAMERA, model=load_model(file)).estimate(frame), estimator.estimate(frame)
    assert_close(pose, today.rotation, today.translation_mm, 2, 0.02)
    np.testing.assert_array_equal(pose.mesh_mm, arrays["mesh_mm"])


@cache
def small_model(method):
    arrays = read_model(str(SHIPPED_FILE))[1]
    if method == "classic":
        rng, shipped = np.random.default_rng(0), model_from_arrays(arrays)
        features, points_mm = rng.normal(0, 20, (200, 450)).astype(np.float32), shipped.fitter.trees.points_mm[:6]
        trees = stacked([learn_m5(features, np.abs(features[:, 449] + features[:, 0]))] * 18)
        classic = Classic(points_mm, characteristic_directions(points_mm), np.array([10.0]), trees)
        own = classic_to_arrays(classic) | shipped.judge._asdict() | {"gates": np.full(4, -99.0)}
        arrays = body_to_arrays(shipped.body._replace(is_face=False)) | own
    assert model_from_arrays(arrays)
    return arrays


@pytest.mark.parametrize("method", ["cascade", "classic"])
@given(st.data())
def test_a_hostile_model_is_refused_or_harmless(frame, method, data):
    """Spoils one array of a model. With NUMBA_BOUNDSCHECK=1, as in CI, a read out of bounds would raise."""
    arrays = small_model(method)
    name = data.draw(st.sampled_from(sorted(arrays)))
    array, rng = arrays[name].copy(), np.random.default_rng(data.draw(st.integers(0, 99)))
    if array.ndim and data.draw(st.integers(0, 3)) == 0:
        array = np.delete(array, 0, rng.integers(array.ndim))
    else:
        value = np.array(data.draw(st.sampled_from([0, 1, -1, 2, 256, 449, -1e9, 1e18, 1e-30]))).astype(array.dtype)
        array = np.where(rng.random(array.shape) < data.draw(st.sampled_from([0.02, 1])), value, array)
    try:
        estimator = PoseEstimator(CAMERA, model=model_from_arrays(arrays | {name: array}))
    except (ValueError, KeyError):
        return
    guess = Pose(np.eye(3), (0, 0, 600))
    assert estimator.objective(frame, guess) >= 0
    if pose := estimator.refine(frame, guess):
        assert np.isfinite(pose.matrix).all()
        assert pose.landmarks.shape == (468, 2)
