"""The classic fitter: each point searches its own learned objective along one direction, and least squares follow."""

import math
from typing import NamedTuple

import numpy as np

from firstpose._cascade.trees import FACENESS, LOG_ERROR, N_READINGS
from firstpose._compiling.jit import kernel
from firstpose._geometry.view import LEVER_MM, take_step, view_of
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import Region, cut_region

from .haar import PATCH_MM, PATCH_PX, PX_PER_MM, haar_features, integral_images, patch_pixels

N_DIRECTIONS = 3
N_DISPLACEMENTS = 7  # on each side of a point
N_ITERATIONS = 10  # for each learning radius
_GRID_MM = 10.0 * (np.indices((5, 5)).reshape(2, -1).T[:, ::-1] - 2)  # in the head's x and y


class LocalTrees(NamedTuple):
    """Model trees from Haar-like features to a point's distance from its place. The leading axis is the tree."""

    n_used: np.ndarray  # (trees,)
    used: np.ndarray  # (trees, slots): the numbers of the features that a tree reads
    children: np.ndarray  # (trees, nodes): the lower child, which the higher one follows; 0 at a leaf
    split_slots: np.ndarray  # (trees, nodes)
    split_values: np.ndarray  # (trees, nodes)
    slopes: np.ndarray  # (trees, nodes, slots)
    intercepts: np.ndarray  # (trees, nodes)


class Probes(NamedTuple):
    """The places along which each point searches. Vectors are in the view."""

    patch: np.ndarray
    points_mm: np.ndarray
    chosen: np.ndarray  # which of its directions each point uses
    directions: np.ndarray
    offsets_mm: np.ndarray
    centres_px: np.ndarray  # (points, offsets, 2)
    places_px: np.ndarray  # of the features, from a centre


class Classic(NamedTuple):
    """The trees are ordered by radius, then point, then direction. A direction that was never learned is zero."""

    points_mm: np.ndarray  # from the pivot
    directions: np.ndarray  # (points, directions, 3)
    radius_mm: np.ndarray  # from large to small
    trees: LocalTrees
    is_symmetric: bool = False

    def fit(self, frame: np.ndarray, lens: np.ndarray, head: np.ndarray, is_near: bool) -> tuple[np.ndarray, None]:
        for stage in range(len(self.radius_mm))[-1 if is_near else 0 :]:
            region = classic_region(frame, lens, head)
            for _ in range(N_ITERATIONS):
                outputs = self.look(stage, region, head)
                take_step(head, view_of(head), outputs)
        return outputs, None

    def track(self, frame: np.ndarray, lens: np.ndarray, head: np.ndarray, _: Region) -> tuple[np.ndarray, None]:
        return self.fit(frame, lens, head, is_near=True)

    def outputs_at(self, frame: np.ndarray, lens: np.ndarray, head: np.ndarray) -> np.ndarray:
        return self.look(len(self.radius_mm) - 1, classic_region(frame, lens, head), head)

    def look(self, stage: int, region: Region, head: np.ndarray) -> np.ndarray:
        """As the cascade's readings: a step, the log of the objective, and how well the points agree with the pose."""
        probes = probes_at(region, head, self.points_mm, self.directions, self.radius_mm[stage])
        costs = self.costs(stage, probes)
        objective_mm = max(float(costs[:, N_DISPLACEMENTS].mean()), 0.0)
        agreement = 1 - 2 * np.abs(costs.argmin(1) / N_DISPLACEMENTS - 1).mean()
        readings = np.zeros(N_READINGS)
        readings[:LOG_ERROR] = step_to_minima(probes, costs)
        readings[LOG_ERROR] = math.log(objective_mm + 0.5)
        readings[FACENESS] = agreement
        return readings

    def costs(self, stage: int, probes: Probes) -> np.ndarray:
        numbers = (stage * len(self.points_mm) + np.arange(len(self.points_mm))) * N_DIRECTIONS + probes.chosen
        return local_costs(self.trees, numbers, integral_images(probes.patch), probes.centres_px, probes.places_px)


def classic_region(frame: np.ndarray, lens: np.ndarray, head: np.ndarray) -> Region:
    return cut_region(frame, lens, head, 0.62 * PATCH_MM, 1 / PX_PER_MM)


def probes_at(
    region: Region, head: np.ndarray, points_mm: np.ndarray, directions: np.ndarray, radius_mm: float
) -> Probes:
    """Each point takes the direction that is longest in the image. The grid of features turns with the head."""
    view = view_of(head)
    to_view = head[:3] @ np.array([view.right, view.down, view.forward]).T
    points_mm, turned = points_mm @ to_view, directions @ to_view
    chosen = (turned[..., :2] ** 2).sum(2).argmax(1)
    along = turned[np.arange(len(turned)), chosen]
    offsets_mm = np.linspace(-radius_mm, radius_mm, 2 * N_DISPLACEMENTS + 1)
    centres_px = patch_pixels(points_mm[:, None] + offsets_mm[:, None] * along[:, None])
    patch, places_px = sample_patch(region, view, PATCH_PX, PATCH_MM), _GRID_MM @ to_view[:2, :2] * PX_PER_MM
    return Probes(patch, points_mm, chosen, along, offsets_mm, centres_px, places_px)


def step_to_minima(probes: Probes, costs: np.ndarray) -> np.ndarray:
    """The step that brings the points nearest, in three dimensions, to where their own searches ended."""
    moves_mm = probes.offsets_mm[costs.argmin(1), None] * probes.directions
    effects = np.zeros((6, *moves_mm.shape))
    effects[:3] = np.cross(np.eye(3)[:, None], probes.points_mm / LEVER_MM)
    effects[3, :, 0] = effects[4, :, 1] = 1
    effects[5, :, :2] = probes.points_mm[:, :2] / LEVER_MM
    flat = effects.reshape(6, -1)
    return np.linalg.solve(flat @ flat.T + 1e-6 * np.eye(6), flat @ moves_mm.ravel())


@kernel
def local_costs(
    trees: LocalTrees, numbers: np.ndarray, integrals: np.ndarray, centres_px: np.ndarray, places_px: np.ndarray
) -> np.ndarray:
    """Each point's objective at each of its centres. Only the features that its tree uses are computed."""
    costs = np.empty(centres_px.shape[:2])
    for point, tree in enumerate(numbers):
        features = haar_features(integrals, centres_px[point], places_px, trees.used[tree, : trees.n_used[tree]])
        for index in range(len(features)):
            costs[point, index] = tree_value(trees, tree, features[index])
    return costs


@kernel
def tree_value(trees: LocalTrees, tree: int, features: np.ndarray) -> float:
    """`features` are those that the tree uses, in its own order."""
    node = 0
    while trees.children[tree, node]:
        is_high = features[trees.split_slots[tree, node]] > trees.split_values[tree, node]
        node = trees.children[tree, node] + is_high
    value = float(trees.intercepts[tree, node])
    for slot in range(len(features)):
        value += trees.slopes[tree, node, slot] * features[slot]
    return value
