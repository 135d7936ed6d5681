"""Pictures of what a model has learned: the features that one point's tree uses, and the objective's landscape."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle

from firstpose import Pose, PoseEstimator
from firstpose._cascade.descent import Cascade, region_for
from firstpose._cascade.features import N_CELLS, N_CHANNELS, PATCH_MM, point_features
from firstpose._classic import haar
from firstpose._classic.fitter import N_DIRECTIONS, Classic, classic_region, probes_at
from firstpose._geometry.view import LEVER_MM, mirrored_view, take_step, view_of
from firstpose._sampling.patch import sample_patch
from firstpose._search.imaging import head_from_pose, pose_from_head
from firstpose.errors import InputError
from firstpose.frame import checked_frame
from firstpose.training.cascade.forests import slopes_of
from firstpose.training.cascade.growing import Splits, grow_tree
from firstpose.training.cascade.stages import forest_of

_N_TICKS, _REACH_MM, _REACH_DEG = 31, 30.0, 30.0
_MOST_HAAR_DRAWN = 6


def inspection(estimator: PoseEstimator, frame: np.ndarray, pose: Pose, point: int, stage: int) -> Figure:
    """`stage` counts from 0, or back from -1."""
    fitter, frame, imaging = (
        estimator.loaded_model.fitter,
        checked_frame(frame),
        estimator.imaging_for(*frame.shape[1::-1]),
    )
    stages = fitter.trees if isinstance(fitter, Cascade) else fitter
    n_points, n_stages = len(stages.points_mm), len(stages.radius_mm)
    if not (0 <= point < n_points and -n_stages <= stage < n_stages):
        raise InputError(f"this model has the points 0 to {n_points - 1}, and {n_stages} stages")
    figure, head = Figure((13, 4.4), layout="constrained"), head_from_pose(pose, imaging)
    features, *landscapes = figure.subplots(1, 3)
    if isinstance(fitter, Cascade):
        _draw_cells(features, fitter, frame, imaging.lens, head, point, stage % n_stages)
    else:
        _draw_haar(features, fitter, frame, imaging.lens, head, point, stage % n_stages)
    features.set_axis_off()

    ticks, turn_mm = np.linspace(-1, 1, _N_TICKS), math.radians(_REACH_DEG) * LEVER_MM
    planes = (
        (np.eye(6)[[3, 4]] * _REACH_MM, _REACH_MM * imaging.head_scale, "right (mm)", "down (mm)"),
        (np.eye(6)[[1, 0]] * [[-turn_mm], [turn_mm]], _REACH_DEG, "turned right (°)", "turned down (°)"),
    )
    for plot, (steps, reach, across, down) in zip(landscapes, planes, strict=True):
        values = np.empty((_N_TICKS, _N_TICKS))
        for y, x in np.ndindex(values.shape):
            take_step(moved := head.copy(), view_of(head), ticks[[x, y]] @ steps)
            values[y, x] = estimator.objective(frame, pose_from_head(moved, imaging))
        figure.colorbar(plot.contourf(ticks * reach, ticks * reach, values, 20), ax=plot, label="objective (mm)")
        plot.plot(0, 0, "r+")
        plot.set(xlabel=across, ylabel=down, ylim=(reach, -reach), aspect="equal", title="The objective round the fit")
    return figure


def _draw_cells(
    plot: Axes, cascade: Cascade, frame: np.ndarray, lens: np.ndarray, head: np.ndarray, point: int, stage: int
) -> None:
    """An arrow for each cell and orientation, as long as that feature's weight on the step in this image's leaf."""
    trees, side = cascade.trees, -1.0 if cascade.is_symmetric and view_of(head).yaw_rad < 0 else 1.0
    view, region, cell_mm = (
        view_of(head) if side > 0 else mirrored_view(view_of(head)),
        region_for(frame, lens, head),
        trees.cell_mm[stage],
    )
    features = point_features(region, view, trees.points_mm, trees.patch_px[stage], cell_mm)
    forest, views_rad = forest_of(trees, stage), np.array([(view.yaw_rad, view.pitch_rad)])
    crisp = Splits(forest.thresholds[point], np.zeros_like(forest.blend_widths[point]), forest.directions[point])
    [leaf] = grow_tree(np.random.default_rng(0), features[[point]], views_rad, np.ones(1, bool), crisp)[1]
    strengths = np.linalg.norm(slopes_of(forest)[point, leaf, :, :6], axis=1).reshape(N_CELLS, N_CELLS, N_CHANNELS)

    _draw_patch(plot, sample_patch(region, view, 216, PATCH_MM), PATCH_MM)
    points_mm = trees.points_mm @ head[:3] @ np.array([view.right, view.down]).T
    _draw_points(plot, points_mm)
    arrows = (
        np.exp(2j * np.pi * np.arange(N_CHANNELS) / N_CHANNELS) * strengths * 0.5 * cell_mm / (strengths.max() or 1)
    )
    for j, i in np.ndindex(N_CELLS, N_CELLS):
        x, y = points_mm[point] + (np.array([i, j]) - (N_CELLS - 1) / 2) * cell_mm
        plot.add_patch(Rectangle((x - cell_mm / 2, y - cell_mm / 2), cell_mm, cell_mm, fill=False, color="w", lw=0.4))
        for arrow in arrows[j, i]:
            plot.plot((x, x + arrow.real), (y, y + arrow.imag), color="yellow", lw=1.2)
    _zoom(plot, points_mm[point], 5 * cell_mm)
    plot.set_title(
        f"Point {point}, stage {stage + 1}, leaf {leaf}{', mirrored' * (side < 0)}\nWeight by edge direction"
    )


def _draw_haar(
    plot: Axes, classic: Classic, frame: np.ndarray, lens: np.ndarray, head: np.ndarray, point: int, stage: int
) -> None:
    """The features that the tree tests nearest to its root, in black and white, and its search line."""
    probes = probes_at(
        classic_region(frame, lens, head), head, classic.points_mm, classic.directions, classic.radius_mm[stage]
    )
    trees, tree = classic.trees, (stage * len(classic.points_mm) + point) * N_DIRECTIONS + probes.chosen[point]
    tested = dict.fromkeys(trees.used[tree, trees.split_slots[tree, trees.children[tree] > 0]].tolist())
    _draw_patch(plot, probes.patch, haar.PATCH_MM)
    _draw_points(plot, probes.points_mm[:, :2])
    for feature in reversed(list(tested)[:_MOST_HAAR_DRAWN]):
        kind, place = divmod(feature, haar.N_PLACES)
        outlines_mm = (haar.rectangles(*divmod(kind, haar.N_SIZES)) + probes.places_px[place]) / haar.PX_PER_MM
        for outline, colour in zip(outlines_mm + probes.points_mm[point, :2], "kw", strict=True):
            plot.add_patch(Polygon(outline, facecolor=colour, edgecolor="yellow", alpha=0.55, lw=0.6))
    line_mm = probes.points_mm[point] + probes.offsets_mm[[0, -1], None] * probes.directions[point]
    plot.plot(line_mm[:, 0], line_mm[:, 1], "r")
    _zoom(plot, probes.points_mm[point], 60.0)
    plot.set_title(f"Point {point}, stage {stage + 1}\nThe first of {trees.n_used[tree]} features of {haar.N_HAAR}")


def _draw_patch(plot: Axes, patch: np.ndarray, span_mm: float) -> None:
    plot.imshow(patch, "gray", extent=(-span_mm / 2, span_mm / 2, span_mm / 2, -span_mm / 2), interpolation="bicubic")


def _draw_points(plot: Axes, points_mm: np.ndarray) -> None:
    for number, (x, y) in enumerate(points_mm.tolist()):
        plot.text(x, y, str(number), color="cyan", size=6, ha="center", va="center", clip_on=True)


def _zoom(plot: Axes, centre_mm: np.ndarray, reach_mm: float) -> None:
    (x, y), reach_mm = centre_mm[:2], max(reach_mm, 50.0)
    plot.set(xlim=(x - reach_mm, x + reach_mm), ylim=(y + reach_mm, y - reach_mm))
