"""The page's lens card and its guided capture."""

import io
import json
import re
from functools import cache

import cv2
import numpy as np
import pytest
from browser import expect, needs_chromium
from support import CAMERA, board_photo, board_photos, room, scene
from user import PHONE, User, hung, needs_signals

from firstpose.calibration import Board, load_camera

pytestmark = needs_chromium

LENS_FILE = json.dumps({"width": 640, "height": 480, "fx": 800, "fy": 800, "cx": 320, "cy": 240}).encode()
LENS_FILE_FOV = "53°"
TWINS = "cameras.devices.push({ deviceId: 'twin', label: 'Desk Cam' })"


@cache
def middle_views():
    """Well tilted, and none near an edge."""
    return board_photos(CAMERA, Board(), 40)


def n_views(user):
    return int(user.page.text_content("#view-count").split()[0])


def present(user, pictures, until_n_views):
    """Show each picture until the server has judged it."""
    for picture in pictures:
        user.show(picture)
        user.page.evaluate("new Promise((drawn) => video.requestVideoFrameCallback(drawn))")
        for _ in range(2):  # the first may have been sent before the picture changed
            user.page.wait_for_event("requestfinished", lambda request: "/v1/calibration/view" in request.url)
        if n_views(user) >= until_n_views:
            return
    pytest.fail(f"only {n_views(user)} views were kept")


def test_a_guided_capture_on_a_phone_ends_in_a_lens_that_a_file_cannot_destroy(visit):
    user = visit(room(), **PHONE)
    page = user.page
    page.dblclick("#calibrate")
    user.sees("Calibrating")
    user.reads("capture", "Keep the board flat")
    user.show(board_photo(CAMERA, Board(), (0.3, 0.3, 0), (0, 0, 1100)))
    user.reads("hint", re.compile("closer", re.IGNORECASE))

    present(user, middle_views(), until_n_views=8)
    user.reads("view-count", "9x6 board")
    for selector in ("#stage", "#hint", "#views", "#finish", "#cancel"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    page.click("#finish")
    expect(page.locator(".saved-lens")).to_have_count(1)
    if page.is_visible("#capture"):  # it stays open while more views would help
        user.reads("verdict", "Saved and in use")
        expect(page.locator("#verdict")).to_be_in_viewport()
        page.get_by_role("button", name="Done").click()
    user.reads("lens", "Calibrated")
    guided = page.text_content("#lens")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert load_camera(download.value.path()).fx == pytest.approx(CAMERA.fx, rel=0.01)

    user.loads("other.json", LENS_FILE)
    user.reads("lens", LENS_FILE_FOV)
    page.reload()
    user.reads("lens", LENS_FILE_FOV)  # with the camera off
    page.get_by_role("radio", name="Desk Cam").check()
    user.reads("lens", guided)
    page.get_by_role("button", name="Forget Desk Cam").dblclick()
    user.reads("lens", "Assumed")
    page.click("#undo")
    user.reads("lens", guided)
    expect(page.locator(".saved-lens")).to_have_count(2)


def test_views_can_be_added_past_the_wanted_number_and_an_error_does_not_hide_the_advice(visit):
    user = visit(room())
    page = user.page

    def wanting_five(route):
        """The real answer, but for a shorter capture."""
        answer = route.fetch().json()
        route.fulfill(json=answer | {"wanted": 5, "ready": route.request.url.count("%5B") > 4})

    page.route("**/v1/calibration/view?*", wanting_five)
    page.route(
        "**/v1/calibration?*", lambda route: route.fulfill(status=400, json={"detail": "take more views"}), times=1
    )
    page.click("#calibrate")
    pictures = iter(middle_views())
    present(user, pictures, until_n_views=5)
    user.reads("verdict", "Take more views.")
    user.show(room())
    user.reads("hint", re.compile("show", re.IGNORECASE))
    present(user, pictures, until_n_views=7)
    user.reads("view-count", "7 views")

    page.click("#toggle")  # stopping the camera loses none of them
    page.get_by_role("button", name="Resume calibrating").click()
    user.reads("view-count", "7 views")
    page.select_option("#resolution", "1280x720")
    user.reads("hint", "another camera, size or way up")
    page.click("#restart")
    user.reads("view-count", "0 of")
    page.unroute_all(behavior="ignoreErrors")


def test_the_edges_that_no_view_has_reached_are_shaded_where_the_user_sees_them(visit):
    user = visit(board_photo(CAMERA, Board(), (0.4, 0.4, 0), (-150, 0, 520)))  # at the frame's left edge
    user.page.click("#calibrate")
    user.reads("view-count", "1 of")
    user.show(np.full((480, 640, 3), 128, np.uint8))
    user.reads("hint", re.compile("show", re.IGNORECASE))
    row = user.stage()[180].astype(int)
    warmth = row[:, 2] - row[:, 0]
    assert np.median(warmth[5:45]) > 30  # the mirror's left is the frame's right
    assert np.median(warmth[-45:-5]) < 5


def test_a_board_that_first_seemed_smaller_is_taken_at_its_whole_size(visit):
    user = visit(board_photo(CAMERA, Board(7, 6), (0.4, 0.4, 0), (0, 0, 480)))
    user.page.click("#calibrate")
    user.reads("view-count", "1 of 15 views of a 7x6 board")
    user.show(middle_views()[0])
    user.reads("view-count", "1 of 15 views of a 9x6 board")


@needs_signals
def test_cancel_works_while_the_server_hangs_and_leaves_no_capture_running(visit, server):
    user = visit(scene())
    user.page.dblclick("#calibrate")
    user.page.wait_for_event("requestfinished", lambda request: "/v1/calibration/view" in request.url)
    with hung(server):
        user.reads("hint", "Waiting for the server")
        user.page.click("#cancel")
        expect(user.page.locator("#capture")).to_be_hidden()
        expect(user.page.locator("#calibrate")).to_be_focused()
    requested = []
    user.page.on("request", lambda request: requested.append(request.url))
    user.sees("Tracking")
    user.reads("rate", "fps")
    assert not [url for url in requested if "calibration" in url]


def test_board_links_follow_the_size_and_a_fisheye_is_passed_on(visit):
    user = visit(room())
    user.page.click("#calibrate")
    user.types("board", "13 × 9")  # noqa: RUF001
    user.types("board", "100x2")
    user.reads("board-problem", "from 3 to 50")
    for link, kind in (("a4", "application/pdf"), ("letter", "application/pdf"), ("screen", "image/png")):
        address = user.page.get_attribute(f"#board-{link}", "href")
        assert "board=13x9" in address
        assert user.page.request.get(address).headers["content-type"] == kind

    user.types("board", "")
    user.page.check("#fisheye")
    present(user, middle_views(), until_n_views=5)
    with user.page.expect_request("**/v1/calibration?*") as request:
        user.page.click("#finish")
    assert "fisheye=true" in request.value.url


def test_two_webcams_of_one_model_have_a_lens_each(visit):
    user = visit(scene(), scripts=[TWINS]).start()
    expect(user.page.locator("#devices option")).to_have_text(["1: Desk Cam", "2: Desk Cam"])
    user.loads("front.json", LENS_FILE)
    user.reads("lens", LENS_FILE_FOV)
    user.page.select_option("#devices", "twin")
    user.reads("lens", "Assumed")
    user.page.select_option("#devices", "front")
    user.reads("lens", LENS_FILE_FOV)


def test_a_calibration_that_the_first_release_kept_in_the_browser_is_still_used(visit):
    camera = json.loads(LENS_FILE) | {"distortion": [], "fisheye": False, "fov_deg": 53.1, "source": "calibrated"}
    kept = {
        "camera": camera,
        "camera_yaml": "a: 1",
        "rms_px": 0.2,
        "deviations": {"fx": 1},
        "coverage": 0.8,
        "advice": [],
    }
    user = visit(scripts=[TWINS])
    user.page.evaluate("(text) => localStorage.setItem('firstpose camera: Desk Cam 640x480', text)", json.dumps(kept))
    user.page.evaluate("localStorage.setItem('firstpose camera: damaged', '{')")
    user.page.reload()
    user.start("No face")
    user.reads("lens", LENS_FILE_FOV)
    user.reads("saved-lenses", "800.0 ± 1.0 px")
    user.page.select_option("#devices", "twin")
    user.reads("lens", "Assumed")


def test_two_tabs_keep_each_others_lenses(visit):
    first = visit()
    second = User(first.page.context.new_page())
    second.page.goto(first.page.url)
    first.loads("first.json", LENS_FILE)
    second.reads("saved-lenses", "first.json")
    second.loads("<b>second</b>.json", LENS_FILE)
    second.loads("<b>second</b>.json", LENS_FILE)
    second.reads("saved-lenses", "second")
    first.page.reload()
    expect(first.page.locator(".saved-lens .title")).to_have_text(["first.json", "<b>second</b>.json"])


def test_what_a_camera_file_leaves_open_is_asked_for_in_fields(visit):
    user = visit(**PHONE)
    page = user.page
    matrix = np.array([[300.0, 0, 320], [0, 300, 240], [0, 0, 1]])
    file = io.BytesIO()
    np.savez(file, K=matrix, D=np.array([0.05, 0.01, 0, 0.001]))
    user.loads("bare.npz", file.getvalue())
    for _ in range(2):
        expect(page.locator("#file-question")).to_be_visible()
        expect(page.locator("#file-detail")).to_be_in_viewport()
        assert "--" not in page.text_content("#file-detail")
        question = page.text_content("#file-label")
        if "size" in question:
            page.get_by_label(question).fill("640x480")
        else:
            page.get_by_label(question).select_option("fisheye")
        with page.expect_response("**/v1/camera?*"):
            page.get_by_role("button", name="Load", exact=True).click()
    user.reads("saved-lenses", "fisheye")

    storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in {
        "image_width": 640,
        "image_height": 480,
        "M1": matrix,
        "M2": matrix + np.diag([500, 500, 0]),
    }.items():
        storage.write(key, value)
    for key in ("D1", "D2"):
        storage.write(key, np.zeros((1, 5)))
    user.loads("stereo.yaml", storage.releaseAndGetString().encode())
    page.get_by_label("Camera's name").select_option(index=2)
    page.get_by_role("button", name="Load", exact=True).click()
    user.reads("lens", LENS_FILE_FOV)

    user.loads("notes.txt", b"no camera here")
    user.reads("problem", "notes.txt was not loaded")
    expect(page.locator("#problem")).to_be_in_viewport()
    user.reads("lens", LENS_FILE_FOV)
