"""The papers' own method, piece by piece."""

import gc
import re
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from geometry import random_head, seeds
from hypothesis import given
from hypothesis import strategies as st
from papers import baselines, contour
from support import CAMERA

from firstpose._classic import haar
from firstpose._classic.fitter import classic_region, local_costs, probes_at, step_to_minima, tree_value
from firstpose._geometry.view import PIVOT_MM
from firstpose._model.file import shipped_model
from firstpose.training.classic import m5
from firstpose.training.classic.learning import ALL_FEATURES, Example, characteristic_directions

WEKA = Path("/usr/share/java/weka.jar")
POINTS_MM = shipped_model().body.mesh_mm[::5] - PIVOT_MM


def predictions(tree, features):
    return np.array([tree_value(tree, 0, row[tree.used[0]]) for row in features])


@given(seeds, st.integers(0, haar.N_HAAR - 1))
def test_a_haar_feature_is_the_difference_of_two_means(seed, feature):
    rng = np.random.default_rng(seed)
    patch, places = rng.uniform(0, 255, (200, 200)).astype(np.float32), rng.integers(-20, 20, (25, 2)).astype(float)
    kind, place = divmod(feature, 25)
    # A tilted rectangle's pixels have their centres on its edges, and OpenCV counts those of the two left ones.
    centres = np.dstack(np.meshgrid(*[np.arange(200) + 0.5] * 2)) - (100, 90) - places[place] + (0.75 * (kind >= 12), 0)
    whole, inner = (
        np.all(
            [
                np.cross([*b - a, 0], np.dstack([centres - a, patch * 0]))[..., 2] > 0
                for a, b in zip(c, np.roll(c, -1, 0), strict=True)
            ],
            0,
        )
        for c in haar.rectangles(*divmod(kind, 3))
    )
    [[value]] = haar.haar_features(haar.integral_images(patch), np.array([[100.0, 90]]), places, np.array([feature]))
    assert value == pytest.approx(patch[inner].mean() - patch[whole & ~inner].mean(), abs=1e-2)


def test_the_directions_are_orthonormal_and_built_as_in_the_thesis():
    directions = characteristic_directions(POINTS_MM)
    np.testing.assert_allclose(
        directions @ directions.swapaxes(1, 2), np.broadcast_to(np.eye(3), directions.shape), atol=1e-6
    )
    to_nearest = POINTS_MM[np.linalg.norm(POINTS_MM - POINTS_MM[7], axis=1).argsort()[1]] - POINTS_MM[7]
    np.testing.assert_allclose(directions[7, 0] * np.linalg.norm(to_nearest), to_nearest, atol=1e-6)
    np.testing.assert_allclose((directions[:, 2] * (POINTS_MM.mean(0) - POINTS_MM)).sum(1), 0, atol=1e-6)


@given(seeds)
def test_the_ideal_objective_steps_towards_the_truth(frame, seed):
    head, directions = random_head(np.random.default_rng(seed)), characteristic_directions(POINTS_MM)
    probes = probes_at(classic_region(frame, CAMERA.lens(), head), head, POINTS_MM, directions, 30.0)
    assert (np.linalg.norm(probes.directions[:, :2], axis=1) > 0.8).all()
    ideal = np.linalg.norm(probes.offsets_mm[:, None] * probes.directions[:, None] - (20, 0, 0), axis=2)
    step = step_to_minima(probes, ideal)
    assert 4 < step[3] < 20
    assert np.abs(np.delete(step, 3)).max() < step[3]


@given(seeds)
def test_the_split_is_the_one_that_reduces_the_deviation_most(seed):
    rng = np.random.default_rng(seed)
    columns, targets = rng.integers(0, 15, (4, 40)).astype(np.float32), rng.normal(size=40)
    orders = np.argsort(columns, axis=1).astype(np.int32)
    feature, middle, threshold = m5._split(columns, targets, orders, 0, 40)

    def spread(is_low):
        return sum(len(side) * side.std() for side in (targets[is_low], targets[~is_low]))

    sides = [values <= value for values in columns for value in values]
    best = min(spread(is_low) for is_low in sides if 8 <= is_low.sum() <= 32)
    assert spread(columns[feature] <= threshold) == pytest.approx(best)
    for values, order in zip(columns, orders, strict=True):
        assert (columns[feature, order[:middle]] <= threshold).all()
        assert (np.diff(values[order[:middle]]) >= 0).all() and (np.diff(values[order[middle:]]) >= 0).all()


def test_m5_prunes_a_plane_to_one_leaf_and_keeps_a_kink():
    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (2000, 12)).astype(np.float32)
    plane = m5.learn_m5(features, 3 * features[:, 2] - 2 * features[:, 5])
    assert (plane.children.size, plane.used.tolist()) == (1, [[2, 5]])
    kinked = m5.learn_m5(features, np.abs(features[:, 4]) + rng.normal(0, 0.02, 2000))
    assert np.abs(predictions(kinked, features) - np.abs(features[:, 4])).mean() < 0.04


def test_learning_a_tree_leaves_no_cycle_that_would_hold_its_samples():
    features = np.random.default_rng(0).uniform(-1, 1, (200, 5)).astype(np.float32)
    for _ in range(2):  # the first may compile
        gc.collect()
        m5.learn_m5(features, np.abs(features[:, 0]))
    assert gc.collect() == 0


@pytest.mark.skipif(not (WEKA.exists() and shutil.which("java")), reason="needs Debian's weka")
@pytest.mark.parametrize("kind", ["friedman", "haar"])
def test_m5_agrees_with_weka(tmp_path, sample, kind):
    """Weka splits on the fifth root of the variance and not the second, so the trees are alike but not the same."""
    rng = np.random.default_rng(0)
    if kind == "friedman":
        x = rng.uniform(0, 1, (3000, 10)).astype(np.float32)
        y = (
            10 * np.sin(np.pi * x[:, 0] * x[:, 1])
            + 20 * (x[:, 2] - 0.5) ** 2
            + x[:, 3:5] @ (10, 5)
            + rng.normal(size=3000)
        )
    else:
        integrals = haar.integral_images(sample[20:220, 120:320, 1].astype(np.float32))
        centres = rng.uniform((70, 65), (100, 95), (3000, 2))
        x = haar.haar_features(integrals, centres, contour.PLACES_PX, ALL_FEATURES[::9].copy())
        x, y = x + rng.normal(0, 12, x.shape).astype(np.float32), np.abs(centres[:, 0] - 85)
    header = "\n".join(["@relation r", *(f"@attribute a{i} numeric" for i in range(x.shape[1] + 1)), "@data"])
    for name, part in ("train", slice(0, 2000)), ("test", slice(2000, None)):
        np.savetxt(tmp_path / f"{name}.arff", np.column_stack([x, y])[part], "%.6f", ",", header=header, comments="")
    command = [
        "java",
        "-cp",
        WEKA,
        "weka.classifiers.trees.M5P",
        "-M",
        "200",
        "-t",
        "train.arff",
        "-T",
        "test.arff",
        "-p",
        "0",
    ]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True)
    theirs = np.array(re.findall(r"(?m)^\s*\d+\s+\S+\s+(\S+)", lines), float)
    ours = predictions(m5.learn_m5(x[:2000], y[:2000]), x[2000:])
    print(kind, np.corrcoef(ours, theirs)[0, 1], (ours - y[2000:]).std(), (theirs - y[2000:]).std())
    assert np.corrcoef(ours, theirs)[0, 1] > 0.85
    assert (ours - y[2000:]).std() == pytest.approx((theirs - y[2000:]).std(), rel=0.1)


@given(seeds)
def test_the_costs_of_trees_and_of_gaussians(sample, seed):
    rng, offered = np.random.default_rng(seed), ALL_FEATURES[::50].copy()
    integrals, places = haar.integral_images(sample[:200, 120:320, 1].astype(np.float32)), contour.PLACES_PX
    centres = rng.uniform(-50, 250, (2, 60, 2))
    features = [haar.haar_features(integrals, own, places, offered) for own in centres]
    trees = [m5.learn_m5(own, np.abs(own[:, 0] - own[:, 1])) for own in features]

    def plain(tree, row, node=0):
        own = row[tree.used[0]]
        if not tree.children[0, node]:
            return tree.intercepts[0, node] + tree.slopes[0, node] @ own
        return plain(tree, row, tree.children[0, node] + (own[tree.split_slots[0, node]] > tree.split_values[0, node]))

    together = m5.stacked([tree._replace(used=offered[tree.used]) for tree in trees])
    expected = [[plain(tree, row) for row in own] for tree, own in zip(trees, features, strict=True)]
    np.testing.assert_allclose(local_costs(together, np.arange(2), integrals, centres, places), expected, atol=1e-2)

    examples = [Example(integrals, None, centres[:, [index]], places, np.zeros(1)) for index in range(60)]
    gaps = features[1] - features[1].mean(0)
    distances = np.einsum("ni,ij,nj->n", gaps, np.linalg.inv(np.cov(gaps.T) + 1e-3 * np.eye(9)), gaps)
    np.testing.assert_allclose(
        baselines.learn_mahalanobis(examples, offered).costs(integrals, centres, places)[1], distances, 1e-3
    )


def test_a_learned_contour_and_edges_both_find_a_drawn_one():
    rng, mean_mm = np.random.default_rng(0), (shipped_model().body.mesh_mm[contour.VERTICES] - PIVOT_MM) @ (1, 1j, 0)
    contours, patches = [], []
    for width in rng.uniform(0.9, 1.1, 30):
        contours.append(mean_mm.real * width + 1j * mean_mm.imag)
        patch = rng.normal(100, 1, (200, 200)).astype(np.float32)
        cv2.fillPoly(patch, [np.rint(contour.contour_pixels(contours[-1])[:21] - 0.5).astype(np.int32)], 160)
        for part in np.split(
            np.rint(contour.contour_pixels(contours[-1]) - 0.5).astype(np.int32), [21, 26, 31, 39, 47, 56]
        )[1:]:
            cv2.fillConvexPoly(patch, cv2.convexHull(part), 30)
        patches.append(patch)
    model = contour.learn_contour(patches[1:], np.array(contours[1:]), 12.0)
    for costs_of, start_mm in (model.costs, 6 + 6j), (baselines.edge_costs, 2 + 2j):
        fitted = model.fit(lambda centres, costs_of=costs_of: costs_of(patches[0], centres), contours[0] + start_mm)
        assert np.abs(fitted - contours[0]).mean() < (2 if costs_of == model.costs else 8)
