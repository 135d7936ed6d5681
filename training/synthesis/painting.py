"""Painting a labelled face, perhaps turned in depth, into a piece of a room."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from firstpose._compiling.jit import kernel
from firstpose._geometry.lens_layout import FX, make_lens
from firstpose._geometry.view import AXES, PIVOT, PIVOT_MM
from firstpose.training.data.dataset import Dataset, Face, Mesh

from .degrading import smooth_field
from .turning import turned_map

SCENE_LENS = make_lens(1e6, 1e6, 0, 0)  # so long that it is orthographic, as the labels are
_BORROWED_BODY_SHARE = 0.55
_LEAST_BODIES = 200  # fewer would not show every view


class Placed(NamedTuple):
    """A head's pose in a picture. The rotation is relative to the line of sight."""

    rotation: np.ndarray
    pivot_px: np.ndarray
    px_per_mm: float
    is_mirrored: bool = False  # the picture, from the photo that it was painted from

    @property
    def head(self) -> np.ndarray:
        """As `SCENE_LENS` sees it."""
        head = np.empty((4, 3))
        head[AXES] = self.rotation.T
        head[PIVOT] = *self.pivot_px, SCENE_LENS[FX]
        head[PIVOT] /= self.px_per_mm
        return head

    @property
    def roll_rad(self) -> float:
        """The roll of the head's vertical axis in the picture."""
        return math.atan2(-self.rotation[0, 1], self.rotation[1, 1])

    def pixels(self, points_mm: np.ndarray) -> np.ndarray:
        return self.pixels_and_depths(points_mm)[:, :2]

    def pixels_and_depths(self, points_mm: np.ndarray) -> np.ndarray:
        return (points_mm - PIVOT_MM) @ self.rotation.T * self.px_per_mm + np.append(self.pivot_px, 0)


def room_crop(rng: np.random.Generator, data: Dataset, size: tuple[int, int], zoom: float) -> np.ndarray:
    return picture_crop(rng, data.draw_room(rng), size, zoom)


def picture_crop(rng: np.random.Generator, picture: np.ndarray, size: tuple[int, int], zoom: float) -> np.ndarray:
    """A float32 piece of a picture, perhaps mirrored, rolled or inverted to stand in for pictures that we lack."""
    angle_rad = rng.normal(0, 0.15) if rng.random() < 0.7 else rng.uniform(-math.pi, math.pi)
    linear = _about_z(angle_rad)[:2, :2] * [1 if rng.random() < 0.5 else -1, 1] / zoom
    centre_px = rng.uniform(0.15, 0.85, 2) * picture.shape[::-1]
    affine = np.column_stack([linear, centre_px - linear @ size / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(picture, affine, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
    return (255 - crop if rng.random() < 0.08 else crop).astype(np.float32)


def paint_person(
    rng: np.random.Generator,
    data: Dataset,
    face: Face,
    canvas: np.ndarray,
    pivot_px: np.ndarray,
    px_per_mm: float,
    roll_deg: float,
    turn: np.ndarray | None,
) -> Placed:
    """As `paint_face`. A tight crop often gets the hair, neck and shoulders of someone who is seen from that side."""
    lacks_body = not face.shows_shoulders and len(data.bodies) >= _LEAST_BODIES
    if lacks_body and rng.random() < _BORROWED_BODY_SHARE:
        rotation = _about_z(math.radians(roll_deg)) @ (face.rotation if turn is None else turn @ face.rotation)
        body = data.draw_body(rng, rotation)
        between = rotation @ body.rotation.T
        body_roll_deg = math.degrees(math.atan2(between[1, 0] - between[0, 1], between[0, 0] + between[1, 1]))
        gain = np.clip((face.skin_tone + 5) / (body.skin_tone + 5), 0.4, 1.8)
        paint_face(
            rng,
            data,
            replace(body, image=body.image * np.float32(gain)),
            canvas,
            pivot_px,
            px_per_mm,
            body_roll_deg,
            None,
        )
        return paint_face(rng, data, face, canvas, pivot_px, px_per_mm, roll_deg, turn, surround_share=0)
    return paint_face(rng, data, face, canvas, pivot_px, px_per_mm, roll_deg, turn)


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
    surround_share: float = 0.5,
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
    if rng.random() < surround_share:  # a stand-in for hair and clothes
        surround = smooth_field(rng, canvas.shape, 6) * rng.uniform(0, 35) + rng.uniform(10, 170)
        reach_px = smooth_field(rng, canvas.shape, 4) * 22 + rng.uniform(0, 45)
        canvas += (np.maximum(surround, 0) - canvas) * ((reach_px - outside_px) * 0.4).clip(0, 1)
    canvas += (photo * np.float32(rng.uniform(0.8, 1.1)) - canvas) * (0.6 - outside_px / rng.uniform(3, 16)).clip(0, 1)
    return Placed(rotation @ face.rotation, pivot_px, px_per_mm)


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
