"""The page with a webcam: its status, its cameras, its zero, and whom it follows."""

import json

import numpy as np
import pytest
from browser import expect, needs_chromium
from support import room, running_server, scene
from user import PHONE, hung, needs_signals, stop
from websockets.sync.client import connect

from firstpose import Camera, PoseEstimator
from firstpose.media import SAMPLE_PHOTO

pytestmark = needs_chromium

ROLLED = scene((320, 220, 1.5, 15))
# The rolls tell the two apart. The nearer is on the frame's left, which the mirrored preview shows on the right.
PAIR = scene((160, 220, 1.4, 15), (480, 220, 1.0, -15))
NEAR_ROLL_DEG = 18
FAR_ROLL_DEG = -12
TWO_CAMERAS = "cameras.devices.push({ deviceId: 'side', label: 'Side Cam' })"


def follows(user, roll_deg):
    user.sees_figure("roll", roll_deg, within=10)


# ---- The status never outlives the poses ----


def test_a_frozen_camera_is_not_shown_as_tracking(visit):
    user = visit(ROLLED).start()
    user.page.evaluate("cameras.isFrozen = true")
    user.sees("Camera frozen")
    user.sees_no_pose()
    user.page.evaluate("cameras.isFrozen = false")
    user.sees("Tracking")


@needs_signals
def test_a_hung_server_is_not_shown_as_tracking(visit, server):
    user = visit(ROLLED).start()
    with hung(server):
        user.sees("Server not answering")
        user.sees_no_pose()
    user.sees("Tracking")


def test_refused_frames_are_not_shown_as_tracking(visit):
    user = visit(ROLLED)
    widescreen = {"width": 1280, "height": 720, "fx": 900, "fy": 900, "cx": 640, "cy": 360}
    user.loads("wide.json", json.dumps(widescreen).encode())
    user.reads("lens", "Calibrated")
    user.start("Frames refused")
    user.reads("hint", "1280x720")
    user.sees_no_pose()
    user.page.get_by_label("The server's default").check()
    user.sees("Tracking")


def test_the_zero_and_the_chosen_face_outlive_the_server_and_a_new_token_is_asked_for(visit):
    with running_server("--token", "a+b c") as first:
        user = visit(PAIR, f"{first.url}/?token=a%2Bb%20c&name=desk").start()
        assert user.page.url == f"{first.url}/?name=desk"
        user.page.mouse.click(*user.on_picture(0.25, 0.48))
        follows(user, FAR_ROLL_DEG)
        user.page.click("#recentre")
        user.reads("pose-title", "your centre")
        port = stop(first)
    user.sees("Reconnecting…")
    user.sees_no_pose()
    user.reads("publishing", "Not publishing")

    with running_server("--token", "a+b c", port=port):
        user.sees("Tracking")
        user.reads("pose-title", "your centre")
        user.sees_figure("roll", 0, within=3)
        expect(user.page.locator("#release")).to_be_visible()

    with running_server("--token", "changed", port=port):
        user.sees("Signed out")
        user.page.click("#sign-in")
        user.page.locator("input[name=token]").fill("changed")
        user.page.keyboard.press("Enter")
        user.sees("Camera off")
    user.sees("Server offline")


# ---- The zero ----


def test_the_zero_needs_a_face_holds_through_changes_and_can_be_cleared(visit):
    user = visit(room()).start("No face")
    user.page.click("#recentre")
    user.reads("problem", "No face was in view")
    user.show(scene((400, 200, 1.5, 15)))
    user.reads("pose-title", "camera's axes")

    user.page.dblclick("#recentre")
    user.reads("pose-title", "your centre")
    user.types("fov", 50)
    user.reads("lens", "50°")
    user.sees_figure("roll", 0, within=2)
    user.sees_figure("z", 0, within=30)
    user.start("Camera off").start()
    user.reads("pose-title", "your centre")

    user.page.click("#clear-centre")
    user.reads("pose-title", "camera's axes")
    user.start("Camera off").start()
    user.reads("pose-title", "camera's axes")


# ---- Cameras ----


def test_the_chosen_camera_and_size_hold_through_stop_start_and_reload(visit):
    user = visit(ROLLED, scripts=[TWO_CAMERAS]).start()
    user.page.select_option("#devices", "side")
    user.page.select_option("#resolution", "1280x720")
    user.reads("lens-owner", "Side Cam at 1280×720")  # noqa: RUF001
    user.start("Camera off")
    assert user.cameras_in_use() == []
    user.start()
    assert user.cameras_in_use() == ["side"]
    user.page.reload()
    user.start("No face")
    assert user.cameras_in_use() == ["side"]
    assert user.page.evaluate("video.videoWidth") == 1280


def test_another_camera_can_be_chosen_when_the_default_is_busy(visit):
    user = visit(ROLLED, scripts=[TWO_CAMERAS + "; cameras.devices[0].isBusy = true"])
    user.page.click("#start")
    user.reads("problem", "choose another camera")
    user.page.select_option("#devices", "side")
    user.start()
    expect(user.page.locator("#notice")).to_be_hidden()


def test_plugging_updates_the_list_and_resumes_the_same_camera(visit):
    user = visit(ROLLED).start()
    user.page.evaluate("cameras.unplug('front')")
    user.sees("Camera unplugged")
    user.sees_no_pose()
    user.page.evaluate("cameras.plug({ deviceId: 'other', label: '<b>Other</b>' })")
    expect(user.page.locator("#devices option")).to_have_text(["Desk Cam (not connected)", "<b>Other</b>"])
    assert user.cameras_in_use() == []
    user.page.evaluate("cameras.plug({ deviceId: 'front', label: 'Desk Cam' })")
    user.sees("Tracking")
    assert user.cameras_in_use() == ["front"]

    user.start("Camera off")
    user.page.evaluate("cameras.unplug('front')")
    user.start()
    user.reads("problem", "Desk Cam is not connected, so this is <b>Other</b>")


def test_it_says_why_no_camera_opens_and_a_late_answer_turns_none_on(visit):
    user = visit(ROLLED)
    user.page.evaluate("cameras.isDenied = true")
    user.page.click("#start")
    user.reads("problem", "denied")
    user.page.evaluate("cameras.isDenied = false; cameras.unplug('front')")
    user.page.click("#start")
    user.reads("problem", "No camera was found")

    user.page.evaluate("cameras.plug({ deviceId: 'front', label: 'Desk Cam' })")
    user.page.evaluate("() => { cameras.answered = new Promise((allow) => (window.allow = allow)); }")
    user.start("Starting the camera…").start("Camera off").start("Starting the camera…").start("Camera off")
    user.page.evaluate("allow()")
    user.page.wait_for_function("() => cameras.tracks.length === 2 && cameras.live().length === 0")
    user.page.dblclick("#toggle")
    user.sees("Tracking")
    assert user.cameras_in_use() == ["front"]


# ---- Publishing ----


def test_it_says_what_it_publishes_and_waits_for_a_name_that_is_taken(visit, server):
    with connect(f"{server.socket_url}/v1/stream?name=taken", proxy=None) as rival:
        rival.send(b"")
        rival.recv()  # so it has the name by now
        user = visit(ROLLED, f"{server.url}/?name=taken").start("Name taken")
        user.reads("hint", "change the name under Publish")
        user.types("name", "free")
        user.reads("publishing", "Publishing as “free”")
        assert user.page.url.endswith("?name=free")
        with connect(f"{server.socket_url}/v1/streams/free/poses", proxy=None) as listener:
            assert any(json.loads(message)["faces"] for message in listener)
        user.types("name", "taken")
        user.sees("Name taken")
    user.reads("publishing", "Publishing as “taken”")


def test_a_name_from_a_link_stays_text_and_can_be_put_right(visit, server):
    user = visit(ROLLED, f"{server.url}/?name=<img src=x>").start("Settings refused")
    user.reads("hint", "letters, digits")
    user.reads("publishing", "<img src=x>")
    user.types("name", "")
    user.sees("Tracking")
    expect(user.page.locator("#publishing")).to_be_hidden()


# ---- Whom it follows ----


def test_a_face_is_chosen_by_a_tap_or_by_keyboard_and_let_go(visit):
    user = visit(PAIR, **PHONE).start()
    follows(user, NEAR_ROLL_DEG)
    user.page.touchscreen.tap(*user.on_picture(0.25, 0.48))
    follows(user, FAR_ROLL_DEG)
    user.page.tap("#release")
    expect(user.page.locator("#release")).to_be_hidden()

    expect(user.page.locator("#overlay")).to_be_focused()
    for key in ["ArrowRight"] * 12 + ["Enter"]:
        user.page.keyboard.press(key)
    follows(user, NEAR_ROLL_DEG)
    expect(user.page.locator("#release")).to_be_visible()
    user.page.keyboard.press("Escape")
    expect(user.page.locator("#release")).to_be_hidden()


def test_a_stray_click_on_the_wall_does_not_end_tracking(visit):
    user = visit(ROLLED).start()
    user.page.mouse.click(*user.on_picture(0.05, 0.9))
    user.reads("problem", "No face was found there")
    user.sees("Tracking")
    expect(user.page.locator("#release")).to_be_hidden()


def test_a_region_and_limits_decide_who_is_followed_and_are_remembered(visit):
    user = visit(PAIR).start()
    user.page.click("#following summary")
    user.page.click("#draw-region")
    user.page.mouse.move(*user.on_picture(0.45, 0.9))
    user.page.mouse.down()
    user.page.mouse.move(*user.on_picture(0.02, 0.1))
    user.page.mouse.up()
    follows(user, FAR_ROLL_DEG)
    expect(user.page.locator("#release")).to_be_hidden()

    user.types("max-distance", 0.2)
    user.sees("No face")
    user.reads("hint", "within the limits")
    user.types("max-distance", -1)
    user.page.focus("#min-confidence")
    expect(user.page.locator("#max-distance")).to_have_value("0.2")
    user.page.reload()
    user.show(PAIR)
    user.start("No face")
    user.reads("limited", "Limits are set")
    user.page.click("#following summary")
    user.types("max-distance", "")
    follows(user, FAR_ROLL_DEG)


def test_smoothing_and_confidence_reach_the_stream(visit):
    user = visit(ROLLED)
    sent = []
    user.page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    user.start()
    user.page.click("#following summary")
    user.types("min-confidence", 35)
    user.page.press("#smoothing", "End")
    user.types("eye-distance", 70)
    user.types("fov", 60)
    user.reads("lens", "60°")  # so the server has accepted the message that held them all
    last = json.loads([frame for frame in sent if isinstance(frame, str)][-1])
    assert (last["min_confidence"], last["smooth"], last["eye_distance_mm"]) == (0.35, 5, 70)


def test_a_camera_on_its_side_is_turned_upright_and_clicks_land_on_the_right_face(visit):
    upright = scene((120, 200, 1.2, 15), (360, 440, 1.0, -15), size=(480, 640))
    user = visit(np.rot90(upright).copy())
    user.page.select_option("#rotate", "90")
    user.start()
    follows(user, NEAR_ROLL_DEG)
    user.page.mouse.click(*user.on_picture(0.25, 0.7))
    follows(user, FAR_ROLL_DEG)
    shown = user.stage()
    assert shown.shape[0] / shown.shape[1] == pytest.approx(640 / 480, rel=0.01)


def test_the_figures_are_the_librarys(visit):
    frame = scene((420, 200, 1.5, 10))
    lens = Camera(640, 480, 700, 700, 300, 250)
    user = visit(frame).start()
    user.loads(
        "lens.json", json.dumps({"width": 640, "height": 480, "fx": 700, "fy": 700, "cx": 300, "cy": 250}).encode()
    )
    face = PoseEstimator(lens).estimate(frame)
    for name, degrees in zip(("yaw", "pitch", "roll"), face.angles_deg, strict=True):
        user.sees_figure(name, degrees, within=3)
    for name, length_mm in zip("xyz", face.translation_mm, strict=True):
        user.sees_figure(name, length_mm, within=0.04 * face.translation_mm[2])
    user.reads("rate", "fps")


# ---- Anything, in any order ----

FIDGET = """async (nActs) => {
  let seed = 1;
  const anyOf = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
  const usable = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const choose = (select) => {
    select.selectedIndex = anyOf([...select.options]).index;
    select.dispatchEvent(new Event("change"));
  };
  const load = (input) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File(['{"width":640,"height":480,"fx":800,"fy":800,"cx":320,"cy":240}'], "lens.json"));
    input.files = transfer.files;
    input.dispatchEvent(new Event("change"));
  };
  const press = () => anyOf(usable("button:not([id^=choose]), .check input, summary")).click();
  const acts = [
    ...Array(8).fill(press),
    () => choose(anyOf(usable("#devices, #resolution, #rotate"))),
    () => load(anyOf([...document.querySelectorAll("[type=file]")])),
    () => overlay.dispatchEvent(new KeyboardEvent("keydown", { key: anyOf(["Enter", "Escape", "ArrowLeft"]) })),
    () => (cameras.devices.length > 1 ? cameras.unplug("side") : cameras.plug({ deviceId: "side", label: "Side" })),
  ];
  let mostCamerasOn = 0;
  for (let count = 0; count < nActs; count++) {
    anyOf(acts)();
    await new Promise((resolve) => setTimeout(resolve, anyOf([0, 0, 0, 5, 40])));
    mostCamerasOn = Math.max(mostCamerasOn, cameras.live().length);
  }
  return mostCamerasOn;
}"""


def test_no_order_of_acts_throws_leaves_a_camera_on_or_stops_it_from_tracking(visit):
    user = visit(ROLLED)
    assert user.page.evaluate(FIDGET, 200) == 1
    user.page.set_input_files("#photo-file", SAMPLE_PHOTO)
    user.sees("Photo: 1 face")
    assert user.cameras_in_use() == []
    user.page.click("#toggle")
    user.page.select_option("#resolution", "")
    user.reads("lens-owner", "640")
    user.page.select_option("#rotate", "0")
    user.sees("Tracking")
