"""New light on a portrait, shaded by its own mesh."""

import cv2
import numpy as np

from firstpose._geometry.view import PIVOT_MM
from firstpose.training.data.dataset import Mesh

from .degrading import log_uniform
from .painting import Placed
from .turning import rasterise

_STEP_PX = 2
_SHADOW_MAP_PX, _SHADOW_MM_PER_PX = 56, 4.0
_SHADOW_MARGIN_MM = 7.0  # less would let a coarse map shade a surface with itself


def relit(
    rng: np.random.Generator, image: np.ndarray, mesh: Mesh, points_mm: np.ndarray, placed: Placed, is_hard: bool
) -> np.ndarray:
    """A float32 image under one more lamp. A hard one casts shadows, and may be the only light in the room."""
    if is_hard:
        across_rad, up_rad = rng.uniform(-1.4, 1.4), rng.normal(0.15, 0.45)
        towards_lamp = np.array([np.sin(across_rad), -np.tan(np.clip(up_rad, -1, 1.1)), -np.cos(across_rad)])
        return lamp_lit(image, mesh, points_mm, placed, towards_lamp, log_uniform(rng, 0.03, 0.3), rng.uniform(0.1, 1))
    towards_lamp = rng.normal((0, -0.5, -0.7), (0.9, 0.6, 0.3))
    return lamp_lit(image, mesh, points_mm, placed, towards_lamp, rng.uniform(0.2, 1.2), 1.0)


def lamp_lit(
    image: np.ndarray,
    mesh: Mesh,
    points_mm: np.ndarray,
    placed: Placed,
    towards_lamp: np.ndarray,
    ambient: float,
    room_gain: float,
) -> np.ndarray:
    """`towards_lamp` is in the picture's axes, and `ambient` is the rest of the light, where the lamp's is 1."""
    lamp_from_head = placed.rotation.T @ towards_lamp / np.linalg.norm(towards_lamp)
    lit = np.maximum(mesh.normals @ lamp_from_head, 0) * _is_unshaded(mesh, points_mm, lamp_from_head)
    gains = (ambient + lit) / (ambient + 0.75)
    return image * (
        room_gain + painted(image.shape, mesh, placed.pixels_and_depths(points_mm), gains[:, None] - room_gain)
    )


def _is_unshaded(mesh: Mesh, points_mm: np.ndarray, towards_lamp: np.ndarray) -> np.ndarray:
    """Which vertices the lamp sees, by a map of depths from the lamp's side."""
    x, y, z = towards_lamp.tolist()
    level = (x * x + z * z) ** 0.5 + 1e-9
    axes = np.array([[z / level, 0, -x / level], [-x * y / level, level, -z * y / level], -towards_lamp])
    seen = (points_mm - PIVOT_MM) @ axes.T
    seen[:, :2] = (seen[:, :2] / _SHADOW_MM_PER_PX + _SHADOW_MAP_PX / 2).clip(0, _SHADOW_MAP_PX - 1)
    depths_mm = np.full((_SHADOW_MAP_PX, _SHADOW_MAP_PX, 1), np.inf, np.float32)
    rasterise(seen, mesh.triangles, seen[:, 2:].copy(), depths_mm)
    columns, rows = np.rint(seen[:, :2]).astype(int).T
    return seen[:, 2] < depths_mm[rows, columns, 0] + _SHADOW_MARGIN_MM


def painted(shape: tuple[int, ...], mesh: Mesh, pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The vertices' values at each pixel. They fade slowly beyond the mesh, whose rim would give away the pose."""
    coarse = np.zeros((shape[0] // _STEP_PX, shape[1] // _STEP_PX, values.shape[1] + 1), np.float32)
    rasterise((pixels + 0.5) / _STEP_PX - 0.5, mesh.triangles, np.column_stack([values, np.ones(len(values))]), coarse)
    window = (len(coarse) // 10 | 1,) * 2
    wide = cv2.blur(cv2.blur(coarse, window), window)
    filled = coarse[..., :-1] + (1 - coarse[..., -1:]) * wide[..., :-1] / (wide[..., -1:] + 0.05)
    return cv2.resize(cv2.GaussianBlur(filled, (3, 3), 0.7), shape[::-1])
