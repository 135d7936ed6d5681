"""A damaged kernel cache compiles again."""

import subprocess
import sys
from types import ModuleType

import pytest
from numba.core import config

SOURCE = """
from firstpose._compiling.jit import kernel

@kernel
def doubled(x):
    return 2 * x
"""


def flip_a_late_byte(content):
    at = len(content) * 3 // 4
    return content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-50], lambda content: bytes(len(content)), flip_a_late_byte],
)
def test_a_damaged_file_is_compiled_and_saved_again(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setattr(config, "CACHE_DIR", "")
    source = tmp_path / "doubling.py"
    source.write_text(SOURCE, encoding="utf-8")

    def was_cached():
        module = ModuleType("doubling")
        module.__file__ = str(source)
        monkeypatch.setitem(sys.modules, "doubling", module)
        exec(compile(SOURCE, source, "exec"), vars(module))
        assert module.doubled(21) == 42
        return bool(module.doubled.stats.cache_hits)

    assert not was_cached()
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert not was_cached()
    assert was_cached()


FOLLOWING = """
import gc, cv2, numba, numpy as np
from firstpose import PoseEstimator
from firstpose.media import SAMPLE_PHOTO

estimator, frame = PoseEstimator(), cv2.imread(str(SAMPLE_PHOTO))
kernels = [found for found in gc.get_objects() if isinstance(found, numba.core.dispatcher.Dispatcher)]
warm = [len(kernel.signatures) for kernel in kernels]
stream = estimator.stream()
for number in range(30):
    image = cv2.warpAffine(frame, np.array([[1 - number / 100, 0, 3 * number], [0, 1, 0]]), (512, 512))
    image[:, : 8 * number] = 90
    window = stream.next_window
    face = stream.update(window.cut(image) if window else image, number / 30, window)
    stream.glance(cv2.resize(image, (40, 40)))
    assert face is None or (face.landmarks.size and face.covariance.size)
print([kernel.__name__ for kernel, count in zip(kernels, warm) if len(kernel.signatures) != count])
"""


def test_no_frame_waits_for_a_kernel(estimator):
    assert subprocess.check_output([sys.executable, "-c", FOLLOWING], text=True).strip() == "[]"
