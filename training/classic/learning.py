"""Learning the classic fitter: one M5' tree for each radius, point and direction, each on its own."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from rich.progress import track

from firstpose._classic.fitter import N_DIRECTIONS, Classic, LocalTrees, classic_region, probes_at
from firstpose._classic.haar import N_HAAR, haar_features, integral_images
from firstpose.training.data.dataset import Face, Mesh
from firstpose.training.points import spread_points_mm
from firstpose.training.synthesis.painting import SCENE_LENS, Placed

from .m5 import learn_m5, stacked

N_POINTS = 214
RADII_MM = (30.0, 10.0)
ALL_FEATURES = np.arange(N_HAAR)
_LEAST_IMAGES = 8  # for a direction's tree


class Example(NamedTuple):
    """One annotated image, with the places along each point's direction at which the ideal objective is known."""

    integrals: np.ndarray
    chosen: np.ndarray
    centres_px: np.ndarray
    places_px: np.ndarray
    offsets_mm: np.ndarray


def characteristic_directions(points_mm: np.ndarray) -> np.ndarray:
    """For each point: to its nearest neighbour, square to that towards the centre, and across both."""
    gaps = np.linalg.norm(points_mm[:, None] - points_mm, axis=2) + np.diag(np.full(len(points_mm), np.inf))
    tangents = _units(points_mm[gaps.argmin(1)] - points_mm)
    to_centre = points_mm.mean(0) - points_mm
    inwards = _units(to_centre - (to_centre * tangents).sum(1, keepdims=True) * tangents)
    return np.stack([tangents, inwards, np.cross(tangents, inwards)], 1)


def _units(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


def examples_of(
    faces: Sequence[Face], points_mm: np.ndarray, directions: np.ndarray, radius_mm: float
) -> list[Example]:
    examples = []
    for face in faces:
        head = Placed(face.rotation, face.pivot_px, face.px_per_mm).head
        seen = probes_at(
            classic_region(face.image[..., None], SCENE_LENS, head), head, points_mm, directions, radius_mm
        )
        examples.append(
            Example(integral_images(seen.patch), seen.chosen, seen.centres_px, seen.places_px, seen.offsets_mm)
        )
    return examples


def learn_local_trees(label: str, examples: list[Example], n_directions: int, offered: np.ndarray) -> list[LocalTrees]:
    """A tree for each point and direction, from the ideal objective |x - c*| and the `offered` features."""

    def learn(number: int) -> LocalTrees:
        point, direction = divmod(number, n_directions)
        own = [example for example in examples if example.chosen[point] == direction]
        if not own:
            return learn_m5(np.zeros((1, 1), np.float32), np.zeros(1))
        features = [haar_features(e.integrals, e.centres_px[point], e.places_px, offered) for e in own]
        tree = learn_m5(np.concatenate(features), np.abs([example.offsets_mm for example in own]).ravel())
        return tree._replace(used=offered[tree.used])

    numbers = range(len(examples[0].chosen) * n_directions)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(track(pool.map(learn, numbers), label, len(numbers)))


def learn_classic(
    faces: Sequence[Face], mesh: Mesh, radii_mm: Sequence[float] = RADII_MM, offered: np.ndarray = ALL_FEATURES
) -> Classic:
    points_mm = spread_points_mm(mesh, N_POINTS, with_ears=False)
    directions = characteristic_directions(points_mm)
    chosen = np.array([examples_of([face], points_mm, directions, 1.0)[0].chosen for face in faces])
    counts = (chosen[..., None] == np.arange(N_DIRECTIONS)).sum(0)
    directions[counts < np.minimum(_LEAST_IMAGES, counts.max(1, keepdims=True))] = 0
    trees = []
    for radius_mm in radii_mm:
        label = f"Trees for {radius_mm:g} mm"
        trees += learn_local_trees(label, examples_of(faces, points_mm, directions, radius_mm), N_DIRECTIONS, offered)
    return Classic(points_mm, directions, np.array(radii_mm, float), stacked(trees))
