"""The pictures of an evaluation: the cumulative error curve, and the worst cases."""

import io
import math

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from firstpose import PoseEstimator
from firstpose._search.imaging import Imaging
from firstpose.training.data.folders import AnnotatedFolder, Shot
from firstpose.training.data.labels import Label

from .evaluation import Evaluation

_N_WORST, _N_COLUMNS = 24, 6
_TILE_PX, _TILE_MM = 220, 260.0  # a head with a margin
_MOST_TRIANGLES = 2000  # more would only fill the tile with ink


def png_of(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=90)
    return file.getvalue()


def error_curve(evaluation: Evaluation) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    curves = (evaluation.rotation_deg, "rotation error (°)"), (evaluation.points_mm, "mean point error (mm)")
    for plot, (errors, name) in zip(figure.subplots(1, 2), curves, strict=True):
        found = errors[np.isfinite(errors)]
        limits = np.linspace(0, max(20, np.quantile(found, 0.95) if len(found) else 0), 200)
        plot.plot(limits, 100 * np.searchsorted(np.sort(errors), limits) / len(errors))
        plot.set(xlabel=name, ylabel="% of images with less", ylim=(0, 100), xlim=limits[[0, -1]])
        plot.grid(alpha=0.3)
    return figure


def worst_cases(folder: AnnotatedFolder, evaluation: Evaluation, estimator: PoseEstimator) -> Figure:
    """Up to half are faces that were not found, and the rest the largest errors."""
    worst_first = np.argsort(-evaluation.rotation_deg, kind="stable")
    is_found = evaluation.is_found[worst_first]
    missed, found = worst_first[~is_found].tolist(), worst_first[is_found].tolist()
    n_missed_shown = max(_N_WORST // 2, _N_WORST - len(found))
    shown = (missed[:n_missed_shown] + found)[:_N_WORST]

    n_rows = math.ceil(len(shown) / _N_COLUMNS)
    figure = Figure((12, 0.4 + 2.35 * n_rows), layout="constrained")
    figure.suptitle("Green: the label. Orange: the fit.")
    for place, index in enumerate(shown, 1):
        row, fit = evaluation.rows[index], evaluation.fits[index]
        assert row.label is not None
        plot = figure.add_subplot(n_rows, _N_COLUMNS, place)
        with folder.naming(row):
            _draw_tile(plot, folder.shot(row, estimator, colour=True), row.label, fit)
        verdict = f"{evaluation.rotation_deg[index]:.1f}°" if fit else "not found"
        name = row.file[-28:].encode("latin-1", "replace").decode("latin-1")  # the font lacks most other scripts
        plot.set_title(f"{name}\nline {row.line}: {verdict}", fontsize=8, parse_math=False)
    return figure


def _draw_tile(plot: Axes, shot: Shot, label: Label, fit: Label | None) -> None:
    body = shot.imaging.body
    zoom = _TILE_PX / (_TILE_MM * label.px_per_mm * body.scale)
    shift = _TILE_PX / 2 - zoom * label.pivot_px(body)
    tile = cv2.warpAffine(shot.frame, np.column_stack([zoom * np.eye(2), shift]), (_TILE_PX, _TILE_PX))
    plot.imshow(tile[..., ::-1])
    plot.set_axis_off()
    for drawn, colour in ((label, "lime"), (fit, "orange")):
        if drawn:
            lines = _outlines(drawn, shot.imaging) * zoom + shift
            plot.add_collection(LineCollection(list(lines), color=colour, linewidth=0.25, alpha=0.7), autolim=False)


def _outlines(label: Label, imaging: Imaging) -> np.ndarray:
    """Of the triangles that face the camera."""
    triangles = imaging.body.triangles
    corners = label.mesh_px(imaging.lens, imaging.body)[triangles[:: 1 + len(triangles) // _MOST_TRIANGLES]]
    faces_camera = np.linalg.det(corners[:, 1:] - corners[:, :1]) < 0
    return corners[faces_camera][:, [0, 1, 2, 0]]
