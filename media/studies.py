"""Many videos at once: results for each, a summary of all, and a second run that does only what is missing."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from firstpose import InputError

from .exports.tables import path_cell
from .files import describe, draft_names
from .parallel import map_on_threads
from .recording import Recorder
from .sources import open_feed
from .study_plan import SUMMARY_NAME, Video, folder_of, planned
from .study_summary import Cells, Status, Summary, Totals
from .tracking import Tracked

_SAVE_EVERY_S = 1.0


class Report(NamedTuple):
    video: Video
    status: Status
    problem: str = ""
    was_done_before: bool = False


class Study:
    """`sources` and `patterns` are as for `planned`. `folder_fps` is the rate of a folder of frames."""

    def __init__(
        self, sources: Sequence[Path], patterns: Sequence[Path], recorder: Recorder, folder_fps: float
    ) -> None:
        self._recorder = replace(recorder, only_whole=True)
        self._folder_fps = folder_fps
        self.summary = Summary(folder_of(patterns[0]) / SUMMARY_NAME, recorder.overwrite)
        self.videos = planned(sources, patterns)
        self._settings = {video.name: self._settings_of(video) for video in self.videos}

    def run(self, n_workers: int, observe: Callable[[Video, float], None]) -> Iterator[Report]:
        """Reports in order. `observe` hears, on a worker's thread, what share of a video is done."""
        for video in self.videos:
            # Claim the files to be made now, in case this run is killed between making one and saying so.
            settings = self._settings[video.name]
            if not self.summary.foreign_outputs(video, settings) and not all(map(Path.exists, video.outputs)):
                self.summary.record(video, settings, "pending")
        self.summary.save()

        n_decoder_threads = max(1, round(n_workers / len(self.videos)))
        recorder = replace(self._recorder, n_threads=n_decoder_threads)
        reports = map_on_threads(lambda video: self._do(video, recorder, observe), self.videos, n_workers)
        saved_s = time.monotonic()
        try:
            with closing(reports):
                for report in reports:
                    if time.monotonic() - saved_s > _SAVE_EVERY_S:
                        self.summary.save()
                        saved_s = time.monotonic()
                    yield report
        finally:
            self.summary.save()

    def _do(self, video: Video, recorder: Recorder, observe: Callable[[Video, float], None]) -> Report:
        if recorder.stop.is_set():
            return Report(video, "pending")
        settings = self._settings[video.name]
        foreign = self.summary.foreign_outputs(video, settings)
        if foreign and not recorder.overwrite:
            problem = f"{foreign[0]} exists, but not from this video with these options; --force replaces it"
            return Report(video, "failed", problem)
        missing = [path for path in video.outputs if recorder.overwrite or not path.exists()]
        if not missing and self.summary.is_done(video):
            return Report(video, "done", was_done_before=True)

        has_earlier_results = all(path.exists() for path in video.outputs) or bool(foreign)
        try:
            report, measures = self._track(video, missing, recorder, observe)
        except (InputError, OSError, MemoryError) as error:
            report, measures = Report(video, "failed", describe(error)), {}
        if report.status == "done" or not has_earlier_results:  # a row describes the files that are there
            self.summary.record(video, settings, report.status, measures | {"problem": path_cell(report.problem)})
        return report

    def _track(
        self, video: Video, paths: list[Path], recorder: Recorder, observe: Callable[[Video, float], None]
    ) -> tuple[Report, Cells]:
        totals = Totals()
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
