"""A face as it once looked, and as it would look from a view nearby."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from firstpose._cascade.descent import REGION_MM_PER_PX
from firstpose._compiling.jit import kernel
from firstpose._compiling.vectors import dot, row
from firstpose._geometry.lens_layout import make_lens
from firstpose._geometry.view import View, view_of
from firstpose._model.model import Model
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import GREY_SCALE, Region

from .matching import Points, view_from_head

_N_POINTS = 80  # 130 followed covered faces no better
_IMAGE_PX = 96
_RELIEF_CELLS = 48
_RELIEF_BLUR_CELLS = 1.0
_N_SKULL_POINTS = 4000  # two or more for each cell of the relief
_SKULL_CENTRE_MM, _SKULL_RADII_MM = (0.0, -40.0, 73.0), (72.0, 88.0, 86.0)  # an adult's, from the pivot
_SURROUND_MM = 50.0  # the depth of hair, ears and neck behind the pivot
_FAR_MM = 1e4  # from here a view has no perspective
_SPAN_MM = _IMAGE_PX * REGION_MM_PER_PX
_MIDDLE_PX = (_IMAGE_PX - 1) / 2
_TICKS_PX = np.arange(_IMAGE_PX, dtype=np.float32) - _MIDDLE_PX
_FAR_LENS = make_lens(_FAR_MM / REGION_MM_PER_PX, _FAR_MM / REGION_MM_PER_PX, _MIDDLE_PX, _MIDDLE_PX)


class Surface(NamedTuple):
    """The mean head, from its pivot."""

    cloud_mm: np.ndarray  # (points, 3): the face and the skull, densely enough to fill a depth map
    points: Points  # evenly spread over the face


class Snapshot(NamedTuple):
    """The pixels round a head, and the view that they show."""

    region: Region
    view: View


@lru_cache(4)
def surface_of(model: Model) -> Surface:
    mesh_mm = model.body.mesh_mm - model.body.pivot_mm
    chosen = [int(mesh_mm[:, 2].argmin())]
    gaps_mm = np.full(len(mesh_mm), np.inf)
    while len(chosen) < _N_POINTS:  # each is the farthest from all before it
        gaps_mm = np.minimum(gaps_mm, np.linalg.norm(mesh_mm - mesh_mm[chosen[-1]], axis=1))
        chosen.append(int(gaps_mm.argmax()))

    lattice = np.array([(a, b, 3 - a - b) for a in range(4) for b in range(4 - a) if max(a, b, 3 - a - b) < 3]) / 3
    on_triangles_mm = (lattice @ mesh_mm[model.body.triangles]).reshape(-1, 3)
    cloud_mm = np.unique(np.vstack([mesh_mm, on_triangles_mm, _skull_mm()]).round(), axis=0)
    return Surface(np.ascontiguousarray(cloud_mm), Points.at(mesh_mm[chosen]))


def _skull_mm() -> np.ndarray:
    """A Fibonacci lattice on an ellipsoid."""
    heights = np.linspace(-1, 1, _N_SKULL_POINTS)
    turns = np.arange(_N_SKULL_POINTS) * math.pi * (3 - math.sqrt(5))
    rings = np.sqrt(1 - heights**2)
    return np.column_stack([rings * np.cos(turns), heights, rings * np.sin(turns)]) * _SKULL_RADII_MM + _SKULL_CENTRE_MM


def view_gap_deg(view: View, other: View) -> float:
    return math.degrees(math.hypot(view.yaw_rad - other.yaw_rad, view.pitch_rad - other.pitch_rad))


def turned_snapshot(snapshot: Snapshot, view: View, surface: Surface) -> Snapshot:
    """The snapshot draped over the mean face, and seen with another view's yaw and pitch."""
    rotation = view_from_head(view)
    old_from_new = (view_from_head(snapshot.view) @ rotation.T).astype(np.float32)
    relief_mm = cv2.GaussianBlur(depth_map_mm(surface.cloud_mm, rotation), (7, 7), _RELIEF_BLUR_CELLS)
    depth_px = cv2.resize(relief_mm / np.float32(REGION_MM_PER_PX), (_IMAGE_PX, _IMAGE_PX))
    source_x, source_y = (
        from_x * _TICKS_PX + from_y * _TICKS_PX[:, None] + from_z * depth_px + _MIDDLE_PX
        for from_x, from_y, from_z in old_from_new[:2]
    )
    upright = sample_patch(snapshot.region, snapshot.view, _IMAGE_PX, _SPAN_MM)
    turned = cv2.remap(upright, source_x, source_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    pixels = np.zeros((_IMAGE_PX + 1, _IMAGE_PX + 1), np.int16)  # a region has a spare row and column
    pixels[:-1, :-1] = turned * GREY_SCALE
    far_head = np.vstack([rotation.T, (0, 0, _FAR_MM)]).copy("C")
    return Snapshot(Region(pixels, _FAR_LENS), view_of(far_head))


@kernel
def depth_map_mm(cloud_mm: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """The depth of the nearest point of a turned cloud, in each cell of a grid over the image."""
    depths_mm = np.full((_RELIEF_CELLS, _RELIEF_CELLS), _SURROUND_MM, np.float32)
    to_x, to_y, to_z = row(rotation, 0), row(rotation, 1), row(rotation, 2)
    for index in range(len(cloud_mm)):
        point_mm = row(cloud_mm, index)
        x = dot(to_x, point_mm) * (_RELIEF_CELLS / _SPAN_MM) + _RELIEF_CELLS / 2
        y = dot(to_y, point_mm) * (_RELIEF_CELLS / _SPAN_MM) + _RELIEF_CELLS / 2
        if 0 <= x < _RELIEF_CELLS and 0 <= y < _RELIEF_CELLS:
            depths_mm[int(y), int(x)] = min(depths_mm[int(y), int(x)], np.float32(dot(to_z, point_mm)))
    return depths_mm
