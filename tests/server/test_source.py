"""`serve --source`: its listeners, its preview and controls, and its failures."""

import json
import socket
import struct
import threading
import time
from contextlib import closing

import cv2
import httpx2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from sockets import ask, first_where, opened
from starlette.websockets import WebSocketDisconnect
from support import running_server, scene, write_video
from websockets.exceptions import InvalidStatus

from firstpose import Camera, Stream
from firstpose.media.exports.results import camera_used
from firstpose.media.reading.feed import ArrayPicture, Feed
from firstpose.media.reading.live import live_moments
from firstpose.media.sources import WebcamOptions
from firstpose.server.app import create_app
from firstpose.server.client import Client
from firstpose.server.settings import Settings
from firstpose.server.streaming import own_source

OTHER_SITE = "https://app.example"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    pair = scene((130, 240, 1.1), (450, 240, 1.5))
    return write_video(tmp_path_factory.mktemp("source") / "pair.avi", [pair] * 500, fps=4)


def udp_receiver():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(60)
        yield receiver


opentrack = pytest.fixture(udp_receiver, scope="module", name="opentrack")
avatar = pytest.fixture(udp_receiver, scope="module", name="avatar")


@pytest.fixture(scope="module")
def tracking(estimator, video, opentrack, avatar):
    to_opentrack, to_avatar = (f"127.0.0.1:{receiver.getsockname()[1]}" for receiver in (opentrack, avatar))
    sending = ["--opentrack", to_opentrack, "--vmc", to_avatar, "--pivot-mm", 200]
    following = ["--follow", "450,250", "--max-distance-mm", 3000]
    with running_server("--source", video, "--allow-origin", OTHER_SITE, *sending, *following) as server:
        yield server


def status_of(server, **headers):
    return httpx2.get(f"{server.url}/v1/server", headers=headers, trust_env=False, timeout=60).json()["source"]


def test_listeners_games_and_avatars_get_its_poses(tracking, opentrack, avatar):
    with closing(Client(tracking.url).listen("default", acquisitions_only=True)) as results:
        result = next(results)
    [face] = result["faces"]
    _, _, z_cm, yaw_deg, _, _ = struct.unpack("<6d", opentrack.recv(100))
    assert yaw_deg == pytest.approx(face["yaw_deg"], abs=3)
    assert z_cm == pytest.approx(face["translation_mm"][2] / 10 + 20, abs=3)
    assert b"/VMC/Ext/Bone/Pos" in avatar.recv(2000)
    assert (result["is_pinned"], status_of(tracking)["options"]["max_distance_mm"]) == (True, 3000)


def test_the_preview_shows_and_steers_it(tracking):
    def eye_x(result):
        return result["faces"][0]["eyes_px"][0][0] if result["faces"] else np.nan

    with opened(tracking, "/v1/source", origin=tracking.url) as page:
        assert len(first_where(page, lambda result: result["faces"])["faces"][0]["landmarks_px"]) == 468
        assert cv2.imdecode(np.frombuffer(page.recv(60), np.uint8), cv2.IMREAD_COLOR).shape == (480, 640, 3)
        page.send('{"type": "follow", "point_px": [130, 250]}')
        page.send('{"type": "configure", "fov_deg": 55}')
        first_where(page, lambda result: eye_x(result) < 200 and result["camera"]["source"] == "fov")
        page.send('{"type": "recentre"}')
        assert first_where(page, lambda result: "recentre" in result)["recentre"] == "done"
        page.send(json.dumps({"type": "configure", "camera": camera_used(Camera.from_fov(1280, 720, 70))}))
        assert "aspect ratio" in first_where(page, lambda message: message["type"] == "error")["detail"]

    with opened(tracking, "/v1/streams/default/poses") as listener:  # the page has gone, and its choices stay
        heard = [ask(listener) for _ in range(2)]
    [face] = heard[-1]["faces"]
    assert (eye_x(heard[-1]) < 200, "recentred" in face, "landmarks_px" in face) == (True, True, False)
    status = status_of(tracking)
    assert (status["state"], status["can_control"], status["options"]["fov_deg"]) == ("running", True, 55)


@pytest.mark.parametrize("headers", [{"origin": OTHER_SITE}, {"x-forwarded-for": "192.0.2.1"}])
def test_whoever_is_not_on_this_machine_may_only_listen(tracking, headers):
    with opened(tracking, "/v1/streams/default/poses", additional_headers=headers) as listener:
        assert ask(listener)["type"] == "result"
    with pytest.raises(InvalidStatus, match="403"), opened(tracking, "/v1/source", additional_headers=headers):
        pass
    assert (
        httpx2.post(f"{tracking.url}/v1/streams/default/recentre", headers=headers, trust_env=False).status_code == 403
    )
    assert not status_of(tracking, **headers)["can_control"]


def test_with_a_token_the_preview_is_for_its_holders(video):
    with TestClient(create_app(Settings(token="sesame", source=str(video)))) as client:
        with pytest.raises(WebSocketDisconnect), client.websocket_connect("/v1/source"):
            pass
        with client.websocket_connect("/v1/source?token=sesame") as page:
            assert page.receive_json()["type"] == "result"


@pytest.mark.parametrize("error", [OSError("the disk has gone"), RuntimeError("a bug")])
def test_a_stall_and_a_failure_are_told_to_everyone(video, monkeypatch, caplog, error):
    is_frozen, may_fail = threading.Event(), threading.Event()
    update_all = Stream.update_all

    def unreliable(*arguments, **options):
        if is_frozen.is_set():
            may_fail.wait(60)
            raise error
        return update_all(*arguments, **options)

    def reason_heard(listener):
        return next(result["reason"] for result in iter(listener.receive_json, None) if "reason" in result)

    monkeypatch.setattr(Stream, "update_all", unreliable)
    with (
        TestClient(create_app(Settings(source=str(video))), "http://localhost") as client,
        client.websocket_connect("ws://localhost/v1/streams/default/poses") as listener,
    ):
        listener.receive_json()
        is_frozen.set()
        assert reason_heard(listener) == "stalled"
        assert client.get("/v1/server").json()["source"]["state"] == "waiting"
        may_fail.set()
        while reason_heard(listener) != "closed":
            pass
        assert client.get("/healthz").status_code == 503
        assert client.get("/v1/server").json()["source"]["state"] == "failed"
    assert str(error) in caplog.text


def test_an_unplugged_camera_is_waited_for(frame, monkeypatch):
    is_plugged = threading.Event()
    is_plugged.set()

    def pictures():
        while is_plugged.is_set():
            yield ArrayPicture(frame)
            time.sleep(0.05)

    def open_feed(name, folder_fps, stop, webcam, camera):
        assert (name, webcam.size) == ("Desk cam", (640, 480))
        return Feed(live_moments(pictures(), pictures, stop), webcam.size, 20, is_live=True)

    def first(connection, is_wanted):
        return next(filter(is_wanted, iter(connection.receive_json, None)))

    monkeypatch.setattr(own_source, "open_feed", open_feed)
    with (
        TestClient(
            create_app(Settings(source="Desk cam", webcam=WebcamOptions((640, 480)))), "http://localhost"
        ) as client,
        client.websocket_connect("ws://localhost/v1/streams/default/poses") as listener,
    ):
        first(listener, lambda result: result["faces"])
        is_plugged.clear()
        lost = first(listener, lambda result: "fault" in result)
        assert (lost["state"], lost["reason"], lost["fault"]) == ("lost", "stalled", "disconnected")
        assert client.get("/healthz").status_code == 200
        with client.websocket_connect("ws://localhost/v1/source") as page:
            page.send_json({"type": "recentre"})
            assert "no frames" in first(page, lambda message: message["type"] == "error")["detail"]
        is_plugged.set()
        [face] = first(listener, lambda result: result["faces"])["faces"]
        assert (face["state"], "recentred" in face) == ("acquired", False)
