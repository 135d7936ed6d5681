"""Webcams as OpenCV's three backends present them, with the habits of each that matter to us."""

import sys
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import cv2
import numpy as np

from firstpose.media.reading import live, webcams

# A Logitech C920's, roughly: USB 2 carries large frames at full rate only if they are compressed.
MODES = {"YUYV": {(640, 480): 30, (1280, 720): 10}, "MJPG": {(640, 480): 30, (1280, 720): 60}}


@dataclass
class FakeWebcam:
    name: str
    path: str
    image: np.ndarray
    is_plugged_in: bool = True
    is_frozen: bool = False
    n_refusals: int = 0  # as while macOS asks for permission
    controls: dict = field(default_factory=lambda: {cv2.CAP_PROP_AUTO_EXPOSURE: 3})  # they outlast a program
    modes_read: list = field(default_factory=list)


def plug_in(monkeypatch, *cameras, backend=cv2.CAP_V4L2):
    """The cameras that are plugged in are numbered in order, so unplugging one renumbers the others."""

    def present():
        return [camera for camera in cameras if camera.is_plugged_in]

    def enumerate_cameras(_):
        return [
            SimpleNamespace(index=index, name=camera.name, path=camera.path, vid=1, pid=len(camera.name))
            for index, camera in enumerate(present())
        ]

    class Capture:
        def __init__(self, index, asked_backend):
            assert asked_backend == backend
            self.camera = present()[index] if index < len(present()) else None
            if self.camera and self.camera.n_refusals:
                self.camera.n_refusals -= 1
                self.camera = None
            self.format, self.asked_size, self.asked_fps = "YUYV", [640, 480], 30

        @property
        def mode(self):
            size = min(MODES[self.format], key=lambda size: abs(size[0] - self.asked_size[0]))
            return size, min(self.asked_fps, MODES[self.format][size]), self.format

        def isOpened(self):
            return self.camera is not None

        def set(self, name, value):
            if name == cv2.CAP_PROP_FOURCC:
                letters = value.to_bytes(4, "little").decode()
                self.format = letters if letters in MODES else self.format
            elif name in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS):
                if name == cv2.CAP_PROP_FPS:
                    self.asked_fps = value
                else:
                    self.asked_size[name == cv2.CAP_PROP_FRAME_HEIGHT] = value
                if backend == cv2.CAP_DSHOW:
                    self.format = "YUYV"
            elif backend == cv2.CAP_AVFOUNDATION:
                return False
            else:
                self.camera.controls[name] = value
            return True

        def get(self, name):
            (width, height), fps, letters = self.mode
            values = {cv2.CAP_PROP_FRAME_WIDTH: width, cv2.CAP_PROP_FRAME_HEIGHT: height, cv2.CAP_PROP_FPS: fps}
            values[cv2.CAP_PROP_FOURCC] = int.from_bytes(letters.encode(), "little")
            return float((values | self.camera.controls)[name])

        def read(self):
            time.sleep(0.005)
            while self.camera.is_frozen:
                time.sleep(0.005)
            if not self.camera.is_plugged_in:
                return False, None
            self.camera.modes_read.append(self.mode)
            width, height = self.mode[0]
            image = self.camera.image
            return True, cv2.copyMakeBorder(
                image, 0, height - len(image), 0, width - image.shape[1], cv2.BORDER_CONSTANT
            )

        def release(self):
            pass

    monkeypatch.setitem(sys.modules, "cv2_enumerate_cameras", SimpleNamespace(enumerate_cameras=enumerate_cameras))
    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr(webcams, "_BACKENDS", {sys.platform: backend})
    monkeypatch.setattr(webcams, "_PERMISSION_RETRY_S", 0.01)
    monkeypatch.setattr(live, "_RETRY_S", 0.02)
