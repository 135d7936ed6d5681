from types import SimpleNamespace

import numpy as np
import pytest
from staging import Player
from support import assert_close, room, scene

from firstpose import InputError, PoseEstimator, Window
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles
from firstpose._tracking import clock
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


def test_smoothing_is_on_by_default_and_keeps_the_raw_pose(estimator):
    smooth, plain = estimator.stream(), estimator.stream(smooth=False)
    for index in range(3):
        image = scene((300 + 3 * index, 240, 1.2))
        pose, raw = smooth.update(image, index / 30), plain.update(image, index / 30)
    np.testing.assert_array_equal(pose.raw.matrix, raw.matrix)
    assert pose.translation_mm[0] < raw.translation_mm[0] - 0.5
    assert raw.raw is None


def filtered_errors_deg(fps, strength):
    """Six seconds at rest, with noise, and then one of turning at 100 degrees a second."""
    rng, smoother = np.random.default_rng(0), PoseFilter()
    errors_deg = []
    for time_s in np.arange(0, 7, 1 / fps):
        yaw = 100 * max(time_s - 6, 0) + 130  # the turn crosses 180 degrees, where angles wrap
        noisy = rotation_from_angles(*rng.normal((yaw, 0, 0), 0.3 / 3**0.5))
        rotation, _ = smoother.update(noisy, np.array([0, 0, 600.0]), 1 / fps, strength)
        errors_deg.append(angle_between_deg(rotation, rotation_from_angles(yaw, 0, 0)))
    return np.sqrt(np.mean(np.square(errors_deg[2 * fps : 6 * fps]))), max(errors_deg[6 * fps :])


@pytest.mark.parametrize("fps", [30, 60])
def test_the_filter_is_steady_at_rest_and_quick_in_a_turn(fps):
    jitter_deg, lag_deg = filtered_errors_deg(fps, 1.0)
    assert jitter_deg < 0.1 and lag_deg < 3.5


def test_more_strength_is_steadier_and_lags_more():
    jitters_deg, lags_deg = zip(*(filtered_errors_deg(30, strength) for strength in (0.3, 1.0, 3.0)), strict=True)
    assert list(jitters_deg) == sorted(jitters_deg, reverse=True) and list(lags_deg) == sorted(lags_deg)


def lag_mm(stream, timestamps_s):
    for index, timestamp_s in enumerate(timestamps_s):
        face = stream.update(scene((300 + 6 * index, 240, 1.2)), timestamp_s)
    return face.raw.translation_mm[0] - face.translation_mm[0]


@pytest.mark.parametrize(("calls_per_s", "fps"), [(5000, 30), (10, 10)])
def test_without_timestamps_frames_are_a_thirtieth_of_a_second_apart_or_more(estimator, monkeypatch, calls_per_s, fps):
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=iter(np.arange(6) / calls_per_s).__next__))
    assert lag_mm(estimator.stream(), [None] * 6) == pytest.approx(lag_mm(estimator.stream(), np.arange(6) / fps))


@pytest.mark.parametrize("later_s", [5.0, 4.0])
def test_time_that_does_not_advance_restarts_the_filter(estimator, later_s):
    assert lag_mm(estimator.stream(), [5.0, later_s]) == 0


@pytest.mark.parametrize(("interval", "cause"), [(33.3, "milliseconds"), (0, "not advance"), (1e-5, "lags")])
def test_implausible_timestamps_are_named_once(estimator, frame, caplog, interval, cause):
    stream = estimator.stream()
    for index in range(12):
        stream.update(frame, index * interval)
    assert cause in stream.timestamp_warning and caplog.text.count(cause) == 1


def test_a_pause_or_a_seek_is_not_implausible(estimator, frame):
    stream = estimator.stream()
    for timestamp_s in (0, 0.04, 60, 60.04, 2, 2.04, 3, 4, 5, 6):
        stream.update(frame, timestamp_s)
    assert stream.timestamp_warning is None


@pytest.mark.parametrize("timestamp_s", [np.nan, np.inf, "1"])
def test_a_timestamp_is_a_number(estimator, frame, timestamp_s):
    with pytest.raises(InputError, match="timestamp_s"):
        estimator.stream().update(frame, timestamp_s)


def test_editing_a_result_cannot_corrupt_the_stream(estimator, frame):
    edited, untouched = estimator.stream(), estimator.stream()
    for index in range(3):
        face, expected = edited.update(frame, index / 30), untouched.update(frame, index / 30)
        np.testing.assert_array_equal(face.matrix, expected.matrix)
        for array in (face.tvec, face.raw.tvec, face.box_px, face.landmarks, face.mesh_mm):
            array[:] = 0
        np.testing.assert_array_equal(face.landmarks, expected.landmarks)
        with pytest.raises(ValueError, match="read-only"):
            face.translation_mm[0] = 0


@pytest.mark.parametrize("options", [{}, {"mirrored": True}, {"rotate": 90}])
def test_windows_give_the_whole_frames_poses_from_a_tenth_of_the_pixels(options):
    estimator = PoseEstimator(fov_deg=70, **options)
    whole, windowed = Player(estimator.stream(smooth=False)), Player(estimator.stream(smooth=False), True)
    gaps_deg = []
    for index in range(24):
        image = scene((500 + 9 * index, 350, 2.5, index / 2), size=(1280, 720))
        image = np.rot90(image) if "rotate" in options else image
        expected, face = whole.show(image), windowed.show(image)
        gaps_deg.append(angle_between_deg(face.rotation, expected.rotation))
        assert face.camera == expected.camera and np.abs(face.eyes_px - expected.eyes_px).max() < 2
    assert np.median(gaps_deg) < 0.3 and windowed.n_pixels < whole.n_pixels / 10


def test_a_bad_window_is_named(estimator, frame):
    with pytest.raises(InputError, match="inside"):
        Window(600, 0, 100, 100, 640, 480)
    with pytest.raises(InputError, match="cannot show"):
        estimator.stream().update(frame, 0.0, Window(0, 0, 100, 100, 640, 480))
    with pytest.raises(InputError, match="frames of 1280x720"):
        Window(0, 0, 100, 100, 1280, 720).cut(frame)
