"""A real Chromium, whose fake camera can play a video."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import cv2
import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect = playwright.expect
PATIENCE_S = 60
expect.set_options(timeout=1000 * PATIENCE_S)

# Playwright spares hidden tabs what users' browsers do to them.
_UNTHROTTLING_FLAGS = [
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
]


@contextmanager
def launched(frames=None, folder=None):
    """With `frames`, it has one camera, which plays them over and over from a file in `folder`."""
    flags = ["--disable-background-networking", "--disable-gpu", "--use-fake-ui-for-media-stream"]
    if frames:
        video = folder / "camera.mjpeg"
        video.write_bytes(b"".join(cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames))
        flags += ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video}"]
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(
            executable_path=CHROMIUM, args=flags, ignore_default_args=_UNTHROTTLING_FLAGS
        ) as browser,
    ):
        yield browser


@contextmanager
def visiting(browser, url, size=(1280, 800), scripts=(), other_urls=(), **options):
    """A page with storage of its own. Fails if it throws, or asks any host but these URLs' for anything."""
    errors = []
    requested = []
    with browser.new_context(viewport={"width": size[0], "height": size[1]}, **options) as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        context.on("weberror", lambda event: errors.append(event.error.stack))
        context.on("request", lambda request: requested.append(request.url))
        for script in scripts:
            context.add_init_script(script)
        page = context.new_page()
        page.goto(url)
        yield page
    assert not errors, errors
    hosts = {urlsplit(address.removeprefix("blob:")).netloc for address in requested if not address.startswith("data:")}
    assert hosts <= {urlsplit(address).netloc for address in (url, *other_urls)}, hosts


@contextmanager
def browsing(url, frames=None, folder=None, size=(1280, 800)):
    """One page in a browser of its own."""
    with launched(frames, folder) as browser, visiting(browser, url, size) as page:
        yield page
