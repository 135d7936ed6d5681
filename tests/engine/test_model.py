import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import CAMERA

from firstpose import InputError, Pose, PoseEstimator
from firstpose._classic.fitter import Classic
from firstpose._model.file import SHIPPED_FILE, load_model, model_bytes, shipped_model
from firstpose._model.layout import arrays_of, model_of
from firstpose._model.model import Model
from firstpose.training.classic.learning import characteristic_directions
from firstpose.training.classic.m5 import learn_m5, stacked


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
        ("format_version", lambda array: array * 0 + 5, "format is 5"),
        ("weights", lambda array: array[:, :, :-1], "scales"),
        ("weights", lambda array: array.astype(np.int16), "weights"),
        ("points_mm", lambda array: array * np.nan, "not finite"),
        ("points_mm", lambda array: array[1:], "a tree for each point"),
        ("patch_px", lambda array: array + 1, "multiples of 8"),
        ("triangles", lambda array: array + 1, "triangle"),
        ("mesh_mm", lambda array: array.astype(object), "Object arrays"),
        ("proposer_1_weights", lambda array: array[:, :, 1:], "layer 1"),
        ("proposer_0_stride", lambda array: array - 1, "strides"),
        ("eye_finder_0_padding", lambda array: array + 5, "layer 0"),
        ("modes_mm", lambda array: array[:, 1:], "modes_mm"),
        ("shape_weights", lambda array: array[1:], "shape_weights"),
        ("scale", lambda array: array * 0, "scale"),
        ("split_kinds", lambda array: array + 1, "splits on something unknown"),
        ("split_kinds", lambda array: array[::-1], "no direction"),
        ("context_weights", lambda array: array[:, 8:], "context network"),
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


def test_a_model_comes_back_from_its_file_as_it_was():
    model = replace(shipped_model(), notes={"held out": ("caf\udce9.jpg", "b.png")})
    again = load_model(io.BytesIO(model_bytes(model)))
    assert again.notes == model.notes
    np.testing.assert_equal(again.localiser, model.localiser)
    np.testing.assert_equal(arrays_of(again), arrays_of(model))


@cache
def arrays_for(method):
    shipped = shipped_model()
    if method == "cascade":
        return arrays_of(shipped)
    features = np.random.default_rng(0).normal(0, 20, (200, 450)).astype(np.float32)
    points_mm = shipped.fitter.trees.points_mm[:6]
    trees = stacked([learn_m5(features, np.abs(features[:, 449] + features[:, 0]))] * 18)
    classic = Classic(points_mm, characteristic_directions(points_mm), np.array([10.0]), trees)
    trusting = shipped.judge._replace(gates=np.full_like(shipped.judge.gates, -99.0))
    return arrays_of(Model(shipped.body._replace(is_face=False), None, classic, None, trusting))


def spoiled(rng, array):
    if array.ndim and rng.random() < 0.25:
        return np.delete(array, 0, rng.integers(array.ndim))
    value = np.array(rng.choice([0, 1, -1, 2, 256, 449, -1e9, 1e18, 1e-30])).astype(array.dtype)
    return np.where(rng.random(array.shape, np.float32) < rng.choice([0.02, 1]), value, array)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # absurd values overflow, which is their purpose
@pytest.mark.parametrize("method", ["cascade", "classic"])
def test_a_model_with_one_spoiled_array_is_refused_or_harmless(frame, method):
    """With NUMBA_BOUNDSCHECK=1, as in CI, a read out of bounds would raise."""
    arrays, rng, guess = arrays_for(method), np.random.default_rng(0), Pose(np.eye(3), (0, 0, 600))
    outcomes = {"refused": 0, "ran": 0}
    for name in np.resize(sorted(arrays), max(60, len(arrays))):
        try:
            model = model_of(arrays | {name: spoiled(rng, arrays[name])})
        except (InputError, KeyError):  # a missing array, which `load_model` names
            outcomes["refused"] += 1
            continue
        outcomes["ran"] += 1
        estimator = PoseEstimator(CAMERA, model=model)
        assert estimator.objective(frame, guess) >= 0
        if pose := estimator.refine(frame, guess):
            assert np.isfinite(pose.matrix).all()
            assert pose.landmarks.shape == (468, 2)
    assert min(outcomes.values()) >= 10, outcomes
