"""The tuning set: whole frames of people and houses that training never sees."""

from typing import NamedTuple

import cv2
import numpy as np

from firstpose import Camera, Pose
from firstpose._geometry.rotations import rotation_from_rvec
from firstpose._geometry.view import PIVOT_MM
from firstpose._locating.proposer import EYE_DISTANCE_MM
from firstpose.training.data.dataset import Dataset, Face

from .degrading import degraded, log_uniform
from .scenes import Placed, hide_part, paint_face, random_turn, room_crop

# A long lens, because the faces are pasted without perspective.
CAMERA = Camera(640, 480, 30_000, 30_000, 319.5, 239.5)
_SIZE = CAMERA.width, CAMERA.height


class Frame(NamedTuple):
    image: np.ndarray
    truth: Pose
    placed: Placed
    face: Face

    @property
    def head(self) -> np.ndarray:
        return np.array([*self.truth.rotation.T, self.truth.translation_mm + self.truth.rotation @ PIVOT_MM])


def face_frame(rng: np.random.Generator, data: Dataset, face: Face | None = None, hard: bool | None = None) -> Frame:
    """A face in a room. Hard frames, a third by default, have camera faults and may be turned, small or hidden."""
    face, hard = face or data.draw_face(rng), rng.random() < 1 / 3 if hard is None else hard
    px_per_mm = log_uniform(rng, 16 if hard else 22, 90) / EYE_DISTANCE_MM
    side = 2 * round(150 * px_per_mm)
    canvas = empty_room(rng, data).astype(np.float32)
    corner = rng.integers(0, np.subtract(_SIZE, side))
    window = np.s_[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    tile, roll_deg = canvas[window].copy(), rng.normal(0, 10) if rng.random() < 0.85 else rng.uniform(-45, 45)
    turn = random_turn(rng, face, data.mesh) if hard and rng.random() < 0.5 else None
    placed = paint_face(rng, data, face, tile, np.full(2, side / 2), px_per_mm, roll_deg, turn)
    if hard and rng.random() < 0.5:
        hide_part(rng, data, tile, placed)
    canvas[window] = tile
    placed = placed._replace(pivot_px=placed.pivot_px + corner)
    return Frame(degraded(rng, canvas) if hard else cv2.convertScaleAbs(canvas), _pose_of(placed), placed, face)


def empty_room(rng: np.random.Generator, data: Dataset) -> np.ndarray:
    if rng.random() < 0.5:
        return cv2.resize(data.draw_room(rng)[:, :: rng.choice((-1, 1))], _SIZE)
    return room_crop(rng, data, _SIZE, log_uniform(rng, 1.2, 3)).astype(np.uint8)


def _pose_of(placed: Placed) -> Pose:
    x, y = (placed.pivot_px - (CAMERA.cx, CAMERA.cy)) / CAMERA.fx
    rotation = rotation_from_rvec((-y, x, 0)) @ placed.rotation
    return Pose(rotation, np.array([x, y, 1]) * CAMERA.fx / placed.px_per_mm - rotation @ PIVOT_MM)
