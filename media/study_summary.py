"""A study's summary.csv. It also records which files were made with which settings, so that a run can resume."""

import csv
import math
from pathlib import Path
from typing import Literal

from natsort import natsorted

from firstpose import InputError

from .exports.tables import path_cell
from .files import replacing
from .study_plan import Video
from .tracking import Tracked

_MEASURES = "confidence", "yaw_deg", "pitch_deg", "roll_deg"
_HEADER = ["name", "video", "status", "problem", "frames", "frames_with_face", "frames_damaged", "last_timestamp_s"]
_HEADER += [
    "face_ids",
    *(f"{kind}_{measure}" for measure in _MEASURES for kind in ("mean", "sd")),
    "results",
    "settings",
]
_BETWEEN_NAMES = " / "  # no name can hold it

Status = Literal["pending", "done", "incomplete", "failed"]
Cells = dict[str, str]


class Summary:
    """With `overwrite`, a file of that name that is no summary may be replaced."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        self._rows: dict[str, Cells] = {}
        if not path.exists():
            return
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            reader = csv.DictReader(file, restkey="", restval="")
            if reader.fieldnames == _HEADER:
                self._rows = {row["name"]: row for row in reader}
            elif not overwrite:
                raise InputError(
                    f"{path} is not a summary as firstpose wrote it, so what is done cannot be told. "
                    "--force replaces it, and tracks every video again"
                )

    def is_done(self, video: Video) -> bool:
        return self._rows.get(path_cell(video.name), {}).get("status") == "done"

    def foreign_outputs(self, video: Video, settings: str) -> list[Path]:
        """Those that exist, and are not recorded as made with these settings."""
        own_names = self._own_names(video, settings)
        return [path for path in video.outputs if path.exists() and path_cell(path.name) not in own_names]

    def record(self, video: Video, settings: str, status: Status, more: Cells | None = None) -> None:
        """Safe from several threads, for different videos."""
        names = self._own_names(video, settings) | {path_cell(path.name) for path in video.outputs}
        self._rows[path_cell(video.name)] = {
            "name": path_cell(video.name),
            "video": path_cell(str(video.path)),
            "status": status,
            "results": _BETWEEN_NAMES.join(sorted(names)),
            "settings": settings,
            **(more or {}),
        }

    def save(self) -> None:
        rows = dict(self._rows)  # workers add to it
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(self.path, overwrite=True) as draft,
            draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            writer = csv.DictWriter(file, _HEADER, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[name] for name in natsorted(rows))

    def _own_names(self, video: Video, settings: str) -> set[str]:
        row = self._rows.get(path_cell(video.name), {})
        return set(row["results"].split(_BETWEEN_NAMES)) if row.get("settings") == settings else set()


class Totals:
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

    def cells(self) -> Cells:
        cells = {"last_timestamp_s": f"{self._last_s:.3f}", "face_ids": str(len(self._ids))}
        for measure in _MEASURES if self._count else ():
            mean = self._sums[measure] / self._count
            variance = max(0.0, self._squares[measure] / self._count - mean**2)
            cells[f"mean_{measure}"] = f"{mean:.3f}"
            cells[f"sd_{measure}"] = f"{math.sqrt(variance):.3f}"
        return cells
