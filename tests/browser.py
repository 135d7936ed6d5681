"""A real Chromium, whose fake camera can play a video."""

import shutil
from contextlib import contextmanager

import cv2
import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect = playwright.expect
expect.set_options(timeout=60_000)


@contextmanager
def browsing(url, frames=None, folder=None, allow=True, size=(1280, 800)):
    """Fails if the page throws, or asks another host for anything."""
    flags = ["--disable-background-networking", "--use-fake-ui-for-media-stream" + ("" if allow else "=deny")]
    if frames:
        (video := folder / "camera.mjpeg").write_bytes(b"".join(cv2.imencode(".jpg", f)[1].tobytes() for f in frames))
        flags += ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video}"]
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=flags) as browser,
    ):
        page, errors, requests = browser.new_page(viewport={"width": size[0], "height": size[1]}), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
        assert not errors
        assert all(address.removeprefix("blob:").startswith((url.split("/?")[0], "data:")) for address in requests)
