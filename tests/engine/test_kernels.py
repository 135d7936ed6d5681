"""Each fast kernel against a slow, obvious twin."""

import os
import pickle
import platform
import subprocess
import sys

import cv2
import numpy as np
import pytest
from geometry import CAMERAS, FISHEYE, random_head, seeds
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from support import CAMERA

from firstpose._cascade.context import read_context
from firstpose._cascade.descent import look, region_for
from firstpose._cascade.features import PATCH_MM, integral_channels, point_features
from firstpose._cascade.shape import deformed_mesh
from firstpose._cascade.trees import ON_FEATURES, evaluate_trees
from firstpose._compiling.quads import CPU_FEATURES
from firstpose._geometry.body import apparent_head, true_placement
from firstpose._geometry.lens import project_points, ray_through
from firstpose._geometry.lens_layout import make_lens
from firstpose._geometry.rotations import rotation_from_angles, rotation_from_rvec, rvec_from_rotation
from firstpose._geometry.view import MIRROR_SIGNS, facing_head, mirrored_view, pixel_of, take_step, view_of
from firstpose._locating.layers import ACTIVATION_SCALE, MOST_BYTE_ACTIVATION, Layer, pack_network, unpack_network
from firstpose._locating.network import run_network
from firstpose._model.file import shipped_model
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import GREY_SCALE, cut_region
from firstpose._sampling.shift import slide_head
from firstpose._search.imaging import head_from_pose
from firstpose._tracking.smoothing import filtered
from firstpose._tracking.windows import reach_of
from firstpose.frame import grey_of


@pytest.mark.parametrize("camera", [*CAMERAS, FISHEYE])
def test_projection_is_opencvs_and_rays_invert_it(camera):
    points = np.random.default_rng(0).uniform((-300, -200, 600), (300, 200, 900), (50, 3))
    project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
    expected = project(points[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0].reshape(
        -1, 2
    )
    np.testing.assert_allclose(camera.project(points), expected, atol=1e-8)
    rays = [ray_through(camera.lens(), *pixel) for pixel in expected]
    np.testing.assert_allclose(rays, points / np.linalg.norm(points, axis=1, keepdims=True), atol=1e-7)


@pytest.mark.parametrize("shrink", [1, 2, 3])
@pytest.mark.parametrize("n_channels", [1, 3, 4])
def test_region_is_the_frame_averaged_in_blocks(shrink, n_channels):
    frame = np.random.default_rng(0).integers(0, 256, (480, 636, n_channels), np.uint8)
    region = cut_region(frame, CAMERA.lens(), facing_head(CAMERA.lens(), 320.0, 240.0, 1.0, 0.0), 1e3, float(shrink))
    grey = frame[..., 0] if n_channels == 1 else frame[..., :3] @ (0.114, 0.587, 0.299)
    if shrink == 3 and n_channels > 1:
        weights = np.tile(np.array([0.114 / 2, 0.587 / 5, 0.299 / 2]) * 9, (160, 212, 3, 3, 1))
        weights = (weights * np.eye(3)[[[1, 0, 1], [2, 1, 2], [1, 0, 1]]]).swapaxes(1, 2).reshape(480, 636, 3)
        grey = (frame[..., :3] * weights).sum(2)
    expected = grey.reshape(480 // shrink, shrink, -1, shrink).mean((1, 3))
    np.testing.assert_allclose(region.pixels[:-1, :-1] / GREY_SCALE, expected, atol=1)


@pytest.mark.parametrize("px_per_mm", [0.3, 0.8, 1.1, 1.5, 1.9, 2.3, 2.7, 4.5])
def test_region_keeps_geometry_at_every_size(px_per_mm):
    """On a ramp, a pixel's value is its place."""
    frame, lens = np.tile(np.arange(256, dtype=np.uint8), (256, 1))[..., None], make_lens(9e3, 9e3, 128, 128)
    head = facing_head(lens, 120.0, 130.0, px_per_mm, 0.3)
    patch = sample_patch(cut_region(frame, lens, head, 30.0, 2.7), view_of(head), 16, 20.0)
    assert patch.mean() == pytest.approx(120, abs=0.1)


@given(seeds, st.sampled_from([CAMERAS[2], FISHEYE]), st.sampled_from([1.0, -1.0]))
def test_patch_samples_the_view_through_the_lens(frame, seed, camera, side):
    head = random_head(np.random.default_rng(seed))
    region, view = (
        region_for(cv2.GaussianBlur(frame, (0, 0), 3), camera.lens(), head),
        view_of(head) if side > 0 else mirrored_view(view_of(head)),
    )
    xs, ys = np.meshgrid(*[((np.arange(80) + 0.5) / 80 - 0.5) * PATCH_MM] * 2)
    points = view.pivot_mm + xs.reshape(-1, 1) * view.right + ys.reshape(-1, 1) * view.down
    pixels = project_points(region.lens, np.eye(3), np.zeros(3), points)[0]
    expected = map_coordinates(region.pixels[:-1, :-1] / GREY_SCALE, pixels.T[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(sample_patch(region, view, 80, PATCH_MM).ravel(), expected, atol=1.5)


@given(seeds, st.integers(1, 70), st.sampled_from([3, 4]))
def test_grey_is_opencvs(seed, width, n_channels):
    frame = np.random.default_rng(seed).choice(np.uint8([0, 7, 130, 255, 255]), (5, width, n_channels))
    np.testing.assert_allclose(grey_of(frame), cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(int), atol=1)


@given(seeds)
def test_the_filter_closes_a_share_of_the_gap(seed):
    rng = np.random.default_rng(seed)
    old, new, velocities = random_head(rng), random_head(rng), rng.normal(size=(2, 3))
    gaps = np.array([rvec_from_rotation(new[:3].T @ old[:3]), new[3] - old[3]])

    def share(cutoff_hz):
        return 1 / (1 + 1 / (2 * np.pi * cutoff_hz * 0.03))

    expected = velocities + share(1.5) * (gaps / 0.03 - velocities)
    turn, move_mm = gaps * share((0.25, 0.5) + np.linalg.norm(expected, axis=1) * (5.2, 0.04))[:, None]
    state = np.vstack([old, velocities])
    rotation, translation_mm = filtered(state, new[:3].T.copy(), new[3], 0.03, 1.0)
    np.testing.assert_allclose(state[4:], expected)
    np.testing.assert_allclose(rotation, rotation_from_rvec(turn) @ old[:3].T, atol=1e-9)
    np.testing.assert_allclose(translation_mm, old[3] + move_mm)


def plain_integral(patch):
    down, across = (2 * np.pad(part[1:-1, 1:-1], 1) for part in np.gradient(patch.astype(float)))
    turns = np.arctan2(down, across)[..., None] - np.radians(np.arange(0, 360, 45))
    channels = np.hypot(down, across)[..., None] * np.maximum(np.cos(turns) - np.cos(np.radians(55)), 0)
    pooled = channels.reshape(len(patch) // 2, 2, -1, 2, 8).sum((1, 3))
    return np.pad(pooled.cumsum(0).cumsum(1), ((1, 0), (1, 0), (0, 0)))


@given(seeds, st.sampled_from([16, 48, 80]))
def test_integral_channels(seed, size):
    patch = np.random.default_rng(seed).uniform(0, 255, (size, size)).astype(np.float32)
    np.testing.assert_allclose(integral_channels(patch), plain_integral(patch), rtol=1e-4, atol=1e-2)


@given(seeds, st.floats(9, 26))
def test_point_features(frame, seed, cell_mm):
    head, points_mm = random_head(np.random.default_rng(seed)), shipped_model().fitter.trees.points_mm[:12]
    region, view = region_for(frame, CAMERA.lens(), head), view_of(head)
    integral = plain_integral(sample_patch(region, view, 80, PATCH_MM))
    floor = (3 * cell_mm / PATCH_MM) ** 2 * (0.1 * integral[-1, -1].sum() + 0.05 * 80**2)
    actual = point_features(region, view, points_mm, 80, cell_mm)
    for features, point in zip(actual, points_mm @ head[:3], strict=True):
        xs, ys = (
            (point @ axis + (np.arange(4) - 1.5) * cell_mm) * 40 / PATCH_MM + 20 for axis in (view.right, view.down)
        )
        corners = map_coordinates(integral, np.meshgrid(ys, xs, np.arange(8), indexing="ij"), order=1, mode="nearest")
        cells = np.diff(np.diff(corners, axis=0), axis=1).clip(0).ravel()
        np.testing.assert_allclose(features, np.minimum(400 * np.sqrt(cells / (cells.sum() + floor)) - 38, 127), atol=2)


def plain_weights(packed, n_inputs):
    """(groups, inputs, 8)."""
    return packed.reshape(-1, n_inputs // 2, 8, 2).swapaxes(2, 3).reshape(-1, n_inputs, 8).astype(float)


def plain_context(context, stage, features, yaw_rad, pitch_rad):
    n_points = len(features)
    first, second, third = np.split(context.weights[stage], [n_points * 16 * 72, 2 * n_points * 16 * 72])
    scales = np.split(context.scales[stage], [2 * n_points, 2 * n_points + 9])
    biases = np.split((1, yaw_rad, pitch_rad) @ context.biases[stage], [2 * n_points, 2 * n_points + 9])
    sums = np.einsum("gi,gio->go", features.repeat(2, 0), plain_weights(first, 72))
    point_units = np.floor((sums * scales[0] + biases[0]).clip(0, 4095)).ravel()
    summary = np.floor(
        (point_units @ plain_weights(second, 16 * n_points) * scales[1] + biases[1]).clip(0, 127)
    ).ravel()
    outputs = (summary @ plain_weights(third, 72) * scales[2] + biases[2]).ravel()
    return summary, outputs[:8], outputs[8:].clip(0, 1)


def sampled_at_random(frame, seed):
    """The shipped trees, a stage, features, yaw and pitch."""
    rng, trees = np.random.default_rng(seed), shipped_model().fitter.trees
    head = random_head(rng)
    view = view_of(head)
    features = point_features(region_for(frame, CAMERA.lens(), head), view, trees.points_mm, 80, 15.0)
    return trees, int(rng.integers(len(trees.cell_mm))), features, view.yaw_rad, view.pitch_rad


@given(seeds)
def test_context(frame, seed):
    trees, *inputs = sampled_at_random(frame, seed)
    actual, expected = read_context(trees.context, *inputs), plain_context(trees.context, *inputs)
    for own, plain, tolerance in zip(actual, expected, (1, 0.1, 0.03), strict=True):  # a unit may round the other way
        np.testing.assert_allclose(own, plain, atol=tolerance)


@given(seeds)
def test_trees(frame, seed):
    trees, stage, features, yaw_rad, pitch_rad = sampled_at_random(frame, seed)
    inputs, heads, hidden = features.astype(float), np.zeros(2), np.zeros(len(features))
    if trees.context.weights.size:
        summary, heads, hidden = read_context(trees.context, stage, features, yaw_rad, pitch_rad)
        inputs = np.vstack([inputs, summary])
    hidden_shares = np.append(hidden, hidden.mean())
    n_nodes = len(trees.split_kinds)

    def outputs(tree, node):
        if node >= n_nodes:
            leaf = stage, tree, node - n_nodes
            return inputs[tree] @ plain_weights(trees.weights[leaf], 72)[0] * trees.scales[leaf] + trees.constants[leaf]
        if trees.split_kinds[node] == ON_FEATURES:
            value = inputs[tree] @ trees.directions[stage, tree, node - n_nodes]
        else:
            value = (yaw_rad, pitch_rad, hidden.mean(), hidden_shares[tree])[trees.split_kinds[node]]
        high = np.clip(
            0.5 + (value - trees.thresholds[stage, tree, node]) / trees.blend_widths[stage, tree, node], 0, 1
        )
        children = ((1 - high, 2 * node + 1), (high, 2 * node + 2))
        return sum(share * outputs(tree, child) for share, child in children if share)

    expected = [*sum(outputs(tree, 0) for tree in range(len(inputs))), hidden.mean(), *heads[:2]]
    np.testing.assert_allclose(evaluate_trees(trees, stage, features, yaw_rad, pitch_rad), expected, atol=1e-3)


@given(seeds)
def test_a_mirrored_frame_gives_the_mirrored_step(frame, seed):
    trees, head = shipped_model().fitter.trees, random_head(np.random.default_rng(seed))
    head[3, 2] += 600  # far enough for regions of whole pixels, whose grid has no side
    twin, stage = head * (-1, 1, 1) * [[-1], [1], [1], [1]], len(trees.cell_mm) - 1
    plain = look(trees, True, stage, region_for(frame, CAMERA.lens(), head), head)[0]
    mirrored = look(trees, True, stage, region_for(frame[:, ::-1], CAMERA.lens(), twin), twin)[0]
    np.testing.assert_allclose(mirrored, [*plain[:6] * MIRROR_SIGNS, *plain[6:]], atol=0.3)


@given(seeds)
def test_the_deformed_mesh_blends_both_sides(frame, seed):
    model, head = shipped_model(), random_head(np.random.default_rng(seed))
    head[:3] = rotation_from_angles(seed % 30 - 15, 5, 0).T
    shape, (_, seen) = model.shape, look(model.fitter.trees, True, 3, region_for(frame, CAMERA.lens(), head), head)

    def amounts(features, side):
        groups = range(len(shape.trees.weights) if len(features) else 0)
        parts = [evaluate_trees(shape.trees, group, features, side * seen.yaw_rad, seen.pitch_rad) for group in groups]
        return np.array(parts)[:, :8].ravel() if parts else 0

    blend = seen.plain_share * amounts(seen.plain, 1)
    blend = blend + (1 - seen.plain_share) * shape.mirror_signs * amounts(seen.mirrored, -1)
    expected = model.body.mesh_mm + np.tensordot(blend, shape.modes_mm, 1)
    np.testing.assert_allclose(deformed_mesh(shape, model.body.mesh_mm, seen), expected, atol=1e-3)


@given(seeds)
def test_the_true_placement_and_its_inverse(seed):
    body, head = shipped_model().body, random_head(np.random.default_rng(seed))
    view, distance_mm, true = view_of(head), np.linalg.norm(head[3]), head.copy()
    side, front, up = np.sin(view.yaw_rad), np.cos(view.yaw_rad), np.sin(view.pitch_rad)
    terms = 1, up, up**2, side**2, side**2 * up, side, side * front, side * up
    take_step(true, view, body.perspective @ terms / distance_mm / (1 + (300 / distance_mm) ** 4))
    rotation, translation_mm = true_placement(body.perspective, body.pivot_mm, 1.1, head)
    np.testing.assert_allclose(rotation, true[:3].T, atol=1e-9)
    np.testing.assert_allclose(translation_mm, 1.1 * (true[3] - rotation @ body.pivot_mm), atol=1e-6)
    np.testing.assert_allclose(apparent_head(body, 1.1, rotation, translation_mm), head, rtol=1e-4, atol=0.1)


def random_layers(rng, n_bytes):
    shapes = [(4, 1, 16, 2, 1, 2), (3, 16, 32, 2, 1, n_bytes), (2, 32, 16, 1, 0, n_bytes)]
    return [Layer(rng.normal(0, 0.1, (k, k, n, m)), rng.normal(0, 0.3, m), *rest) for k, n, m, *rest in shapes]


@given(seeds, st.sampled_from([1, 2]))
def test_a_network_unpacks_to_layers_that_pack_to_it(seed, n_bytes):
    network = pack_network(random_layers(np.random.default_rng(seed), n_bytes))
    for again, first in zip(pack_network(unpack_network(network)), network, strict=True):
        np.testing.assert_array_equal(again, first)


@given(seeds, st.integers(9, 30), st.integers(9, 30), st.sampled_from([1, 2]))
def test_network(seed, height, width, n_bytes):
    rng = np.random.default_rng(seed)
    layers = unpack_network(pack_network(random_layers(rng, n_bytes)))
    scale, ceiling = (32, MOST_BYTE_ACTIVATION) if n_bytes == 1 else (ACTIVATION_SCALE, np.inf)
    image = rng.integers(-1500, 1500, (height, width), np.int16)
    values = image[..., None] / ACTIVATION_SCALE
    for index, (weights, biases, stride, padding, _) in enumerate(layers):
        rims = ((padding, padding), (padding, padding), (0, 0))
        rounded = np.floor(values * scale + 0.5).clip(0, ceiling * scale) / scale
        padded = np.pad(rounded, rims) if index else np.pad(values, rims, "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[:2], (0, 1))[::stride, ::stride]
        values = np.einsum("yxcij,ijco->yxo", windows, weights) + biases
    np.testing.assert_allclose(
        run_network(pack_network(layers), image)[1:-1, 1:-1] / ACTIVATION_SCALE, values, atol=0.002
    )


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it names x86 features")
@pytest.mark.parametrize("features", ["", "+avx,+avx2"])
def test_the_network_is_the_same_on_plainer_processors(tmp_path, features):
    if features and "+avx2" not in CPU_FEATURES:
        pytest.skip("this processor lacks AVX2")
    rng = np.random.default_rng(0)
    network, image = pack_network(random_layers(rng, 1)), rng.integers(-3000, 3000, (40, 50), np.int16)
    script = (
        "import pickle, sys; from firstpose._locating.network import run_network;"
        "pickle.dump(run_network(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)"
    )
    processor = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    options = {"input": pickle.dumps((network, image)), "env": os.environ | processor, "stdout": subprocess.PIPE}
    done = subprocess.run([sys.executable, "-c", script], check=True, **options)
    np.testing.assert_array_equal(pickle.loads(done.stdout), run_network(network, image))


@given(seeds, st.tuples(*[st.floats(-20, 20)] * 2))
def test_a_heads_reach_holds_it_now_and_three_frames_on(seed, move_mm):
    head, lens = random_head(np.random.default_rng(seed)), CAMERA.lens()
    earlier = head.copy()
    earlier[3, :2] -= move_mm
    *box_px, px_per_mm = reach_of(lens, head, earlier)
    now_px, earlier_px = CAMERA.project([head[3], earlier[3]])
    centres_px = np.array([now_px, now_px + 3 * (now_px - earlier_px)])
    np.testing.assert_allclose(box_px, [*centres_px.min(0) - 128 * px_per_mm, *centres_px.max(0) + 128 * px_per_mm])
    assert np.linalg.norm(facing_head(lens, *now_px, px_per_mm, 0.0)[3]) == pytest.approx(np.linalg.norm(head[3]), 0.02)


@given(st.tuples(*[st.integers(-10, 10)] * 2))
def test_a_head_slides_with_its_picture(estimator, frame, shift_px):
    face = estimator.estimate(frame)
    head, lens = head_from_pose(face, face.imaging), face.imaging.lens
    was_px, moved = pixel_of(head, lens), np.roll(frame, shift_px, (1, 0))
    has_slid = slide_head(region_for(frame, lens, head), region_for(moved, lens, head), head)
    assert has_slid or np.hypot(*shift_px) < 4
    assert pixel_of(head, lens) == pytest.approx(np.add(was_px, shift_px) if has_slid else was_px, abs=1)


def test_a_new_light_or_a_new_picture_slides_no_head(estimator, frame):
    face = estimator.estimate(frame)
    head, lens = head_from_pose(face, face.imaging), face.imaging.lens
    for other in frame // 2, np.zeros_like(frame), frame[::-1]:
        assert not slide_head(region_for(frame, lens, head), region_for(other, lens, head), head)
