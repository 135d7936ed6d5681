import numpy as np
import pytest
from support import assert_close, room, scene

from firstpose import Pose
from firstpose._geometry.rotations import angle_between_deg
from firstpose._tracking.smoothing import PoseFilter


def x_of(pose):
    return pose and round(pose.eyes_px[:, 0].mean(), -1)


def play(stream, images):
    return [(x_of(stream.update(image, index / 30)), stream.state) for index, image in enumerate(images)]


def test_it_acquires_tracks_loses_and_finds_again(estimator):
    here, there = scene((200, 240, 1.2)), scene((480, 200, 1.0))
    assert play(estimator.stream(smooth=False), [room(), here, here, room(), there, there]) == [
        (None, "lost"),
        (200, "acquired"),
        (200, "tracking"),
        (None, "lost"),
        (480, "acquired"),
        (480, "tracking"),
    ]


@pytest.mark.parametrize("px_per_frame", [2, 15, 40, 60, 80])
def test_tracking_agrees_with_single_frames_at_any_speed(estimator, px_per_frame):
    stream = estimator.stream(smooth=False)
    for index in range(6):
        image = scene((120 + index * px_per_frame, 240, 1.2, index * 5))
        alone, pose = estimator.estimate(image), stream.update(image, index / 30)
        assert_close(pose, alone.rotation, alone.translation_mm, 1.5, 0.02)
        assert pose.face_id == 0


def test_it_stays_with_its_person_and_never_switches_silently(estimator):
    first, nearer = (130, 240, 0.9), (450, 240, 1.5)
    images = [scene(first), *[scene(first, nearer)] * 7, scene(nearer), scene(nearer)]
    assert [x for x, _ in play(estimator.stream(smooth=False), images)] == [130] * 8 + [None, 450]


def test_several_faces_keep_their_ids(estimator):
    stream, left, right = estimator.stream(smooth=False, max_faces=3), (130, 240, 0.9), (450, 240, 1.5)
    images = [scene(left), *[scene(left, right)] * 5, scene(right), *[scene(left, right)] * 5]
    seen = [{pose.face_id: x_of(pose) for pose in stream.update_all(image, i / 30)} for i, image in enumerate(images)]
    assert (seen[0], seen[5], seen[6], seen[-1]) == ({0: 130}, {0: 130, 1: 450}, {1: 450}, {0: 130, 1: 450})


def test_smoothing_is_on_by_default_and_keeps_the_raw_pose(estimator):
    smooth, plain = estimator.stream(), estimator.stream(smooth=False)
    for index in range(3):
        image = scene((300 + 3 * index, 240, 1.2))
        pose, raw = smooth.update(image, index / 30), plain.update(image, index / 30)
    np.testing.assert_array_equal(pose.raw.matrix, raw.matrix)
    assert pose.translation_mm[0] < raw.translation_mm[0] - 0.5
    assert raw.raw is None


@pytest.mark.parametrize("fps", [30, 60])
def test_the_filter_is_steady_at_rest_and_quick_in_a_turn(fps):
    rng, smoother = np.random.default_rng(0), PoseFilter()
    times_s = np.arange(0, 7, 1 / fps)
    yaws = 100 * np.maximum(times_s - 6, 0) + 130  # the turn crosses 180 degrees, where angles wrap
    noisy = [Pose.from_angles(*rng.normal((yaw, 0, 0), 0.3 / 3**0.5), (0, 0, 600)) for yaw in yaws]
    smoothed = [smoother.update(pose, time_s) for pose, time_s in zip(noisy, times_s, strict=True)]
    truths = [Pose.from_angles(yaw, 0, 0, (0, 0, 600)) for yaw in yaws]
    errors = np.array([angle_between_deg(a.rotation, b.rotation) for a, b in zip(smoothed, truths, strict=True)])
    assert np.sqrt((errors[fps : 6 * fps] ** 2).mean()) < 0.1
    assert errors[6 * fps :].max() / 100 < 0.035


@pytest.mark.parametrize("later_s", [5.0, 4.0])
def test_time_that_does_not_advance_restarts_the_filter(later_s):
    smoother = PoseFilter()
    smoother.update(Pose.from_angles(0, 0, 0, (0, 0, 600)), 5.0)
    assert smoother.update(Pose.from_angles(20, 0, 0, (0, 0, 600)), later_s).yaw_deg == pytest.approx(20)
