"""The browser page, in a real Chromium whose fake camera plays a video."""

import cv2
import numpy as np
import pytest
from browser import browsing, expect, needs_chromium
from support import CAMERA, board_photos, running_server, scene

from firstpose import Pose
from firstpose.calibration import Board, load_camera
from firstpose.media import SAMPLE_PHOTO
from firstpose.media.exports.results import placement_of

pytestmark = needs_chromium


def figure(page, name):
    return float(page.text_content(f"#{name}").split()[0].rstrip("°%"))


def test_it_tracks_recentres_and_reconnects_behind_a_token(estimator, tmp_path):
    frames = [scene((320, 220, 1.5, 15))] * 3
    with running_server("--token", "sesame") as first, browsing(f"{first.url}/?token=sesame", frames, tmp_path) as page:
        page.click("#start")
        expect(page.locator("#state")).to_have_text("Tracking")
        expect(page.locator("#rate")).to_contain_text("fps")
        assert figure(page, "roll") == pytest.approx(estimator.estimate(frames[0]).roll_deg, abs=2)
        assert "sesame" not in page.url
        page.click("#recentre")
        expect(page.locator("#pose-title")).to_contain_text("your centre")
        assert abs(figure(page, "roll")) < 1

        first.process.terminate()
        first.process.wait()
        expect(page.locator("#state")).to_have_text("Reconnecting…")
        with running_server("--token", "sesame", port=first.url.rpartition(":")[2]):
            expect(page.locator("#state")).to_have_text("Tracking")


def test_it_explains_a_denied_camera(server, tmp_path, frame):
    with browsing(server.url, [frame], tmp_path, allow=False) as page:
        page.click("#start")
        expect(page.locator("#problem")).to_contain_text("denied")


def test_on_a_phone_without_a_camera_photos_still_work(server):
    with browsing(server.url, size=(390, 800)) as page:
        page.click("#start")
        expect(page.locator("#problem")).to_contain_text("No camera was found")
        page.set_input_files("#photo-file", SAMPLE_PHOTO)
        expect(page.locator("#state")).to_have_text("Photo: 1 face")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.set_input_files("#photo-file", {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": b"junk"})
        expect(page.locator("#problem")).to_contain_text("not an image")


def test_guided_calibration_ends_in_a_file_that_is_used_at_once(server, tmp_path):
    photos = [cv2.cvtColor(photo, cv2.COLOR_GRAY2BGR) for photo in board_photos(CAMERA, Board(), 30)]
    with browsing(server.url, [photo for photo in photos for _ in range(7)], tmp_path) as page:
        page.click("#calibrate")
        expect(page.locator("#lens")).to_contain_text("Calibrated")
        with page.expect_download() as download:
            page.click("#download")
        assert load_camera(download.value.path()).fx == pytest.approx(CAMERA.fx, rel=0.005)
        page.click("#forget")
        expect(page.locator("#lens")).to_contain_text("Assumed")
        page.set_input_files("#camera-file", download.value.path())
        expect(page.locator("#lens")).to_contain_text("Calibrated")


def test_the_modules_three_js_matrix_is_the_librarys(server):
    pose = Pose.from_angles(20, -10, 5, (30, -40, 600))
    with browsing(server.url) as page:
        elements = page.evaluate(
            "async (face) => (await import('./page/firstpose.js')).threeMatrix(face)", placement_of(pose)
        )
    np.testing.assert_allclose(np.reshape(elements, (4, 4), order="F"), pose.opengl_matrix, atol=1e-12)


def test_a_named_page_feeds_the_modules_listener_until_a_photo_is_dropped(server, tmp_path, frame):
    listen = """async () => {
        const { Firstpose } = await import("./page/firstpose.js");
        const listener = new Firstpose().listen("page", { acquisitionsOnly: true });
        return new Promise((resolve) => listener.addEventListener("result", ({ detail }) => resolve(detail.state)));
    }"""
    drop = """async () => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([await (await fetch("page/sample.jpg")).blob()], "a.jpg"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    with browsing(f"{server.url}/?name=page", [frame], tmp_path) as page:
        page.click("#start")
        expect(page.locator("#state")).to_have_text("Tracking")
        page.select_option("#devices", index=0)
        assert page.evaluate(listen) == "acquired"
        expect(page.locator("#state")).to_have_text("Tracking")
        page.evaluate(drop)
        expect(page.locator("#state")).to_have_text("Photo: 1 face")
