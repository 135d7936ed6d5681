"""The solver, on corners alone. The captures come from benchmarks/hand_held_boards.py."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hand_held_boards import HAND_HELD, NAMES, Habits, capture, flat_board, trial

from firstpose import Camera
from firstpose.calibration import BoardView, CalibrationError, solve
from firstpose.calibration.solving.lens_models import Fisheye

TRUE = Camera(640, 480, 700, 702, 323, 236, (-0.1, 0.03, 0, 0, 0))


def views_of(habits=None, camera=TRUE, seed=1):
    return capture(camera, habits or Habits(), np.random.default_rng(seed))


def assert_recovers(found, true=TRUE):
    assert found.camera.fx == pytest.approx(true.fx, rel=0.006)
    for name in NAMES:
        assert found.intrinsics[name] == pytest.approx(getattr(true, name), abs=3 * found.deviations[name])


def test_the_deviations_cover_the_errors_of_hand_held_captures():
    shares, scores = trial(HAND_HELD, 25)
    assert len(scores) >= 24
    assert np.mean(np.abs(scores) < 2) >= 0.9
    assert np.abs(scores).max() < 4
    assert scores.std() > 0.5  # nor are they so wide as to say nothing
    assert np.sqrt(np.mean(shares[:, 0] ** 2)) < 0.005
    assert np.mean(np.abs(trial(HAND_HELD, 5, flat_board)[1]) < 2) < 0.5  # the captures are hard enough to tell


@pytest.mark.parametrize("bow_mm", [5, 10])
def test_a_bowed_print_gives_the_true_camera_and_is_named(bow_mm):
    found = solve(views_of(Habits(bow_mm=bow_mm)))
    assert_recovers(found)
    assert 0.5 * bow_mm < found.bow_mm < 1.2 * bow_mm  # the corners span less than the sheet
    assert "not flat" in " ".join(found.advice)


def test_a_flat_board_is_not_called_bent_and_a_perfect_lens_gets_no_terms():
    found = solve(views_of(camera=replace(TRUE, distortion=())))
    assert list(found.deviations) == list(NAMES)
    assert found.bow_mm < 0.5
    assert "flat" not in " ".join(found.advice)


def test_a_bowed_board_may_be_numbered_from_either_end():
    views = views_of(Habits(bow_mm=8))
    assert_recovers(solve([*views[:8], *(replace(view, image_px=view.image_px[::-1]) for view in views[8:])]))


def test_a_board_on_a_stretched_screen():
    assert_recovers(solve([replace(view, board_mm=view.board_mm * (1, 1.1)) for view in views_of()]))


def test_misplaced_corners_are_dropped_and_their_views_kept():
    views = views_of()
    for index, view in enumerate(views):
        view.image_px[[0, 3 * index + 1]] += (4, -3)
    found = solve(views)
    assert_recovers(found)
    assert [len(view.image_px) for view in found.views] == [52] * 15
    assert found.rms_px == pytest.approx(solve(views_of()).rms_px, rel=0.05)


def test_a_view_of_jumbled_corners_is_left_out():
    views = views_of()
    np.random.default_rng(0).shuffle(views[3].image_px)
    found = solve(views)
    assert_recovers(found)
    assert list(found.left_out) == ["3"]


def test_views_at_two_zooms_are_refused():
    views = views_of()
    for view in views[::2]:
        view.image_px[:] = (view.image_px - (TRUE.cx, TRUE.cy)) * 0.88 + (TRUE.cx, TRUE.cy)
    with pytest.raises(CalibrationError, match="keep zoom and focus fixed"):
        solve(views)


def test_a_size_one_pixel_off_is_used_and_another_is_left_out():
    views = views_of()
    views[:3] = [
        replace(view, size=size) for view, size in zip(views, [(641, 481), (640, 479), (480, 640)], strict=False)
    ]
    found = solve(views)
    assert (found.camera.width, found.camera.height, len(found.views)) == (640, 480, 14)
    assert found.left_out == {"2": "another size: 480x640, not 640x480"}


def test_a_fisheye_of_over_180_degrees_is_fitted_and_is_refused_as_a_pinhole():
    true = Camera(640, 480, 200, 200, 322, 238, (0.02, -0.003, 0, 0), fisheye=True)
    views = views_of(Habits(fisheye=True, n_views=10), true)
    found = solve(views, fisheye=True)
    assert_recovers(found, true)
    assert 200 < found.camera.fov_deg < 240
    with pytest.raises(CalibrationError, match="this lens is a fisheye"):
        solve(views)


def test_our_fisheye_and_its_derivatives_are_opencvs():
    lens = np.array([300, 310, 320, 240, 0.05, -0.02, 0.01, -0.003])
    points = np.random.default_rng(0).normal((0, 0, 2), (2, 2, 0.4), (30, 3))
    matrix = Camera(640, 480, *lens[:4]).matrix
    expected_px, jacobian = cv2.fisheye.projectPoints(points[None], np.zeros(3), np.zeros(3), matrix, lens[4:])
    pixels, by_point, by_lens = Fisheye().project(lens, points)
    np.testing.assert_allclose(pixels, expected_px[0], atol=1e-6)
    np.testing.assert_allclose(by_lens.reshape(60, 8), jacobian[:, :8], atol=1e-6)
    np.testing.assert_allclose(by_point.reshape(60, 3), jacobian[:, 11:14], atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda view: replace(view, image_px=view.image_px[1:]), "shape"),
        (lambda view: replace(view, image_px=view.image_px * np.nan), "finite"),
        (lambda view: view.only(slice(9)), "one line"),
    ],
)
def test_unusable_corners_are_named(spoil, cause):
    views = views_of(Habits(n_views=4))
    with pytest.raises(CalibrationError, match=f"^0: .*{cause}"):
        solve([spoil(views[0]), *views[1:]])


def test_zhangs_corners_give_his_published_camera(data):
    folder = data / "calibration/zhang"
    board_mm = np.loadtxt(folder / "Model.txt").reshape(-1, 2) * 25.4
    found = solve(
        [BoardView(path.name, (640, 480), board_mm, np.loadtxt(path).reshape(-1, 2)) for path in folder.glob("data*")]
    )
    published = {"fx": 832.5, "fy": 832.53, "cx": 303.959, "cy": 206.585, "k1": -0.2286, "k2": 0.1904}
    for name, value in published.items():
        assert found.intrinsics[name] == pytest.approx(value, abs=2 * found.deviations[name])
    assert found.camera.fx == pytest.approx(832.5, rel=0.002)
