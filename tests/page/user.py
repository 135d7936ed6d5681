"""What a user does to the page and sees on it."""

import base64
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from browser import expect

STAND_IN_CAMERAS = Path(__file__).with_name("cameras.js").read_text(encoding="utf-8")
PHONE = {"size": (390, 720), "has_touch": True}
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="hangs the server with SIGSTOP")

_DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.fromBase64(bytes)], name));
  document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


class User:
    def __init__(self, page):
        self.page = page

    def show(self, picture):
        """Put this in front of the stand-in cameras."""
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
        self.page.evaluate("(url) => cameras.show(url)", "data:image/jpeg;base64," + base64.b64encode(jpeg).decode())

    def start(self, status="Tracking"):
        self.page.click("#toggle")
        self.sees(status)
        return self

    def sees(self, status):
        expect(self.page.locator("#state")).to_have_text(status)

    def reads(self, element_id, text):
        element = self.page.locator(f"#{element_id}")
        expect(element).to_contain_text(text)
        expect(element).to_be_visible()

    def sees_figure(self, name, value, within):
        """Waits for it, since smoothing takes a few frames to follow a change."""
        is_close = (
            "([id, value, within]) => Math.abs(parseFloat(document.getElementById(id).textContent) - value) < within"
        )
        self.page.wait_for_function(is_close, arg=[name, float(value), float(within)])

    def sees_no_pose(self):
        for name in ("yaw", "z", "confidence", "rate"):
            expect(self.page.locator(f"#{name}")).to_have_text("–")  # noqa: RUF001

    def types(self, element_id, text):
        self.page.fill(f"#{element_id}", str(text))
        self.page.press(f"#{element_id}", "Enter")

    def drops(self, name, data):
        self.page.evaluate(_DROP, [name, base64.b64encode(data).decode()])

    def loads(self, name, data):
        self.page.set_input_files("#camera-file", {"name": name, "mimeType": "text/plain", "buffer": data})

    def on_picture(self, right_share, down_share):
        """The place in the window of a point of the picture as it is shown."""
        self.page.locator("#picture").scroll_into_view_if_needed()
        box = self.page.locator("#picture").bounding_box()
        return box["x"] + right_share * box["width"], box["y"] + down_share * box["height"]

    def stage(self):
        """A screenshot of the picture and what is drawn on it, in BGR."""
        png = self.page.locator("#picture").screenshot()
        return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)

    def cameras_in_use(self):
        return self.page.evaluate("cameras.inUse()")


@contextmanager
def hung(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def stop(server):
    """Returns its port, for the next one."""
    server.process.terminate()
    server.process.wait()
    return server.url.rpartition(":")[2]
