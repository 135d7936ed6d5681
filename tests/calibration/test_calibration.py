import io
import re

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from support import board_photo, board_photos, room, write_video

from firstpose import Camera, InputError
from firstpose.calibration import (
    Board,
    CalibrationError,
    board_pdf,
    calibrate,
    calibrate_video,
    coverage_picture,
)
from firstpose.calibration.finding.detection import find_board
from firstpose.media.sources import Source, SourceFrame, open_source

BOARD = Board()
TRUE = Camera(640, 480, 540, 545, 325, 235, (-0.25, 0.08, 0, 0, 0))


@pytest.fixture(scope="module")
def photos():
    return board_photos(TRUE, BOARD, 14)


def assert_recovers(found, true=TRUE):
    assert (found.camera.fx, found.camera.fy) == pytest.approx((true.fx, true.fy), rel=0.005)
    assert (found.camera.cx, found.camera.cy) == pytest.approx((true.cx, true.cy), abs=2)


def test_opencvs_photos_give_its_published_focal_length(data):
    found = calibrate(sorted((data / "calibration/chessboard").glob("*.jpg")), BOARD)
    assert (found.camera.fx, found.camera.fy) == pytest.approx((535.9, 535.9), rel=0.01)
    assert found.rms_px < 0.3
    assert len(found.views) == 13


def test_opencvs_charuco_photos_are_found_but_share_one_tilt(data):
    paths, board = sorted((data / "calibration/charuco").glob("*.jpg")), Board(5, 7, 40, True, 20)
    assert [len(find_board("", cv2.imread(str(path), 0), board).view.image_px) for path in paths] == [24] * 4
    with pytest.raises(CalibrationError, match="faces the same way"):
        calibrate(paths, board)


def test_rendered_boards_give_the_known_camera_with_honest_deviations(photos):
    found = calibrate(photos)
    assert found.board == BOARD
    assert_recovers(found)
    assert found.camera.distortion[:2] == pytest.approx((-0.25, 0.08), abs=0.02)
    assert abs(found.camera.fx - TRUE.fx) < 4 * found.deviations["fx"] < 0.01 * TRUE.fx
    assert 0.3 < found.coverage < 0.9
    assert coverage_picture(found).std() > 10


def test_mirrored_photos_give_the_unmirrored_camera(photos):
    assert_recovers(calibrate([photo[:, ::-1] for photo in photos], BOARD, mirrored=True))


def tagged(photo, orientation=1, focal_mm=None):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if focal_mm:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = focal_mm
    file = io.BytesIO()
    Image.fromarray(photo).save(file, "JPEG", quality=92, exif=exif)
    return file.getvalue()


UPRIGHT = Camera(480, 640, TRUE.fy, TRUE.fx, 479 - TRUE.cy, TRUE.cx)


@pytest.mark.parametrize(
    ("orientations", "true"),
    [([1, 3] * 3, TRUE), ([3, 3, 3, 1, 6, 8], TRUE), ([6] * 6, UPRIGHT), ([6, 6, 6, 6, 1, 8], UPRIGHT)],
)
def test_exif_orientation_only_chooses_the_way_up_of_the_result(photos, orientations, true):
    found = calibrate(map(tagged, photos, orientations))
    assert_recovers(found, true)
    assert (found.camera.width, len(found.views)) == (true.width, 6)


def test_a_mirrored_selfie_that_is_stored_sideways(photos):
    stored = [tagged(np.ascontiguousarray(photo[::-1]), 6) for photo in photos[:6]]
    assert_recovers(calibrate(stored, mirrored=True), UPRIGHT)


def test_photos_from_a_phones_other_lens_are_left_out(photos):
    found = calibrate(
        tagged(photo, focal_mm=focal_mm) for photo, focal_mm in zip(photos, [26] * 5 + [13], strict=False)
    )
    assert list(found.left_out) == ["image 6"]
    assert "another lens" in found.left_out["image 6"]


def test_a_far_board_is_found_and_told_to_come_closer():
    far = [board_photo(TRUE, BOARD, (0.4 * np.cos(a), 0.4 * np.sin(a), 0), (200 * a - 200, 0, 1700)) for a in range(3)]
    with pytest.raises(CalibrationError, match="bring it closer"):
        calibrate(far)
    frames = (SourceFrame(index, index, photo) for index, photo in enumerate(far))
    with pytest.raises(CalibrationError, match=r"0 of 3 frames.*closer"):
        calibrate_video(Source(frames, 3, 1, is_live=False))


def test_large_photos_and_a_turned_board_size(photos):
    larger = [cv2.resize(photo, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC) for photo in photos[:8]]
    assert_recovers(calibrate(larger, Board(6, 9, 25)), TRUE.for_size(2560, 1920))


def test_charuco():
    board, true = Board(8, 6, 30, charuco=True), TRUE.for_size(1280, 960)
    closer = [
        board_photo(true, board, (0.5 * np.cos(a), 0.5 * np.sin(a), 0), (150 * np.cos(3 * a), 90 * np.sin(2 * a), 400))
        for a in range(10)
    ]
    found = calibrate([photo[:, ::-1] for photo in closer], board, mirrored=True)  # whose markers are mirrored too
    assert_recovers(found, true)
    assert min(len(view.image_px) for view in found.views) < 35  # the board left the frame


def test_fisheye():
    true = Camera(640, 480, 290, 290, 322, 238, (0.03, -0.01, 0, 0), fisheye=True)
    found = calibrate(board_photos(true, BOARD, 12), BOARD, fisheye=True)
    assert_recovers(found, true)
    assert found.camera.fisheye


def test_outliers_repeats_and_misses_are_named(photos):
    ys, xs = np.indices(photos[0].shape, np.float32)
    bent = cv2.remap(photos[0], xs + 4 * np.sin(ys / 30), ys, cv2.INTER_LINEAR)
    found = calibrate([*photos[1:], ("bent", bent), ("again", photos[1]), ("wall", room())], BOARD)
    assert_recovers(found)
    assert {name: why.split(":")[0] for name, why in found.left_out.items()} == {
        "bent": "outlier",
        "again": "too like another view",
        "wall": "no board found",
    }


def test_views_that_cannot_fix_the_focal_length_are_refused(photos):
    for pictures, advice in (
        (photos[:2], "too few"),
        ([photos[0]] * 10, "too few"),
        ([], "too few"),
        ([*photos[:3], *(cv2.resize(photo, (800, 600)) for photo in photos[3:6])], "differ in size.*800x600"),
        ([room()] * 3, "0 of 3 images"),
    ):
        with pytest.raises(CalibrationError, match=advice):
            calibrate(pictures, BOARD)


@pytest.mark.parametrize("seed", (0, 3))
def test_frontal_views_are_refused(seed):
    with pytest.raises(CalibrationError, match="tilted 30 to 45"):
        calibrate(board_photos(TRUE, BOARD, 10, tilt_rad=0.01 * seed, seed=seed), BOARD)


def test_counting_squares_is_corrected(photos):
    with pytest.raises(CalibrationError, match="chessboard of 9x6: count inner corners"):
        calibrate(photos[:4], Board(10, 7))


def test_a_video_gives_its_sharp_distinct_frames(photos, tmp_path):
    frames = [frame for photo in photos for frame in (cv2.blur(photo, (11, 1)), photo, photo)]
    found = calibrate_video(open_source(str(write_video(tmp_path / "board.avi", frames, fps=5))), BOARD)
    assert_recovers(found)
    assert {int(view.name.split()[1]) % 3 for view in found.views} == {1}


def test_a_first_frame_with_a_row_hidden_does_not_fix_the_boards_size(photos):
    hidden = board_photo(TRUE, Board(8, 6), (0.3, 0.3, 0), (0, 0, 450))
    frames = (SourceFrame(index, index, photo) for index, photo in enumerate([hidden, *photos[:7]]))
    assert calibrate_video(Source(frames, 8, 1, is_live=False)).board == BOARD


def test_a_live_camera_is_read_only_until_the_views_suffice():
    places_mm = [(x, y, 480) for x in (-160, -50, 50, 160) for y in (-120, 0, 120)] * 3
    leans = [(0.5 * np.cos(2.4 * index), 0.5 * np.sin(2.4 * index), 0) for index in range(36)]
    frames = (
        SourceFrame(index, index, board_photo(TRUE, BOARD, leans[index], places_mm[index])) for index in range(36)
    )
    assert_recovers(calibrate_video(Source(frames, None, 30, is_live=True), BOARD))
    assert next(frames).number >= 15


@pytest.mark.parametrize(("paper", "page_mm"), [("a4", (297, 210)), ("letter", (279.4, 215.9))])
def test_the_printed_board_is_at_true_size(paper, page_mm):
    pdf = board_pdf(BOARD, paper).decode("latin-1")
    points = re.search(r"MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", pdf).groups()
    assert np.array(points, float) * 25.4 / 72 == pytest.approx(page_mm, abs=0.05)
    assert page_mm[0] / int(re.search(r"/Width (\d+)", pdf)[1]) * 500 == pytest.approx(25)  # a square is 500 dots
    with pytest.raises(InputError, match=r"squares of 2\d mm would fit"):
        board_pdf(Board(square_mm=40), paper)


def test_markers_too_small_to_draw_are_refused():
    with pytest.raises(InputError, match="too small to draw"):
        board_pdf(Board(9, 6, 1, charuco=True, marker_mm=0.21))
