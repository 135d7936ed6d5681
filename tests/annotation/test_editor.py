"""The annotation page in a real browser, with its server stopped, restarted and competed with."""

import errno
import socket
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import httpx2
import numpy as np
import pytest
import uvicorn
from annotated import BOX_MM, assert_same, box_folder, box_pose
from browser import CHROMIUM, expect, needs_chromium, playwright
from geometry import CAMERAS, FISHEYE
from support import SAMPLE_EYES_PX, room, running_server, scene

from firstpose import PoseEstimator
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles
from firstpose.server.annotation.editor import create_editor
from firstpose.server.annotation.schema import LabelJson
from firstpose.server.annotation.workspace import Workspace
from firstpose.server.app import guarded
from firstpose.server.settings import Settings
from firstpose.training.data.annotations import read_annotations
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import label_of_head
from firstpose.training.data.meshes import read_object

FIRST = "1 &amp;#%+.png"  # characters that mean something in a page or an address


class Server:
    """The annotation server in a thread, which can come back on the same port."""

    def __init__(self):
        self.port = 0
        self._running = ExitStack()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def start(self, path, mesh=None):
        self.stop()
        estimator = PoseEstimator()
        app = guarded(create_editor(Workspace(AnnotatedFolder(path), estimator, mesh)), Settings())
        listener = self._running.enter_context(socket.create_server(("127.0.0.1", self.port)))
        self.port = listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        self._running.callback(thread.join)
        self._running.callback(setattr, server, "should_exit", True)
        while thread.is_alive() and not server.started:
            time.sleep(0.01)

    def stop(self):
        self._running.close()


class Tab:
    def __init__(self, page):
        self.page = page

    def settle(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false")

    def press(self, *keys):
        """As a person does, who sees each key's effect before the next."""
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def click(self, name):
        self.page.get_by_role("button", name=name).click()
        self.settle()

    def shows(self, **texts):
        for name, text in texts.items():
            expect(self.page.locator(f"#{name}")).to_be_visible()
            expect(self.page.locator(f"#{name}")).to_contain_text(text)

    def is_saved(self):
        self.shows(saving="No unsaved changes")

    def come_back(self):
        """To the window, which makes the page look at the folder at once."""
        self.page.evaluate("dispatchEvent(new Event('focus'))")

    def drag(self, dx, dy):
        """From the middle of the picture."""
        box = self.page.locator("canvas").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(x + dx, y + dy, steps=3)
        self.page.mouse.up()
        return box


@pytest.fixture
def photos(tmp_path, sample):
    (tmp_path / "photos").mkdir()
    for name, image in {FIRST: sample, "2.png": scene(), "3.png": room(), "4.png": room()}.items():
        cv2.imwrite(str(tmp_path / "photos" / name), image)
    return tmp_path / "photos"


@pytest.fixture
def editor(photos):
    server = Server()
    server.start(photos)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def chromium():
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@pytest.fixture
def new_tab(chromium, editor):
    """Tabs of one browser profile. The test fails if any of them throws."""
    errors = []

    def new_tab():
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(editor.url)
        expect(page.locator("#state")).not_to_be_empty()
        return Tab(page)

    with chromium.new_context(viewport={"width": 1200, "height": 700}) as context:
        yield new_tab
    assert not errors


def labels_in(folder, name):
    rows = AnnotatedFolder(folder).annotations()
    return [row.label for row in rows if row.file == name and row.label]


def test_the_command_serves_this_machine_s_own_page_and_listed_images_only(photos):
    cv2.imwrite(str(photos.parent / "outside.png"), room())
    with (
        running_server(photos, command="annotate") as server,
        httpx2.Client(base_url=server.url, trust_env=False) as http,
    ):
        root = f"/folders/{http.get('/folder').json()['id']}"
        image, picture = f"{root}/image?file=2.png", f"{root}/picture?file=2.png"
        change = http.get(image).json()["version"] | {"rows": [{"is_skipped": True}]}
        for headers in {"origin": "https://other.example"}, {"host": "rebound.example"}:
            assert http.put(image, json=change, headers=headers).status_code == 403
            assert http.get(picture, headers=headers).status_code == 403
        assert http.get(picture).headers["cross-origin-resource-policy"] == "same-origin"
        assert http.get(f"{root}/picture?file=../outside.png").status_code == 400
        sheared = {"rotation": [[2, 0, 0]] * 3, "eye_px": [5, 6], "px_per_mm": 0.5}
        assert http.put(image, json=change | {"rows": [{"label": sheared}]}).status_code == 400
        assert not (photos / "faces.csv").exists()
        assert http.put(image, json=change).json()["listed"]["state"] == "skipped"


@needs_chromium
def test_accepting_adjusting_and_skipping(new_tab, photos):
    tab = new_tab()
    tab.shows(file=FIRST, state="not yet accepted")
    tab.press("Enter", "Enter", "p", "Shift+A", "Shift+A", "Enter", "Enter")
    tab.shows(file="3.png", problem="into place first")
    tab.press("x")
    box = tab.drag(75, 0)
    tab.is_saved()
    tab.shows(file="4.png", state="Labelled: adjusted", count="none to do")

    accepted, turned, skipped, dragged = read_annotations(photos / "faces.csv")
    assert [row.more["labelled_by"] for row in (accepted, turned, dragged)] == ["model", "adjusted", "adjusted"]
    np.testing.assert_allclose(accepted.label.eye_px, SAMPLE_EYES_PX.mean(0), atol=4)
    assert (skipped.split, skipped.label) == ("skip", None)
    # It started from the last label, as the next frame of a video would.
    assert dragged.label.eye_px[0] - turned.label.eye_px[0] == pytest.approx(75 * 640 / box["width"], abs=0.5)

    tab.click("2.png")
    tab.press("Shift+D", "Shift+D")
    tab.is_saved()
    [back] = labels_in(photos, "2.png")
    assert angle_between_deg(back.rotation, turned.label.rotation) == pytest.approx(10, abs=0.01)
    assert turned.label.rotation[0, 2] > back.rotation[0, 2]  # A had turned the nose to the left


@needs_chromium
def test_undo_takes_back_one_step_in_the_image_where_it_was_made(new_tab, photos):
    tab = new_tab()
    tab.page.mouse.move(500, 300)
    tab.page.mouse.wheel(0, 300)
    tab.page.mouse.click(500, 300)
    tab.press("u")
    tab.shows(problem="nothing to undo")
    assert not (photos / "faces.csv").exists()

    tab.press("Enter")
    tab.drag(30, 0)
    tab.is_saved()
    [once] = labels_in(photos, "2.png")
    tab.drag(0, 30)
    tab.press("Control+z")
    tab.is_saved()
    assert_same(*labels_in(photos, "2.png"), once)

    tab.page.reload()
    tab.shows(file="2.png")
    tab.press("u")
    tab.shows(file="2.png", state="not yet accepted")
    tab.press("u")
    tab.shows(file=FIRST, state="not yet accepted")
    tab.is_saved()
    assert not any(row.label or row.split for row in read_annotations(photos / "faces.csv"))

    tab.press("r", "Control+Shift+z")
    tab.is_saved()
    assert len(labels_in(photos, FIRST)) == 1
    assert_same(*labels_in(photos, "2.png"), once)


@needs_chromium
def test_the_handle_sets_the_size_and_the_roll(new_tab, photos):
    tab = new_tab()
    tab.click("3.png")
    box = tab.page.locator("canvas").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    radius_px = 120 * box["width"] / 640  # a mesh starts with a quarter of the image's height
    tab.page.mouse.move(x, y - radius_px)
    tab.page.mouse.down()
    tab.page.mouse.move(x + radius_px, y - radius_px, steps=3)
    tab.page.mouse.up()
    tab.is_saved()
    [label] = labels_in(photos, "3.png")
    body = PoseEstimator().loaded_model.body
    assert angle_between_deg(label.rotation, rotation_from_angles(0, 0, 45)) < 1
    reach_px = label.px_per_mm * np.linalg.norm(body.mesh_mm - body.pivot_mm, axis=1).max()
    assert reach_px == pytest.approx(120 * 2**0.5, rel=0.02)
    np.testing.assert_allclose(label.pivot_px(body), [319.5, 239.5], atol=0.01)


@needs_chromium
def test_several_faces_are_accepted_added_and_removed(new_tab, photos):
    cv2.imwrite(str(photos / FIRST), scene((170, 240, 1.2), (470, 240, 1.0)))
    tab = new_tab()
    tab.press("Enter")
    tab.shows(file=FIRST, state="not yet accepted (2 of 2")
    tab.press("Enter", "p", "m")
    tab.drag(0, -2000)  # far out of the picture
    tab.is_saved()
    left, right, added = labels_in(photos, FIRST)
    np.testing.assert_allclose([left.eye_px[0], right.eye_px[0]], [170, 470], atol=5)
    assert added.pivot_px(PoseEstimator().loaded_model.body)[1] == pytest.approx(1, abs=0.01)

    tab.press("c", "Delete")
    tab.is_saved()
    np.testing.assert_array_equal([label.eye_px for label in labels_in(photos, FIRST)], [right.eye_px, added.eye_px])


@needs_chromium
def test_two_tabs_do_not_overwrite_each_other(new_tab, photos):
    first, second = new_tab(), new_tab()
    first.press("Shift+ArrowLeft")
    second.shows(state="Labelled")
    [left] = labels_in(photos, FIRST)

    held = []
    second.page.route("**/image?*", lambda route: held.append(route), times=1)
    with second.page.expect_request(lambda request: request.method == "PUT"):
        second.press("f")
    second.shows(saving="Saving")
    first.press("Shift+ArrowUp")
    first.is_saved()
    [up] = labels_in(photos, FIRST)
    held[0].continue_()
    second.shows(saving="Not saved", conflict="changed elsewhere")
    assert_same(*labels_in(photos, FIRST), up)

    second.click("Keep mine")
    second.is_saved()
    [mine] = labels_in(photos, FIRST)
    assert mine.eye_px[0] > left.eye_px[0]
    first.come_back()
    first.shows(state="the model's pose")
    first.press("u")
    first.shows(problem="changed elsewhere")
    second.press("u")
    second.is_saved()
    assert_same(*labels_in(photos, FIRST), up)


@needs_chromium
def test_a_spreadsheet_s_edits_show_and_what_it_overwrites_comes_back(new_tab, photos):
    tab, table = new_tab(), photos / "faces.csv"
    header = "Title\nfile;rx;ry;rz;eye_x;eye_y;px_per_mm;labelled_by"
    typed = f'{header}\n"{FIRST}";0,5;0;0;90;80;0,25;typed\n'.encode()
    table.write_bytes(typed)
    tab.shows(state="Labelled: typed", count="3 to do")
    tab.press("n", "Enter")
    assert table.read_bytes().startswith(typed + b"2.png;")

    whole = table.read_bytes()
    table.write_bytes(typed)
    tab.come_back()
    tab.shows(overwritten="2.png")
    tab.click("Put it back")
    expect(tab.page.locator("#overwritten")).to_be_hidden()
    assert table.read_bytes().startswith(typed + b"2.png;")
    assert len(labels_in(photos, "2.png")) == 1

    table.write_bytes(whole.replace(b"0,25", b"oops"))
    tab.press("x")
    tab.shows(file="3.png", saving="Not saved", server="line 3: px_per_mm is 'oops'")
    table.write_bytes(whole)
    tab.come_back()
    tab.is_saved()
    assert read_annotations(table)[-1].split == "skip"


@needs_chromium
def test_a_table_that_is_locked_is_saved_once_it_is_free(new_tab, photos, monkeypatch):
    def refuse(*_):  # as Windows does while Excel has the file open
        raise PermissionError(errno.EACCES, "Access is denied")

    tab = new_tab()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        tab.press("Enter")
        tab.shows(file=FIRST, saving="Not saved", refused="close it there")
        tab.press("n", "Enter")
        tab.shows(file="2.png", elsewhere=FIRST)
        tab.click("Discard my change")
        tab.shows(state="not yet accepted")
    tab.is_saved()
    assert [row.file for row in read_annotations(photos / "faces.csv")] == [FIRST]
    assert [path.name for path in photos.glob("*.csv")] == ["faces.csv"]


@needs_chromium
def test_a_change_outlives_the_server_and_the_tab_and_reaches_only_its_own_image(new_tab, editor, photos, tmp_path):
    tab = new_tab()
    editor.stop()
    tab.press("Shift+ArrowLeft", "Enter")
    tab.shows(file=FIRST, saving="Not saved", server="does not answer")

    other = tmp_path / "other"
    other.mkdir()
    (other / FIRST).write_bytes((photos / FIRST).read_bytes())
    editor.start(other)
    tab.come_back()
    tab.shows(saving="Not saved", server="another folder")
    tab.page.close()
    assert not (other / "faces.csv").exists()

    cv2.imwrite(str(photos / "0.png"), room())
    editor.start(photos)
    new_tab().is_saved()
    [row] = read_annotations(photos / "faces.csv")
    assert (row.file, row.more["labelled_by"]) == (FIRST, "adjusted")


@needs_chromium
def test_the_list_finds_an_image_and_a_broken_one_says_why(new_tab, photos):
    (photos / "zerbrochen ü.jpg").touch()
    tab = new_tab()
    tab.page.get_by_role("searchbox").press_sequentially("ZERB")
    expect(tab.page.locator("#list button")).to_have_count(1)
    tab.press("Enter")
    tab.shows(file="zerbrochen ü.jpg", problem="the image is empty")
    assert not (photos / "faces.csv").exists()  # typing is no editing
    tab.press("ArrowLeft", "f", "m", "z", "c", "Delete", "x")
    tab.shows(file=FIRST)
    [row] = read_annotations(photos / "faces.csv")
    assert (row.file, row.split, row.label) == ("zerbrochen ü.jpg", "skip", None)


@needs_chromium
def test_an_object_starts_upright_and_is_drawn_as_opencv_projects_it(new_tab, editor, tmp_path):
    folder = box_folder(tmp_path / "parts", 1)
    (folder / "faces.csv").unlink()
    body = read_object(folder / "box.obj")
    editor.start(folder, body)
    tab = new_tab()
    tab.press("ArrowLeft")
    tab.is_saved()
    [label] = labels_in(folder, "0.png")
    assert label.pixels(np.array([0, 100, 0]))[1] < label.eye_px[1]  # y is up

    pose = box_pose(np.random.default_rng(0))
    middle_mm = (pose.translation_mm + pose.rotation @ body.true_pivot_mm) / 3  # so near that perspective is strong
    corners_mm = (BOX_MM - body.true_pivot_mm) @ pose.rotation.T + middle_mm
    draw = "async (all) => (await import('/page/perspective.js')).perspectivePixels(...all)"
    for camera in [*CAMERAS, FISHEYE]:
        label = label_of_head(np.array([*pose.rotation.T, middle_mm / body.scale]), camera.lens(), body)
        arguments = [body.true_pivot_mm.tolist(), camera.lens().tolist(), BOX_MM.tolist()]
        drawn = tab.page.evaluate(draw, [LabelJson.of(label).model_dump(mode="json"), *arguments])
        project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
        distortion = np.array(camera.distortion or [0.0] * 4)
        expected = project(corners_mm[None], np.zeros(3), np.zeros(3), camera.matrix, distortion)[0].reshape(-1, 2)
        np.testing.assert_allclose(drawn, expected, atol=0.05)
        np.testing.assert_allclose(label.mesh_px(camera.lens(), body), expected, atol=0.5)
        assert np.abs(label.pixels(BOX_MM) - expected).max() > 10
