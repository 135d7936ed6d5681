"""Scenes with several different people, for streams. The sample's astronaut is the user; the rest are avatars."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from support import CAMERA, room, scene

AVATARS = Path(__file__).parent.parent / "accuracy" / "avatars"
# Each render's file, the point between its eyes, and its pixels for a millimetre.
RENDERS = {"visitor": ("24-189.webp", (94.35, 83.28), 0.595), "other": ("38-164.webp", (91.76, 85.14), 0.647)}
USER_PX_PER_MM = 43 / 63


class Actor(NamedTuple):
    who: str
    x: float  # of the point between the eyes
    y: float
    distance_mm: float


@cache
def _render(who):
    return cv2.imdecode(np.fromfile(AVATARS / RENDERS[who][0], np.uint8), cv2.IMREAD_COLOR)[20:170, 35:155]


@cache
def staged(*actors):
    """A room with these people in it, each in front of those before."""
    image = room()
    for who, x, y, distance_mm in actors:
        px_per_mm = CAMERA.fx / distance_mm
        if who == "user":
            alone = scene((x, y, px_per_mm / USER_PX_PER_MM))
            image = np.where((alone != room()).any(2, keepdims=True), alone, image)
        else:
            _, eyes_px, own_px_per_mm = RENDERS[who]
            zoom = px_per_mm / own_px_per_mm
            place = np.column_stack([zoom * np.eye(2), (x, y) - zoom * np.subtract(eyes_px, (35, 20))])
            cv2.warpAffine(_render(who), place, (640, 480), image, cv2.INTER_CUBIC, cv2.BORDER_TRANSPARENT)
    image.setflags(write=False)
    return image


def behind_book(image, box_px, share, seed=0):
    """A patterned book hides this share of the box, from the left."""
    left, top, right, bottom = np.rint(box_px).astype(int)
    edge = round(left + share * (right - left))
    covered = image.copy()
    book = covered[max(top - 30, 0) : bottom + 30, max(left - 60, 0) : edge]
    blocks = np.random.default_rng(seed).integers(20, 235, (24, 32, 1), np.uint8)
    book[:] = cv2.resize(blocks, (640, 480), interpolation=cv2.INTER_CUBIC)[: len(book), -book.shape[1] :, None]
    return covered


@cache
def _noise():
    return np.random.default_rng(0).standard_normal((480 + 64, 640 + 64), np.float32)


def noisy(image, number, sigma=2.0, gain=1.0):
    """Grey, with sensor noise that differs from one frame number to the next."""
    x, y = number % 64, number * 7 // 5 % 64
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return cv2.addWeighted(grey, gain, _noise()[y : y + 480, x : x + 640], sigma, 0, dtype=cv2.CV_8U)


class Player:
    """Feeds a stream at 30 frames a second, as whole frames or as the windows that it asks for."""

    def __init__(self, stream, sends_windows=False, sends_overviews=False):
        self.stream = stream
        self.sends_windows = sends_windows
        self.sends_overviews = sends_overviews
        self.n_frames = 0
        self.n_whole = 0  # at any scale
        self.n_pixels = 0

    def show(self, image):
        window = self.stream.next_window if self.sends_windows else None
        sent = image if window is None else window.cut(image)
        self.n_frames += 1
        self.n_pixels += sent.shape[0] * sent.shape[1]
        self.n_whole += window is None or window.width > 0.95 * window.frame_width
        overview_size = self.stream.next_overview_size if self.sends_overviews else None
        face = self.stream.update(sent, self.n_frames / 30, window)
        if overview_size is not None:
            self.stream.glance(cv2.resize(image, overview_size, interpolation=cv2.INTER_AREA))
        return face

    def act(self, n_frames, *actors):
        """Who was reported in each frame, as (name, id), or None."""
        seen = []
        for _ in range(n_frames):
            face = self.show(staged(*actors))
            if face is None:
                seen.append(None)
                continue
            gaps_px = [np.linalg.norm(face.eyes_px.mean(0) - (actor.x, actor.y)) for actor in actors]
            assert min(gaps_px, default=np.inf) < 25
            seen.append((actors[np.argmin(gaps_px)].who, face.face_id))
        return seen
