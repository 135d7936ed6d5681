"""Seeded work spread over processes. The result does not depend on how many there are."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from rich.progress import track
from threadpoolctl import threadpool_limits

_CHUNK, _LEAST_CHUNKS = 250, 12
_job: Callable[[int], list[np.ndarray]]  # forked workers inherit it, and the gigabytes that it refers to

Record = tuple[Any, ...]
Maker = Callable[[np.random.Generator, int], list[Record]]


def collect(
    label: str, seed: tuple[int, ...], count: int, make: Maker, most: int | None = None, by_column: bool = False
) -> list[np.ndarray]:
    """Call `make` with each index below `count`, and stack its records into one array for each field.

    Records beyond `most`, which defaults to `count`, are dropped. With `by_column`, the first field lies in memory with
    its first two axes swapped, which spares a reader that wants it so a copy of gigabytes.
    """

    size = min(_CHUNK, 1 + count // _LEAST_CHUNKS)

    def make_chunk(start: int) -> list[np.ndarray]:
        rng = np.random.default_rng([*seed, start])
        records = [record for index in range(start, min(start + size, count)) for record in make(rng, index)]
        return [np.array(field) for field in zip(*records, strict=True)]

    starts, filled = range(0, count, size), 0
    fields: list[np.ndarray] = []
    for chunk in track(_mapped(make_chunk, starts), label, len(starts)):
        if chunk:
            if not fields:
                fields = [np.empty((most or count, *part.shape[1:]), part.dtype) for part in chunk]
                if by_column:
                    fields[0] = fields[0].reshape(fields[0].swapaxes(0, 1).shape).swapaxes(0, 1)
            taken = min(len(chunk[0]), len(fields[0]) - filled)
            for field, part in zip(fields, chunk, strict=True):
                field[filled : filled + taken] = part[:taken]
            filled += taken
    return [field[:filled] for field in fields]


def _mapped(job: Callable[[int], list[np.ndarray]], starts: range) -> Iterator[list[np.ndarray]]:
    if "fork" not in multiprocessing.get_all_start_methods():
        yield from map(job, starts)
        return
    global _job
    _job = job
    yield job(starts[0])  # compiles the kernels once, before the fork
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork"), initializer=_use_one_thread)
    try:
        yield from pool.map(_run_job, starts[1:])
    finally:
        pool.shutdown(cancel_futures=True)


def _use_one_thread() -> None:
    """Each core has a worker already, so a matrix library's own threads would only wait for each other."""
    threadpool_limits(1, "blas")


def _run_job(start: int) -> list[np.ndarray]:
    return _job(start)
