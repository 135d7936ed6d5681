"""The poster's flat model: the face's contours, deformed by their principal components and fitted along perpendiculars.

Points are complex numbers, in mm on the patch's plane, so that a similarity transform is a product and a sum.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from firstpose._classic.fitter import N_DISPLACEMENTS, N_ITERATIONS, LocalTrees, local_costs
from firstpose._classic.haar import PX_PER_MM, integral_images, patch_pixels
from firstpose.training.classic.learning import ALL_FEATURES, Example, learn_local_trees
from firstpose.training.classic.m5 import stacked

_CURVES = (
    (234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152, 377, 400, 378, 379, 365, 397, 288, 361, 323, 454),  # jaw
    (70, 63, 105, 66, 107),  # brows
    (336, 296, 334, 293, 300),
    (33, 160, 159, 158, 133),  # lids
    (163, 145, 154),
    (362, 385, 386, 387, 263),
    (381, 374, 390),
    (49, 64, 98, 97, 2, 326, 327, 294, 279),  # nose
    (61, 40, 37, 0, 267, 270, 291),  # lips
    (91, 84, 17, 314, 321),
)
VERTICES = np.concatenate(_CURVES)
_N_MODES = 12
_RINGS_MM = np.concatenate([[0], *(mm * np.exp(2j * np.pi * np.arange(n) / n) for mm, n in ((10, 8), (20, 16)))])
PLACES_PX = np.column_stack([_RINGS_MM.real, _RINGS_MM.imag]) * PX_PER_MM  # features lie on circles round a point


class ContourModel(NamedTuple):
    mean_mm: np.ndarray
    modes: np.ndarray
    deviations_mm: np.ndarray
    radius_mm: float
    trees: LocalTrees

    def costs(self, patch: np.ndarray, centres_px: np.ndarray) -> np.ndarray:
        return local_costs(self.trees, np.arange(len(VERTICES)), integral_images(patch), centres_px, PLACES_PX)

    def fit(self, costs_of: Callable[[np.ndarray], np.ndarray], points_mm: np.ndarray) -> np.ndarray:
        """`costs_of` takes each point's centres in pixels."""
        for _ in range(N_ITERATIONS):
            lines_mm = _search_lines_mm(points_mm, self.radius_mm)
            found_mm = lines_mm[np.arange(len(lines_mm)), costs_of(contour_pixels(lines_mm)).argmin(1)]
            aligned_mm, factor = _aligned(found_mm, self.mean_mm)
            amounts = (self.modes.conj() @ (aligned_mm - self.mean_mm)).real
            shape_mm = self.mean_mm + amounts.clip(-3 * self.deviations_mm, 3 * self.deviations_mm) @ self.modes
            points_mm = _aligned(shape_mm, aligned_mm)[0] / factor + found_mm.mean()
        return points_mm


def learn_contour(patches: Sequence[np.ndarray], contours_mm: np.ndarray, radius_mm: float) -> ContourModel:
    mean_mm = contours_mm.mean(0) - contours_mm.mean()
    offsets_mm = np.array([_aligned(contour, mean_mm)[0] for contour in contours_mm]) - mean_mm
    _, sizes, modes = np.linalg.svd(offsets_mm.view(float), full_matrices=False)
    examples = [
        Example(
            integral_images(patch),
            np.zeros(len(VERTICES), int),
            contour_pixels(_search_lines_mm(contour, radius_mm)),
            PLACES_PX,
            _offsets_mm(radius_mm),
        )
        for patch, contour in zip(patches, contours_mm, strict=True)
    ]
    trees = stacked(learn_local_trees("Contour trees", examples, 1, ALL_FEATURES))
    deviations_mm = sizes[:_N_MODES] / np.sqrt(len(contours_mm))
    return ContourModel(mean_mm, modes[:_N_MODES].copy().view(complex), deviations_mm, radius_mm, trees)


def contour_pixels(points_mm: np.ndarray) -> np.ndarray:
    return patch_pixels(np.stack([points_mm.real, points_mm.imag], -1))


def _offsets_mm(radius_mm: float) -> np.ndarray:
    return np.linspace(-radius_mm, radius_mm, 2 * N_DISPLACEMENTS + 1)


def _search_lines_mm(points_mm: np.ndarray, radius_mm: float) -> np.ndarray:
    curves = np.split(points_mm, np.cumsum([len(curve) for curve in _CURVES[:-1]]))
    tangents = np.concatenate([np.gradient(curve) for curve in curves])
    return points_mm[:, None] + np.outer(1j * tangents / (np.abs(tangents) + 1e-9), _offsets_mm(radius_mm))


def _aligned(points_mm: np.ndarray, target_mm: np.ndarray) -> tuple[np.ndarray, complex]:
    """The points centred, turned and scaled onto a centred target, and the factor that did so."""
    centred = points_mm - points_mm.mean()
    factor = np.vdot(centred, target_mm) / np.vdot(centred, centred)
    return centred * factor, factor
