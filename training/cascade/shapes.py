"""Learning the deformable face: its modes, and the trees that read them from a fit's last look."""

import numpy as np

from firstpose._cascade.context import no_context
from firstpose._cascade.descent import Cascade
from firstpose._cascade.shape import ShapeModel
from firstpose._cascade.trees import N_OUTPUTS
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.painting import SCENE_LENS
from firstpose.training.synthesis.scenes import Portraits
from firstpose.training.workers import Record, collect

from .forests import Forest, Inputs, learn_forest
from .growing import split_kinds_for
from .samples import nudged_head, step_between

N_MODES = 3 * N_OUTPUTS
_VIEW_LEVELS = 2
_MOST_MISS_MM = 12.0  # a fit that is further off would teach the shape to make up for the pose


def symmetric_modes(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The leading modes of the faces and their mirror images together, and the sign that mirroring gives each.

    Every shape is the sum of a part that mirroring keeps and a part that it negates. Each has its own modes.
    """
    modes = data.mesh.modes.astype(float)
    mirrored = modes[:, data.mesh.mirror] * (-1, 1, 1)
    shapes = np.array([face.shape for face in data.faces if face.shape is not None], float)
    spread = np.linalg.qr(shapes, "r")  # a few rows with the same covariance as all the shapes

    found = []
    for sign in (1.0, -1.0):
        part = (modes + sign * mirrored).reshape(len(modes), -1)
        _, sizes, vectors = np.linalg.svd(spread @ part, full_matrices=False)
        found += [(size, vector, sign) for size, vector in zip(sizes, vectors, strict=True) if size > 1e-9]
    found.sort(key=lambda mode: -mode[0])

    leading, signs = np.zeros((N_MODES, *modes.shape[1:])), np.ones(N_MODES)  # a small set leaves some empty
    for index, (_, vector, sign) in enumerate(found[:N_MODES]):
        leading[index] = vector.reshape(-1, 3)
        signs[index] = sign
    return leading, signs


def learn_shapes(
    data: Dataset, portraits: Portraits, cascade: Cascade, count: int, seed: tuple[int, ...]
) -> ShapeModel:
    modes, mirror_signs = symmetric_modes(data)
    to_amounts = np.tensordot(data.mesh.modes, modes, ((1, 2), (1, 2)))
    shaped = np.flatnonzero(portraits.has_shape)

    def make(rng: np.random.Generator, index: int) -> list[Record]:
        portrait = shaped[index % len(shaped)]
        image, placed, _, _ = portraits.scene(rng, data, portrait)
        head = nudged_head(rng, placed.head, 2.0)
        _, sampled = cascade.fit(image[..., None], SCENE_LENS, head, is_near=True)
        if np.linalg.norm(step_between(head, placed.head)) > _MOST_MISS_MM:
            return []
        is_seen_mirrored = rng.random() >= sampled.plain_share
        features = sampled.mirrored if is_seen_mirrored else sampled.plain
        yaw_rad = -sampled.yaw_rad if is_seen_mirrored else sampled.yaw_rad
        amounts = portraits.shapes[portrait] @ to_amounts
        if is_seen_mirrored != placed.is_mirrored:  # two mirrors cancel
            amounts *= mirror_signs
        return [(features.astype(np.int8), (yaw_rad, sampled.pitch_rad), amounts.astype(np.float32))]

    features, views_rad, amounts = collect("Shape: samples", (*seed, 0), count, make)
    inputs = Inputs(features, views_rad, np.ones(len(amounts), bool))
    split_kinds, forests = split_kinds_for(_VIEW_LEVELS, has_context=False), []
    for group in np.split(amounts, N_MODES // N_OUTPUTS, 1):
        rng = np.random.default_rng((*seed, 1))
        forests.append(learn_forest("Shape", rng, split_kinds, inputs, group.copy(), np.ones_like(group)))
    stacked = {name: np.array([getattr(forest, name) for forest in forests]) for name in Forest._fields}
    trees = cascade.trees._replace(context=no_context(len(forests)), split_kinds=split_kinds, **stacked)
    return ShapeModel(trees, modes.astype(np.float32), mirror_signs)
