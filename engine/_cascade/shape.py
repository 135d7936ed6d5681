"""The deformable face: more model trees read the leading modes of shape from the features of a fit's last look."""

from typing import NamedTuple

import numpy as np

from firstpose._compiling.jit import kernel

from .descent import SampledFeatures
from .trees import N_OUTPUTS, Trees, evaluate_trees


class ShapeModel(NamedTuple):
    trees: Trees  # each of its stages gives eight modes
    modes_mm: np.ndarray  # (modes, vertices, 3)
    mirror_signs: np.ndarray  # each mode is symmetric or antisymmetric


@kernel
def deformed_mesh(shape: ShapeModel, mean_mm: np.ndarray, sampled: SampledFeatures) -> np.ndarray:
    amounts, moves_mm = np.zeros(len(shape.modes_mm), np.float32), np.zeros(mean_mm.size, np.float32)
    for side, features, share in (
        (1.0, sampled.plain, sampled.plain_share),
        (-1.0, sampled.mirrored, 1 - sampled.plain_share),
    ):
        for group in range(len(amounts) // N_OUTPUTS if share > 0 else 0):
            seen = evaluate_trees(shape.trees, group, features, side * sampled.yaw_rad, sampled.pitch_rad)
            for index in range(N_OUTPUTS):
                mode = group * N_OUTPUTS + index
                amounts[mode] += share * seen[index] * (shape.mirror_signs[mode] if side < 0 else 1.0)
    modes, mesh_mm = shape.modes_mm.reshape(len(amounts), -1), mean_mm.copy()
    for mode in range(len(amounts)):
        amount, offsets = amounts[mode], modes[mode]
        for index in range(len(moves_mm)):
            moves_mm[index] += amount * offsets[index]
    for vertex in range(len(mesh_mm)):
        for axis in range(3):
            mesh_mm[vertex, axis] += moves_mm[3 * vertex + axis]
    return mesh_mm
