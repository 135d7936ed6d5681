"""Seeing past a cover, and steadying a resting head, with what a stream remembers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from staging import Player, behind_book, noisy
from support import CAMERA, room, turned_view

from firstpose._cascade.descent import region_for
from firstpose._cascade.features import point_features
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles, rvec_from_rotation
from firstpose._geometry.view import take_step, view_of
from firstpose._search import fitting
from firstpose._search.imaging import head_from_pose
from firstpose._search.judge import Verdict
from firstpose._tracking import tracker
from firstpose._tracking.matching import HIDDEN, MATCHING, make_template, match, mismatches_of, summed_up_mismatch
from firstpose._tracking.snapshots import Snapshot, depth_map_mm, surface_of, turned_snapshot


@pytest.fixture
def player(estimator):
    return Player(estimator.stream(smooth=False))


@pytest.fixture(scope="module")
def snapshot(estimator, frame):
    face = estimator.estimate(frame)
    head = head_from_pose(face, face.imaging)
    return head, Snapshot(region_for(frame, CAMERA.lens(), head), view_of(head))


@pytest.mark.parametrize("sends_windows", [False, True])
def test_a_half_hidden_face_is_followed_while_the_camera_turns(estimator, frame, sends_windows):
    player = Player(estimator.stream(smooth=False), sends_windows)
    clear = [player.show(frame) for _ in range(3)][-1]
    for step in range(1, 21):
        turn = rotation_from_angles(*np.sin(step / 5) * np.array([4, 0, 10]))
        face = player.show(turned_view(behind_book(frame, clear.box_px, min(step / 20, 0.55)), CAMERA, turn))
        assert face.face_id == 0
        assert angle_between_deg(face.rotation, turn @ clear.rotation) < 6


def test_confidence_and_covariance_fall_with_the_cover_and_recover(player, frame):
    clear = player.show(frame)
    faces = [player.show(behind_book(frame, clear.box_px, share)) for share in (0.35, 0.5, 0.65)]
    spreads = [np.trace(face.covariance[3:, 3:]) for face in (clear, *faces)]
    assert spreads == sorted(spreads) and spreads[-1] > 2 * spreads[0]
    assert faces[-1].confidence < faces[0].confidence < clear.confidence
    assert player.show(frame).error_mm == pytest.approx(clear.error_mm, rel=0.15)


def test_trees_that_a_cover_misleads_cannot_overrule_a_good_match(player, frame, monkeypatch):
    clear = [player.show(frame) for _ in range(6)][-1]
    covered = behind_book(frame, clear.box_px, 0.35)
    player.show(covered)
    head = head_from_pose(clear, clear.imaging)
    take_step(head, view_of(head), np.array([0, 35.0, 0, 0, 0, 0]))
    misled = fitting.Fit(head, Verdict(clear.error_mm, 0.99), clear.sampled)
    monkeypatch.setattr(tracker, "fit_tracked", lambda *_: misled)
    assert max(angle_between_deg(player.show(covered).rotation, clear.rotation) for _ in range(20)) < 6


def test_memory_makes_no_ghost(player, frame):
    box_px = player.show(frame).box_px
    assert player.show(behind_book(frame, box_px, 0.5)) is not None
    assert [player.show(image) for image in (behind_book(frame, box_px, 1.3), room(), room())] == [None] * 3


def test_a_pattern_that_passed_for_a_face_once_is_not_held(player, frame, monkeypatch):
    assert player.show(frame) is not None
    monkeypatch.setattr(fitting, "judge_fit", lambda *_: None)
    assert [player.show(frame) for _ in range(3)] == [None] * 3


def test_ten_minutes_of_covers_leave_no_drift(estimator, frame):
    stream = estimator.stream(smooth=False)
    clear = stream.update(frame, 0.0)
    covers = [behind_book(frame, clear.box_px, share, seed) for seed in (0, 1) for share in (0.2, 0.4, 0.55, 0.55)]
    for number in range(1, 301):
        face = stream.update(noisy(covers[number % len(covers)], number), 2.0 * number)
        assert angle_between_deg(face.rotation, clear.rotation) < 8
    uncovered = [stream.update(frame, 601 + number / 30) for number in range(30)][-1]
    assert uncovered.face_id == 0 and angle_between_deg(uncovered.rotation, clear.rotation) < 1.5


def test_a_face_first_seen_covered_is_learned_again_when_it_shows(estimator, player, frame):
    clear = estimator.estimate(frame)
    assert player.show(behind_book(frame, clear.box_px, 0.25)) is not None
    face = [player.show(frame) for _ in range(15)][-1]
    assert face.face_id == 0 and angle_between_deg(face.rotation, clear.rotation) < 1.5


def test_a_lamp_going_out_keeps_the_person(player, frame):
    player.show(frame)
    dim = (frame * np.linspace(0.1, 0.5, 640)[:, None]).astype(np.uint8)
    assert [player.show(noisy(dim, number)).face_id for number in range(10)] == [0] * 10


def test_a_resting_head_is_steadier_than_single_frames_and_does_not_lag(estimator, player, frame):
    turns = [rotation_from_angles(0, 0, 0.4 * number) for number in range(30)]
    images = [noisy(turned_view(frame, CAMERA, turn), number, 5) for number, turn in enumerate(turns)]

    def errors_rad(faces):
        return np.array([rvec_from_rotation(turn.T @ face.rotation) for turn, face in zip(turns, faces, strict=True)])

    streamed, single = errors_rad(map(player.show, images))[8:], errors_rad(map(estimator.estimate, images))[8:]
    assert streamed.var(0).sum() < 0.6 * single.var(0).sum()
    assert abs(np.degrees(streamed.mean(0) - single.mean(0))[2]) < 0.25


@given(st.integers(0, 10**6))
def test_mismatch_is_one_less_the_correlation(seed):
    features, noise = np.random.default_rng(seed).integers(-38, 128, (2, 9, 72), np.int16)
    other = np.where(np.arange(72) < 8 * np.arange(9)[:, None], noise, features)
    expected = np.array([1 - np.corrcoef(a, b)[0, 1] for a, b in zip(features, other, strict=True)])
    np.testing.assert_allclose(mismatches_of(features, other), expected, atol=1e-5)
    assert summed_up_mismatch(features, other) == pytest.approx(((expected > 0.55).mean(), expected.mean()), abs=1e-5)


@pytest.mark.parametrize("axis", range(6))
def test_the_matching_step_is_weighted_least_squares_and_undoes_a_move(estimator, snapshot, axis):
    head, (region, view) = snapshot
    points = surface_of(estimator.loaded_model).points
    template = make_template(region, view, points, 80, 13.0)
    moved = head.copy()
    take_step(moved, view, 3 * np.eye(6)[axis])
    features = point_features(region, view_of(moved), points.positions_mm, 80, 13.0)
    matched = match(template, features)
    np.testing.assert_allclose(matched.step, -3 * np.eye(6)[axis], atol=1)

    visibility = np.interp(template.neighbours @ matched.mismatches, (MATCHING, HIDDEN), (1, 0))
    roots = np.sqrt(template.weights * visibility)[:, None]
    jacobian = (roots[..., None] * np.einsum("paf,pas->pfs", template.slopes, template.motions)).reshape(-1, 6)
    normal = jacobian.T @ jacobian
    residuals = (roots * (template.features - features)).ravel()
    expected = np.linalg.solve(normal + 0.01 * normal[3, 3] * np.eye(6), jacobian.T @ residuals)
    np.testing.assert_allclose(matched.step, expected, atol=1e-3)
    assert matched.visible_share == pytest.approx(template.weights @ visibility, abs=1e-5)


@given(st.floats(-90, 90), st.floats(-60, 60))
def test_the_depth_map_holds_each_cells_nearest_point(yaw_deg, pitch_deg):
    cloud_mm, rotation = np.random.default_rng(0).normal(0, 70, (3000, 3)), rotation_from_angles(yaw_deg, pitch_deg, 0)
    turned_mm = cloud_mm @ rotation.T
    cells = np.floor(turned_mm[:, 1::-1] / 5.4 + 24).astype(int)
    is_inside = ((cells >= 0) & (cells < 48)).all(1)
    expected_mm = np.full((48, 48), 50.0)
    np.minimum.at(expected_mm, tuple(cells[is_inside].T), turned_mm[is_inside, 2])
    np.testing.assert_allclose(depth_map_mm(cloud_mm, rotation), expected_mm, atol=1e-4)


@pytest.mark.parametrize("turn_mm", [(0, 13, 0), (13, 0, 0)])
def test_a_turned_snapshot_carries_the_skin_along_with_the_points(estimator, snapshot, turn_mm):
    head, kept = snapshot
    turned = head.copy()
    take_step(turned, kept.view, np.array([*turn_mm, 0, 0, 0.0]))
    surface = surface_of(estimator.loaded_model)
    region, view = turned_snapshot(kept, view_of(turned), surface)

    def mismatch(region, view):
        seen, remembered = (
            point_features(*pair, surface.points.positions_mm, 80, 8.5) for pair in ((region, view), kept)
        )
        return np.median(mismatches_of(seen, remembered))

    assert mismatch(region, view) < 0.75 * mismatch(kept.region, view_of(turned))
