"""Learning the deformable face: its modes, and the trees that read them from a fit's last look."""

import numpy as np

from firstpose._cascade.descent import Cascade
from firstpose._cascade.shape import ShapeModel
from firstpose._cascade.trees import N_OUTPUTS
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.scenes import SCENE_LENS, Portraits
from firstpose.training.workers import collect

from .forests import Forest, Inputs, learn_forest
from .samples import nudged_head, step_between

N_MODES = 3 * N_OUTPUTS
_VIEW_LEVELS = 2


def symmetric_modes(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The leading modes of the faces and their mirror images together, and the sign that mirroring gives each."""
    modes, shapes = data.mesh.modes.astype(float), np.array([f.shape for f in data.faces if f.shape is not None], float)
    spread = np.linalg.qr(shapes, "r")
    mirrored = modes[:, data.mesh.mirror] * (-1, 1, 1)
    halves = [np.linalg.svd(spread @ (modes + sign * mirrored).reshape(len(modes), -1), False) for sign in (1, -1)]
    sizes, vectors = (np.concatenate([half[part] for half in halves]) for part in (1, 2))
    leading = np.resize(np.argsort(-sizes, kind="stable"), N_MODES)
    is_real = (np.arange(N_MODES) < len(sizes)) & (sizes[leading] > 1e-9)
    return (vectors[leading] * is_real[:, None]).reshape(N_MODES, -1, 3), np.where(leading < len(sizes) / 2, 1.0, -1.0)


def learn_shapes(
    data: Dataset, portraits: Portraits, cascade: Cascade, count: int, seed: tuple[int, ...]
) -> ShapeModel:
    modes, signs = symmetric_modes(data)
    to_amounts, shaped = np.tensordot(data.mesh.modes, modes, ((1, 2), (1, 2))), np.flatnonzero(portraits.has_shape)

    def make(rng: np.random.Generator, index: int) -> list[tuple]:
        index = shaped[index % len(shaped)]
        scene, placed = portraits.scene(rng, data, index)
        head = nudged_head(rng, placed.head, 2.0)
        _, sampled = cascade.fit(scene[..., None], SCENE_LENS, head, is_near=True)
        if np.linalg.norm(step_between(head, placed.head)) > 12:
            return []
        is_plain = rng.random() < sampled.plain_share
        features, side = (sampled.plain, 1) if is_plain else (sampled.mirrored, -1)
        amounts = portraits.shapes[index] @ to_amounts * (signs if is_plain == placed.is_mirrored else 1)
        return [(features.astype(np.int8), (side * sampled.yaw_rad, sampled.pitch_rad), amounts.astype(np.float32))]

    features, views_rad, amounts = collect("Shape: samples", (*seed, 0), count, make)
    inputs, forests = Inputs(features, views_rad, np.ones(len(amounts), bool)), []
    for group in np.split(amounts, N_MODES // N_OUTPUTS, 1):
        rng, targets = np.random.default_rng((*seed, 1)), group.copy()
        forests.append(learn_forest("Shape", rng, inputs, targets, np.ones_like(targets), (), _VIEW_LEVELS))
    stacked = {name: np.array([getattr(forest, name) for forest in forests]) for name in Forest._fields}
    return ShapeModel(cascade.trees._replace(**stacked), modes.astype(np.float32), signs)
