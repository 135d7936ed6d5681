"""New views of a photo: it is draped over a relief of its own head, which then turns by an exactly known rotation."""

import math
from functools import cache

import cv2
import numpy as np
from scipy.spatial import ConvexHull

from firstpose._compiling.jit import kernel
from firstpose._geometry.view import PIVOT_MM
from firstpose.training.data.dataset import Face, Mesh

_GRID_SIZE, _GRID_MM = 41, 6.0
_SKULL_CENTRE_MM, _SKULL_RADII_MM = (0.0, -12.0, 85.0), (72.0, 88.0, 86.0)
_NECK_MM = np.subtract((0.0, 40.0, 55.0), PIVOT_MM)  # its depth is that of everything round the head
_MAP_STEP_PX = 2


def turned_map(
    face: Face, mesh: Mesh, turn: np.ndarray, nearness_per_mm: float, px_per_mm: float, pivot_px: np.ndarray, size: int
) -> np.ndarray:
    """For each pixel of a square view of the turned head, its place in the photo, in mm from the pivot.

    `nearness_per_mm` is the change in the camera's inverse distance, which adds or removes perspective.
    """
    places_mm, triangles = _grid()
    points = np.column_stack([places_mm, _relief_mm(face, mesh).ravel()]) @ turn.T
    zoom = px_per_mm / (1 + nearness_per_mm * points[:, 2:].clip(-150, 150))
    points[:, :2] = (points[:, :2] * zoom + pivot_px + 0.5) / _MAP_STEP_PX - 0.5
    coarse = np.full((size // _MAP_STEP_PX, size // _MAP_STEP_PX, 2), 1e3, np.float32)
    rasterise(points, triangles, places_mm, coarse)
    return cv2.resize(coarse, (size, size))


def _relief_mm(face: Face, mesh: Mesh) -> np.ndarray:
    relief = np.full((_GRID_SIZE, _GRID_SIZE, 1), face.rotation[2] @ _NECK_MM * mesh.is_face, np.float32)
    for points_mm, triangles in [_skull()] * mesh.is_face + [(mesh.points_mm(face.shape) - PIVOT_MM, mesh.triangles)]:
        posed = points_mm @ face.rotation.T
        posed[:, :2] = posed[:, :2] / _GRID_MM + _GRID_SIZE // 2
        rasterise(posed, triangles, posed[:, 2:].copy(), relief)
    return cv2.GaussianBlur(relief, (3, 3), 0.6)


@cache
def _grid() -> tuple[np.ndarray, np.ndarray]:
    ticks_mm = (np.arange(_GRID_SIZE) - _GRID_SIZE // 2) * _GRID_MM
    ticks_mm[[0, -1]] *= 5  # the rim reaches past any canvas
    return np.dstack(np.meshgrid(ticks_mm, ticks_mm)).reshape(-1, 2), grid_triangles(_GRID_SIZE)


def grid_triangles(size: int) -> np.ndarray:
    """Of a square grid whose points are numbered row by row."""
    corner = np.arange(size**2).reshape(size, -1)[:-1, :-1].reshape(-1, 1)
    return (corner[:, None] + np.array([[0, 1, size], [1, size + 1, size]])).reshape(-1, 3)


@cache
def _skull() -> tuple[np.ndarray, np.ndarray]:
    heights, turns = np.linspace(-0.99, 0.99, 80), np.arange(80) * math.pi * (3 - math.sqrt(5))
    rings = np.sqrt(1 - heights**2)
    sphere = np.column_stack([rings * np.cos(turns), heights, rings * np.sin(turns)])
    return sphere * _SKULL_RADII_MM + _SKULL_CENTRE_MM - PIVOT_MM, ConvexHull(sphere).simplices.astype(np.int64)


@kernel
def rasterise(points: np.ndarray, triangles: np.ndarray, values: np.ndarray, canvas: np.ndarray) -> None:
    """Paint each pixel with the values, interpolated between vertices, of the nearest triangle over it."""
    height, width, n_values = canvas.shape
    nearest = np.full((height, width), np.inf)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay, bx, by, cx, cy = points[a, 0], points[a, 1], points[b, 0], points[b, 1], points[c, 0], points[c, 1]
        inverse_area = 1 / ((bx - ax) * (cy - ay) - (cx - ax) * (by - ay))
        for y in range(max(0, math.ceil(min(ay, by, cy))), min(height - 1, math.floor(max(ay, by, cy))) + 1):
            for x in range(max(0, math.ceil(min(ax, bx, cx))), min(width - 1, math.floor(max(ax, bx, cx))) + 1):
                of_b = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) * inverse_area
                of_c = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) * inverse_area
                of_a = 1 - of_b - of_c
                depth = of_a * points[a, 2] + of_b * points[b, 2] + of_c * points[c, 2]
                if of_a >= -1e-9 and of_b >= -1e-9 and of_c >= -1e-9 and depth < nearest[y, x]:
                    nearest[y, x] = depth
                    for k in range(n_values):
                        canvas[y, x, k] = of_a * values[a, k] + of_b * values[b, k] + of_c * values[c, k]
