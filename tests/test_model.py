import io
from importlib.resources import files

import numpy as np
import pytest

from firstpose import PoseEstimator
from firstpose.model import load_model

SHIPPED = files("firstpose.models") / "face.npz"


@pytest.fixture(scope="module")
def arrays():
    with np.load(SHIPPED) as loaded:
        return dict(loaded)


def test_the_shipped_file_is_small_and_loads_by_path(estimator, frame):
    assert len(SHIPPED.read_bytes()) <= 12_000_000
    pose = PoseEstimator(estimator.camera, model=str(SHIPPED)).estimate(frame)
    np.testing.assert_array_equal(pose.matrix, estimator.estimate(frame).matrix)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("format_version", lambda array: array + 1, "format is 2"),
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
        load_model(io.BytesIO(damage(SHIPPED.read_bytes())))
