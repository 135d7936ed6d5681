import asyncio
import json
import socket
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CAMERA, room, running_server, scene, write_video
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from firstpose.media.exports.results import camera_used
from firstpose.server.client import AsyncClient, Client, ServerError
from firstpose.server.metrics import Metrics
from firstpose.server.schema import StreamOptions
from firstpose.server.streaming.hub import Hub
from firstpose.server.streaming.session import Session


def opened(server, path="/v1/stream"):
    return connect(server.socket_url + path, proxy=None)


def ask(connection, *messages):
    for message in messages:
        connection.send(json.dumps(message) if isinstance(message, dict) else message)
    return json.loads(connection.recv(20))


def test_results_carry_numbers_states_and_the_clients_labels(server, jpeg):
    empty = cv2.imencode(".jpg", room())[1].tobytes()
    with opened(server, "/v1/stream?fov_deg=60") as connection:
        first = ask(connection, {"type": "frame", "id": "a", "timestamp_s": 12.5}, jpeg)
        second, third = ask(connection, jpeg), ask(connection, empty)
    assert (first["id"], first["timestamp_s"], first["camera"]["source"], "id" in second) == ("a", 12.5, "fov", False)
    assert [(r["frame"], r["dropped"], r["state"], len(r["faces"])) for r in (first, second, third)] == [
        (0, 0, "acquired", 1),
        (1, 0, "tracking", 1),
        (2, 0, "lost", 0),
    ]


def test_bad_messages_leave_the_stream_open_and_unchanged(server, jpeg):
    with opened(server) as connection:
        for message, cause in (
            (b"", "empty"),
            (b"junk", "not an image"),
            (jpeg[:9000], "truncated"),
            (bytes(32 * 2**20 + 1), "32 MB"),
            ("", "JSON"),
            ("x" * 20000, "as binary"),
            ({"type": "dance"}, "dance"),
            ({"type": "configure", "fov_deg": 400}, "170"),
            ({"type": "configure", "fov": 60}, "fov"),
            ({"type": "configure", "fov_deg": 60, "camera": camera_used(CAMERA)}, "not both"),
            ('{"type": "frame", "timestamp_s": NaN}', "finite"),
        ):
            answer = ask(connection, message)
            assert (answer["type"], cause in answer["detail"]) == ("error", True), answer
        result = ask(connection, jpeg)
    assert (result["frame"], len(result["faces"]), result["camera"]["source"]) == (4, 1, "assumed")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=3
)


@given(
    st.sampled_from(["configure", "frame", "reset"]),
    st.dictionaries(st.sampled_from([*StreamOptions.model_fields, "id", "timestamp_s"]), json_values, max_size=2),
)
def test_any_control_message_is_taken_or_refused(estimator, jpeg, kind, fields):
    session = Session(estimator, StreamOptions(), Metrics())
    try:
        session.control(json.dumps({"type": kind, **fields}))
    except ValueError:
        assert len(session.process(session.accept(jpeg), 0)["faces"]) == 1
    else:
        if not fields.get("raw_size"):
            json.dumps(session.process(session.accept(jpeg), 0), allow_nan=False)


def test_the_newest_frame_wins_and_every_frame_is_counted(server, frame):
    slow, results = cv2.imencode(".png", cv2.resize(room(), (2800, 2100)))[1].tobytes(), []
    with opened(server) as connection:
        for _ in range(30):
            connection.send(slow)
        while not results or results[-1]["frame"] < 29:
            results.append(ask(connection))
    assert len(results) < 30
    assert np.cumsum([result["dropped"] + 1 for result in results]).tolist() == [r["frame"] + 1 for r in results]


def test_raw_frames_and_several_faces(server):
    grey = cv2.cvtColor(scene((130, 240, 0.9), (450, 240, 1.5)), cv2.COLOR_BGR2GRAY)
    with opened(server) as connection:
        result = ask(connection, {"type": "configure", "raw_size": [640, 480], "max_faces": 2}, grey.tobytes())
        assert [face["id"] for face in result["faces"]] == [0, 1]
        assert "307200 bytes, not 3" in ask(connection, b"abc")["detail"]
        assert ask(connection, {"type": "configure", "landmarks": True}, grey.tobytes())["state"] == "tracking"


def test_the_python_clients(server, estimator, frame):
    expected = pytest.approx(estimator.estimate(frame).translation_mm, abs=5)
    with Client(server.url) as client:
        assert (
            client.pose(frame, camera=CAMERA, guess=estimator.estimate(frame))["faces"][0]["translation_mm"] == expected
        )
        with pytest.raises(ServerError, match="not an image"):
            client.pose(b"junk")
        with pytest.raises(ServerError, match="170"), client.stream(fov_deg=500) as stream:
            stream.update(frame)
        with client.stream(camera=CAMERA, smooth=False) as stream:
            stream.recentre()
            assert stream.update(frame)["faces"][0]["recentred"]["translation_mm"] == pytest.approx([0, 0, 0])
            [tilted] = stream.update(scene((319.5, 239.5, 1.4, 10)))["faces"]
            assert tilted["recentred"]["roll_deg"] == pytest.approx(10, abs=1.5)

    async def use():
        async with AsyncClient(server.url) as client, client.stream(camera=CAMERA, name="async") as stream:
            heard = asyncio.ensure_future(anext(client.listen("async")))
            while not heard.done():
                result = await stream.update(frame, frame_id=7)
            return await client.pose(frame, camera=CAMERA), result, heard.result()

    for result in asyncio.run(use()):
        assert result["faces"][0]["translation_mm"] == expected


def test_listeners_hear_a_named_stream_that_nobody_can_take_over(server, frame):
    with (
        opened(server, "/v1/streams/desk/poses") as every,
        opened(server, "/v1/streams/desk/poses?only=acquired") as starts,
    ):
        for listener in (every, starts):
            assert "sends nothing" in ask(listener, "hello")["detail"]
        with Client(server.url).stream(name="desk") as producer:
            heard = [(producer.update(image), ask(every)) for image in (frame, frame, room(), frame)]
            with opened(server, "/v1/stream?name=desk") as rival:
                assert "already has a producer" in ask(rival)["detail"]
                with pytest.raises(ConnectionClosed):
                    rival.recv(20)
        assert all(sent == received for sent, received in heard)
        assert ask(every)["state"] == "lost"
        assert [ask(starts)["frame"] for _ in range(2)] == [0, 3]


def test_a_slow_or_late_listener_gets_the_newest_pose_as_an_acquisition():
    def result(number, state):
        return {"frame": number, "state": state, "faces": [{"id": 0, "state": state}]}

    async def hear():
        hub = Hub()
        with hub.producing("a") as publish, hub.listening("a", acquisitions_only=False) as listener:
            heard = []
            for states in (["tracking"] * 3, ["tracking"], ["acquired", "tracking"]):
                for number, state in enumerate(states):
                    publish(result(number, state))
                heard.append(await listener.next_result())
            return heard

    assert asyncio.run(hear()) == [result(2, "acquired"), result(0, "tracking"), result(1, "acquired")]


def test_the_server_tracks_its_own_source_for_listeners_and_opentrack(estimator, frame, tmp_path):
    video = write_video(tmp_path / "face.avi", [frame] * 60, fps=2)
    with socket.socket(type=socket.SOCK_DGRAM) as opentrack:
        opentrack.bind(("127.0.0.1", 0))
        opentrack.settimeout(20)
        address = f"127.0.0.1:{opentrack.getsockname()[1]}"
        with running_server("--source", video, "--opentrack", address, "--max-streams", 1) as server:
            [face] = next(Client(server.url).listen("default", acquisitions_only=True))["faces"]
            assert struct.unpack("<6d", opentrack.recv(100))[2] == pytest.approx(
                face["translation_mm"][2] / 10, rel=0.02
            )
            with opened(server) as first, opened(server) as second:
                assert ask(first, b"")["type"] == "error"
                assert "limit of 1 streams" in ask(second)["detail"]
