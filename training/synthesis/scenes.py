"""Small synthetic pictures with known poses: a face in a room, under some light, perhaps partly hidden."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from firstpose._locating.proposer import NOMINAL_PX_PER_MM
from firstpose.training.data.dataset import Dataset, Face
from firstpose.training.workers import Record, collect

from .covers import Covering
from .degrading import defocused, degraded, log_uniform, streaked
from .lighting import relit
from .painting import Placed, paint_face, paint_person, picture_crop, random_turn, room_crop
from .wear import Garment, draw_outfit, hood

SCENE_PX = 144
SCENE_ZOOM = 3  # a scene is this much sharper than the pyramid level that would find its face
CENTRED = Placed(np.eye(3), np.full(2, (SCENE_PX - 1) / 2), NOMINAL_PX_PER_MM * SCENE_ZOOM)
_SIZE = SCENE_PX, SCENE_PX
_FLIP = np.diag([-1.0, 1, 1])
_RELIT_SHARE, _HOOD_SHARE, _MASK_SHARE = 0.28, 0.06, 0.16
_DRESSED_NON_FACE_SHARE = 0.3  # were it all of them, a mask under a head of hair would be no sign of a face
# A scene has one of these, or sometimes two. With more, too many faces would be beyond recognition.
_HARDSHIPS = {"none": 0.3, "cover": 0.37, "hard light": 0.1, "motion": 0.06, "defocus": 0.09, "frame's edge": 0.08}
_HARDSHIP_TOTALS = np.cumsum(list(_HARDSHIPS.values()))[:-1]  # drawing by hand is ten times as fast as `choice`
_SECOND_HARDSHIP_SHARE = 0.2
_SHAPELESS_WEIGHT = 0.6  # where the two labelling models disagreed there is no shape, and the pose is less exact


class Scene(NamedTuple):
    image: np.ndarray
    placed: Placed
    hidden: np.ndarray  # 255 where something covers the face, or the frame has ended
    pose_weight: float  # how much its label counts: 0 for a face without a pose


class Portraits(NamedTuple):
    """A stock of clean portraits, with the fields of `Placed` stacked. They are slow to make, so each is reused."""

    images: np.ndarray
    rotations: np.ndarray
    pivots_px: np.ndarray
    px_per_mm: np.ndarray
    pose_weights: np.ndarray
    has_shape: np.ndarray
    shapes: np.ndarray

    def scene(self, rng: np.random.Generator, data: Dataset, index: int) -> Scene:
        """A portrait with new light, covers and camera faults."""
        index %= len(self.images)
        placed = Placed(self.rotations[index], self.pivots_px[index], float(self.px_per_mm[index]))
        canvas, pose_weight = self.images[index].astype(np.float32), float(self.pose_weights[index])
        outfit, hardships = _draw_conditions(rng, data) if pose_weight else ([], [])  # the unposed bring their own
        is_hard = "hard light" in hardships
        if data.mesh.is_face and pose_weight and (is_hard or rng.random() < _RELIT_SHARE):
            canvas = relit(rng, canvas, data.mesh, data.mesh.points_mm(self.shapes[index]), placed, is_hard)
        if data.mesh.is_face and rng.random() < 0.5:
            canvas = cv2.flip(canvas, 1)
            mirrored_px = np.array([SCENE_PX - 1 - placed.pivot_px[0], placed.pivot_px[1]])
            placed = Placed(_FLIP @ placed.rotation @ _FLIP, mirrored_px, placed.px_per_mm, is_mirrored=True)
        image, hidden = _as_filmed(rng, data, canvas, placed, outfit, hardships)
        return Scene(image, placed, hidden, pose_weight)


def paint_portraits(data: Dataset, count: int, seed: tuple[int, ...]) -> Portraits:
    return Portraits(*collect("Painting portraits", seed, count, lambda rng, _: [_portrait(rng, data)]))


def _portrait(rng: np.random.Generator, data: Dataset) -> Record:
    face, is_turned = data.draw_face(rng), rng.random() < 0.5
    if is_turned and face.shape is None:
        face = data.draw_face(rng)
    px_per_mm = CENTRED.px_per_mm * math.exp(rng.uniform(-0.27, 0.27))
    roll_deg = rng.normal(0, 12) if rng.random() < 0.7 or not face.is_posed else rng.uniform(-52, 52)
    turn = random_turn(rng, face, data.mesh) if is_turned and face.is_posed and not face.is_rendered else None
    canvas = room_crop(rng, data, _SIZE, log_uniform(rng, 0.5, 2))
    placed = paint_person(rng, data, face, canvas, SCENE_PX / 2 + rng.uniform(-12, 12, 2), px_per_mm, roll_deg, turn)
    has_shape = face.shape is not None
    shape = face.shape if has_shape else np.zeros(len(data.mesh.modes), np.float32)
    return cv2.convertScaleAbs(canvas), *placed[:3], _pose_weight(face, data), has_shape, shape


def _pose_weight(face: Face, data: Dataset) -> float:
    if not face.is_posed:
        return 0.0
    lacks_shape = face.shape is None and len(data.mesh.modes) > 0
    return _SHAPELESS_WEIGHT if lacks_shape and not face.is_rendered else 1.0


def _draw_conditions(rng: np.random.Generator, data: Dataset) -> tuple[list[Garment], list[str]]:
    """What is worn, and what else makes the face hard to see."""
    hardships, luck = _draw_hardships(rng), rng.random()
    if not data.mesh.is_face:
        return [], hardships
    if luck < _HOOD_SHARE:
        return [hood], ["hard light"] if rng.random() < 0.7 else []
    has_mask = luck > 1 - _MASK_SHARE
    if has_mask and rng.random() < 0.75:  # behind a second cover, little would be left
        hardships = [rng.choice(("none", "defocus")) if hardship == "cover" else hardship for hardship in hardships]
    return draw_outfit(rng, has_mask), hardships


def _draw_hardships(rng: np.random.Generator) -> list[str]:
    count = 2 if rng.random() < _SECOND_HARDSHIP_SHARE else 1
    return [list(_HARDSHIPS)[index] for index in _HARDSHIP_TOTALS.searchsorted(rng.random(count), side="right")]


def _as_filmed(
    rng: np.random.Generator,
    data: Dataset,
    canvas: np.ndarray,
    placed: Placed,
    outfit: list[Garment],
    hardships: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """The image, and what is hidden in it."""
    covering = Covering(rng, data, canvas, placed)
    for garment in outfit:
        garment(covering)
    for _ in range(hardships.count("cover")):
        covering.at_random()
    if "defocus" in hardships:
        canvas = defocused(canvas, rng.uniform(2.5, 6.5) * placed.px_per_mm)
    if "motion" in hardships:
        canvas = streaked(rng, canvas, rng.uniform(15, 40) * placed.px_per_mm)
    image = degraded(rng, canvas)
    if "frame's edge" in hardships:
        _end_frame(rng, image, covering.hidden, placed)
    return image, covering.hidden


def _end_frame(rng: np.random.Generator, image: np.ndarray, hidden: np.ndarray, placed: Placed) -> None:
    """The frame ends near the face, and the engine extends its edge outwards."""
    axis, direction = int(rng.integers(2)), 1 if rng.random() < 0.5 else -1
    edge_px = round(placed.pivot_px[axis] + direction * rng.uniform(20, 80) * placed.px_per_mm)
    beyond = slice(edge_px, None) if direction > 0 else slice(0, edge_px)
    lines, hidden_lines = (image, hidden) if axis else (image.T, hidden.T)
    lines[beyond] = lines[edge_px]
    hidden_lines[beyond] = 255


def empty_scene(rng: np.random.Generator, data: Dataset) -> np.ndarray:
    """A picture with no usable face at a scene's scale: a room, an animal, or skin, hair and clothes.

    It gets the hardships that faces get, so that those are no sign of a face.
    """
    canvas = picture_crop(rng, data.draw_faceless(rng), _SIZE, log_uniform(rng, 0.4, 1.8))
    if rng.random() < 0.4:
        _paint_non_face(rng, data, canvas)
    outfit, hardships = _draw_conditions(rng, data)
    return _as_filmed(rng, data, canvas, CENTRED, outfit if rng.random() < _DRESSED_NON_FACE_SHARE else [], hardships)[
        0
    ]


def _paint_non_face(rng: np.random.Generator, data: Dataset, canvas: np.ndarray) -> None:
    face, kind = data.draw_face(rng), rng.random()
    pivot_px = SCENE_PX / 2 + rng.uniform(-12, 12, 2)
    px_per_mm, roll_deg = log_uniform(rng, 0.35, 0.65), rng.normal(0, 20)
    if face.shows_shoulders and kind < 0.4:  # a neck and clothes
        px_per_mm, roll_deg = log_uniform(rng, 0.5, 1.5), roll_deg / 2
        pivot_px += np.array([rng.uniform(-90, 90), -rng.uniform(60, 120)]) * px_per_mm - (0, SCENE_PX / 2)
    elif kind < (0.35 if data.mesh.is_face else 0.7):  # faded in as faces are, so that fading is no sign of one
        size = face.image.shape[1], face.image.shape[0]
        picture = picture_crop(rng, data.draw_faceless(rng), size, log_uniform(rng, 0.7, 4))
        face = replace(face, image=picture.astype(np.uint8))
    elif kind < 0.7:  # sideways or upside down
        roll_deg = rng.uniform(95, 265) if rng.random() < 0.5 else rng.normal(180, 15)
    else:  # a part of a face, such as an eye or an ear
        px_per_mm, roll_deg = log_uniform(rng, 1.15, 2.5), rng.uniform(-180, 180)
        pivot_px += rng.uniform(-65, 65, 2) * px_per_mm
    paint_face(rng, data, face, canvas, pivot_px, px_per_mm, roll_deg, None)
