"""firstpose.js as a web developer uses it, and the page in a tab that is really hidden."""

import json
import os
import shutil
import struct
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from browser import PATIENCE_S, expect, needs_chromium, visiting
from support import running_server, scene
from user import hung, needs_signals
from websockets.sync.client import connect

from firstpose import Camera, Pose
from firstpose.calibration import save_camera
from firstpose.media.exports.results import placement_of

pytestmark = needs_chromium

REPOSITORY = Path(__file__).parents[2]
OPENGL_SIGNS = np.array([1, -1, -1])


@pytest.fixture
def node_modules():
    folder = os.environ.get("FIRSTPOSE_NODE_MODULES")
    if not folder:
        pytest.skip("needs three and typescript from npm: set FIRSTPOSE_NODE_MODULES (see docs/contributing.md)")
    return Path(folder)


@pytest.fixture(scope="module")
def page(chromium, server):
    """One for all the tests that only call the module."""
    with visiting(chromium, f"{server.url}/healthz") as blank:
        yield blank


def run(page, body, argument=None):
    """Runs statements that have the module as `firstpose`, a client as `server`, and `next(target, type)`."""
    return page.evaluate(
        f"""async (argument) => {{
          const firstpose = await import("/page/firstpose.js");
          const server = new firstpose.Firstpose();
          const next = (target, type) =>
            new Promise((resolve) => target.addEventListener(type, (event) => resolve(event.detail)));
          {body}
        }}""",
        argument,
    )


# ---- A hidden tab ----


class RealTab:
    """Playwright makes each of its pages believe that it is in front, so this one is driven past it."""

    def __init__(self, browser):
        self._session = browser.new_browser_cdp_session()
        self._targets = []
        self._answers = {}
        self._session.on("Target.receivedMessageFromTarget", self._note)
        target = self.open_another()
        self._id = self._session.send("Target.attachToTarget", {"targetId": target, "flatten": False})["sessionId"]

    def _note(self, event):
        message = json.loads(event["message"])
        if "id" in message:
            self._answers[message["id"]] = message

    def open_another(self):
        self._targets.append(self._session.send("Target.createTarget", {"url": "about:blank"})["targetId"])
        return self._targets[-1]

    def send(self, method, **parameters):
        number = len(self._answers)
        message = json.dumps({"id": number, "method": method, "params": parameters})
        self._session.send("Target.sendMessageToTarget", {"sessionId": self._id, "message": message})
        while number not in self._answers:
            self._session.send("Browser.getVersion")  # Playwright delivers events only during its calls
        return self._answers[number].get("result", {})

    def evaluate(self, expression):
        return self.send("Runtime.evaluate", expression=expression, returnByValue=True).get("result", {}).get("value")

    def wait_for(self, expression):
        deadline_s = time.monotonic() + PATIENCE_S
        while not self.evaluate(expression):
            assert time.monotonic() < deadline_s, expression
            time.sleep(0.1)

    def close(self):
        for target in self._targets:
            self._session.send("Target.closeTarget", {"targetId": target})


@pytest.fixture
def real_tab(chromium):
    tab = RealTab(chromium)
    yield tab
    tab.close()


@pytest.mark.parametrize("has_track_processor", [True, False], ids=["as in Chromium", "as in Firefox and Safari"])
def test_a_hidden_tab_keeps_sending(real_tab, server, has_track_processor):
    name = f"hidden-{has_track_processor}"
    real_tab.send("Page.navigate", url=f"{server.url}/?name={name}")
    real_tab.wait_for("document.getElementById('lens')?.textContent")
    if not has_track_processor:
        real_tab.evaluate("delete window.MediaStreamTrackProcessor")
    real_tab.evaluate("document.getElementById('start').click()")
    real_tab.wait_for("document.title.startsWith('Tracking')")
    real_tab.open_another()
    real_tab.wait_for("document.hidden")

    # The tab's own slowed timer is the yardstick, so a busy machine does not decide the outcome.
    real_tab.evaluate("window.nTicks = 0; setInterval(() => (nTicks += 1), 10)")
    with connect(f"{server.socket_url}/v1/streams/{name}/poses", proxy=None) as listener:
        n_poses = 0
        while n_poses < 45:
            n_poses += len(json.loads(listener.recv(PATIENCE_S))["faces"])
    assert real_tab.evaluate("nTicks") < n_poses / 2
    assert real_tab.evaluate("document.hidden")


# ---- Streams ----


def test_while_tracking_the_page_sends_only_grey_windows_that_the_server_asked_for(visit):
    frame = scene((900, 300, 2.0, 10), size=(1280, 720))
    user = visit(frame)
    sent = []
    results = []

    def watch(socket):
        socket.on("framesent", lambda data: isinstance(data, bytes) and sent.append(data))
        socket.on("framereceived", lambda text: results.append(json.loads(text)))

    user.page.on("websocket", watch)
    user.page.select_option("#resolution", "1280x720")
    user.start()
    while len(results) < 20:
        user.page.wait_for_timeout(100)

    asked = {
        tuple(result["next_window"]["box_px"]): result["next_window"] for result in results if result["next_window"]
    }
    for message in (data[data.index(b"FPW1") :] for data in sent[10:20]):
        mark, *numbers, _ = struct.unpack_from("<4s6Hd", message)
        assert (mark, numbers[:2]) == (b"FPW1", [1280, 720])
        left, top, right, bottom = numbers[2:]
        image = cv2.imdecode(np.frombuffer(message[24:], np.uint8), cv2.IMREAD_COLOR)
        assert list(image.shape[1::-1]) == asked[left, top, right, bottom]["size_px"]
        assert np.ptp(image, axis=2).max() <= 1
        wanted = cv2.resize(frame[top:bottom, left:right], image.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert cv2.absdiff(image[..., 0], cv2.cvtColor(wanted, cv2.COLOR_BGR2GRAY)).mean() < 2
    assert np.mean([len(message) for message in sent[10:20]]) < len(cv2.imencode(".jpg", frame)[1]) / 5
    assert np.mean(results[19]["faces"][0]["eyes_px"], axis=0) == pytest.approx((900, 300), abs=8)


def test_the_module_sends_overviews_and_then_not_the_room(page):
    results = run(
        page,
        """const photo = await createImageBitmap(await (await fetch("/page/sample.jpg")).blob());
        const stream = server.stream({ windows: true });
        await new Promise((opened) => stream.addEventListener("open", opened, { once: true }));
        const results = [];
        for (let number = 0; number < 40; number++) {
          const answer = new Promise((heard) => stream.addEventListener("result", heard, { once: true }));
          stream.sendPicture(photo, { timestampS: number / 30 });
          results.push((await answer).detail);
        }
        return results;""",
    )
    assert {result["state"] for result in results[1:]} == {"tracking"}
    wanted = [result["next_window"] for result in results[13:]]
    assert sum("overview_px" in window for window in wanted) == 9
    assert max(window["box_px"][2] - window["box_px"][0] for window in wanted) < 256


def test_the_first_releases_calls_still_work(page):
    heard = run(
        page,
        """const photo = await (await fetch("/page/sample.jpg")).blob();
        const listener = server.listen("documented", { acquisitionsOnly: true });
        const stream = server.stream({ fov_deg: 70, name: "documented" });
        const wasSentEarly = stream.send(photo);
        await Promise.all([next(listener, "open"), next(stream, "open")]);
        stream.configure({ fov_deg: 50 });
        stream.recentre();
        stream.send(photo, { id: "first", timestampS: 1.5 });
        const [result, overheard] = await Promise.all([next(stream, "result"), next(listener, "result")]);
        const refusal = await server.pose(new Blob(["junk"])).catch((error) => error instanceof firstpose.ServerError);
        const { faces } = await server.pose(photo, { fov_deg: 70 });
        for (const connection of [stream, listener]) connection.close();
        return [wasSentEarly, result.id, result.timestamp_s, Math.round(result.camera.fov_deg),
                "recentred" in result.faces[0], overheard.state, refusal, faces.length];""",
    )
    assert heard == [False, "first", 1.5, 50, True, "acquired", True, 1]


@needs_signals
def test_a_stream_gives_up_on_a_socket_that_stays_silent(visit, server):
    page = visit().page
    page.clock.install()
    run(
        page,
        """window.photo = await createImageBitmap(await (await fetch("/page/sample.jpg")).blob());
        window.stream = server.stream();
        await next(stream, "open");""",
    )
    with hung(server):
        assert page.evaluate("[1, 2, 3].map(() => stream.sendPicture(window.photo))") == [True, True, False]
        page.clock.run_for(11_000)
        assert not page.evaluate("stream.isOpen")
    page.wait_for_function("() => stream.isReady")


# ---- three.js ----


def test_the_three_js_matrices_project_as_the_library_does(page):
    pose = Pose.from_angles(20, -10, 5, (30, -40, 600))
    lens = {"width": 640, "height": 480, "fx": 700, "fy": 650, "cx": 290, "cy": 262}
    body = "return [firstpose.threeMatrix(argument[0]), firstpose.threeProjection(argument[1])]"
    model, projection = (np.reshape(it, (4, 4), order="F") for it in run(page, body, [placement_of(pose), lens]))
    np.testing.assert_allclose(model, pose.opengl_matrix, atol=1e-12)

    point_mm = np.array([50.0, -70, 20])
    clip = projection @ model @ [*(OPENGL_SIGNS * point_mm), 1]
    x, y, depth = clip[:3] / clip[3]
    [wanted_px] = Camera(**lens).project(pose.rotation @ point_mm + pose.translation_mm)
    assert ((1 + x) * 320 - 0.5, (1 - y) * 240 - 0.5) == pytest.approx(tuple(wanted_px))
    assert -1 < depth < 1


def test_the_three_js_mesh_is_upright_and_faces_the_viewer(page, estimator):
    body = "const { positions, indices } = await server.threeMesh(); return [[...positions], indices]"
    positions, indices = run(page, body)
    vertices_mm = np.reshape(positions, (-1, 3))
    np.testing.assert_allclose(vertices_mm, OPENGL_SIGNS * estimator.mean_mesh_mm, atol=0.01)
    first, second, third = vertices_mm[np.reshape(indices, (-1, 3)).T]
    assert np.cross(second - first, third - first)[:, 2].sum() > 0  # three.js draws anticlockwise triangles


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving_folder(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as files:
        threading.Thread(target=files.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{files.server_port}"
        finally:
            files.shutdown()


def test_the_examples_glasses_sit_on_the_face_within_two_pixels(chromium, node_modules, tmp_path, estimator):
    site = shutil.copytree(REPOSITORY / "examples/glasses", tmp_path / "site", ignore=shutil.ignore_patterns("node_*"))
    shutil.copytree(node_modules / "three/build", site / "node_modules/three/build")
    lens = Camera(640, 480, 700, 660, 280, 270)  # off centre, which a field of view alone would miss
    save_camera(lens, tmp_path / "lens.yaml")
    with (
        serving_folder(site) as url,
        running_server("--allow-origin", url, "--camera", tmp_path / "lens.yaml") as server,
    ):
        index = site / "index.html"
        index.write_text(index.read_text("utf-8").replace("http://127.0.0.1:8000", server.url), "utf-8")
        with visiting(chromium, "about:blank", size=(640, 600), other_urls=[url, server.url]) as page:
            results = []
            page.on(
                "websocket", lambda socket: socket.on("framereceived", lambda text: results.append(json.loads(text)))
            )
            page.goto(url)
            expect(page.get_by_role("status")).to_have_text("Tracking")
            while len(results) < 10:
                page.wait_for_timeout(100)
            png = page.locator("#mirror").screenshot()

    face = results[-1]["faces"][0]
    shown = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[:, ::-1]
    rims_px = np.argwhere((np.abs(shown.astype(int) - (0xA0, 0, 0xFF)) < 40).all(axis=2))[:, ::-1]
    turns = np.linspace(0, 2 * np.pi, 360)
    circle_mm = 25 * np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])  # a rim's outer edge
    for side, eye_px in zip((-1, 1), sorted(face["eyes_px"]), strict=True):
        rim_mm = np.add(circle_mm, (31.5 * side, 0, -22))
        wanted_px = lens.project(rim_mm @ np.transpose(face["rotation"]) + face["translation_mm"])
        is_this_side = side * (rims_px[:, 0] - np.mean(face["eyes_px"], axis=0)[0]) > 0
        drawn_px = rims_px[is_this_side]
        for extreme in (np.min, np.max):
            assert extreme(drawn_px, axis=0) == pytest.approx(extreme(wanted_px, axis=0), abs=2)
        assert np.linalg.norm(drawn_px.mean(axis=0) - eye_px) < np.ptp(drawn_px[:, 0]) / 4  # the eye is in its middle


# ---- Types ----


def test_the_types_fit_real_answers_the_modules_exports_and_the_guides_code(page, node_modules, tmp_path):
    answers = run(
        page,
        """const photo = await (await fetch("/page/sample.jpg")).blob();
        const stream = server.stream({ landmarks: true, covariance: true, windows: true });
        await next(stream, "open");
        stream.recentre();
        stream.send(photo, { id: 7 });
        const result = await next(stream, "result");
        stream.send(new Blob(["junk"]));
        const error = await next(stream, "error");
        stream.close();
        const posed = await server.pose(photo, { landmarks: true, preview: true });
        return { FrameResult: result, StreamError: error, PhotoResult: posed, exports: Object.keys(firstpose) };""",
    )
    exports = json.dumps(dict.fromkeys(answers.pop("exports"), True))
    lines = [
        'import * as firstpose from "./firstpose.js";',
        f"const names: Record<keyof typeof firstpose, true> = {exports};",
    ]
    # TypeScript refuses a literal that has a field too many, as well as one that lacks one.
    lines += [f"const a{name}: firstpose.{name} = {json.dumps(answer)};" for name, answer in answers.items()]
    lines += ["// @ts-expect-error", "new firstpose.Firstpose().stream({ fov: 70 });"]
    (tmp_path / "answers.ts").write_text("\n".join(lines), "utf-8")
    guide = (REPOSITORY / "docs/guides/web.md").read_text("utf-8")
    (tmp_path / "guide.ts").write_text(guide.split("```ts\n")[1].split("```")[0], "utf-8")
    shutil.copy(REPOSITORY / "server/page/firstpose.d.ts", tmp_path)

    tsc = ["node", node_modules / "typescript/bin/tsc", "--noEmit", "--strict", "--skipDefaultLibCheck"]
    target = ["--target", "es2022", "--module", "es2022", "--moduleResolution", "bundler"]
    checked = subprocess.run([*tsc, *target, "answers.ts", "guide.ts"], cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
