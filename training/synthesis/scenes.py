"""Synthetic pictures with known poses: a face, perhaps turned and partly hidden, faded into a room."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from firstpose._compiling.jit import kernel
from firstpose._geometry.lens_layout import FX, make_lens
from firstpose._geometry.view import PIVOT_MM
from firstpose._locating.proposer import NOMINAL_PX_PER_MM
from firstpose.training.data.dataset import Dataset, Face, Mesh
from firstpose.training.workers import collect

from .degrading import degraded, log_uniform, smooth_field
from .lighting import relit
from .turning import turned_map

SCENE_PX = 144
SCENE_ZOOM = 3  # a scene is this much sharper than the pyramid level that would find its face
SCENE_LENS = make_lens(1e6, 1e6, 0, 0)  # so long that it is orthographic, as the labels are
_FLIP = np.diag([-1.0, 1, 1])


class Placed(NamedTuple):
    """A head's pose in a picture. The rotation is relative to the line of sight."""

    rotation: np.ndarray
    pivot_px: np.ndarray
    px_per_mm: float
    is_mirrored: bool = False  # the picture, from the photo that it was painted from

    @property
    def head(self) -> np.ndarray:
        """As `SCENE_LENS` sees it."""
        return np.array([*self.rotation.T, np.append(self.pivot_px, SCENE_LENS[FX]) / self.px_per_mm])

    @property
    def roll_rad(self) -> float:
        """The tilt of the head's vertical axis in the picture."""
        return math.atan2(-self.rotation[0, 1], self.rotation[1, 1])

    def pixels(self, points_mm: np.ndarray) -> np.ndarray:
        return self.pixels_and_depths(points_mm)[:, :2]

    def pixels_and_depths(self, points_mm: np.ndarray) -> np.ndarray:
        return (points_mm - PIVOT_MM) @ self.rotation.T * self.px_per_mm + np.append(self.pivot_px, 0)


class Portraits(NamedTuple):
    """A stock of clean portraits, with the fields of `Placed` stacked."""

    images: np.ndarray
    rotations: np.ndarray
    pivots_px: np.ndarray
    px_per_mm: np.ndarray
    has_shape: np.ndarray  # labels without one are less exact
    shapes: np.ndarray

    def scene(
        self, rng: np.random.Generator, data: Dataset, index: int, may_relight: bool = False
    ) -> tuple[np.ndarray, Placed]:
        """Relighting is slow, and only the trees are fine enough to gain from it."""
        index %= len(self.images)
        placed = Placed(self.rotations[index], self.pivots_px[index], float(self.px_per_mm[index]))
        image = self.images[index]
        if may_relight and data.mesh.is_face and rng.random() < 0.4:
            pixels = placed.pixels_and_depths(data.mesh.points_mm(self.shapes[index]))
            image = relit(rng, image, data.mesh, pixels, placed.rotation)
        return face_scene(rng, data, image, placed)


def paint_portraits(data: Dataset, count: int, seed: tuple[int, ...]) -> Portraits:
    return Portraits(*collect("Painting portraits", seed, count, lambda rng, _: [_portrait(rng, data)]))


def _portrait(rng: np.random.Generator, data: Dataset) -> tuple:
    """A clean picture of a face. It is slow to make, so `face_scene` reuses each one many times."""
    face, is_turned = data.draw_face(rng), rng.random() < 0.5
    if is_turned and face.shape is None:
        face = data.draw_face(rng)
    px_per_mm = NOMINAL_PX_PER_MM * SCENE_ZOOM * math.exp(rng.uniform(-0.27, 0.27))
    roll_deg = rng.normal(0, 12) if rng.random() < 0.7 else rng.uniform(-52, 52)
    turn = random_turn(rng, face, data.mesh) if is_turned else None
    canvas = room_crop(rng, data, (SCENE_PX, SCENE_PX), log_uniform(rng, 0.5, 2))
    placed = paint_face(rng, data, face, canvas, SCENE_PX / 2 + rng.uniform(-12, 12, 2), px_per_mm, roll_deg, turn)
    shape = np.zeros(len(data.mesh.modes), np.float32) if face.shape is None else face.shape
    return cv2.convertScaleAbs(canvas), *placed[:3], face.shape is not None, shape


def face_scene(rng: np.random.Generator, data: Dataset, image: np.ndarray, placed: Placed) -> tuple[np.ndarray, Placed]:
    """A portrait with new lighting, occlusion and camera faults."""
    if rng.random() < 0.5 and data.mesh.is_face:
        image = cv2.flip(image, 1)
        mirrored_px = np.array([SCENE_PX - 1 - placed.pivot_px[0], placed.pivot_px[1]])
        placed = Placed(_FLIP @ placed.rotation @ _FLIP, mirrored_px, placed.px_per_mm, True)
    canvas = image.astype(np.float32)
    if rng.random() < 0.42:
        hide_part(rng, data, canvas, placed)
    image = degraded(rng, canvas)
    if rng.random() < 0.07:  # the frame ends here, and the engine extends its edge
        edge = np.rot90(image, int(rng.integers(4)))
        line = round(SCENE_PX / 2 + rng.uniform(45, 90) * placed.px_per_mm)
        edge[line:] = edge[line - 1]
    return image, placed


def empty_scene(rng: np.random.Generator, data: Dataset) -> np.ndarray:
    """A picture with no usable face at a scene's scale: a room, or skin, hair and clothes."""
    canvas = room_crop(rng, data, (SCENE_PX, SCENE_PX), log_uniform(rng, 0.45, 2))
    if rng.random() < 0.4:
        face, centre_px, kind = data.draw_face(rng), SCENE_PX / 2 + rng.uniform(-12, 12, 2), rng.random()
        px_per_mm, roll_deg = log_uniform(rng, 0.35, 0.65), rng.normal(0, 20)
        if face.shows_shoulders:
            px_per_mm, roll_deg = log_uniform(rng, 0.5, 1.5), roll_deg / 2
            centre_px += np.array([rng.uniform(-90, 90), -rng.uniform(60, 120)]) * px_per_mm - (0, SCENE_PX / 2)
        elif kind < (0.4 if data.mesh.is_face else 0.6):  # faded in as faces are, so that fading is no sign of one
            face = replace(
                face, image=room_crop(rng, data, face.image.shape[1::-1], log_uniform(rng, 1, 4)).astype(np.uint8)
            )
        elif kind < 0.6:
            roll_deg = rng.uniform(125, 235)
        else:
            px_per_mm, roll_deg = log_uniform(rng, 1.15, 2.5), rng.uniform(-180, 180)
            centre_px += rng.uniform(-65, 65, 2) * px_per_mm
        paint_face(rng, data, face, canvas, centre_px, px_per_mm, roll_deg, None)
    return degraded(rng, canvas)


def room_crop(rng: np.random.Generator, data: Dataset, size: tuple[int, int], zoom: float) -> np.ndarray:
    """A float32 piece of a room, perhaps mirrored, tilted or inverted to stand in for rooms that we lack."""
    room = data.draw_room(rng)
    angle = rng.normal(0, 0.1) if rng.random() < 0.6 else rng.uniform(-math.pi, math.pi)
    linear = _about_z(angle)[:2, :2] * [rng.choice((-1, 1)), 1] / zoom
    centre = rng.uniform(0.15, 0.85, 2) * room.shape[::-1]
    affine = np.column_stack([linear, centre - linear @ size / 2])
    crop = cv2.warpAffine(
        room, affine, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
    )
    return (255 - crop if rng.random() < 0.12 else crop).astype(np.float32)


def paint_face(
    rng: np.random.Generator,
    data: Dataset,
    face: Face,
    canvas: np.ndarray,
    pivot_px: np.ndarray,
    px_per_mm: float,
    roll_deg: float,
    turn: np.ndarray | None,
    nearness_per_mm: float | None = None,
) -> Placed:
    """Fade a face into a square float32 canvas, turned in depth by `turn` and then rolled.

    A turned face also gets perspective: from a camera at a random inverse distance, unless one is given.
    """
    rotation, size = _about_z(math.radians(roll_deg)), len(canvas)
    if turn is None:
        to_photo = rotation[:2, :2].T @ np.column_stack([np.eye(2), -pivot_px]) / px_per_mm
        places_mm = cv2.transform(_pixel_grid(size), to_photo)
    else:
        rotation = rotation @ turn
        nearness_per_mm = rng.uniform(-1 / 2500, 1 / 700) if nearness_per_mm is None else nearness_per_mm
        places_mm = turned_map(face, data.mesh, rotation, nearness_per_mm, px_per_mm, pivot_px, size)
    xs_px, ys_px = (places_mm[..., axis] * face.px_per_mm + float(face.pivot_px[axis]) for axis in range(2))
    photo = cv2.remap(face.image, xs_px, ys_px, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # The photo's own border is square to the face, so a random rounded one must hide it or it would give away the roll.
    half_px = np.array(face.image.shape[::-1]) / 2
    outline = np.array(
        [*(half_px + rng.normal(0, 3, 2)), *(half_px * rng.uniform(0.95, 1.15, 2)), rng.uniform(-0.4, 0.4)]
    )
    outside_px = _outside_px(xs_px, ys_px, outline, rng.uniform(0.1, 0.9))
    if rng.random() < 0.5:  # a stand-in for hair and clothes
        surround = smooth_field(rng, canvas.shape, 6) * rng.uniform(0, 35) + rng.uniform(10, 170)
        reach_px = smooth_field(rng, canvas.shape, 4) * 22 + rng.uniform(0, 45)
        canvas += (np.maximum(surround, 0) - canvas) * ((reach_px - outside_px) * 0.4).clip(0, 1)
    canvas += (photo * np.float32(rng.uniform(0.8, 1.1)) - canvas) * (0.6 - outside_px / rng.uniform(3, 16)).clip(0, 1)
    return Placed(rotation @ face.rotation, pivot_px, px_per_mm)


def hide_part(rng: np.random.Generator, data: Dataset, canvas: np.ndarray, placed: Placed) -> None:
    """Cover part of the face with sunglasses, a mask, or something in front of it."""
    kind, mask = rng.random(), np.zeros(canvas.shape, np.uint8)
    cover = smooth_field(rng, canvas.shape, 12) * rng.uniform(2, 25) + rng.uniform(30, 220)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 16))
    if kind < 0.1 and data.mesh.is_face:
        lens = circle.real * rng.uniform(22, 29), circle.imag * rng.uniform(14, 23) + 3
        sides = [np.column_stack([lens[0] + x, lens[1], np.abs(lens[0] + x) * 0.2 - 22]) for x in (-33, 33)]
        outlines, cover = [placed.pixels(side) for side in sides], cover * 0.2
    elif kind < 0.15 and data.mesh.is_face:
        outlines = [placed.pixels(data.mesh.mean_mm[data.mesh.mean_mm[:, 1] > rng.uniform(20, 45)])]
    else:
        if rng.random() < 0.6:
            cover = room_crop(rng, data, canvas.shape[1::-1], log_uniform(rng, 0.7, 3))
        shape = circle if rng.random() < 0.5 else np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j])
        shape = shape.real * rng.uniform(15, 45) + 1j * shape.imag * rng.uniform(22, 48)
        shape = shape * np.exp(1j * rng.normal(0, 0.6)) + complex(*rng.uniform(-62, 62, 2))
        outlines = [np.column_stack([shape.real, shape.imag]) * placed.px_per_mm + placed.pivot_px]
    for outline in outlines:
        cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(outline).astype(np.int32)), 255)
    np.copyto(canvas, np.maximum(cover, 0), where=mask > 0)


def random_turn(rng: np.random.Generator, face: Face, mesh: Mesh) -> np.ndarray:
    """Mostly away from the camera, since a photo cannot show what turning back would reveal."""
    if not mesh.is_face:
        return cv2.Rodrigues(np.radians([*rng.uniform(-10, 10, 2), 0]))[0]
    most_down_deg = np.interp(face.pitch_deg, (-55, -20, 5, 30), (0, 30, 30, 10))
    most_up_deg = np.interp(face.pitch_deg, (-28, -8, 18, 62), (10, 48, 46, 0))
    fit = 0.4 if face.shape is None else 1.0  # the mean shape drapes a photo poorly
    pitch_deg = fit * rng.uniform(-most_down_deg, most_up_deg)
    yaw_deg = fit * math.copysign(1, face.yaw_deg) * rng.uniform(-8, np.interp(abs(face.yaw_deg), (35, 80), (32, 0)))
    level_axis = np.cross(face.rotation[:, 1], (0, 0, 1))
    rvec_deg = -pitch_deg * level_axis / np.linalg.norm(level_axis)
    return cv2.Rodrigues(np.radians(rvec_deg))[0] @ cv2.Rodrigues(face.rotation[:, 1] * math.radians(yaw_deg))[0]


def _about_z(angle_rad: float) -> np.ndarray:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


@cache
def _pixel_grid(size: int) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(size), np.arange(size))).astype(np.float32)


@kernel
def _outside_px(xs_px: np.ndarray, ys_px: np.ndarray, outline: np.ndarray, roundness: float) -> np.ndarray:
    """How far each point lies outside a rounded rectangle, given as its centre, half sides and tilt."""
    centre_x, centre_y, reach_x, reach_y, tilt = outline
    cos, sin, corner = math.cos(tilt), math.sin(tilt), roundness * min(reach_x, reach_y)
    outside = np.empty(xs_px.shape, np.float32)
    for y in range(xs_px.shape[0]):
        for x in range(xs_px.shape[1]):
            dx, dy = xs_px[y, x] - centre_x, ys_px[y, x] - centre_y
            u, v = abs(cos * dx + sin * dy) - reach_x + corner, abs(cos * dy - sin * dx) - reach_y + corner
            outside[y, x] = math.sqrt(max(u, 0.0) ** 2 + max(v, 0.0) ** 2) + min(max(u, v), 0.0) - corner
    return outside
