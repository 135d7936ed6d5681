"""`firstpose track`."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from firstpose import InputError, PoseEstimator, StreamOptions
from firstpose._locating.proposer import EYE_DISTANCE_MM
from firstpose.media.exports.senders import SenderOptions, Senders
from firstpose.media.exports.tables import Extras
from firstpose.media.exports.writers import (
    TextFormat,
    TextStyle,
    TextWriter,
    check_output_name,
    has_known_suffix,
    is_video_name,
)
from firstpose.media.files import check_writable
from firstpose.media.parallel import n_cores
from firstpose.media.reading.decoding import is_image_name
from firstpose.media.reading.feed import USUAL_FPS
from firstpose.media.recording import Outcome, Recorder
from firstpose.media.sources import WebcamOptions, open_feed
from firstpose.media.studies import Study
from firstpose.media.study_plan import NAME, videos_in
from firstpose.media.tracking import Tracked, Tracker

from . import shared
from .shared import Boxes, Covariance, Follow, Force, Jobs, Landmarks
from .terminal import progress_bar, reading_keys, stopping_on_signals

_MAX_PROBLEMS_SHOWN = 10
_HOW_TO_NAME_RESULTS = f"give a folder for the results, as in -o results, or a pattern, as in -o 'results/{NAME}.csv'"


@shared.options_of(shared.estimator_options, shared.stream_options, shared.webcam_options, shared.sender_options)
def track(
    estimator: PoseEstimator,
    options: StreamOptions,
    webcam: WebcamOptions,
    senders: SenderOptions,
    sources: Annotated[
        list[str],
        Argument(help="A webcam's number or name, a stream URL, a folder of frames, or videos and folders of them."),
    ],
    output: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            help=f"A .csv, .jsonl, .mp4 or .png file, or several. For many videos, a folder or a path with {NAME}.",
        ),
    ] = None,
    text_format: Annotated[
        TextFormat | None, Option("--format", help="For text; by default from the file's name, or jsonl.")
    ] = None,
    boxes: Boxes = False,
    landmarks: Landmarks = False,
    raw: Annotated[bool, Option("--raw", help="Add the pose before smoothing to a CSV.")] = False,
    covariance: Covariance = False,
    follow: Follow = None,
    max_frames: Annotated[int | None, Option(min=1, help="Stop after this many frames.")] = None,
    jobs: Jobs = None,
    force: Force = False,
) -> None:
    """Follow faces through videos, and write a result for each frame. Ctrl-C stops and keeps what is done."""
    extras = Extras(boxes, raw, covariance, len(estimator.mean_mesh_mm) if landmarks else 0)
    if text_format == "openface" and extras != Extras():
        raise InputError("OpenFace's format has only its pose columns; use --format csv for more")
    style = TextStyle(text_format, extras, estimator.eye_distance_mm / EYE_DISTANCE_MM)
    tracker = Tracker(estimator, options, shared.follow_pixel(follow), landmarks, covariance)
    recorder = Recorder(tracker, style, overwrite=force, max_frames=max_frames, n_threads=jobs or 0)

    sources = [match for source in sources for match in shared.expanded(source)]
    are_many = len(sources) > 1 or _holds_only_videos(Path(sources[0]))
    outputs = [_pattern_for(path, text_format, are_many) for path in dict.fromkeys(output or [])]
    for path in outputs:
        check_output_name(path, style)
    if not any(NAME in str(path) for path in outputs):
        if are_many:
            raise InputError(f"to track several videos, {_HOW_TO_NAME_RESULTS}")
        is_whole = _track_one(sources[0], outputs, recorder, webcam, senders)
    elif not all(NAME in str(path) for path in outputs):
        raise InputError(f"every output must be named after its video: {_HOW_TO_NAME_RESULTS}")
    elif any("://" in source for source in sources):
        raise InputError("a URL is tracked by itself, into files that are named in full, as in -o poses.csv")
    elif senders:
        raise InputError("--opentrack and --vmc take one source, and not a folder of results")
    else:
        study = Study([Path(source) for source in sources], outputs, recorder, webcam.fps or USUAL_FPS)
        with stopping_on_signals(recorder.stop):
            is_whole = _track_study(study, jobs or n_cores())

    if estimator.camera is None and estimator.fov_deg is None:
        shared.tell("The camera was assumed; --fov or --camera gives true distances.")
    if not is_whole:
        raise typer.Exit(1)


def _pattern_for(output: Path, text_format: TextFormat | None, are_many: bool) -> Path:
    """A folder, which may not exist yet, stands for a table for each video."""
    if output.exists() or NAME in str(output):
        is_folder = output.is_dir()
    elif are_many:
        is_folder = not has_known_suffix(output)
    else:
        is_folder = not output.suffix and text_format is None
    if not is_folder:
        return output
    return output / f"{NAME}.{'jsonl' if text_format == 'jsonl' else 'csv'}"


def _holds_only_videos(source: Path) -> bool:
    return source.is_dir() and not any(map(is_image_name, source.iterdir())) and bool(videos_in(source))


def _track_one(
    source: str, outputs: list[Path], recorder: Recorder, webcam: WebcamOptions, sender_options: SenderOptions
) -> bool:
    for path in outputs:
        if path.exists() and Path(source).exists() and path.samefile(source):
            raise InputError(f"{path} is the source itself")
        check_writable(path, recorder.overwrite)
    style = recorder.style
    observers: list[Callable[[Tracked], None]] = []
    with ExitStack() as stack:
        senders = stack.enter_context(closing(Senders(sender_options)))
        observers.append(lambda tracked: senders.send(tracked.result))
        feed = open_feed(
            source,
            webcam.fps or USUAL_FPS,
            recorder.stop,
            webcam=webcam,
            camera=recorder.tracker.estimator.camera,
            colour=any(map(is_video_name, outputs)),
            n_threads=recorder.n_threads,
        )
        stack.enter_context(feed)
        stack.enter_context(stopping_on_signals(recorder.stop))

        to_stdout = not outputs and (not sender_options or style.format is not None)
        if to_stdout:
            observers.append(TextWriter(sys.stdout, style.format or "jsonl", style, True, sys.stdout.flush).write)
        pressed = stack.enter_context(reading_keys()) if feed.is_live else None
        if pressed is not None:
            size = "x".join(map(str, feed.size))
            shared.tell(
                f"Tracking {size} at {feed.fps:.4g} frames a second. Keys: r recentres, c clears that, q quits."
            )
            observers.append(lambda tracked: _obey_keys(pressed(), tracked, recorder))

        progress = stack.enter_context(progress_bar(not (to_stdout and sys.stdout.isatty())))
        task = progress.add_task("Tracking", total=recorder.max_frames or feed.n_frames)

        def observe(tracked: Tracked) -> None:
            for observer in observers:
                observer(tracked)
            if feed.is_live:
                state = "Tracking" if tracked.poses else "No face" if "fault" not in tracked.result else "No camera"
                progress.update(task, description=state)
            progress.advance(task)

        outcome = recorder.record(feed, outputs, observe)
    _tell_outcome(outcome)
    return outcome.is_whole


def _obey_keys(keys: str, tracked: Tracked, recorder: Recorder) -> None:
    result = tracked.result
    for key in keys.lower():
        poses = [pose for pose in tracked.poses if pose.face_id == result.get("pinned_id", pose.face_id)]
        if key == "r" and poses:
            recorder.tracker.centre = poses[0]
            shared.tell("Recentred.")
        elif key == "r":
            shared.tell("No face is in view, so the centre stays.")
        elif key == "c":
            recorder.tracker.centre = None
            shared.tell("The centre is cleared.")
        elif key == "q":
            recorder.stop.set()


def _tell_outcome(outcome: Outcome) -> None:
    shared.tell(f"A face was in {outcome.n_with_face} of {outcome.n_frames} frames.")
    for problem in outcome.problems[:_MAX_PROBLEMS_SHOWN]:
        shared.tell(f"error: the result is incomplete: {problem}", style="red")
    if len(outcome.problems) > _MAX_PROBLEMS_SHOWN:
        shared.tell(f"error: and {len(outcome.problems) - _MAX_PROBLEMS_SHOWN} more", style="red")
    if outcome.was_stopped:
        shared.tell("Stopped before the end, so the result is incomplete.")
    for path in outcome.partial_paths:
        shared.tell(f"The earlier file is kept, and this result is in {path}")


def _track_study(study: Study, n_workers: int) -> bool:
    counts = Counter[str]()
    with progress_bar() as progress:
        task = progress.add_task("Videos", total=len(study.videos))
        shares: dict[str, float] = {}

        def show(name: str, share: float) -> None:
            progress.advance(task, share - shares.get(name, 0))
            shares[name] = share

        for report in study.run(n_workers, lambda video, share: show(video.name, share)):
            show(report.video.name, 1)
            counts["done before" if report.was_done_before else report.status] += 1
            if report.problem:
                shared.tell(f"error: {report.video.path}: {report.problem}", style="red")
    totals = ", ".join(f"{count} {status}" for status, count in counts.items())
    shared.tell(f"Videos: {totals}. The summary is in {study.summary.path}")
    if counts["pending"]:
        shared.tell("The same command does the rest.")
    return counts["done"] + counts["done before"] == len(study.videos)
