"""Synthetic worlds with known answers, and a real server to talk to."""

import re
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from firstpose import Camera
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles, rotation_from_rvec
from firstpose.calibration import board_picture
from firstpose.media import SAMPLE_PHOTO

CAMERA = Camera(640, 480, 600, 600, 319.5, 239.5)
SAMPLE_EYES_PX = np.array([[203.5, 101.0], [246.5, 103.5]])  # model-labelled
FIRSTPOSE = [sys.executable, "-m", "firstpose.cli"]


@cache
def _head():
    return cv2.imread(str(SAMPLE_PHOTO))[:230, 120:330]


def room(size=(640, 480)):
    blocks = np.random.default_rng(0).integers(60, 200, (9, 12, 3), np.uint8)
    return cv2.GaussianBlur(cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST), (0, 0), 1.5)


def head_affine(x, y, zoom, roll_deg=0.0):
    """From `_head` to a scene, putting the point between the eyes at (x, y)."""
    linear = zoom * rotation_from_angles(0, 0, roll_deg)[:2, :2]
    return np.column_stack([linear, (x, y) - linear @ (SAMPLE_EYES_PX.mean(0) - (120, 0))])


def scene(*heads, size=(640, 480)):
    """The sample's head in a room, once for each (x, y, zoom, roll_deg)."""
    image = room(size)
    for head in heads or [(319.5, 239.5, 1.4)]:
        cv2.warpAffine(_head(), head_affine(*head), size, image, cv2.INTER_CUBIC, cv2.BORDER_TRANSPARENT)
    return image


@cache
def _rays(camera):
    """OpenCV's ray for each pixel, so that no rendering depends on our own lens code."""
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).reshape(-1, 1, 2).astype(float)
    distortion = np.array(camera.distortion or [0.0] * 4)
    if camera.fisheye:
        flat = cv2.fisheye.undistortPoints(pixels, camera.matrix, distortion)
    else:
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 merged the two
        flat = undistort(pixels, camera.matrix, distortion, R=None, P=None, criteria=(3, 60, 1e-6))
    return np.dstack([flat.reshape(camera.height, camera.width, 2), np.ones((camera.height, camera.width))])


def seen_through(camera, image, homography, **border):
    """`homography` takes the camera's rays to the image's pixels."""
    mapped = _rays(camera) @ homography.T
    xs, ys = (
        np.where(mapped[..., 2] > 0, mapped[..., axis] / mapped[..., 2], -1e4).astype(np.float32) for axis in (0, 1)
    )
    return cv2.remap(image, xs, ys, cv2.INTER_LINEAR, **border)


def turned_view(frame, camera, turn):
    """A frame from CAMERA as another camera at the same place sees it. Its points are `turn` times CAMERA's."""
    return seen_through(camera, frame, CAMERA.matrix @ turn.T, borderMode=cv2.BORDER_REPLICATE)


def board_photo(camera, board, rvec, centre_mm):
    picture = cv2.GaussianBlur(board_picture(board, 60), (0, 0), 1.3)
    mm_per_px, middle = board.square_mm / 60, (np.array(picture.shape[::-1]) - 1) / 2
    axes = rotation_from_rvec(rvec)[:, :2] * mm_per_px
    to_camera = np.column_stack([axes, centre_mm - axes @ middle])
    return cv2.GaussianBlur(seen_through(camera, picture, np.linalg.inv(to_camera), borderValue=150), (0, 0), 0.6)


def board_photos(camera, board, count, tilt_rad=0.55, seed=0):
    rng, photos = np.random.default_rng(seed), []
    for index in range(count):
        rvec = (tilt_rad * np.cos(2.4 * index), tilt_rad * np.sin(2.4 * index), rng.uniform(-0.3, 0.3))
        centre_mm = (rng.uniform(-85, 85), rng.uniform(-55, 55), camera.fx * rng.uniform(0.72, 0.9))
        photos.append(board_photo(camera, board, rvec, centre_mm))
    return photos


def write_video(path, frames, fps=25):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, frames[0].shape[1::-1])
    for frame in frames:
        video.write(frame if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    video.release()
    return path


def assert_close(pose, rotation, translation_mm, degrees, share):
    assert angle_between_deg(pose.rotation, np.asarray(rotation)) < degrees
    assert np.linalg.norm(pose.translation_mm - translation_mm) < share * np.linalg.norm(translation_mm)


class Server(NamedTuple):
    url: str
    process: subprocess.Popen
    link: str  # as it was printed

    @property
    def socket_url(self):
        return self.url.replace("http", "ws", 1)


@contextmanager
def running_server(*arguments, port=0, env=None, command="serve"):
    """On leaving, checks that it stops when asked and has printed no traceback."""
    command = [*FIRSTPOSE, command, "--port", str(port), *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            ready = next(filter(None, (re.search(r"ready at ((\S+)/\S*)", line) for line in process.stderr)))
            yield Server(ready[2], process, ready[1])
        finally:
            process.terminate()
            try:
                log = process.communicate(timeout=30)[1]
            finally:
                process.kill()
        assert "Traceback" not in log, log
