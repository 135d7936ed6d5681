import asyncio
import json
from dataclasses import asdict

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sockets import ask, first_where, opened
from support import CAMERA, room, scene
from websockets.exceptions import ConnectionClosed

from firstpose import StreamOptions
from firstpose.media.exports.results import camera_used
from firstpose.server.client import AsyncClient, Client, ServerError
from firstpose.server.errors import EXPECTED_ERRORS
from firstpose.server.schema import FrameOptions, parse_control
from firstpose.server.settings import Settings
from firstpose.server.streaming.hub import Hub
from firstpose.server.streaming.session import Session
from firstpose.server.streaming.tracker import Frame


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
            ({"type": "configure", "max_faces": 17}, "at most 16"),
            ({"type": "configure", "max_distance_mm": 1.5}, "millimetres"),
            ({"type": "configure", "region_px": [0.1, 0.1, 0.9, 0.9]}, "in pixels"),
            ({"type": "configure", "camera": camera_used(CAMERA) | {"k1": 0.1}}, "k1"),
            ({"type": "configure", "centre": {"rotation": [[0] * 3] * 3, "translation_mm": [0, 0, 1]}}, "rotation"),
            ({"type": "follow", "point_px": [1]}, "point_px"),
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


OPTION_NAMES = [*FrameOptions.model_fields, *asdict(StreamOptions()), "centre", "point_px", "id", "timestamp_s"]


@given(
    st.sampled_from(["configure", "frame", "follow", "reset"]),
    st.dictionaries(st.sampled_from(OPTION_NAMES), json_values, max_size=2),
)
def test_any_control_message_is_taken_or_refused(estimator, frame, kind, fields):
    session = Session(Settings(estimator), {})
    before = session.choices
    try:
        session.control(parse_control(json.dumps({"type": kind, **fields})))
    except EXPECTED_ERRORS:
        assert session.choices is before
    json.dumps(session.track(Frame(frame, None, 0, 0.0, 0), session.choices).result, allow_nan=False)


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
            for image in frame, frame, room(), frame:
                sent = producer.update(image)
                assert first_where(every, lambda result: "reason" not in result)["faces"] == sent["faces"]
            with opened(server, "/v1/stream?name=desk") as rival:
                assert ask(rival)["code"] == "name_taken"
                with pytest.raises(ConnectionClosed):
                    rival.recv(20)
        assert ask(every)["state"] == "lost"
        assert [ask(starts)["frame"] for _ in range(2)] == [0, 3]


def test_a_slow_or_late_listener_gets_the_newest_pose_as_an_acquisition():
    def result(number, state):
        return {"frame": number, "timestamp_s": 0, "camera": {}, "state": state, "faces": [{"id": 0, "state": state}]}

    async def hear():
        hub = Hub()
        with hub.producing("a", None) as producer, hub.listening("a", acquisitions_only=False) as listener:
            heard = []
            for states in (["tracking"] * 3, ["tracking"], ["acquired", "tracking"]):
                for number, state in enumerate(states):
                    producer.publish(result(number, state))
                heard.append(await listener.next_result())
            return heard

    assert asyncio.run(hear()) == [result(2, "acquired"), result(0, "tracking"), result(1, "acquired")]


def test_listeners_hear_when_frames_stop_and_when_they_return(server, jpeg):
    with opened(server, "/v1/stream?name=frozen") as producer, opened(server, "/v1/streams/frozen/poses") as listener:
        assert "sends nothing" in ask(listener, "hello")["detail"]
        for _ in range(2):
            ask(producer, jpeg)
            assert ask(listener)["state"] == "acquired"
            lost = ask(listener)
            assert (lost["state"], lost["faces"], lost["reason"]) == ("lost", [], "stalled")
        with opened(server, "/v1/streams/frozen/poses") as latecomer:
            assert ask(latecomer) == lost
        producer.close()
        assert ask(listener)["reason"] == "closed"
