"""Work on every core, with results in order and bounded memory."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD_PER_WORKER = 16  # enough that one slow item does not leave the other workers idle
_ITEMS_PER_MESSAGE = 16  # a message to a process costs about a tenth of a small photo

# A forked worker starts at once, with the kernels loaded. Elsewhere forking is unsafe or absent, and a worker takes
# seconds to start.
_START_METHOD, _LEAST_ITEMS_PER_PROCESS = ("fork", 32) if sys.platform == "linux" else ("spawn", 1000)

_MAX_PROCESSES = 61 if sys.platform == "win32" else sys.maxsize  # as many as Windows can wait for

_workers_function: Callable[[Any], Any]  # set in each worker process


def n_cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_workers: int
) -> Generator[Result, None, None]:
    """As `map`, for work that spends most of its time in decoders and kernels, which release the GIL."""
    if n_workers == 1:
        yield from map(function, items)
    else:
        yield from _in_order(ThreadPoolExecutor(n_workers, "firstpose-batch"), function, items, n_workers)


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item], n_workers: int
) -> Generator[Result, None, None]:
    """As `map`, for many short items, between whose kernels threads would queue for the GIL.

    Enough of them get processes, so everything must pickle, and no other thread may be at work when it is called.
    """
    if n_workers == 1 or len(items) < _LEAST_ITEMS_PER_PROCESS * n_workers:
        return map_on_threads(function, items, min(n_workers, len(items)))
    context = multiprocessing.get_context(_START_METHOD)
    pool = ProcessPoolExecutor(min(n_workers, _MAX_PROCESSES), context, _start_worker, (function,))
    pool.submit(int)  # which forks now, before the caller starts a thread for its progress bar
    chunks = (items[start : start + _ITEMS_PER_MESSAGE] for start in range(0, len(items), _ITEMS_PER_MESSAGE))
    return _flattened(_in_order(pool, _work_on, chunks, n_workers))


def _in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], n_workers: int
) -> Generator[Result, None, None]:
    """Unlike `Executor.map`, it runs only a little ahead of its reader."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= _AHEAD_PER_WORKER * n_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise ChildProcessError("a worker was killed, perhaps for want of memory; try fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _flattened(chunks: Generator[list[Result], None, None]) -> Generator[Result, None, None]:
    with closing(chunks):
        for chunk in chunks:
            yield from chunk


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _workers_function
    _workers_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Or the workers of a killed parent would wait for ever."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)


def _work_on(items: Sequence[Any]) -> list[Any]:
    return [_workers_function(item) for item in items]
