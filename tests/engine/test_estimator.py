import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CAMERA, SAMPLE_EYES_PX, assert_close, room, scene, turned_view

from firstpose import Camera, InputError, Pose, PoseEstimator
from firstpose._cascade import descent
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles
from firstpose._geometry.view import take_step, view_of
from firstpose._search import overlap
from firstpose._search.findings import Findings, Wanted
from firstpose._search.fitting import Fit
from firstpose._search.imaging import head_from_pose
from firstpose._search.judge import Verdict


def test_the_sample_photo_has_one_face_with_its_eyes_in_place(sample):
    [pose] = PoseEstimator().estimate_all(sample)
    assert np.linalg.norm(pose.eyes_px - SAMPLE_EYES_PX, axis=1).max() < 0.08 * 43
    assert pose.camera.source == "assumed"
    assert pose.confidence > 0.8
    assert angle_between_deg(pose.rotation_to_line_of_sight, np.eye(3)) < 15
    assert (pose.box_px[:2] < pose.eyes_px).all() and (pose.eyes_px < pose.box_px[2:]).all()


@pytest.mark.parametrize("side", [80, 100, 130])
def test_an_image_cropped_to_the_face(sample, side):
    corner = np.array([225, 120]) - side // 2
    pose = PoseEstimator(fov_deg=10).estimate(sample[corner[1] :, corner[0] :][:side, :side])
    assert np.linalg.norm(pose.eyes_px + corner - SAMPLE_EYES_PX, axis=1).max() < 0.08 * 43


def test_the_landmarks_smile_with_the_sample(sample):
    pose, mean_mm = PoseEstimator().estimate(sample), PoseEstimator().mean_mesh_mm
    corners_px = np.array([[202.0, 140], [245, 142]])  # of the mouth, model-labelled
    assert np.linalg.norm(pose.landmarks[[61, 291]] - corners_px, axis=1).max() < 3
    assert pose.mesh_mm[291, 0] - pose.mesh_mm[61, 0] > mean_mm[291, 0] - mean_mm[61, 0] + 4
    np.testing.assert_allclose(pose.project(pose.mesh_mm), pose.landmarks)
    pickled = pickle.dumps(pose)
    assert len(pickled) < 50_000
    np.testing.assert_array_equal(pickle.loads(pickled).landmarks, pose.landmarks)


def test_depth_is_metric(estimator, frame):
    assert estimator.estimate(frame).translation_mm[2] == pytest.approx(600 * 63 / (43 * 1.4), rel=0.08)


@pytest.mark.parametrize("roll_deg", [-45, -20, 20, 45])
def test_tilting_the_picture_clockwise_is_positive_roll(estimator, frame, roll_deg):
    upright, pose = estimator.estimate(frame), estimator.estimate(scene((319.5, 239.5, 1.4, roll_deg)))
    assert_close(pose, rotation_from_angles(0, 0, roll_deg) @ upright.rotation, upright.translation_mm, 2, 0.03)


@pytest.mark.parametrize("angles_deg", [(20, 0, 0), (-20, 0, 0), (0, 12, 0), (0, -12, 0), (15, 10, 10)])
def test_the_pose_follows_a_turn_of_the_camera(estimator, frame, angles_deg):
    pose, turn = estimator.estimate(frame), rotation_from_angles(*angles_deg)
    turned = estimator.estimate(turned_view(frame, CAMERA, turn))
    assert_close(turned, turn @ pose.rotation, turn @ pose.translation_mm, 1.5, 0.03)


@pytest.mark.parametrize("size", [(1280, 960), (640, 480)])
@pytest.mark.parametrize(
    ("camera", "yaw_deg"),
    [
        (Camera(1280, 960, 880, 875, 620, 490, (-0.36, 0.13, 0.001, 0.0005, -0.02)), 33),
        (Camera(1280, 960, 560, 560, 640, 480, (0.02, -0.01, 0.002, 0.0), fisheye=True), -52),
    ],
)
def test_a_face_at_the_edge_of_a_distorted_lens_at_either_resolution(estimator, frame, camera, yaw_deg, size):
    pose, turn = estimator.estimate(frame), rotation_from_angles(yaw_deg, 10, 0)
    image = cv2.resize(turned_view(frame, camera, turn), size, interpolation=cv2.INTER_AREA)
    seen = PoseEstimator(camera).estimate(image)
    assert abs(seen.eyes_px[:, 0].mean() / size[0] - 0.5) > 0.36
    assert_close(seen, turn @ pose.rotation, turn @ pose.translation_mm, 1.5, 0.03)
    assert seen.camera.rescaled == (size[0] == 640)


@pytest.mark.parametrize("fov_deg", [45, 60, 90])
def test_depth_does_not_depend_on_the_field_of_view(estimator, frame, fov_deg):
    pose, image = estimator.estimate(frame), turned_view(frame, Camera.from_fov(640, 480, fov_deg), np.eye(3))
    seen = PoseEstimator(fov_deg=fov_deg).estimate(image)
    assert_close(seen, pose.rotation, pose.translation_mm, 1.5, 0.03)
    assert (seen.camera.source, seen.camera.fov_deg) == ("fov", pytest.approx(fov_deg))


def test_a_mirrored_frame_gives_the_real_scene_and_its_own_pixels():
    camera, image = replace(CAMERA, cx=300, distortion=(-0.1, 0, 0.002, 0.01)), scene((200, 200, 1.4, 15))
    pose, seen = PoseEstimator(camera).estimate(image), PoseEstimator(camera, mirrored=True).estimate(image[:, ::-1])
    np.testing.assert_array_equal(seen.matrix, pose.matrix)
    np.testing.assert_allclose(seen.eyes_px * (-1, 1) + (639, 0), pose.eyes_px)
    refined = PoseEstimator(camera, mirrored=True).refine(image[:, ::-1], pose)
    assert_close(refined, pose.rotation, pose.translation_mm, 1, 0.02)


def test_eye_distance_scales_the_world_and_not_the_pixels(estimator, frame):
    own = PoseEstimator(CAMERA, eye_distance_mm=70)
    pose, larger = estimator.estimate(frame), own.estimate(frame)
    np.testing.assert_allclose(larger.translation_mm, pose.translation_mm * 70 / 63)
    np.testing.assert_allclose(larger.landmarks, pose.landmarks)
    assert own.objective(frame, larger) == pytest.approx(estimator.objective(frame, pose), rel=0.01)


def test_faces_come_nearest_first(estimator):
    image = scene((110, 150, 0.55), (330, 260, 1.3), (540, 120, 0.8))
    poses = estimator.estimate_all(image)
    assert [pose.eyes_px[:, 0].mean() for pose in poses] == pytest.approx([330, 540, 110], abs=4)
    np.testing.assert_array_equal(estimator.estimate(image).matrix, poses[0].matrix)


def test_a_doubtful_fit_neither_hides_nor_outlives_a_sure_one():
    def fit(x_mm, z_mm, confidence):
        return Fit(np.array([*np.eye(3), (x_mm, 0, z_mm)]), Verdict(3.0, confidence), None)

    found, too_near, sure, other = (
        Findings(Wanted(most=1), 2000),
        fit(0, 500, 0.3),
        fit(5, 900, 0.99),
        fit(400, 1200, 0.9),
    )
    found.add(too_near)
    assert found.is_worth_fitting(sure.head)
    for later in (other, sure, too_near):
        found.add(later)
    assert [kept.verdict.confidence for kept in found.best()] == [0.99]
    assert not found.is_worth_fitting(fit(-400, 1200, 1).head)


def test_the_smallest_face_is_an_option(estimator):
    image = scene((300, 200, 21 / 43))
    assert estimator.estimate(image) is not None
    assert PoseEstimator(CAMERA, min_eye_distance_px=60).estimate(image) is None


@pytest.mark.parametrize(
    "image",
    [room(), np.zeros((480, 640), np.uint8), np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)],
)
def test_no_face_gives_none(estimator, frame, image):
    guess = estimator.estimate(frame)
    assert estimator.estimate(image) is None
    assert estimator.refine(image, guess) is None
    assert estimator.objective(image, guess) > 5 * estimator.objective(frame, guess)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("axis", range(3))
def test_the_objective_rises_away_from_the_fit_and_refine_returns(estimator, frame, axis, sign):
    pose, direction = estimator.estimate(frame), sign * np.eye(3)[axis]
    turned = [
        Pose(rotation_from_angles(*direction * degrees) @ pose.rotation, pose.translation_mm) for degrees in (0, 5, 15)
    ]
    at_fit, near, far = (estimator.objective(frame, other) for other in turned)
    assert at_fit < near < far
    guess = Pose(rotation_from_angles(*direction * 25) @ pose.rotation, pose.translation_mm + 30 * direction)
    assert_close(estimator.refine(frame, guess), pose.rotation, pose.translation_mm, 1.5, 0.02)


def test_covariance_is_positive_and_largest_in_depth(estimator, frame):
    covariance = estimator.estimate(frame).covariance
    np.testing.assert_allclose(covariance, covariance.T, atol=1e-9)
    assert np.linalg.eigvalsh(covariance).min() > 0
    deviations = np.sqrt(np.diag(covariance))
    assert deviations[2] > 2 * deviations[:2].max()
    assert (np.radians(0.3) < deviations[3:]).all() and (deviations[3:] < np.radians(6)).all()


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)[..., None],
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
        np.asfortranarray,
        lambda image: image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        lambda image: image.repeat(2, 1)[:, ::2],
    ],
)
def test_any_layout_gives_the_same_pose(estimator, frame, convert):
    pose = estimator.estimate(frame)
    assert_close(estimator.estimate(convert(frame)), pose.rotation, pose.translation_mm, 0.2, 0.002)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (None, "imread"),
        ("photo.jpg", "NumPy array"),
        (np.zeros((480, 640), np.float32), "uint8"),
        (np.zeros((3, 480, 640), np.uint8), "shape"),
        (np.zeros(10, np.uint8), "shape"),
        (np.zeros((0, 640), np.uint8), "empty"),
        (np.broadcast_to(np.uint8(0), (12000, 16000)), "120 megapixels"),
        (np.zeros((360, 640), np.uint8), "aspect ratio"),
    ],
)
def test_a_bad_frame_names_its_fault(estimator, bad, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.estimate(bad)


@pytest.mark.parametrize(
    "change",
    [
        {"fx": 0},
        {"fy": np.nan},
        {"fx": 3.6},
        {"cx": np.inf},
        {"width": 0},
        {"height": 4.5},
        {"distortion": (1, 2)},
        {"distortion": [np.nan] * 5},
    ],
)
def test_an_absurd_camera_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(CAMERA, **change)


def test_rescaling_keeps_pixel_centres():
    assert CAMERA.for_size(320, 240) == Camera(320, 240, 300, 300, 159.5, 119.5, rescaled=True)
    assert Camera.from_fov(1920, 1080, 70).for_size(854, 480).width == 854


@given(
    st.integers(1, 150),
    st.integers(1, 150),
    st.floats(2, 170),
    st.lists(st.floats(-3, 3), min_size=4, max_size=4),
    st.booleans(),
    st.tuples(*[st.floats(-4, 4)] * 3),
    st.tuples(*[st.floats(-300, 900) | st.sampled_from([0.0, 1e8, -28.0, -12.0])] * 3),
)
def test_any_size_camera_and_guess_is_survived(width, height, fov_deg, distortion, fisheye, rvec, tvec):
    """With NUMBA_BOUNDSCHECK=1, as CI also runs it, this shows that no kernel reads out of bounds."""
    estimator = PoseEstimator(replace(Camera.from_fov(width, height, fov_deg), distortion=distortion, fisheye=fisheye))
    image, guess = scene((width / 2, height / 2, 0.7), size=(width, height)), Pose.from_rvec_tvec(rvec, tvec)
    assert estimator.objective(image, guess) >= 0
    for pose in filter(None, [*estimator.estimate_all(image), estimator.refine(image, guess)]):
        assert np.isfinite([*pose.landmarks.ravel(), *pose.covariance.ravel(), pose.confidence]).all()


def test_it_is_immutable_picklable_and_thread_safe(estimator):
    images = [scene((x, 240, 1.2)) for x in range(150, 500, 20)]
    copy = pickle.loads(pickle.dumps(estimator))
    with ThreadPoolExecutor(4) as pool:
        for image, pose in zip(images, pool.map(copy.estimate, images), strict=True):
            assert (
                angle_between_deg(pickle.loads(pickle.dumps(pose)).rotation, estimator.estimate(image).rotation) < 1e-9
            )
    with pytest.raises(FrozenInstanceError):
        estimator.mirrored = True


def test_the_light_names_load_no_compiler_server_or_training_library():
    code = (
        "import sys; from firstpose import Camera, InputError, Pose, StreamOptions, Window; "
        "Camera.from_fov(640, 480, 70).fov_deg; Pose.from_angles(1, 2, 3, (0, 0, 600)).line_of_sight_angles_deg; "
        "print(sorted({'numba', 'fastapi', 'torch', 'typer', 'PIL'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_replacing_a_field_gives_a_checked_estimate_with_its_own_pixels(estimator, frame):
    face = estimator.estimate(frame)
    moved = replace(face, translation_mm=(face.tvec + np.array([60, 0, 0])).tolist())
    assert (moved.confidence, moved.camera) == (face.confidence, face.camera)
    assert moved.eyes_px[:, 0] - face.eyes_px[:, 0] == pytest.approx([600 * 60 / face.tvec[2]] * 2, rel=0.02)
    with pytest.raises(InputError, match="mirrors"):
        replace(face, rotation=-face.rotation)
    assert not pickle.loads(pickle.dumps(face)).rotation.flags.writeable


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_a_turned_camera_gives_the_upright_pose_and_its_own_pixels(rotate, mirrored):
    upright = scene((200, 180, 1.4, 10))
    expected = PoseEstimator(fov_deg=70, mirrored=mirrored).estimate(upright)
    turned, estimator = np.rot90(upright, rotate // 90), PoseEstimator(fov_deg=70, mirrored=mirrored, rotate=rotate)
    face = estimator.estimate(turned)
    assert_close(face, expected.rotation, expected.translation_mm, 1.5, 0.02)
    assert_close(estimator.estimate(turned, box=face.box_px), expected.rotation, expected.translation_mm, 2, 0.02)
    marks = np.zeros((480, 640), bool)
    marks[tuple(np.rint(expected.eyes_px[0, ::-1]).astype(int))] = True
    np.testing.assert_allclose(face.eyes_px[0, ::-1], np.argwhere(np.rot90(marks, rotate // 90))[0], atol=2)


@pytest.mark.parametrize("box", [(505, 90, 575, 175), (480, 50, 600, 190), (440, 20, 640, 480)])
def test_a_box_picks_its_face_and_keeps_the_whole_frames_camera(estimator, box):
    image = scene((250, 260, 1.3), (540, 120, 0.8))
    expected = estimator.estimate_all(image)[1]
    assert_close(estimator.estimate(image, box=box), expected.rotation, expected.translation_mm, 2.5, 0.03)


@pytest.mark.parametrize("box", [(20, 20, 120, 120), (700, 500, 900, 700), (-90, -90, -10, -10)])
def test_a_box_without_a_face_gives_none(estimator, frame, box):
    assert estimator.estimate(frame, box=box) is None


def test_a_cropped_camera_gives_a_crop_the_whole_frames_pose(estimator):
    image = scene((520, 130, 1.0))
    expected, face = (
        estimator.estimate(image),
        PoseEstimator(CAMERA.crop((420, 20, 700, 260))).estimate(image[20:260, 420:700]),
    )
    assert_close(face, expected.rotation, expected.translation_mm, 1.5, 0.02)
    with pytest.raises(InputError, match="crop"):
        CAMERA.crop((-10, 0, 100, 100))


@pytest.mark.parametrize("distortion", [(), (1e-9, 0, 0, 0)])
@pytest.mark.parametrize("fov_deg", [120, 200, 250])
def test_a_fisheye_reports_its_true_field_of_view(fov_deg, distortion):
    focal_px = 800 / np.radians(fov_deg)
    assert Camera(640, 480, focal_px, focal_px, 319.5, 239.5, distortion, True).fov_deg == pytest.approx(fov_deg)


def test_an_assumed_cameras_covariance_covers_another_focal_length():
    image = scene((520, 130, 1.0))
    assumed, given, true = (PoseEstimator(fov_deg=fov_deg).estimate(image) for fov_deg in (None, 70, 55))
    error = np.append(
        true.translation_mm - assumed.translation_mm, Pose(true.rotation @ assumed.rotation.T, true.tvec).rvec
    )
    assert error @ np.linalg.solve(assumed.covariance, error) < 6 < error @ np.linalg.solve(given.covariance, error)
    np.testing.assert_allclose(true.line_of_sight_angles_deg, assumed.line_of_sight_angles_deg, atol=1.5)


@given(st.integers(0, 10**6))
def test_the_grid_finds_the_overlaps_that_comparing_all_pairs_does(seed):
    rng = np.random.default_rng(seed)
    pivots_mm = np.column_stack([rng.uniform(-0.7, 0.7, (40, 2)), np.ones(40)]) * np.geomspace(60, 9000, 40)[:, None]
    fits = [Fit(np.vstack([np.eye(3), pivot_mm]), Verdict(1, 1), None) for pivot_mm in rng.permutation(pivots_mm)]
    grid = overlap.FaceGrid(9000)
    for fit in fits[:30]:
        grid.add(fit)
    for fit in fits[:5]:
        grid.remove(fit)
    for query in fits:
        expected = {id(fit) for fit in fits[5:30] if overlap.overlap(query.head, fit.head)}
        assert set(map(id, grid.overlapping(query.head))) == expected


def test_a_crowd_takes_as_many_comparisons_for_each_face_as_a_small_one(monkeypatch):
    calls, compare = [], overlap.overlap
    monkeypatch.setattr(overlap, "overlap", lambda *heads: calls.append(1) or compare(*heads))
    tile, per_face = scene((45, 45, 0.5), size=(90, 110)), []
    for side in (10, 20):
        calls.clear()
        faces = PoseEstimator(fov_deg=40, min_eye_distance_px=18).estimate_all(np.tile(tile, (side, side, 1)))
        assert len(faces) > 0.9 * side**2
        per_face.append(len(calls) / len(faces))
    assert per_face[1] < 1.6 * per_face[0]


def test_tracking_a_resting_head_takes_one_look_and_a_moved_one_arrives(estimator, frame, monkeypatch):
    face, cascade = estimator.estimate(frame), estimator.loaded_model.fitter
    rest, lens = head_from_pose(face, face.imaging), face.imaging.lens
    descents, descend = [], descent.descend
    monkeypatch.setattr(descent, "descend", lambda *arguments: descents.append(0) or descend(*arguments))
    cascade.track(frame, lens, rest, descent.region_for(frame, lens, rest))
    assert len(descents) == 1
    moved = rest.copy()
    take_step(moved, view_of(rest), np.array([3.0, -5, 2, 6, -4, 2]))
    cascade.track(frame, lens, moved, descent.region_for(frame, lens, moved))
    assert angle_between_deg(moved[:3], rest[:3]) < 1.5
    assert moved[3] == pytest.approx(rest[3], rel=0.02, abs=1.5)
