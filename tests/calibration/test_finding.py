"""Finding a board in one picture, and the advice of a guided capture."""

import cv2
import numpy as np
import pytest
from support import board_photo, room, scene

from firstpose import Camera
from firstpose.calibration import Board, board_picture
from firstpose.calibration.finding.detection import find_board
from firstpose.calibration.finding.guidance import judge_frame

CAMERA = Camera(640, 480, 540, 545, 325, 235, (-0.25, 0.08, 0, 0, 0))
BOARD = Board()
LEAN = 0.3, -0.4, 0.2


def photo(board=BOARD, lean=LEAN, centre_mm=(0, 0, 450)):
    return board_photo(CAMERA, board, lean, centre_mm)


def true_corners_px(board=BOARD, lean=LEAN, centre_mm=(0, 0, 450)):
    flat_mm = board.corners_mm - board.corners_mm.mean(0)
    return CAMERA.project(flat_mm @ cv2.Rodrigues(np.array(lean, float))[0][:, :2].T + centre_mm)


def worst_error_px(view, true_px):
    return np.linalg.norm(view.image_px[:, None] - true_px, axis=2).min(1).max()


@pytest.mark.parametrize(
    ("board", "lean", "distance_mm"),
    [
        (Board(13, 9), LEAN, 550),
        (Board(4, 3), (0.6, 0.2, 1), 250),
        (Board(7, 7), (0, 0.5, 0.8), 450),
        (Board(25, 18), LEAN, 1000),
        (BOARD, (1.1, 0, 0), 400),
        (BOARD, (0, 0, 0), 450),
        (BOARD, LEAN, 1900),  # squares of 7 px
    ],
    ids=str,
)
def test_a_board_of_any_size_is_found_without_being_told(board, lean, distance_mm):
    finding = find_board("", photo(board, lean, (0, 0, distance_mm)), None)
    assert finding.board == board
    assert len(finding.view.image_px) == board.columns * board.rows
    assert worst_error_px(finding.view, true_corners_px(board, lean, (0, 0, distance_mm))) < 0.25


@pytest.mark.parametrize("roll_rad", [0, 1.5, 3, -1.7])
def test_corners_keep_their_numbers_however_the_board_is_turned(roll_rad):
    lean = 0.2, 0.2, roll_rad
    view = find_board("", photo(lean=lean), Board(6, 9)).view
    np.testing.assert_allclose(view.image_px, true_corners_px(lean=lean), atol=0.2)


def test_blur_dimness_and_uneven_light_do_not_move_the_corners():
    rng = np.random.default_rng(0)
    for spoiled in (
        cv2.GaussianBlur(photo(), (0, 0), 5),
        np.clip(photo() * 0.15 + rng.normal(10, 2, (480, 640)), 0, 255).astype(np.uint8),
        (photo() * np.linspace(0.2, 1, 640)).astype(np.uint8),
    ):
        assert worst_error_px(find_board("", spoiled, BOARD).view, true_corners_px()) < 0.3


def test_a_corner_under_a_thumb_is_left_out():
    covered = cv2.circle(photo(), true_corners_px()[0].astype(int), 16, 140, -1)
    view = find_board("", covered, None).view
    assert len(view.image_px) == 53
    assert worst_error_px(view, true_corners_px()) < 0.2


def test_the_board_that_we_draw_is_found():
    assert find_board("", board_picture(Board(11, 8), 40), None).board == Board(11, 8)


def circles():
    image = np.full((480, 640), 230, np.uint8)
    for row, column in np.ndindex(11, 4):
        cv2.circle(image, (160 + 70 * column + 35 * (row % 2), 60 + 35 * row), 11, 20, -1, cv2.LINE_AA)
    return image


@pytest.mark.parametrize(
    ("make", "wanted", "reason", "advice"),
    [
        (photo, None, "kept", "Got it"),
        (lambda: cv2.GaussianBlur(photo(), (0, 0), 2.5), None, "kept", "Got it"),  # a soft webcam must get through
        (lambda: cv2.GaussianBlur(photo(), (0, 0), 6), None, "soft", "out of focus"),
        (lambda: cv2.blur(photo(), (11, 1)), None, "moving", "still"),
        (lambda: cv2.filter2D(photo(), -1, np.eye(8) / 8), None, "moving", "still"),
        (lambda: photo(centre_mm=(0, 0, 1500)), None, "too_far", "closer"),
        (lambda: photo(centre_mm=(230, 0, 450)), None, "no_board", "Part of the board"),
        (lambda: photo(Board(13, 9), centre_mm=(0, 0, 550)), BOARD, "other_board", "chessboard of 13x9"),
        (photo, Board(10, 7), "other_board", "9x6: count inner corners"),
        (photo, Board(9, 6, charuco=True), "other_board", "no markers"),
        (lambda: photo(Board(8, 6, 30, charuco=True), centre_mm=(0, 0, 350)), None, "other_board", "ChArUco"),
        (circles, None, "other_board", "grid of circles"),
        (lambda: cv2.cvtColor(room(), cv2.COLOR_BGR2GRAY), None, "no_board", "Show the board"),
        (lambda: scene()[..., 1].copy(), BOARD, "no_board", "Show the board"),
        (lambda: np.zeros((1, 1), np.uint8), None, "no_board", "Show the board"),
    ],
)
def test_the_advice_names_the_cause(make, wanted, reason, advice):
    verdict = judge_frame("", make(), wanted, [])
    assert verdict.reason == reason
    assert advice in verdict.advice
    assert (verdict.signature is not None) == (reason == "kept")


def test_the_advice_steers_to_each_empty_edge_as_the_user_sees_it():
    places_mm = {"left": (-150, 0), "top": (0, -110), "right": (150, 0), "bottom": (0, 120)}
    verdict = judge_frame("", photo(), BOARD, [])
    taken = [verdict.signature]
    assert judge_frame("", photo(), BOARD, taken).reason == "repeat"
    assert "right edge" in judge_frame("", photo(), BOARD, taken, shown_mirrored=True).advice
    for edge, place_mm in places_mm.items():
        assert verdict.empty_edges[0] == edge
        assert f"{edge} edge" in verdict.advice
        verdict = judge_frame("", photo(lean=(0.3, 0.1, 0), centre_mm=(*place_mm, 450)), BOARD, taken)
        taken.append(verdict.signature)
    assert (verdict.empty_edges, verdict.is_ready) == ([], False)

    later = judge_frame("", photo(lean=(-0.5, 0.3, 0)), BOARD, taken * 6)
    assert (later.reason, later.is_ready) == ("kept", True)  # there is no last view


def test_only_a_few_views_may_be_square_on():
    taken = [judge_frame("", photo(lean=(0, 0, 0), centre_mm=(0, 0, 700)), BOARD, []).signature] * 5
    assert judge_frame("", photo(lean=(0, 0, 0)), BOARD, taken).reason == "square_on"
