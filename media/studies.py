"""Many videos at once: results for each, a summary of all, and a second run that does only what is missing."""

import csv
import hashlib
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from natsort import natsorted

from firstpose import InputError

from .exports.tables import path_cell
from .files import describe, draft_names, replacing
from .parallel import map_in_order
from .recording import Recorder
from .sources import open_feed
from .tracking import Tracked

NAME = "{name}"  # in an output's path, it stands for each video's name
SUMMARY_NAME = "summary.csv"
_VIDEO_SUFFIXES = {".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg"}
_VIDEO_SUFFIXES |= {".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
_MEASURES = "confidence", "yaw_deg", "pitch_deg", "roll_deg"
_HEADER = ["name", "video", "status", "problem", "frames", "frames_with_face", "frames_damaged", "last_timestamp_s"]
_HEADER += [
    "face_ids",
    *(f"{kind}_{measure}" for measure in _MEASURES for kind in ("mean", "sd")),
    "results",
    "settings",
]
_BETWEEN_NAMES = " / "  # no name can hold it
_SAVE_EVERY_S = 1.0

Status = Literal["pending", "done", "incomplete", "failed"]
_Row = dict[str, str]


class Video(NamedTuple):
    name: str  # its path from the folder that all the videos share, without the suffix
    path: Path
    outputs: list[Path]


class Report(NamedTuple):
    video: Video
    status: Status
    problem: str = ""
    was_done_before: bool = False


def videos_in(folder: Path) -> list[Path]:
    """Also in its subfolders. Hidden files, and the drafts of drawn videos, do not count."""
    found = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".") and ".partial" not in name]
    return natsorted(path for path in found if path.suffix.lower() in _VIDEO_SUFFIXES)


class Study:
    """Each of the `patterns` holds `NAME`. A source is a video, a folder of videos, or a folder of frames."""

    def __init__(
        self, sources: Sequence[Path], patterns: Sequence[Path], recorder: Recorder, folder_fps: float
    ) -> None:
        self._recorder = replace(recorder, only_whole=True)
        self._folder_fps = folder_fps
        self.summary_path = _fixed_part(patterns[0]) / SUMMARY_NAME
        self.videos = _planned(sources, patterns)
        self._rows = self._read_summary()

    def run(self, n_workers: int, observe: Callable[[Video, float], None]) -> Iterator[Report]:
        """Reports in order. `observe` hears, on a worker's thread, what share of a video is done."""
        for video in self.videos:
            # Claim the files to be made now, in case this run is killed between making one and saying so.
            if not self._foreign_outputs(video) and not all(path.exists() for path in video.outputs):
                self._rows[path_cell(video.name)] = self._row(video, "pending")
        self._write_summary()

        n_decoder_threads = max(1, round(n_workers / len(self.videos)))
        recorder = replace(self._recorder, n_threads=n_decoder_threads)
        reports = map_in_order(lambda video: self._do(video, recorder, observe), self.videos, n_workers)
        saved_s = time.monotonic()
        try:
            with closing(reports):
                for report in reports:
                    if time.monotonic() - saved_s > _SAVE_EVERY_S:
                        self._write_summary()
                        saved_s = time.monotonic()
                    yield report
        finally:
            self._write_summary()

    def _do(self, video: Video, recorder: Recorder, observe: Callable[[Video, float], None]) -> Report:
        if recorder.stop.is_set():
            return Report(video, "pending")
        key = path_cell(video.name)
        foreign = self._foreign_outputs(video)
        if foreign and not recorder.overwrite:
            problem = f"{foreign[0]} exists, but not from this video with these options; --force replaces it"
            return Report(video, "failed", problem)
        missing = [path for path in video.outputs if recorder.overwrite or not path.exists()]
        if not missing and self._rows[key]["status"] == "done":
            return Report(video, "done", was_done_before=True)

        has_earlier_results = all(path.exists() for path in video.outputs) or bool(foreign)
        try:
            report, measures = self._track(video, missing, recorder, observe)
        except (InputError, OSError, MemoryError) as error:
            report, measures = Report(video, "failed", describe(error)), {}
        if report.status == "done" or not has_earlier_results:  # a row describes the files that are there
            self._rows[key] = self._row(video, report.status) | {"problem": path_cell(report.problem)} | measures
        return report

    def _track(
        self, video: Video, paths: list[Path], recorder: Recorder, observe: Callable[[Video, float], None]
    ) -> tuple[Report, _Row]:
        totals = _Totals()
        camera = recorder.tracker.estimator.camera
        with open_feed(video.path, self._folder_fps, camera=camera, colour=False, n_threads=recorder.n_threads) as feed:
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                for stale in list(takewhile(Path.exists, draft_names(path))):
                    stale.unlink()

            def add(tracked: Tracked) -> None:
                totals.add(tracked)
                observe(video, min(1, tracked.result["frame"] / (feed.n_frames or math.inf)))

            outcome = recorder.record(feed, paths, add)
        if outcome.was_stopped:
            return Report(video, "pending"), {}
        counts = {"frames": outcome.n_frames, "frames_with_face": outcome.n_with_face}
        counts["frames_damaged"] = outcome.n_damaged
        report = Report(video, "done" if outcome.is_whole else "incomplete", "; ".join(outcome.problems[:3]))
        return report, {name: str(count) for name, count in counts.items()} | totals.cells()

    def _row(self, video: Video, status: Status) -> _Row:
        names = self._own_names(video) | {path_cell(path.name) for path in video.outputs}
        return {
            "name": path_cell(video.name),
            "video": path_cell(str(video.path)),
            "status": status,
            "results": _BETWEEN_NAMES.join(sorted(names)),
            "settings": self._settings_of(video),
        }

    def _own_names(self, video: Video) -> set[str]:
        """Of the files that the summary says were made from this video with these settings."""
        row = self._rows.get(path_cell(video.name), {})
        return set(row["results"].split(_BETWEEN_NAMES)) if row.get("settings") == self._settings_of(video) else set()

    def _foreign_outputs(self, video: Video) -> list[Path]:
        own_names = self._own_names(video)
        return [path for path in video.outputs if path.exists() and path_cell(path.name) not in own_names]

    def _settings_of(self, video: Video) -> str:
        """A fingerprint of all that the results depend on, so that a study never mixes two settings."""
        recorder = self._recorder
        tracker = recorder.tracker
        estimator = tracker.estimator
        options = replace(tracker.options, smooth=float(tracker.options.smooth))
        n_bytes = 0
        with suppress(OSError):
            n_bytes = len(list(video.path.iterdir())) if video.path.is_dir() else video.path.stat().st_size
        parts = [n_bytes, self._folder_fps, recorder.style, recorder.max_frames, options, tracker.follow_px]
        parts += [estimator.camera, estimator.fov_deg, estimator.eye_distance_mm, estimator.mirrored, estimator.rotate]
        parts += [estimator.min_eye_distance_px, estimator.loaded_model.judge.covariance.tolist()]
        return "s" + hashlib.sha256(repr(parts).encode()).hexdigest()[:12]  # with a letter, it is no number to Excel

    def _read_summary(self) -> dict[str, _Row]:
        if not self.summary_path.exists():
            return {}
        with self.summary_path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            reader = csv.DictReader(file, restkey="", restval="")
            if reader.fieldnames == _HEADER:
                return {row["name"]: row for row in reader}
        if not self._recorder.overwrite:
            raise InputError(
                f"{self.summary_path} is not a summary as firstpose wrote it, so what is done cannot be told. "
                "--force replaces it, and tracks every video again"
            )
        return {}

    def _write_summary(self) -> None:
        rows = dict(self._rows)  # workers add to it
        self.summary_path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(self.summary_path, overwrite=True) as draft,
            draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            writer = csv.DictWriter(file, _HEADER, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[name] for name in natsorted(rows))


class _Totals:
    """Means and deviations over the first face of each frame."""

    def __init__(self) -> None:
        self._count = 0
        self._sums = dict.fromkeys(_MEASURES, 0.0)
        self._squares = dict.fromkeys(_MEASURES, 0.0)
        self._ids: set[int | None] = set()
        self._last_s = 0.0

    def add(self, tracked: Tracked) -> None:
        self._last_s = tracked.result["timestamp_s"]
        self._ids.update(pose.face_id for pose in tracked.poses)
        for pose in tracked.poses[:1]:
            self._count += 1
            for measure in _MEASURES:
                value = getattr(pose, measure)
                self._sums[measure] += value
                self._squares[measure] += value**2

    def cells(self) -> _Row:
        cells = {"last_timestamp_s": f"{self._last_s:.3f}", "face_ids": str(len(self._ids))}
        for measure in _MEASURES if self._count else ():
            mean = self._sums[measure] / self._count
            variance = max(0.0, self._squares[measure] / self._count - mean**2)
            cells[f"mean_{measure}"] = f"{mean:.3f}"
            cells[f"sd_{measure}"] = f"{math.sqrt(variance):.3f}"
        return cells


def _planned(sources: Sequence[Path], patterns: Sequence[Path]) -> list[Video]:
    result_folders = [_fixed_part(pattern).resolve() for pattern in patterns]
    paths: dict[Path, Path] = {}  # as they were given, by their absolute form
    roots = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source} does not exist")
        found = videos_in(source) if source.is_dir() else []
        roots.append(_absolute(source) if found else _absolute(source).parent)
        inner_results = [folder for folder in result_folders if source.resolve() in folder.parents]
        for path in found or [source]:
            if not any(folder in path.resolve().parents for folder in inner_results):
                paths.setdefault(_absolute(path), path)
    if len({root.anchor for root in roots}) > 1:
        raise InputError("the videos are on different drives; track each drive's into a folder of its own")
    root = Path(os.path.commonpath(roots))

    def video_at(path: Path, keeps_suffix: bool) -> Video:
        relative = path.relative_to(root)
        name = (relative if keeps_suffix or path.is_dir() else relative.with_suffix("")).as_posix()
        return Video(name, paths[path], [Path(str(pattern).replace(NAME, name)) for pattern in patterns])

    # Drawn videos of an earlier run may lie beside their sources. Namesakes, such as a.mp4 and a.mov, keep suffixes.
    short = {path: video_at(path, keeps_suffix=False) for path in paths}
    drawn = set()
    for path in paths:
        outputs = short[path].outputs + video_at(path, keeps_suffix=True).outputs
        drawn |= {_absolute(output) for output in outputs} - {path}
    n_uses = Counter([Path(SUMMARY_NAME).stem, *(video.name.casefold() for video in short.values())])
    videos = [video_at(path, n_uses[short[path].name.casefold()] > 1) for path in paths if path not in drawn]
    for video in videos:
        for output in video.outputs:
            if output.exists() and output.samefile(video.path):
                raise InputError(f"{output} is the source itself")
    if not videos:
        raise InputError("there is no video to track outside the folder of the results")
    return videos


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))  # not resolved: a link's own name is the one that its user knows


def _fixed_part(pattern: Path) -> Path:
    return Path(*takewhile(lambda part: NAME not in part, pattern.parts))
