"""What a client can choose about its stream: whom it follows, its zero, and how much of each frame it sends."""

import json
import struct

import cv2
import httpx2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sockets import ask, opened
from support import CAMERA, room, scene

from firstpose import Camera, Pose, PoseEstimator
from firstpose._geometry.rotations import angle_between_deg
from firstpose.media.exports.results import camera_used
from firstpose.server.client import Client, ServerError, conversation
from firstpose.server.streaming.centre import Centre

FAR_X, NEAR_X = 130, 450


def jpeg_of(image):
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


@pytest.fixture(scope="module")
def pair():
    return scene((FAR_X, 240, 1.1), (NEAR_X, 240, 1.5))


def x_of(result):
    [face] = result["faces"]
    return pytest.approx(np.mean(face["eyes_px"], 0)[0], abs=15)


def assert_at_zero(face, degrees=1.5, millimetres=15):
    assert angle_between_deg(np.array(face["recentred"]["rotation"]), np.eye(3)) < degrees
    assert np.linalg.norm(face["recentred"]["translation_mm"]) < millimetres


def test_a_region_a_distance_and_a_confidence_choose_the_face(server, pair):
    def first(**options):
        with Client(server.url).stream(**options) as stream:
            return stream.update(pair)

    near = first()
    assert x_of(near) == NEAR_X
    assert x_of(first(region_px=np.array([0, 0, 300, 480]), smooth=2.5)) == FAR_X
    distance_mm = np.linalg.norm(near["faces"][0]["translation_mm"])
    assert x_of(first(max_distance_mm=1.2 * distance_mm)) == NEAR_X
    assert first(max_distance_mm=0.8 * distance_mm)["faces"] == []
    assert first(min_confidence=1)["faces"] == []


def test_null_lifts_a_region(server, pair):
    with opened(server, "/v1/stream?region_px=[0,0,20,20]") as connection:
        assert ask(connection, jpeg_of(pair))["faces"] == []
        lifted = {"type": "configure", "region_px": None, "min_confidence": None}
        assert x_of(ask(connection, lifted, jpeg_of(pair))) == NEAR_X


def test_a_pin_outlasts_other_choices_and_ends_with_a_reset(server, pair):
    image = jpeg_of(pair)
    with opened(server) as connection:
        assert x_of(ask(connection, {"type": "follow", "point_px": [FAR_X, 250]}, image)) == FAR_X
        for change, state in ({"smooth": 3}, "tracking"), ({"fov_deg": 50}, "acquired"):
            result = ask(connection, {"type": "configure", **change}, image)
            assert (x_of(result), result["is_pinned"], result["state"]) == (FAR_X, True, state)
        result = ask(connection, {"type": "reset"}, image)
        assert (x_of(result), "is_pinned" in result) == (NEAR_X, False)


def test_the_pinned_one_of_several_faces_is_kept_across_a_new_lens(server, pair):
    image = jpeg_of(pair)
    with opened(server, "/v1/stream?max_faces=2") as connection:
        assert len(ask(connection, image)["faces"]) == 2
        for message in {"type": "follow", "point_px": [FAR_X, 250]}, {"type": "configure", "fov_deg": 50}:
            result = ask(connection, message, image)
            assert x_of({"faces": [face for face in result["faces"] if face["id"] == result["pinned_id"]]}) == FAR_X


def test_timestamps_in_milliseconds_are_named_to_the_client(server, jpeg):
    with Client(server.url).stream() as stream:
        results = [stream.update(jpeg, timestamp_s=33.0 * n) for n in range(8)]
    assert "warning" not in results[0]
    assert "milliseconds" in results[-1]["warning"]


def test_rotate_and_a_box(server, frame, pair):
    with Client(server.url) as client:
        [upright] = client.pose(frame)["faces"]
        sideways = np.rot90(frame)
        with client.stream(rotate=90) as stream:
            results = [client.pose(sideways, rotate=90), stream.update(sideways), stream.update(sideways)]
        for result in results:
            [face] = result["faces"]
            assert face["line_of_sight_angles_deg"] == pytest.approx(upright["line_of_sight_angles_deg"], abs=2)
        assert x_of(client.pose(pair, box_px=(FAR_X - 60, 180, FAR_X + 60, 320))) == FAR_X
        with pytest.raises(ServerError, match="90, 180 or 270"):
            client.pose(frame, rotate=45)


def test_recentring_waits_for_no_glimpse_and_can_be_cleared(server, jpeg):
    with opened(server) as connection:
        assert ask(connection, {"type": "recentre"}, jpeg_of(room()))["recentre"] == "no_face"
        assert "recentred" not in ask(connection, jpeg)["faces"][0]
        done = ask(connection, {"type": "recentre"}, jpeg)
        assert (done["recentre"], done["centre"] is None) == ("done", False)
        assert ask(connection, {"type": "recentre"}, jpeg_of(room()))["recentre"] == "no_face"
        kept = ask(connection, jpeg)
        assert_at_zero(kept["faces"][0])
        assert "centre" not in kept
        cleared = ask(connection, {"type": "clear_centre"}, jpeg)
        assert (cleared["centre"], "recentred" in cleared["faces"][0]) == (None, False)


def test_the_zero_survives_new_optics_and_a_new_connection(server):
    image = scene((480, 170, 1.3, 8))
    distorted = camera_used(Camera(640, 480, 520, 520, 340, 230, (-0.2, 0.05, 0, 0)))
    with opened(server, "/v1/stream?fov_deg=60") as connection:
        centre = ask(connection, {"type": "recentre"}, jpeg_of(image))["centre"]
        for change in {"fov_deg": 95}, {"eye_distance_mm": 72}, {"camera": distorted}, {"mirrored": True}:
            assert_at_zero(ask(connection, {"type": "configure", **change}, jpeg_of(image))["faces"][0], 3, 20)
    with opened(server, "/v1/stream?fov_deg=80") as connection:
        wider = cv2.copyMakeBorder(cv2.resize(image, (960, 720)), 0, 0, 160, 160, cv2.BORDER_REPLICATE)
        assert_at_zero(ask(connection, {"type": "configure", "centre": centre}, jpeg_of(wider))["faces"][0], 3, 20)


@given(st.floats(-150, 150), st.floats(-100, 100), st.floats(40, 100), st.floats(-40, 40))
def test_a_zero_keeps_its_pixel_and_its_angles_to_the_line_of_sight(estimator, x_mm, y_mm, fov_deg, yaw_deg):
    pose = Pose.from_angles(yaw_deg, 10, -5, (x_mm, y_mm, 600))
    other = PoseEstimator(fov_deg=fov_deg)
    camera = other.camera_for(640, 480)
    moved = Centre.at(pose, estimator, CAMERA).as_seen_by(other, camera)
    np.testing.assert_allclose(camera.project(moved.translation_mm), CAMERA.project(pose.translation_mm), atol=0.01)
    assert moved.line_of_sight_angles_deg == pytest.approx(pose.line_of_sight_angles_deg, abs=1e-6)
    assert moved.translation_mm[2] / 600 == pytest.approx(camera.fx / CAMERA.fx, rel=0.1)


def test_the_route_recentres_a_named_stream(server, frame):
    with Client(server.url) as client:
        with pytest.raises(ServerError, match="no producer"):
            client.recentre("by-route")
        with client.stream(name="by-route") as stream:
            stream.update(room())
            assert httpx2.post(f"{server.url}/v1/streams/by-route/recentre", trust_env=False).status_code == 409
            assert "recentred" not in stream.update(frame)["faces"][0]
            client.recentre("by-route")
            assert_at_zero(stream.update(frame)["faces"][0])
            client.clear_centre("by-route")
            assert stream.update(frame)["centre"] is None


def test_windows_give_the_whole_frames_poses_for_a_small_share_of_the_bytes(server, monkeypatch):
    frames = [scene((500 + 6 * n, 340, 2.6, n / 2), size=(1280, 720)) for n in range(20)]
    sizes = []
    encoded = conversation.encoded
    monkeypatch.setattr(conversation, "encoded", lambda image: sizes.append(len(encoded(image))) or encoded(image))

    def faces(**options):
        with Client(server.url).stream(**options) as stream:
            results = [stream.update(image, n / 30, frame_id=n) for n, image in enumerate(frames)]
        assert [(result["id"], result["timestamp_s"]) for result in results] == [(n, n / 30) for n in range(20)]
        return [result["faces"][0] for result in results]

    windowed = faces()
    assert np.mean(sizes[1:]) < sizes[0] / 20
    pairs = list(zip(windowed, faces(windows=False), strict=True))
    assert np.median([angle_between_deg(np.array(a["rotation"]), np.array(b["rotation"])) for a, b in pairs]) < 0.3
    assert np.median([np.abs(np.subtract(a["eyes_px"], b["eyes_px"])).max() for a, b in pairs]) < 1


def test_a_jump_out_of_the_window_costs_one_frame(server):
    here, there = (scene((x, 240, 1.0)) for x in (150, 290))
    with Client(server.url).stream() as stream:
        results = [stream.update(image, n / 30) for n, image in enumerate([here] * 3 + [there] * 2)]
    assert x_of(results[-1]) == 290


def test_the_client_keeps_a_still_room_off_the_network_and_still_sees_someone_come(server):
    far, both = scene((520, 100, 0.6)), scene((520, 100, 0.6), (200, 260, 1.3))
    with Client(server.url).stream() as stream:
        results = [stream.update(image, n / 30) for n, image in enumerate([far] * 40 + [both] * 16)]
    wanted = [result["next_window"] for result in results[12:39]]
    assert max(window["box_px"][2] - window["box_px"][0] for window in wanted) < 200
    assert sum("overview_px" in window for window in wanted) == 9
    assert (x_of(results[39]), x_of(results[-1])) == (520, 200)


def test_a_window_as_the_protocol_describes_it(server, frame, jpeg):
    def header(*numbers, timestamp_s=float("nan")):
        return b"FPW1" + struct.pack("<6Hd", *numbers, timestamp_s)

    with opened(server, "/v1/stream?windows=true") as connection:
        whole = ask(connection, jpeg)
        left, top, right, bottom = box = whole["next_window"]["box_px"]
        part = cv2.resize(frame[top:bottom, left:right], whole["next_window"]["size_px"], interpolation=cv2.INTER_AREA)
        for message, cause in (
            (b"FPW1abc", "24 bytes"),
            (b"FPO1", "not 0x0"),
            (b"FPO1" + struct.pack("<2H", 640, 480) + bytes(640 * 480), "32768 pixels"),
            (b"FPO1" + struct.pack("<2H", 4, 3) + bytes(11) + header(640, 480, *box) + jpeg_of(part), "must follow"),
            (header(640, 480, 600, 0, 700, 100) + jpeg_of(part), "inside"),
            (header(640, 480, 0, 0, 600, 100) + jpeg_of(part), "cannot show"),
            (header(640, 480, *box), "empty"),
            (header(640, 480, *box, timestamp_s=float("inf")) + jpeg_of(part), "finite"),
        ):
            answer = ask(connection, message)
            assert (answer["code"], cause in answer["detail"]) == ("bad_frame", True), json.dumps(answer)
        result = ask(connection, header(640, 480, *box, timestamp_s=0.5) + jpeg_of(part))
    assert (result["state"], result["timestamp_s"], result["camera"]) == ("tracking", 0.5, whole["camera"])
    np.testing.assert_allclose(result["faces"][0]["eyes_px"], whole["faces"][0]["eyes_px"], atol=1.5)
