"""Worker processes for parsing what clients send.

A small file can make a parser take minutes or gigabytes, with the GIL held, and no check of a header foresees every
such file. A thread cannot be stopped and a process can, so each call here has a limit on both. The standard library's
pool can stop no single call, and would import the program's main module, and so numba, into each worker.
"""

import asyncio
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import psutil

from firstpose.media.reading.decoding import TooLargeError
from firstpose.server.errors import BusyError

from . import child
from .threads import OUT_OF_MEMORY

Result = TypeVar("Result")

_CHECK_EVERY_S = 0.02  # a process can fill about 40 MB in this time
_HUNG_AFTER_S = 600.0  # by the clock, for a call that waits for ever and so never reaches its deadline
_KILLED = -9  # the exit status of a process that the system ended for want of memory


class _Usage(NamedTuple):
    processor_s: float
    memory_mb: float


class _Process:
    """One child, and the thread that waits on its pipes."""

    def __init__(self) -> None:
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        )
        self._thread = ThreadPoolExecutor(1, "firstpose-worker")
        self._monitor: psutil.Process | None = None
        self._at_start: _Usage | None = None

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> "asyncio.Future[Any]":
        self._at_start = None
        return asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, function, arguments)

    def used_by_call(self) -> _Usage:
        if self._at_start is None:
            return _Usage(0, 0)
        now = self._usage()
        return _Usage(now.processor_s - self._at_start.processor_s, now.memory_mb - self._at_start.memory_mb)

    def stop(self) -> None:
        self._popen.kill()
        self._thread.submit(self._release)
        self._thread.shutdown(wait=False)

    def _exchange(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
        assert self._popen.stdin and self._popen.stdout
        try:
            if self._monitor is None:  # on Windows, the process that we started may be only a launcher
                self._monitor = psutil.Process(pickle.load(self._popen.stdout))
            child.send(self._popen.stdin, (function, arguments))
            pickle.load(self._popen.stdout)
            self._at_start = self._usage()
            return pickle.load(self._popen.stdout)
        except (EOFError, OSError, pickle.UnpicklingError, psutil.NoSuchProcess):
            status = self._popen.wait()
            if status == _KILLED:
                return None, MemoryError()
            return None, RuntimeError(f"a worker process ended with status {status}")

    def _usage(self) -> _Usage:
        assert self._monitor
        try:
            times = self._monitor.cpu_times()
            return _Usage(times.user + times.system, self._monitor.memory_info().rss / 2**20)
        except psutil.NoSuchProcess:  # which the thread is about to report
            return _Usage(0, 0)

    def _release(self) -> None:
        with suppress(OSError), self._popen:  # closes the pipes, and waits
            pass


class WorkerProcesses:
    """Up to `n_processes` calls at a time, each in a process that starts at the first need and then stays warm."""

    def __init__(self, n_processes: int, deadline_s: float, memory_mb: int) -> None:
        self._n_processes = n_processes
        self._deadline_s = deadline_s
        self._memory_mb = memory_mb
        self._turns = asyncio.Semaphore(n_processes)
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()

    async def run(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        deadline_s: float | None = None,
        memory_mb: int | None = None,
    ) -> Result:
        """Call a module-level function. Its arguments, result and errors are pickled.

        The deadline is in processor time, so that a busy server refuses nothing that an idle one would take. A call
        that passes it, or grows by more than `memory_mb`, is stopped and raises TooLargeError.
        """
        limits = _Usage(deadline_s or self._deadline_s, memory_mb or self._memory_mb)
        async with self._turns:
            process = self._take()
            try:
                result, error = await _watched(process, process.call(function, arguments), limits)
            except BaseException:
                process.stop()
                raise
            else:
                self._idle.append(process)
            finally:
                self._busy.discard(process)
        if isinstance(error, MemoryError):
            raise BusyError(OUT_OF_MEMORY)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        for process in self._idle:
            process.stop()
        self._idle.clear()

    def _take(self) -> _Process:
        for dead in [process for process in self._idle if not process.is_alive]:
            self._idle.remove(dead)
            dead.stop()
        process = self._idle.pop() if self._idle else _Process()
        self._busy.add(process)
        if not self._idle and len(self._busy) < self._n_processes:
            self._idle.append(_Process())  # so that the next caller waits neither for this call nor for a start
        return process


async def _watched(process: _Process, answer: "asyncio.Future[Result]", limits: _Usage) -> Result:
    start_s = time.monotonic()
    while True:
        await asyncio.wait([answer], timeout=_CHECK_EVERY_S)
        if answer.done():
            return answer.result()
        used = process.used_by_call()
        if used.memory_mb > limits.memory_mb:
            raise TooLargeError(f"reading this takes more than the limit of {limits.memory_mb:g} MB of memory")
        if used.processor_s > limits.processor_s:
            raise TooLargeError(f"reading this takes longer than the limit of {limits.processor_s:g} s")
        if time.monotonic() - start_s > _HUNG_AFTER_S:
            raise RuntimeError("a worker process hung")
