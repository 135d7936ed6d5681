"""Webcams: listing them, choosing one and its mode, and finding the same one again after it was unplugged."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2

from firstpose.errors import InputError

from .feed import ArrayPicture, believable_fps
from .live import Connection

# On Windows, OpenCV's default, Media Foundation, can take 20 s to open a camera. DirectShow does not.
_BACKENDS = {"linux": cv2.CAP_V4L2, "win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}
_PERMISSION_WAIT_S = 30.0
_PERMISSION_RETRY_S = 1.0
_V4L2_MANUAL_EXPOSURE = 1
_V4L2_EXPOSURE_UNIT_MS = 0.1
_COMMON_SIZES = (320, 240), (640, 360), (640, 480), (800, 600), (960, 540), (1280, 720), (1920, 1080), (3840, 2160)
_HIGHEST_FPS = 240
_log = logging.getLogger("firstpose")


@dataclass(frozen=True)
class WebcamOptions:
    """The mode to ask of a webcam. What is None is left to its driver, which usually gives 640x480 at 30."""

    size: tuple[int, int] | None = None
    fps: float | None = None
    pixel_format: str | None = None  # a four-letter code, such as MJPG or YUYV
    exposure_ms: float | None = None

    def __post_init__(self) -> None:
        if self.pixel_format is not None and not (len(self.pixel_format) == 4 and self.pixel_format.isascii()):
            raise InputError(f"a pixel format has four letters, such as MJPG or YUYV, not {self.pixel_format!r}")
        if self.fps is not None and not 0 < self.fps <= 1000:
            raise InputError(f"the frame rate must be above 0 and at most 1000, not {self.fps}")
        if self.exposure_ms is not None and not 0 < self.exposure_ms <= 1000:
            raise InputError(f"the exposure must be above 0 and at most 1000 ms, not {self.exposure_ms}")


class Device(NamedTuple):
    number: int  # OpenCV's index, which changes as cameras come and go
    name: str
    path: str | None = None
    usb_ids: tuple[int | None, int | None] = (None, None)


class Mode(NamedTuple):
    size: tuple[int, int]
    fps: float
    pixel_format: str

    def __str__(self) -> str:
        return f"{self.size[0]}x{self.size[1]} at {self.fps:.4g} frames a second {self.pixel_format}".strip()


def list_devices() -> list[Device]:
    from cv2_enumerate_cameras import enumerate_cameras  # on macOS it loads AVFoundation, which is slow

    found = enumerate_cameras(_backend())
    return sorted(Device(info.index, info.name or "", info.path, (info.vid, info.pid)) for info in found)


def find_device(name: str) -> Device | None:
    """By its number, its path under /dev, its name or a part of that."""
    devices = list_devices()
    if name.startswith("/dev/"):
        name = Path(name).resolve().name.removeprefix("video")  # /dev/v4l/by-id holds links
    if name.isdecimal():
        return next((device for device in devices if device.number == int(name)), Device(int(name), ""))
    matches = [device for device in devices if name.casefold() == device.name.casefold()]
    if not matches and name.strip() and not Path(name).suffix:  # a mistyped file must not turn a camera on
        matches = [device for device in devices if name.casefold() in device.name.casefold()]
    if len(matches) > 1:
        choices = ", ".join(f"{device.number} ({device.name})" for device in matches)
        raise InputError(f"several webcams are called {name!r}; give one's number: {choices}")
    return matches[0] if matches else None


class Webcam:
    """An open webcam. `usual_size` is asked for when the options name none, and a refusal of it is no error."""

    def __init__(self, device: Device, options: WebcamOptions, usual_size: tuple[int, int] | None = None) -> None:
        self._device = device
        self._options = options
        self._size = options.size or usual_size
        self._others_paths = {other.path for other in list_devices()} - {device.path}
        self._automatic_exposure: float | None = None  # the setting to put back
        self._capture = self._set_up(_opened_with_permission(device))
        self.mode = _mode_of(self._capture)
        if options.fps and not math.isclose(self.mode.fps, options.fps, rel_tol=0.02):
            _log.warning("%s cannot give %g frames a second; it gives %s", _label(device), options.fps, self.mode)

    def pictures(self) -> Connection:
        capture = self._capture
        try:
            while True:
                is_read, image = capture.read()
                if not is_read:
                    return
                yield ArrayPicture(image)
        except cv2.error:  # OpenCV raises on the empty JPEG that a failing camera sends
            return
        finally:
            self._release(capture)

    def reconnect(self) -> Connection:
        """Never to another camera that has taken this one's number, or to a twin that was there all along."""
        device = self._device
        if device.name:
            same_model = [d for d in list_devices() if (d.name, d.usb_ids) == (device.name, device.usb_ids)]
            candidates = [candidate for candidate in same_model if candidate.path not in self._others_paths]
            if not candidates:
                raise InputError(f"{_label(device)} is not connected")
            device = min(candidates, key=lambda candidate: candidate.path != self._device.path)
        self._capture = self._set_up(_opened(device))
        return self.pictures()

    def _set_up(self, capture: cv2.VideoCapture) -> cv2.VideoCapture:
        options = self._options
        # USB 2 carries uncompressed frames at 30 a second only up to about 640x480.
        pixel_format = options.pixel_format or ("MJPG" if self._size or options.fps else None)
        mode = _ask_for(capture, self._size, options.fps, pixel_format)
        is_other_size = options.size not in (None, mode.size)
        is_other_format = options.pixel_format and mode.pixel_format not in ("", options.pixel_format.upper())
        if is_other_size or is_other_format:
            capture.release()
            raise InputError(
                f"{_label(self._device)} has no such mode; the nearest is {mode}. See `firstpose cameras --modes`"
            )
        if options.exposure_ms is not None and not self._set_exposure(capture, options.exposure_ms):
            self._release(capture)
            raise InputError(f"{_label(self._device)} does not let its exposure be set to {options.exposure_ms:g} ms")
        return capture

    def _set_exposure(self, capture: cv2.VideoCapture, exposure_ms: float) -> bool:
        if _backend() == cv2.CAP_DSHOW:  # it counts in powers of two of a second
            self._automatic_exposure = 1
            return capture.set(cv2.CAP_PROP_EXPOSURE, round(math.log2(exposure_ms / 1000)))
        if self._automatic_exposure is None:
            self._automatic_exposure = capture.get(cv2.CAP_PROP_AUTO_EXPOSURE)
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_MANUAL_EXPOSURE)
        return capture.set(cv2.CAP_PROP_EXPOSURE, max(1, round(exposure_ms / _V4L2_EXPOSURE_UNIT_MS)))

    def _release(self, capture: cv2.VideoCapture) -> None:
        if self._automatic_exposure is not None:  # a camera keeps its settings, and the next video call would be dark
            capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, self._automatic_exposure)
        capture.release()


def modes_of(device: Device) -> list[Mode]:
    """OpenCV cannot list modes, so this asks for the common sizes and notes what the driver gives."""
    capture = _opened_with_permission(device)
    try:
        return sorted(set(_tried_modes(capture)))
    finally:
        capture.release()


def _tried_modes(capture: cv2.VideoCapture) -> Iterator[Mode]:
    for pixel_format in ("MJPG", "YUY2" if _backend() == cv2.CAP_DSHOW else "YUYV"):
        for size in _COMMON_SIZES:
            # V4L2 answers with the nearest rate that it has. The others repeat whatever they are asked.
            yield _ask_for(capture, size, _HIGHEST_FPS if _backend() == cv2.CAP_V4L2 else None, pixel_format)


def _ask_for(
    capture: cv2.VideoCapture, size: tuple[int, int] | None, fps: float | None, pixel_format: str | None
) -> Mode:
    """V4L2 needs the format before the size, and DirectShow forgets it when the size or the rate is set."""
    code = int.from_bytes((pixel_format or "").upper().encode(), "little")
    if code:
        capture.set(cv2.CAP_PROP_FOURCC, code)
    if size:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    if fps:
        capture.set(cv2.CAP_PROP_FPS, fps)
    if code and _backend() == cv2.CAP_DSHOW:
        capture.set(cv2.CAP_PROP_FOURCC, code)
    return _mode_of(capture)


def _mode_of(capture: cv2.VideoCapture) -> Mode:
    size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    letters = (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little").decode("latin-1")
    pixel_format = letters if letters.isascii() and letters.isprintable() else ""  # macOS does not say
    return Mode(size, believable_fps(capture.get(cv2.CAP_PROP_FPS)), pixel_format)


def _opened_with_permission(device: Device) -> cv2.VideoCapture:
    """macOS fails every attempt while its prompt is on the screen."""
    if _backend() != cv2.CAP_AVFOUNDATION or not device.name:
        return _opened(device)
    deadline_s = time.monotonic() + _PERMISSION_WAIT_S
    has_told = False
    while time.monotonic() < deadline_s:
        try:
            return _opened(device)
        except InputError:
            if not has_told:
                _log.warning("waiting for macOS to allow the camera: answer its prompt")
                has_told = True
            time.sleep(_PERMISSION_RETRY_S)
    raise InputError(
        f"cannot open {_label(device)}: allow your terminal in System Settings, Privacy & Security, Camera"
    )


def _opened(device: Device) -> cv2.VideoCapture:
    capture = cv2.VideoCapture(device.number, _backend()) if device.number < 2**15 else None
    if capture is None or not capture.isOpened():
        raise InputError(
            f"cannot open {_label(device)}: is it connected, allowed, and not in use by another program? "
            "`firstpose cameras` lists the webcams"
        )
    return capture


def _label(device: Device) -> str:
    return f"camera {device.number} ({device.name})" if device.name else f"camera {device.number}"


def _backend() -> int:
    return _BACKENDS.get(sys.platform, cv2.CAP_ANY)
