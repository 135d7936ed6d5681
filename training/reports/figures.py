"""The pictures of an evaluation: the cumulative error curve, and the worst cases."""

import io

import cv2
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from firstpose._geometry.body import Body
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import Label

from .evaluation import Evaluation

_N_WORST, _TILE_PX, _TILE_MM = 24, 220, 260.0
_MOST_TRIANGLES = 2000


def png_of(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=90)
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


def worst_cases(folder: AnnotatedFolder, evaluation: Evaluation) -> Figure:
    """Up to half are faces that were not found, and the rest the largest errors."""
    order, body = np.argsort(-evaluation.rotation_deg, kind="stable"), folder.estimator.loaded_model.body
    n_missed = int(np.isinf(evaluation.rotation_deg).sum())
    n_shown = min(n_missed, max(_N_WORST // 2, _N_WORST - len(order) + n_missed))
    shown = [*order[:n_shown], *order[n_missed:]][:_N_WORST]
    figure = Figure((12, 0.4 + 2.35 * -(-len(shown) // 6)), layout="constrained")
    figure.suptitle("Green: the label. Orange: the fit.")
    for place, index in enumerate(shown, 1):
        row, fit, plot = (
            evaluation.rows[index],
            evaluation.fits[index],
            figure.add_subplot(-(-len(shown) // 6), 6, place),
        )
        assert row.label is not None
        zoom = _TILE_PX / (_TILE_MM * row.label.px_per_mm * body.scale)
        shift = _TILE_PX / 2 - zoom * row.label.pixels(body.pivot_mm * body.scale)
        tile = cv2.warpAffine(
            folder.frame(row, colour=True)[0], np.column_stack([zoom * np.eye(2), shift]), (_TILE_PX,) * 2
        )
        plot.imshow(tile[..., ::-1])
        for label, colour in ((row.label, "lime"), (fit, "orange")):
            if label:
                lines = _outlines(label, body) * zoom + shift
                plot.add_collection(LineCollection(list(lines), color=colour, linewidth=0.25, alpha=0.7), autolim=False)
        verdict = f"{evaluation.rotation_deg[index]:.1f}°" if fit else "not found"
        plot.set_title(f"{row.file[-28:]}\nline {row.line}: {verdict}", fontsize=8, parse_math=False)
        plot.set_axis_off()
    return figure


def _outlines(label: Label, body: Body) -> np.ndarray:
    """Of the triangles that face the camera."""
    corners = label.pixels(body.mesh_mm * body.scale)[body.triangles[:: 1 + len(body.triangles) // _MOST_TRIANGLES]]
    return corners[np.linalg.det(corners[:, 1:] - corners[:, :1]) < 0][:, [0, 1, 2, 0]]
