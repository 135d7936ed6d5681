"""Takes the page's screenshots for docs/images, in Chromium:  python scripts/screenshots.py"""

import sys
from pathlib import Path

import cv2
import numpy as np

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests/page")]

from browser import launched, visiting  # noqa: E402
from support import CAMERA, board_photo, running_server  # noqa: E402
from user import STAND_IN_CAMERAS, User  # noqa: E402

from firstpose.calibration import Board  # noqa: E402
from firstpose.media import SAMPLE_PHOTO  # noqa: E402

IMAGES = ROOT / "docs/images"
JPEG = {"type": "jpeg", "quality": 88}


def astronaut(roll_deg):
    """The sample's head and shoulders, as a webcam of 640x480 would frame them."""
    affine = cv2.getRotationMatrix2D((225, 102), -roll_deg, 1.9)
    affine[:, 2] += (320 - 225, 185 - 102)
    photo = cv2.imread(str(SAMPLE_PHOTO))
    return cv2.warpAffine(photo, affine, (640, 480), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def tracking(user):
    user.show(astronaut(0))
    user.page.uncheck("#mirror")
    user.page.evaluate("cameras.frameMs = 1000 / 30")
    user.start()
    for roll_deg in 12 * np.sin(np.linspace(0, 3 * np.pi, 40)):  # so that the plot has something to show
        user.show(astronaut(roll_deg))
        user.page.wait_for_timeout(200)
    user.sees("Tracking")
    user.page.mouse.move(0, 0)
    user.page.screenshot(path=IMAGES / "page.jpg", **JPEG)


def capture(user):
    user.page.click("#calibrate")
    views = [((0.4, 0.4, 0), (-140, -20, 520)), ((-0.5, 0.2, 0.1), (-40, -105, 520)), ((0.2, -0.5, 0), (30, 0, 430))]
    for count, (rvec, centre_mm) in enumerate(views, 1):
        user.show(board_photo(CAMERA, Board(), rvec, centre_mm))
        user.reads("view-count", f"{count} of")
    user.page.screenshot(path=IMAGES / "page-capture.jpg", **JPEG)


if __name__ == "__main__":
    with running_server() as server, launched() as browser:
        for take, size in ((tracking, (1280, 800)), (capture, (390, 720))):
            with visiting(browser, server.url, size, [STAND_IN_CAMERAS]) as page:
                take(User(page))
