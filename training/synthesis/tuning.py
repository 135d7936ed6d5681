"""The tuning set: whole frames of people, avatars and photos that training never sees."""

from typing import NamedTuple

import cv2
import numpy as np

from firstpose import Camera, Pose
from firstpose._geometry.rotations import rotation_from_rvec
from firstpose._geometry.view import PIVOT_MM
from firstpose._locating.proposer import EYE_DISTANCE_MM
from firstpose.training.data.dataset import Dataset, Face

from .covers import Covering
from .degrading import defocused, degraded, log_uniform, streaked
from .lighting import relit
from .painting import Placed, paint_person, picture_crop, random_turn
from .wear import draw_outfit, hair, hat, sunglasses

# A long lens, because the faces are pasted without perspective.
CAMERA = Camera(640, 480, 30_000, 30_000, 319.5, 239.5)
_SIZE = CAMERA.width, CAMERA.height
# The slices of the set, and their shares. All but plain frames have camera faults.
CONDITIONS = {
    "plain": 0.3,
    "small or turned": 0.15,
    "book": 0.1,
    "patch": 0.06,
    "hand": 0.05,
    "mask": 0.1,
    "hat, hair or sunglasses": 0.04,
    "hard light": 0.06,
    "motion blur": 0.05,
    "out of focus": 0.04,
    "frame's edge": 0.05,
}


class Frame(NamedTuple):
    image: np.ndarray
    truth: Pose
    placed: Placed
    face: Face

    @property
    def head(self) -> np.ndarray:
        return np.array([*self.truth.rotation.T, self.truth.translation_mm + self.truth.rotation @ PIVOT_MM])


def face_frame(rng: np.random.Generator, data: Dataset, face: Face | None = None, condition: str = "") -> Frame:
    """A face in a room, under one of `CONDITIONS`. Both are drawn unless they are given."""
    condition = condition or str(rng.choice(list(CONDITIONS), p=list(CONDITIONS.values())))
    while face is None:
        drawn = data.draw_face(rng)
        face = drawn if drawn.is_posed else None
    tile_px_per_mm = log_uniform(rng, 16 if condition == "small or turned" else 22, 90) / EYE_DISTANCE_MM
    side_px = 2 * round(150 * tile_px_per_mm)
    canvas = _whole_frame(rng, data.draw_room(rng)).astype(np.float32)
    corner_px = rng.integers(0, np.subtract(_SIZE, side_px))
    window = np.s_[corner_px[1] : corner_px[1] + side_px, corner_px[0] : corner_px[0] + side_px]
    canvas[window], placed = _face_tile(rng, data, face, canvas[window].copy(), tile_px_per_mm, condition)
    placed = placed._replace(pivot_px=placed.pivot_px + corner_px)
    if condition == "frame's edge":
        canvas, placed = _moved_to_edge(rng, canvas, placed)
    image = cv2.convertScaleAbs(canvas) if condition == "plain" else degraded(rng, canvas)
    return Frame(image, _pose_of(placed), placed, face)


def empty_frame(rng: np.random.Generator, data: Dataset) -> np.ndarray:
    """A room or a lookalike. One in twelve has an upside-down face, which must get no upright pose."""
    if data.mesh.is_face and rng.random() < 1 / 12:
        return face_frame(rng, data, condition="plain").image[::-1, ::-1].copy()
    return _whole_frame(rng, data.draw_faceless(rng))


def _whole_frame(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    if rng.random() < 0.5:
        return cv2.resize(picture[:, :: rng.choice((-1, 1))], _SIZE)
    zoom = CAMERA.width / max(picture.shape) * log_uniform(rng, 0.9, 2.2)
    return picture_crop(rng, picture, _SIZE, zoom).astype(np.uint8)


def _face_tile(
    rng: np.random.Generator, data: Dataset, face: Face, tile: np.ndarray, px_per_mm: float, condition: str
) -> tuple[np.ndarray, Placed]:
    roll_deg = rng.normal(0, 10) if rng.random() < 0.85 else rng.uniform(-45, 45)
    is_turned = condition == "small or turned" and not face.is_rendered and rng.random() < 0.7
    turn = random_turn(rng, face, data.mesh) if is_turned else None
    placed = paint_person(rng, data, face, tile, np.full(2, len(tile) / 2), px_per_mm, roll_deg, turn)
    covering = Covering(rng, data, tile, placed)
    covers = {"patch": covering.patch, "hand": covering.hand}
    if data.mesh.is_face:
        covers["book"] = covering.book
    if condition in covers:
        covers[condition]()
    elif condition == "mask" and data.mesh.is_face:
        for garment in draw_outfit(rng, has_mask=True):
            garment(covering)
    elif condition == "hat, hair or sunglasses" and data.mesh.is_face:
        (hat, hair, sunglasses)[rng.integers(3)](covering)
    elif condition == "out of focus":
        tile = defocused(tile, rng.uniform(2.5, 6) * px_per_mm)
    elif condition == "hard light" and data.mesh.is_face:
        tile = relit(rng, tile, data.mesh, data.mesh.points_mm(face.shape), placed, is_hard=True)
    elif condition == "motion blur":
        tile = streaked(rng, tile, rng.uniform(15, 35) * px_per_mm)
    return tile, placed


def _moved_to_edge(rng: np.random.Generator, canvas: np.ndarray, placed: Placed) -> tuple[np.ndarray, Placed]:
    """Up to a third of the face leaves the frame."""
    axis, inside_px = int(rng.integers(2)), rng.uniform(28, 60) * placed.px_per_mm
    wanted_px = inside_px if rng.random() < 0.5 else _SIZE[axis] - 1 - inside_px
    shift_px = np.zeros(2)
    shift_px[axis] = round(wanted_px - placed.pivot_px[axis])
    moved = cv2.warpAffine(canvas, np.column_stack([np.eye(2), shift_px]), _SIZE, borderMode=cv2.BORDER_REPLICATE)
    return moved, placed._replace(pivot_px=placed.pivot_px + shift_px)


def _pose_of(placed: Placed) -> Pose:
    x, y = (placed.pivot_px - (CAMERA.cx, CAMERA.cy)) / CAMERA.fx
    rotation = rotation_from_rvec((-y, x, 0)) @ placed.rotation
    return Pose(rotation, np.array([x, y, 1]) * CAMERA.fx / placed.px_per_mm - rotation @ PIVOT_MM)
