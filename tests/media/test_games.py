"""From frames to the bytes that opentrack and a VMC receiver get."""

import json
import os
import select
import socket
import struct
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from documents import commands_in
from fake_webcams import FakeWebcam, plug_in
from scipy.spatial.transform import Rotation
from support import scene
from videos import encode, small_scene

from firstpose import InputError, Pose
from firstpose.media.exports.results import placement_of
from firstpose.media.exports.senders import SenderOptions, Senders

NECK_MM = np.array([40, 30, 700])


@contextmanager
def receiver():
    with socket.socket(type=socket.SOCK_DGRAM) as listening:
        listening.bind(("127.0.0.1", 0))
        listening.settimeout(60)
        yield listening, f"127.0.0.1:{listening.getsockname()[1]}"


def on_neck(yaw=0, pitch=0, roll=0, moved_mm=(0, 0, 0)):
    rotation = Pose.from_angles(yaw, pitch, roll, NECK_MM).rotation
    return Pose(rotation, NECK_MM + moved_mm - rotation @ (0, 0, 100))


def received(program, *steps, **options):
    """Each step is a pose, or a pose and the centre in force."""
    with (
        receiver() as (listening, address),
        closing(Senders(SenderOptions(**{program: address}, **options))) as senders,
    ):
        for step in steps:
            pose, centre = step if isinstance(step, tuple) else (step, None)
            face = placement_of(pose) | ({"recentred": placement_of(pose.relative_to(centre))} if centre else {})
            senders.send({"faces": [face], "timestamp_s": 1.5})
        return [listening.recv(1000) for _ in steps]


def opentracks_view(packets):
    """opentrack centres on the first packet that it gets."""
    values = np.array([struct.unpack("<6d", packet) for packet in packets])
    return values - values[0]


def osc_messages(bundle):
    """By OSC 1.0: big-endian, with strings that end in zeros up to a multiple of four bytes."""

    def split_string(data):
        text = data[: data.index(0)]
        return text.decode(), data[len(text) // 4 * 4 + 4 :]

    assert bundle[:16] == b"#bundle\0" + (1).to_bytes(8)  # the time tag 1 means "at once"
    messages, rest = {}, bundle[16:]
    while rest:
        size = int.from_bytes(rest[:4])
        address, message = split_string(rest[4 : 4 + size])
        tags, message = split_string(message)
        arguments = []
        for tag in tags[1:]:
            value, message = (
                split_string(message) if tag == "s" else (*struct.unpack(f">{tag}", message[:4]), message[4:])
            )
            arguments.append(value)
        assert not message
        messages[address, tags], rest = arguments, rest[4 + size :]
    return messages


def avatar(bundle):
    """Where Unity would put the root, and point the head's front (+z) and top (+y). The avatar's right is +x."""
    messages = osc_messages(bundle)
    root, head = messages["/VMC/Ext/Root/Pos", ",sfffffff"], messages["/VMC/Ext/Bone/Pos", ",sfffffff"]
    assert (root[0], root[4:], head[0]) == ("root", [0, 0, 0, 1], "Head")
    assert 0 < head[2] < 0.2  # above the neck
    return np.array(root[1:4]), *Rotation.from_quat(head[4:]).apply([[0, 0, 1], [0, 1, 0]])


def test_turning_the_head_does_not_slide_opentracks_view():
    turns = on_neck(), on_neck(yaw=45), on_neck(pitch=-30)
    expected = [[0] * 6, [0, 0, 0, 45, 0, 0], [0, 0, 0, 0, -30, 0]]
    np.testing.assert_allclose(opentracks_view(received("opentrack", *turns)), expected, atol=1e-9)
    assert opentracks_view(received("opentrack", *turns, pivot_mm=0))[1, 0] == pytest.approx(-7.07, abs=0.01)


def test_our_centre_is_opentracks_zero_too():
    centre = on_neck(yaw=10, pitch=-20, moved_mm=(50, 0, -80))
    leaning = Pose(centre.rotation, centre.translation_mm + centre.rotation @ (0, 0, -50))
    packets = received("opentrack", on_neck(yaw=5), centre, (centre, centre), (leaning, centre), centre)
    _, before, recentred, leant, cleared = opentracks_view(packets)
    np.testing.assert_allclose([recentred, leant, cleared], [[0] * 6, [0, 0, -5, 0, 0, 0], before], atol=1e-9)


def test_an_avatar_does_what_the_person_does():
    steps = on_neck(), on_neck(yaw=30), on_neck(pitch=30), on_neck(roll=30), on_neck(moved_mm=(-100, -200, -300))
    bundles = received("vmc", *steps)
    rest, to_their_right, up, to_their_left_shoulder, moved = map(avatar, bundles)
    cosine = np.cos(np.radians(30))
    np.testing.assert_allclose(rest, [[0, 0, 0], [0, 0, 1], [0, 1, 0]], atol=1e-6)
    np.testing.assert_allclose(to_their_right, [[0, 0, 0], [0.5, 0, cosine], [0, 1, 0]], atol=1e-6)
    np.testing.assert_allclose(up[1], [0, 0.5, cosine], atol=1e-6)
    np.testing.assert_allclose(to_their_left_shoulder[2], [-0.5, cosine, 0], atol=1e-6)
    np.testing.assert_allclose(moved[0], [0.1, 0.2, 0.3], atol=1e-6)  # their right, up, and forward
    assert osc_messages(bundles[0])["/VMC/Ext/OK", ",i"] == [1]
    assert osc_messages(bundles[0])["/VMC/Ext/T", ",f"] == [1.5]


def test_a_recentred_avatar_is_at_rest():
    centre = on_neck(20, -15, 5, (90, 0, 60))
    bundle = received("vmc", on_neck(), (centre, centre))[1]
    np.testing.assert_allclose(avatar(bundle), [[0, 0, 0], [0, 0, 1], [0, 1, 0]], atol=1e-6)


@pytest.mark.parametrize("address", ["4242", ":4242", "127.0.0.1:port"])
def test_an_address_without_a_host_or_port_is_named(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        Senders(SenderOptions(vmc=address))


def test_a_video_reaches_both_programs(run, tmp_path):
    frames = [small_scene(), small_scene() * 0, small_scene(roll_deg=15)]
    with receiver() as (opentrack, opentrack_address), receiver() as (vmc, vmc_address):
        arguments = "--opentrack", opentrack_address, "--vmc", vmc_address, "--format", "jsonl"
        lines = run("track", encode(tmp_path / "a.mp4", frames), *arguments).stdout.splitlines()
        packets = [opentrack.recv(1000) for _ in range(2)]
        first, lost, rolled = [vmc.recv(1000) for _ in range(3)]
    face = json.loads(lines[0])["faces"][0]
    assert struct.unpack("<6d", packets[0])[2] == pytest.approx(face["translation_mm"][2] / 10 + 10, abs=0.5)
    assert opentracks_view(packets)[1, 5] == pytest.approx(15, abs=4)
    assert avatar(rolled)[2][0] - avatar(first)[2][0] == pytest.approx(-np.sin(np.radians(15)), abs=0.07)
    assert {address for address, _ in osc_messages(lost)} == {"/VMC/Ext/OK", "/VMC/Ext/T"}


def test_of_several_faces_only_the_players_is_sent(run, tmp_path):
    left, right = (160, 240, 1.4), (480, 240, 1.2)
    video = encode(tmp_path / "a.mp4", [scene(left, right), scene(right), scene(right), scene(left, right)])

    def sides(*options):
        with receiver() as (opentrack, address):
            run("track", video, "--opentrack", address, "--max-faces", 2, *options)
            opentrack.sendto(b"end", opentrack.getsockname())
            packets = iter(lambda: opentrack.recv(100), b"end")
            return ["left" if struct.unpack("<6d", packet)[0] < 0 else "right" for packet in packets]

    assert sides() == ["left"] * 2
    assert sides("--follow", "480,260") == ["right"] * 4


def test_the_guides_commands_reach_the_game(run, monkeypatch, frame):
    plug_in(monkeypatch, FakeWebcam("HD Pro Webcam C920", "usb", frame))
    for words in commands_in("docs/guides/games.md", "firstpose"):
        if words[0] == "cameras":
            assert "C920" in run(*words).stdout
        elif words[0] == "track":
            with receiver() as (game, address):
                run(*(address if word == "localhost" else word for word in words), "--max-frames", 3)
                packet = game.recv(1000)
            assert len(packet) == 48 if "--opentrack" in words else avatar(packet)[1][2] > 0.8


PLAYER = """
import fcntl, sys, termios
import pytest
from fake_webcams import FakeWebcam, plug_in
from support import scene
from firstpose.cli import app

fcntl.ioctl(0, termios.TIOCSCTTY, 0)
plug_in(pytest.MonkeyPatch(), FakeWebcam("HD Pro Webcam C920", "usb", scene()))
app(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_player_recentres_and_quits_with_keys(estimator):
    import termios

    keyboard, terminal = os.openpty()
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(here), str(here.parent), *sys.path])}
    with receiver() as (vmc, address):
        command = [sys.executable, "-c", PLAYER, "track", "c920", "--vmc", address]
        with subprocess.Popen(
            command, stdin=terminal, stderr=terminal, env=environment, start_new_session=True
        ) as game:

            def wait_until_avatar(is_at_rest):
                for _ in range(5000):
                    if select.select([keyboard], [], [], 0)[0]:
                        os.read(keyboard, 2**16)
                    if (np.abs(avatar(vmc.recv(1000))[2] - (0, 1, 0)).max() < 0.01) == is_at_rest:
                        return
                pytest.fail("the key did nothing")

            try:
                wait_until_avatar(is_at_rest=False)
                os.write(keyboard, b"r")
                wait_until_avatar(is_at_rest=True)
                os.write(keyboard, b"c")
                wait_until_avatar(is_at_rest=False)
                os.write(keyboard, b"q")
                assert game.wait(60) == 0
            finally:
                game.kill()
    assert termios.tcgetattr(keyboard)[3] & termios.ECHO
    os.close(keyboard)
    os.close(terminal)
