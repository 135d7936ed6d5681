"""Videos with covered faces, made from the training folder alone (see docs/contributing.md).

They have no measured pose. The truth is the estimator's own answer on the same frame without its cover.
"""

import csv
import itertools
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import cv2
import numpy as np

from firstpose import Camera, PoseEstimator
from firstpose._geometry.rotations import angle_between_deg

SIZE = (384, 288)
CAMERA = Camera(*SIZE, 600, 600, 191.5, 143.5)
TILTS_DEG, PANS_DEG = (-60, -30, -15, 0, 15, 30, 60), range(-75, 76, 15)
SIDES = ("left", "right", "below", "above")
_NOISE = np.random.default_rng(0).standard_normal((2 * SIZE[1], 2 * SIZE[0]), np.float32)


class Shot(NamedTuple):
    image: np.ndarray
    truth: np.ndarray | None  # the rotation; None for a frame that is not scored


@cache
def estimator():
    return PoseEstimator(CAMERA)


def _folder():
    if "FIRSTPOSE_DATA" not in os.environ:
        raise SystemExit("set FIRSTPOSE_DATA to the data folder; see docs/contributing.md")
    return Path(os.environ["FIRSTPOSE_DATA"]) / "train"


@cache
def _archive(name):
    return ZipFile(_folder() / name)


def _read(archive, name, flags=cv2.IMREAD_GRAYSCALE):
    return cv2.imdecode(np.frombuffer(_archive(archive).read(name), np.uint8), flags)


def _any_of(rng, archive, prefix="", flags=cv2.IMREAD_GRAYSCALE):
    names = [name for name in _archive(archive).namelist() if name.startswith(prefix) and name.endswith(".webp")]
    return _read(archive, names[rng.integers(len(names))], flags)


@cache
def sittings():
    """Pointing'04's files: for each (person, sitting), by (tilt, pan)."""
    found = {}
    for name in _archive("pointing04.zip").namelist():
        person, sitting, tilt, pan = map(int, re.match(r"person(\d\d)(\d)\d\d([+-]\d+)([+-]\d+)", name).groups())
        found.setdefault((person, sitting), {})[tilt, pan] = name
    return found


def sitter(sitting, view):
    return _read("pointing04.zip", sittings()[sitting][view])


def room(rng):
    return cv2.resize(_any_of(rng, "rooms.zip"), SIZE, interpolation=cv2.INTER_AREA)


@cache
def _portrait_rows():
    with (_folder() / "faces.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["split"] == "val" and row["archive"].startswith("fair")]


def portrait(rng):
    """A held-out FairFace face in a room, and its estimate, which must be steady enough to serve as the truth."""
    while True:
        row = _portrait_rows()[rng.integers(len(_portrait_rows()))]
        face = _read(row["archive"], row["file"])
        zoom = rng.uniform(0.7, 1.2)
        place = np.column_stack([zoom * np.eye(2), np.subtract(SIZE, zoom * len(face)) / 2])
        alpha = cv2.GaussianBlur(cv2.warpAffine(np.ones(face.shape, np.float32), place, SIZE), (0, 0), 3)
        moved = cv2.warpAffine(face, place, SIZE, borderMode=cv2.BORDER_REPLICATE)
        image = cv2.blendLinear(moved, room(rng), alpha, 1 - alpha)
        found = estimator().estimate(image)
        again = found and estimator().refine(image, found)
        if again and again.confidence > 0.9 and angle_between_deg(found.rotation, again.rotation) < 3:
            return image, again


def noisy(rng, image, sigma=2.0, gain=1.0):
    x, y = rng.integers(SIZE)
    noise = _NOISE[y : y + SIZE[1], x : x + SIZE[0]]
    return cv2.addWeighted(image, gain, noise, sigma, 0, dtype=cv2.CV_8U)


def turned(image, rvec):
    """The image as a camera turned about its own centre sees it, and that rotation."""
    turn = cv2.Rodrigues(np.asarray(rvec, float))[0]
    homography = CAMERA.matrix @ turn @ np.linalg.inv(CAMERA.matrix)
    return cv2.warpPerspective(image, homography, SIZE, borderMode=cv2.BORDER_REPLICATE), turn


def any_cover(rng):
    """Grey and alpha: a photo, a plain card or a hand."""
    kind = rng.uniform()
    if kind < 0.2:
        hand = _any_of(rng, "hands.zip", flags=cv2.IMREAD_UNCHANGED)
        left, top, width, height = cv2.boundingRect((hand[..., 3] > 127).astype(np.uint8))
        return np.ascontiguousarray(hand[top : top + height, left : left + width][..., [1, 3]])
    photo = cv2.resize(_any_of(rng, "photos.zip", "animal/"), (160, 200), interpolation=cv2.INTER_AREA)
    if kind < 0.3:
        photo[:] = rng.integers(30, 240)
    return np.dstack([photo, np.full_like(photo, 255)])


def covered(image, box_px, cover, side, share, slide=0.0):
    """The cover hides a share of the box from one side, and casts a soft shadow. `slide` moves it along its edge."""
    left, top, right, bottom = box_px
    width, height = right - left, bottom - top
    size = np.array([1.4 * width, 1.4 * height])
    corner = {
        "left": (left + share * width - size[0], top + (slide - 0.2) * height),
        "right": (right - share * width, top + (slide - 0.2) * height),
        "below": (left + (slide - 0.2) * width, bottom - share * height),
        "above": (left + (slide - 0.2) * width, top + share * height - size[1]),
    }[side]
    place = np.column_stack([np.diag(size / cover.shape[1::-1]), corner])
    grey, alpha = cv2.split(cv2.warpAffine(cover, place, SIZE))
    alpha = alpha * np.float32(1 / 255)
    shaded = cv2.multiply(image, 1 - 0.4 * cv2.blur(alpha, (int(width / 4),) * 2), dtype=cv2.CV_8U)
    return cv2.blendLinear(grey, shaded, alpha, 1 - alpha)


def sweep(rng, most_share, n_held=20):
    """A cover slides over a still face and stays there, unsteadily, while the camera sways."""
    image, clear = portrait(rng)
    cover, side = any_cover(rng), SIDES[rng.choice(4, p=[0.3, 0.3, 0.3, 0.1])]
    shots = [Shot(noisy(rng, image), None) for _ in range(8)]
    n_sliding = int(rng.choice([3, 10, 20, 30]))
    for step in range(1, n_sliding + n_held):
        share = most_share * min(step / n_sliding, 1)
        hidden = covered(image, clear.box_px, cover, side, share, 0.1 * np.sin(step / 5))
        view, turn = turned(hidden, np.radians([1.5, 4.0, 9.0]) * np.sin(step / 6))
        shots.append(Shot(noisy(rng, view), turn @ clear.rotation if share > 0.25 else None))
    return shots


def turning(rng, sitting, n_frames):
    """A real head that wanders through its photographed views, with optical flow for the frames between them."""
    flow_finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    grid = np.dstack(np.meshgrid(np.arange(SIZE[0]), np.arange(SIZE[1]))).astype(np.float32)
    zoom = rng.uniform(0.55, 1.0)
    shrink = cv2.getRotationMatrix2D((CAMERA.cx, CAMERA.cy), 0, zoom)
    views = sittings()[sitting]
    view, heading, frames = min(views, key=lambda v: np.hypot(*v)), (0, 1), []
    while len(frames) < n_frames:
        if rng.uniform() < 0.3:
            heading = [(0, 1), (0, -1), (1, 0), (-1, 0)][rng.integers(4)]
        tilt_index = TILTS_DEG.index(view[0]) + heading[0]
        goal = (TILTS_DEG[tilt_index % len(TILTS_DEG)], view[1] + 15 * heading[1])
        if not 0 <= tilt_index < len(TILTS_DEG) or goal[1] not in PANS_DEG or goal not in views:
            heading = (-heading[0], -heading[1])
            continue
        start, end = sitter(sitting, view), sitter(sitting, goal)
        forward, backward = flow_finder.calc(start, end, None), flow_finder.calc(end, start, None)
        for part in np.linspace(0, 1, rng.integers(5, 12), endpoint=False, dtype=np.float32):
            early = cv2.remap(start, grid + part * backward, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            late = cv2.remap(end, grid + (1 - part) * forward, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            blend = cv2.GaussianBlur(cv2.addWeighted(early, 1 - float(part), late, float(part), 0), (0, 0), 0.4 / zoom)
            frames.append(cv2.warpAffine(blend, shrink, SIZE, borderMode=cv2.BORDER_REPLICATE))
        view = goal
    return frames[:n_frames]


def turning_hidden(rng, sitting, n_passes=4):
    """Covers come and go, hiding up to 45% of a head that keeps turning."""
    shares = [0] * 10 + [min(0.45, 0.055 * min(step, 32 - step)) for step in range(32)]
    frames = iter(turning(rng, sitting, n_passes * len(shares)))
    shots = []
    for _ in range(n_passes):
        cover, side = any_cover(rng), SIDES[rng.integers(3)]
        for share, frame in zip(shares, itertools.islice(frames, len(shares)), strict=True):
            clear = estimator().estimate(frame) if share else None
            image = frame if clear is None else covered(frame, clear.box_px, cover, side, share)
            shots.append(Shot(noisy(rng, image), clear.rotation if clear is not None and share > 0.25 else None))
    return shots
