"""The papers' experiments, with their method and with ours. It prints docs/method.md's table and draws its figures.

cd benchmarks && python -m papers.experiments
"""

import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import frames
import numba
import numpy as np
from scipy.ndimage import minimum_filter

from firstpose._classic.fitter import N_DIRECTIONS, N_ITERATIONS, classic_region, probes_at, step_to_minima, tree_value
from firstpose._classic.haar import N_HAAR, PX_PER_MM, haar_features, integral_images, patch_pixels
from firstpose._geometry.view import PIVOT_MM, take_step, view_of
from firstpose._model.file import shipped_model
from firstpose._search.judge import expected_error_mm
from firstpose.models.recipe import PRESETS
from firstpose.training.classic.learning import examples_of, learn_classic, learn_local_trees
from firstpose.training.data.dataset import Dataset, Face
from firstpose.training.data.public_sets import load_datasets
from firstpose.training.pipeline import Training
from firstpose.training.synthesis.painting import SCENE_LENS, Placed, paint_face, room_crop
from firstpose.training.workers import collect

from . import baselines, contour
from .figures import draw_figures

SIZES = (240, 80), (960, 320)  # training and test images
N_TRIALS, MOST_DISPLACEMENT_MM, CONTOUR_RADIUS_MM = 800, 50.0, 20.0
TICKS_MM = np.linspace(-30, 30, 21)
SHIFTS_MM = np.dstack(np.meshgrid(TICKS_MM, TICKS_MM)).reshape(-1, 2)
OFFERED = (7, 14, 28, 60, 126, N_HAAR)
FEATURE_ORDER = np.random.default_rng(0).permutation(N_HAAR)


def in_rooms(data, count):
    """Different people, turned up to 45 degrees, each in a room so that the photo's border gives nothing away."""
    rng, faces = np.random.default_rng(count), []
    suitable = [face for face in data.faces if face.groups and face.shape is not None and abs(face.yaw_deg) < 45]
    for index in rng.permutation(len(suitable))[:count]:
        face, canvas = suitable[index], room_crop(rng, data, (280, 280), 1.0)
        placed = paint_face(rng, data, face, canvas, np.full(2, 139.5), 0.7, rng.normal(0, 8), None)
        faces.append(Face(cv2.convertScaleAbs(canvas), *placed[:3], face.shape))
    return faces


def head_of(face, shift_mm=(0, 0)):
    head = Placed(face.rotation, face.pivot_px, face.px_per_mm).head
    take_step(head, view_of(head), np.array([0, 0, 0, *shift_mm, 0], float))
    return head


def probes_of(face, head, classic, stage=0):
    region = classic_region(face.image[..., None], SCENE_LENS, head)
    return probes_at(region, head, classic.points_mm, classic.directions, classic.radius_mm[stage])


def error_mm(face, head, points_mm):
    """The points' mean distance from their labelled places, in the image's plane."""
    fitted, true = (h[3] + points_mm @ h[:3] for h in (head, head_of(face)))
    return np.linalg.norm(fitted[:, :2] / fitted[:, 2:] - true[:, :2] / true[:, 2:], axis=1).mean() * true[0, 2]


def iterated(face, head, classic, stage, costs_of=None, count=N_ITERATIONS):
    """Moves the head, and returns the error after each iteration."""
    errors = []
    for _ in range(count):
        probes = probes_of(face, head, classic, stage)
        costs = costs_of(probes) if costs_of else classic.costs(stage, probes)
        take_step(head, view_of(head), step_to_minima(probes, costs))
        errors.append(error_mm(face, head, classic.points_mm))
    return errors


def mahalanobis_costs(model, probes):
    return model.costs(integral_images(probes.patch), probes.centres_px, probes.places_px)


def fitting(test, classic, cascades, rivals):
    """Errors from starts spread evenly up to 50 mm off, in the image's plane."""

    def trial(rng, index):
        face, start_mm, angle = test[index % len(test)], rng.uniform(0, MOST_DISPLACEMENT_MM), rng.uniform(0, 2 * np.pi)
        start = partial(head_of, face, (start_mm * np.cos(angle), start_mm * np.sin(angle)))
        large = iterated(face, head := start(), classic, 0)
        chained, small = iterated(face, head, classic, 1), iterated(face, start(), classic, 1)
        ours = []
        for cascade in cascades:
            cascade.fit(face.image[..., None], SCENE_LENS, head := start(), False)
            ours.append(error_mm(face, head, classic.points_mm))
        others = [iterated(face, start(), fitter, 0, costs_of, 1)[0] for fitter, costs_of in rivals]
        edges = iterated(face, start(), classic, 0, lambda p: baselines.edge_costs(p.patch, p.centres_px))[-1]
        return [(start_mm, large, small, chained, ours, others, edges)]

    names = "start", "large", "small", "chained", "ours", "rivals", "edges"
    return SimpleNamespace(**dict(zip(names, collect("Fitting", (1,), N_TRIALS, trial), strict=True)))


def landscapes(test, classic, mahalanobis, cascades, flat):
    """Each global objective as the model is shifted round its label: name -> (images, y, x)."""
    weights = shipped_model().judge.error_weights

    def one(_, index):
        face = test[index]
        probes, frame = probes_of(face, head_of(face), classic), face.image[..., None]
        probes = probes._replace(centres_px=patch_pixels(probes.points_mm[:, None, :2] + SHIFTS_MM))
        flat_px = contour.contour_pixels(contour_of(face, flat.mesh)[:, None] + SHIFTS_MM @ (1, 1j))
        local = (
            classic.costs(0, probes),
            baselines.edge_costs(probes.patch, probes.centres_px),
            mahalanobis_costs(mahalanobis, probes),
            flat.model.costs(probes.patch, flat_px),
            baselines.edge_costs(probes.patch, flat_px),
        )
        ours = [
            [expected_error_mm(weights, cascade.outputs_at(frame, SCENE_LENS, head_of(face, s))) for s in SHIFTS_MM]
            for cascade in cascades
        ]
        return [tuple(np.reshape(values, (len(TICKS_MM), -1)) for values in (*(c.mean(0) for c in local), *ours))]

    names = "classic", "edges", "Mahalanobis", "2D learned", "2D edges", "ours", "shipped"
    return dict(zip(names, collect("Landscapes", (2,), len(test), one), strict=True))


def minima(landscape):
    """The mean count of local minima, and how often the least lies within one 3 mm step of the label."""
    counts = (landscape == minimum_filter(landscape, (1, 3, 3), mode="nearest")).sum((1, 2))
    least_mm = SHIFTS_MM[landscape.reshape(len(landscape), -1).argmin(1)]
    return counts.mean(), 100 * np.mean(np.abs(least_mm).max(1) < 3.1)


def contour_of(face, mesh):
    view = view_of(head := head_of(face))
    return (
        (mesh.points_mm(face.shape)[contour.VERTICES] - PIVOT_MM) @ head[:3] @ (view.right + 1j * np.array(view.down))
    )


def contour_errors_px(test, classic, flat):
    """Of the start, the learned objective and edges. The start is the mean shape, up to 15 mm off."""

    def trial(rng, index):
        face = test[index % len(test)]
        truth, patch = contour_of(face, flat.mesh), probes_of(face, head_of(face), classic).patch
        start = flat.model.mean_mm + truth.mean() + rng.uniform(0, 15) * np.exp(2j * np.pi * rng.random())
        fits = [flat.model.fit(partial(costs, patch), start) for costs in (flat.model.costs, baselines.edge_costs)]
        return [(np.abs(np.array([start, *fits]) - truth).mean(1) * PX_PER_MM,)]

    return collect("Contours", (3,), N_TRIALS, trial)[0].mean(0)


def n_selected(train, classic):
    """For each count offered, the mean that a tree uses, over every tenth point's commonest direction."""
    examples = examples_of(train, classic.points_mm[::10], classic.directions[::10].copy(), classic.radius_mm[0])
    commonest = [
        np.bincount(own, minlength=N_DIRECTIONS).argmax() for own in np.transpose([e.chosen for e in examples])
    ]
    counts = []
    for count in OFFERED:
        trees = learn_local_trees(f"{count} features", examples, N_DIRECTIONS, FEATURE_ORDER[:count])
        counts.append(np.mean([trees[N_DIRECTIONS * point + own].n_used for point, own in enumerate(commonest)]))
    return counts


@numba.njit
def total_of(value, model, numbers, features):
    total = 0.0
    for point in range(len(numbers)):
        for row in features[point]:
            total += value(model, numbers[point], row)
    return total


def microseconds(run):
    run()
    return min(-time.perf_counter() + (run(), time.perf_counter())[1] for _ in range(50)) * 1e6


def speedups(face, classic, mahalanobis):
    """Mahalanobis's time over the trees': for the objective alone, and with its features."""
    probes = probes_of(face, head_of(face), classic)
    integrals, points = integral_images(probes.patch), np.arange(len(classic.points_mm))
    numbers, n_used = (
        points * N_DIRECTIONS + probes.chosen,
        round(classic.trees.n_used[classic.trees.n_used > 0].mean()),
    )
    features = np.array([haar_features(integrals, c, probes.places_px, mahalanobis.offered) for c in probes.centres_px])
    alone = (
        partial(total_of, baselines.mahalanobis_value, mahalanobis, points, features),
        partial(total_of, tree_value, classic.trees, numbers, features[..., :n_used]),
    )
    whole = partial(mahalanobis_costs, mahalanobis, probes), partial(classic.costs, 0, probes)
    return [microseconds(theirs) / microseconds(ours) for theirs, ours in (alone, whole)]


def run(data, tuning, n_train, n_test):
    train, test, mesh = in_rooms(data, n_train), in_rooms(tuning, n_test), data.mesh
    classic = learn_classic(train, mesh)
    examples = examples_of(train, classic.points_mm, classic.directions, 1.0)
    pairs = [
        (learn_classic(train, mesh, classic.radius_mm[:1], offered), baselines.learn_mahalanobis(examples, offered))
        for offered in (FEATURE_ORDER[:14], FEATURE_ORDER[:28])
    ]
    del examples
    rivals = [rival for few, gauss in pairs for rival in ((few, None), (few, partial(mahalanobis_costs, gauss)))]
    patches = [probes_of(face, head_of(face), classic).patch for face in train]
    contours_mm = np.array([contour_of(face, mesh) for face in train])
    flat = SimpleNamespace(mesh=mesh, model=contour.learn_contour(patches, contours_mm, CONTOUR_RADIUS_MM))
    own = Dataset(train, data.rooms, mesh)
    ours = Training(own, own, shipped_model().body, PRESETS["standard"].scaled(0.4)).cascade(None)
    cascades = ours, shipped_model().fitter

    face, head = test[0], head_of(test[0], (20, 0))
    fit_ms = [
        microseconds(lambda fitter=fitter: fitter.fit(face.image[..., None], SCENE_LENS, head.copy(), False)) / 1000
        for fitter in (classic, ours)
    ]
    return SimpleNamespace(
        fits=fitting(test, classic, cascades, rivals),
        landscapes=landscapes(test, classic, pairs[1][1], cascades, flat),
        contour_px=contour_errors_px(test, classic, flat),
        n_selected=n_selected(train, classic),
        speedups=[speedups(face, *pair) for pair in pairs],
        fit_ms=fit_ms,
    )


def report(result):
    fits, counts = result.fits, {name: minima(landscape) for name, landscape in result.landscapes.items()}
    for name, (count, right_pct) in counts.items():
        print(f"landscape, {name}: {count:.1f} local minima; the least is right on {right_pct:.0f}%")
    for low, high in (0, 5), (5, 12), (12, 30), (30, 50):
        k = (low <= fits.start) & (fits.start < high)
        steps = fits.start, fits.small[:, 0], fits.large[:, 0], *fits.ours.T
        print(
            f"start {low} to {high} mm; one step of 10 mm, of 30 mm; ours; shipped:",
            *(f"{e[k].mean():.1f}" for e in steps),
        )
    print("median after each iteration at 30 mm:", np.median(fits.large, 0).round(1))
    ends = {"10 mm": fits.small[:, -1], "30 mm": fits.large[:, -1], "chained": fits.chained[:, -1], "edges": fits.edges}
    for name, errors in (ends | {"ours": fits.ours[:, 0], "shipped": fits.ours[:, 1]}).items():
        print(f"{name}: median {np.median(errors):.1f} mm, {100 * np.mean(errors < 5):.0f}% within 5 mm")
    print("features selected of", OFFERED, np.round(result.n_selected, 1))
    near = fits.rivals[fits.start < 30].mean(0).reshape(-1, 2)
    for count, (tree_mm, gauss_mm), (alone, whole) in zip((14, 28), near, result.speedups, strict=True):
        print(f"{count} features: trees {tree_mm:.1f} mm, Gaussian {gauss_mm:.1f}; {alone:.1f}x, {whole:.1f}x in all")
    print("2D contour, px at the start; learned; edges:", result.contour_px.round(1))
    print("ms a fit, classic and ours:", np.round(result.fit_ms, 2), flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    datasets, results = load_datasets(frames.data_folder() / "train"), []
    for size in SIZES:
        results.append(run(*datasets, *size))
        print(f"\n{size[0]} training and {size[1]} test images")
        report(results[-1])
    draw_figures(results, SIZES, TICKS_MM, OFFERED, Path(__file__).parents[2] / "docs/images")
