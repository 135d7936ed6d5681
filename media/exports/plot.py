"""A picture of the angles and the position over time."""

import math
import threading
from array import array
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from firstpose.media.tracking import Tracked

_PANELS = "yaw (degrees)", "pitch (degrees)", "roll (degrees)", "x (mm)", "y (mm)", "z (mm)"
_MAX_IDS_IN_LEGEND = 10  # matplotlib's colours repeat after that
_LEAST_SPANS = 10, 10, 10, 40, 40, 40  # or a still head's noise would fill its panel and look like movement
_DRAWING = threading.Lock()  # matplotlib is not safe on several threads


class PlotWriter:
    """A line for each face. It breaks wherever the face was lost."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._samples: dict[int, array[float]] = {}  # for each id: the time, then a value for each panel
        self._end_s = 0.0

    def write(self, tracked: Tracked) -> None:
        self._end_s = tracked.result["timestamp_s"]
        for face in tracked.result["faces"]:
            samples = self._samples.setdefault(face["id"], array("d"))
            if face["state"] == "acquired":
                samples.extend([math.nan] * (1 + len(_PANELS)))
            samples.extend([self._end_s, face["yaw_deg"], face["pitch_deg"], face["roll_deg"], *face["translation_mm"]])

    def close(self) -> None:
        with _DRAWING:
            self._draw()

    def _draw(self) -> None:
        figure = Figure((10, 9), layout="constrained")
        panels = figure.subplots(len(_PANELS), sharex=True)
        for face_id, samples in self._samples.items():
            times_s, *columns = np.reshape(samples, (-1, 1 + len(_PANELS))).T
            for panel, values in zip(panels, columns, strict=True):
                panel.plot(times_s, values, linewidth=1, label=f"id {face_id}")
        for panel, name, least_span in zip(panels, _PANELS, _LEAST_SPANS, strict=True):
            low, high = panel.get_ylim()
            margin = max(0, least_span - (high - low)) / 2
            panel.set(ylabel=name, ylim=(low - margin, high + margin))
            panel.grid(alpha=0.3)
        panels[-1].set(xlabel="time (s)", xlim=(0, self._end_s or 1))
        if not self._samples:
            figure.suptitle("No face was found")
        elif len(self._samples) <= _MAX_IDS_IN_LEGEND:
            figure.legend(handles=panels[0].lines, loc="outside upper right", ncols=len(self._samples), frameon=False)
        figure.savefig(self._path, format=self._path.suffix[1:].lower(), dpi=120)
