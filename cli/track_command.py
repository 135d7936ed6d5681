"""`firstpose track`."""

import itertools
import signal
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

from rich.progress import MofNCompleteColumn, Progress
from typer import Argument, Option

from firstpose import PoseEstimator
from firstpose.errors import InputError
from firstpose.media import tracking
from firstpose.media.exports.opentrack import OpentrackSender
from firstpose.media.exports.recording import VIDEO_CODECS, TextFormat, Writer, text_writer, video_writer
from firstpose.media.files import check_writable, replacing
from firstpose.media.sources import open_source

from .shared import Force, Opentrack, stderr, with_estimator

_TEXT_SUFFIXES: dict[str, TextFormat] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}


@with_estimator
def track(
    estimator: PoseEstimator,
    source: Annotated[str, Argument(help="A webcam's index, a video file, a stream URL or a folder of frames.")],
    output: Annotated[
        list[Path] | None, Option("--output", "-o", help="A .jsonl, .csv, .mp4 or .avi file; may be repeated.")
    ] = None,
    text_format: Annotated[
        TextFormat | None, Option("--format", help="For text; by default from the file's name, or jsonl.")
    ] = None,
    smooth: Annotated[bool, Option(help="Filter the poses over time.")] = True,
    max_faces: Annotated[int, Option(min=1, help="How many people to follow.")] = 1,
    fps: Annotated[float, Option(min=0.001, max=1000, help="The frame rate of a folder.")] = 30.0,
    max_frames: Annotated[int | None, Option(min=1, help="Stop after this many frames.")] = None,
    opentrack: Opentrack = None,
    force: Force = False,
) -> None:
    """Follow faces through a video, and write a result for each frame. Ctrl-C stops and keeps what is done."""
    outputs = list(dict.fromkeys(output or []))
    for path in outputs:
        if path.suffix.lower() not in VIDEO_CODECS | _TEXT_SUFFIXES and not text_format:
            raise InputError(f"{path}: name it {', '.join([*_TEXT_SUFFIXES, *VIDEO_CODECS])}, or give --format")
        if path.exists() and Path(source).exists() and path.samefile(source):
            raise InputError(f"{path} is the source itself")
        check_writable(path, force)
    opened, to_stdout = open_source(source, fps), not outputs and (not opentrack or text_format is not None)
    n_frames = n_with_face = 0

    with ExitStack() as stack:
        stack.enter_context(closing(opened.frames))
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        writers: list[Writer] = [text_writer(sys.stdout, text_format or "jsonl")] if to_stdout else []
        for path in outputs:
            # A live recording cannot be made again, so it goes straight to its place and survives a crash.
            target = path if opened.is_live else stack.enter_context(replacing(path, force))
            if path.suffix.lower() in VIDEO_CODECS:
                writers.append(stack.enter_context(video_writer(target, opened.fps)))
            else:
                file = stack.enter_context(target.open("w", encoding="utf-8", newline=""))
                writers.append(text_writer(file, text_format or _TEXT_SUFFIXES[path.suffix.lower()]))
        if opentrack:
            sender = stack.enter_context(closing(OpentrackSender(opentrack)))
            writers.append(lambda tracked: sender.send(tracked.result))

        is_hidden = not stderr.is_terminal or (to_stdout and sys.stdout.isatty())
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        progress = stack.enter_context(Progress(*columns, console=stderr, redirect_stdout=False, disable=is_hidden))
        task = progress.add_task("Tracking", total=opened.n_frames)
        with suppress(KeyboardInterrupt):
            for tracked in tracking.track(estimator, itertools.islice(opened.frames, max_frames), smooth, max_faces):
                for write in writers:
                    write(tracked)
                n_frames, n_with_face = n_frames + 1, n_with_face + bool(tracked.poses)
                progress.advance(task)

    is_assumed = estimator.camera is None and estimator.fov_deg is None
    note = " The camera was assumed; --fov or --camera gives true distances." * is_assumed
    stderr.print(f"A face was in {n_with_face} of {n_frames} frames.{note}")
