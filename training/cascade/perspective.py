"""Measuring how a near camera misleads the trees, on faces painted twice: from far away, and from close by."""

import cv2
import numpy as np

from firstpose._cascade.descent import Cascade
from firstpose._geometry.body import N_EVEN_TERMS, N_TERMS, view_terms
from firstpose._geometry.view import MIRROR_SIGNS, view_of
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.painting import SCENE_LENS, paint_face, random_turn, room_crop
from firstpose.training.synthesis.scenes import SCENE_PX
from firstpose.training.workers import Record, collect

from .samples import step_between

_NEAR_MM = 600.0


def learn_perspective(data: Dataset, cascade: Cascade, count: int, seed: tuple[int, ...]) -> np.ndarray:
    """`firstpose._geometry.body.Body.perspective`."""

    def make(rng: np.random.Generator, _: int) -> list[Record]:
        face, room = data.draw_face(rng), room_crop(rng, data, (SCENE_PX, SCENE_PX), 1.0)
        if not face.is_posed:
            return []
        turn = random_turn(rng, face, data.mesh) if face.shape is not None and rng.random() < 0.4 else np.eye(3)
        twin_seed, centre_px, heads = rng.integers(2**31), np.full(2, SCENE_PX / 2), []
        for nearness_per_mm in (0.0, 1 / _NEAR_MM):
            twin, canvas = np.random.default_rng(twin_seed), room.copy()
            heads.append(paint_face(twin, data, face, canvas, centre_px, 0.52, 0.0, turn, nearness_per_mm).head)
            for _ in range(2):
                cascade.fit(cv2.convertScaleAbs(canvas)[..., None], SCENE_LENS, heads[-1], is_near=True)
        view, step = view_of(heads[1]), step_between(heads[1], heads[0])
        return [(view_terms(view.yaw_rad, view.pitch_rad), step)]

    terms, steps = collect("Perspective", seed, count, make)
    sizes_mm = np.linalg.norm(steps, axis=1)
    usual, perspective = sizes_mm <= np.quantile(sizes_mm, 0.97), np.zeros((6, N_TERMS))
    for index, sign in enumerate(MIRROR_SIGNS):
        part = slice(0, N_EVEN_TERMS) if sign > 0 else slice(N_EVEN_TERMS, N_TERMS)
        perspective[index, part] = np.linalg.lstsq(terms[usual, part], steps[usual, index] * _NEAR_MM, 1e-3)[0]
    return perspective
