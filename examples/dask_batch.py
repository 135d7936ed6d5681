"""Poses for many photos and videos on a Dask cluster, as one line of JSON for each photo or frame, in order.

    pip install 'dask[distributed]'
    python examples/dask_batch.py photos/*.jpg videos/*.mp4 --scheduler tcp://HOST:8786 > poses.jsonl

Every worker needs firstpose, and the files under the same paths. Without --scheduler it starts workers here.
"""

import argparse
import json
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from distributed import Client, Future, LocalCluster

from firstpose import InputError, PoseEstimator
from firstpose.media import read_photo
from firstpose.media.exports.results import photo_result
from firstpose.media.photos import estimate_photo
from firstpose.media.reading.decoding import is_image_name
from firstpose.media.sources import open_feed
from firstpose.media.tracking import Tracker

PHOTOS_PER_TASK = 100  # a task costs Dask about as long as a photo costs us
TASKS_AHEAD_PER_THREAD = 4  # results wait in the workers' memory until they are printed


def results_of(path: Path, estimator: PoseEstimator) -> Iterator[dict]:
    try:
        if is_image_name(path):
            yield dict(photo_result(*estimate_photo(estimator, read_photo(path))))
            return
        if not path.is_file():
            raise InputError("there is no such file")
        with open_feed(path, n_threads=1) as feed:  # a video is one task, since tracking carries state
            yield from (dict(tracked.result) for tracked in Tracker(estimator).run(feed, keep_pictures=False))
        yield from ({"error": problem} for problem in feed.problems)
    except (InputError, OSError) as error:
        yield {"error": str(error)}


def work(paths: list[Path], fov_deg: float | None) -> tuple[str, int]:
    """Runs on a worker. Gives the lines, and how many of them are errors."""
    estimator = PoseEstimator(fov_deg=fov_deg)
    results = [{"file": str(path), **result} for path in paths for result in results_of(path, estimator)]
    return "".join(json.dumps(result) + "\n" for result in results), sum("error" in result for result in results)


def tasks_for(paths: list[Path], photos_per_task: int) -> Iterator[list[Path]]:
    task: list[Path] = []
    for path in paths:
        task.append(path.absolute())
        if len(task) == photos_per_task or not is_image_name(path):
            yield task
            task = []
    if task:
        yield task


def print_in_order(client: Client, tasks: Iterator[list[Path]], fov_deg: float | None) -> int:
    """Returns the number of errors."""
    most_pending = TASKS_AHEAD_PER_THREAD * max(1, sum(client.nthreads().values()))
    pending: deque[Future] = deque()
    n_errors = 0
    while True:
        for task in islice(tasks, most_pending - len(pending)):
            pending.append(client.submit(work, task, fov_deg, pure=False))
        if not pending:
            return n_errors
        lines, n_new_errors = pending.popleft().result()
        sys.stdout.write(lines)
        n_errors += n_new_errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--scheduler", help="a running cluster's address")
    parser.add_argument("--workers", type=int, help="how many to start here; by default one for each core")
    parser.add_argument("--fov", type=float, help="the diagonal field of view, in degrees")
    parser.add_argument("--photos-per-task", type=int, default=PHOTOS_PER_TASK)
    arguments = parser.parse_args()

    with ExitStack() as stack:
        cluster = arguments.scheduler or stack.enter_context(
            LocalCluster(n_workers=arguments.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        )
        client = stack.enter_context(Client(cluster))
        n_errors = print_in_order(client, tasks_for(arguments.files, arguments.photos_per_task), arguments.fov)
    sys.exit(f"errors: {n_errors}; see the lines that have an error field" if n_errors else 0)


if __name__ == "__main__":
    main()
