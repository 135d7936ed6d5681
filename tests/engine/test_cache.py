"""A damaged kernel cache compiles again."""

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
