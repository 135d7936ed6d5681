"""Choosing the model points, each of which gets its own trees."""

import numpy as np

from firstpose._geometry.view import PIVOT_MM
from firstpose.training.data.dataset import Mesh

_FIRST_VERTICES = [33, 133, 362, 263, 1, 61, 291, 152]  # the eye corners, nose tip, mouth corners and chin
_EARS_MM = ((-76.0, 18.0, 80.0), (76.0, 18.0, 80.0))
_N_ON_SURFACE = 4000


def spread_points_mm(mesh: Mesh, count: int, with_ears: bool = True) -> np.ndarray:
    """Points from the pivot: a face's main ones, and then ever the farthest from those chosen."""
    if mesh.is_face:
        chosen = [*mesh.mean_mm[_FIRST_VERTICES], *np.array(_EARS_MM[: 2 * with_ears])]
        candidates = mesh.mean_mm[mesh.mean_mm[:, 1] > -36]
        interest = 1 / (1 + np.linalg.norm(candidates - (0, 20, -20), axis=1) / 90)  # the outline says less
    else:
        candidates, interest = _on_surface(mesh), np.ones(1)
        chosen = [candidates[0]]
    gaps = np.linalg.norm(candidates[:, None] - np.array(chosen), axis=2).min(1)
    while len(chosen) < count:
        chosen.append(candidates[np.argmax(gaps * interest)])
        gaps = np.minimum(gaps, np.linalg.norm(candidates - chosen[-1], axis=1))
    return np.array(chosen) - PIVOT_MM


def _on_surface(mesh: Mesh) -> np.ndarray:
    """A box has only eight vertices."""
    rng, corners = np.random.default_rng(0), mesh.mean_mm[mesh.triangles]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) + 1e-9
    drawn = corners[rng.choice(len(corners), _N_ON_SURFACE, p=areas / areas.sum())]
    return (drawn * rng.dirichlet((1, 1, 1), _N_ON_SURFACE)[..., None]).sum(1)
