"""The compiler settings that every kernel shares."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" flag: index clamps rely on comparisons with NaN being false.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_ENGINE = Path(__file__).parent.parent
# numba's cache notices a change to a kernel's own file, but not to its callees', and pip leaves it behind on upgrading.
_ENGINE_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in sorted(_ENGINE.rglob("*.py"))))


def kernel(function: Function) -> Function:
    """Compile a serial function that Python calls, keeping the machine code on disk where that is possible."""
    function.__qualname__ += f"_{_ENGINE_STAMP:08x}"  # which names the cache's files
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba found no writable cache folder
        return cast(Function, njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. Leaving out the Python wrapper shortens the first compile."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))
