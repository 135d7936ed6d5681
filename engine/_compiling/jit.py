"""The compiler settings that every kernel shares."""

import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types

from .cache import CheckedCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" flag: index clamps rely on comparisons with NaN being false.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
FRAME_TYPE = types.Array(types.uint8, 3, "A", readonly=True)  # any layout
_ENGINE = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (\.|firstpose\.)([\w.]+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a serial function that Python calls, keeping the machine code on disk where that is possible."""
    function.__qualname__ += f"_{_stamp(function.__module__):08x}"  # which names the cache's files
    if getattr(sys, "frozen", False):
        # numba names the cache's folder after the source's path, which in a frozen app varies with the working folder.
        steady_path = Path(sys.executable, f"{function.__module__}.py")
        function.__code__ = function.__code__.replace(co_filename=str(steady_path))
    dispatcher = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no writable cache folder
        dispatcher._cache = CheckedCache(function)
    return cast(Function, dispatcher)


def fixed_kernel(*argument_types: Any) -> Callable[[Function], Function]:
    """A kernel with one compiled version, so that a strided or read-only frame never pauses a stream for another."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = kernel(function)

        @cache
        def compiled() -> Any:
            dispatcher.compile(argument_types)
            dispatcher.disable_compile()
            return dispatcher

        return cast(Function, wraps(function)(lambda *arguments: compiled()(*arguments)))

    return decorate


@cache
def _stamp(module_name: str) -> int:
    """A checksum of the source that a module's kernels may be compiled from.

    numba's cache notices a change to a kernel's own file, but not its callees', and outlives an upgrade.
    """
    sources: dict[Path, str] = {}
    waiting = [Path(sys.modules[module_name].__file__ or ""), *sorted(Path(__file__).parent.glob("*.py"))]
    while waiting:
        path = waiting.pop()
        if path not in sources and path.suffix == ".py" and path.is_file():
            sources[path] = path.read_text(encoding="utf-8")
            for start, name in _IMPORT.findall(sources[path]):
                folder = path.parent if start == "." else _ENGINE
                waiting.append(folder.joinpath(*name.split(".")).with_suffix(".py"))
    return zlib.crc32("".join(sources.values()).encode())


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. Leaving out the Python wrapper shortens the first compile."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper that is too hot for a call, which would pass its vectors through memory and count its arrays' owners."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)(function))
