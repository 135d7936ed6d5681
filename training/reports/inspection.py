"""Pictures of what a model has learned: the features that one point's tree uses, and the objective's landscape."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle

from firstpose import Pose, PoseEstimator
from firstpose._cascade.context import read_context
from firstpose._cascade.descent import Cascade, region_for
from firstpose._cascade.features import N_CELLS, N_CHANNELS, PATCH_MM, point_features
from firstpose._cascade.trees import Trees
from firstpose._classic import haar
from firstpose._classic.fitter import N_DIRECTIONS, Classic, classic_region, probes_at
from firstpose._geometry.view import AXES, LEVER_MM, Head, View, mirrored_view, take_step, view_of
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
    fitter = estimator.loaded_model.fitter
    stages = fitter.trees if isinstance(fitter, Cascade) else fitter
    n_points, n_stages = len(stages.points_mm), len(stages.radius_mm)
    if not (0 <= point < n_points and -n_stages <= stage < n_stages):
        raise InputError(f"this model has the points 0 to {n_points - 1}, and {n_stages} stages")
    frame = checked_frame(frame)
    imaging = estimator.imaging_for(frame.shape[1], frame.shape[0])
    head = head_from_pose(pose, imaging)

    figure = Figure((13, 4.4), layout="constrained")
    features, shifts, turns = figure.subplots(1, 3)
    if isinstance(fitter, Cascade):
        _draw_cells(features, fitter, frame, imaging.lens, head, point, stage % n_stages)
    else:
        _draw_haar(features, fitter, frame, imaging.lens, head, point, stage % n_stages)
    features.set_axis_off()

    def objective_after(step: np.ndarray) -> float:
        moved = head.copy()
        take_step(moved, view_of(head), step)
        return estimator.objective(frame, pose_from_head(moved, imaging))

    about_x, about_y, _, right, down, _ = np.eye(6)
    turn_mm = math.radians(_REACH_DEG) * LEVER_MM
    _draw_landscape(shifts, objective_after, right * _REACH_MM, down * _REACH_MM, _REACH_MM * imaging.head_scale)
    shifts.set(xlabel="right (mm)", ylabel="down (mm)")
    _draw_landscape(turns, objective_after, -about_y * turn_mm, about_x * turn_mm, _REACH_DEG)
    turns.set(xlabel="turned right (°)", ylabel="turned down (°)")
    return figure


def _draw_landscape(
    plot: Axes, objective_after: Callable[[np.ndarray], float], across: np.ndarray, down: np.ndarray, reach: float
) -> None:
    """`across` and `down` are the steps to the plot's edges, which are labelled `reach`."""
    ticks = np.linspace(-1, 1, _N_TICKS)
    values = [[objective_after(x * across + y * down) for x in ticks] for y in ticks]
    plot.figure.colorbar(plot.contourf(ticks * reach, ticks * reach, values, 20), ax=plot, label="objective (mm)")
    plot.plot(0, 0, "r+")
    plot.set(ylim=(reach, -reach), aspect="equal", title="The objective round the fit")


def _draw_cells(
    plot: Axes, cascade: Cascade, frame: np.ndarray, lens: np.ndarray, head: Head, point: int, stage: int
) -> None:
    """An arrow for each cell and orientation, as long as that feature's weight on the step in this image's leaf."""
    trees, cell_mm = cascade.trees, cascade.trees.cell_mm[stage]
    region, view = region_for(frame, lens, head), view_of(head)
    is_mirrored = cascade.is_symmetric and view.yaw_rad < 0
    if is_mirrored:
        view = mirrored_view(view)
    features = point_features(region, view, trees.points_mm, trees.patch_px[stage], cell_mm)
    leaf = _main_leaf(trees, stage, point, features, view)
    slopes = slopes_of(forest_of(trees, stage))[point, leaf, :, :6]
    strengths = np.linalg.norm(slopes, axis=1).reshape(N_CELLS, N_CELLS, N_CHANNELS)
    lengths_mm = strengths * 0.5 * cell_mm / (strengths.max() or 1)

    _draw_patch(plot, sample_patch(region, view, 216, PATCH_MM), PATCH_MM)
    points_mm = trees.points_mm @ head[AXES] @ np.array([view.right, view.down]).T
    _draw_points(plot, points_mm)
    for row, column in np.ndindex(N_CELLS, N_CELLS):
        x, y = points_mm[point] + (np.array([column, row]) - (N_CELLS - 1) / 2) * cell_mm
        plot.add_patch(Rectangle((x - cell_mm / 2, y - cell_mm / 2), cell_mm, cell_mm, fill=False, color="w", lw=0.4))
        for channel, length_mm in enumerate(lengths_mm[row, column]):
            angle_rad = 2 * math.pi * channel / N_CHANNELS
            tip_x, tip_y = x + length_mm * math.cos(angle_rad), y + length_mm * math.sin(angle_rad)
            plot.plot((x, tip_x), (y, tip_y), color="yellow", lw=1.2)
    _zoom(plot, points_mm[point], 5 * cell_mm)
    side = ", mirrored" if is_mirrored else ""
    plot.set_title(f"Point {point}, stage {stage + 1}, leaf {leaf}{side}\nWeight by edge direction")


def _main_leaf(trees: Trees, stage: int, point: int, features: np.ndarray, view: View) -> int:
    """The leaf that this look reaches if no split blends."""
    hidden = np.zeros(len(features))
    if trees.context.weights.size:
        hidden = read_context(trees.context, stage, features, view.yaw_rad, view.pitch_rad)[2]
    asked = np.array([[view.yaw_rad], [view.pitch_rad], [hidden.mean()], [hidden[point]]])
    forest = forest_of(trees, stage)
    crisp = Splits(forest.thresholds[point], np.zeros_like(forest.blend_widths[point]), forest.directions[point])
    rng, is_face = np.random.default_rng(0), np.ones(1, bool)
    return int(grow_tree(rng, trees.split_kinds, features[[point]], list(asked), is_face, crisp)[1][0])


def _draw_haar(
    plot: Axes, classic: Classic, frame: np.ndarray, lens: np.ndarray, head: Head, point: int, stage: int
) -> None:
    """The features that the tree tests nearest to its root, in black and white, and its search line."""
    probes = probes_at(
        classic_region(frame, lens, head), head, classic.points_mm, classic.directions, classic.radius_mm[stage]
    )
    trees = classic.trees
    tree = (stage * len(classic.points_mm) + point) * N_DIRECTIONS + probes.chosen[point]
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
    x, y = centre_mm[:2]
    reach_mm = max(reach_mm, 50.0)
    plot.set(xlim=(x - reach_mm, x + reach_mm), ylim=(y + reach_mm, y - reach_mm))
