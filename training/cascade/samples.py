"""A stage's samples: scenes run through the real localiser and the earlier stages, so its radius is what they leave."""

from dataclasses import dataclass

import cv2
import numpy as np

from firstpose._cascade.descent import MIRROR_OVERLAP_RAD, descend, region_for
from firstpose._cascade.features import point_features
from firstpose._cascade.trees import Trees
from firstpose._geometry.view import LEVER_MM, mirrored_step, mirrored_view, take_step, view_of
from firstpose._locating.eye_finder import find_eyes
from firstpose._locating.proposer import NOMINAL_PX_PER_MM
from firstpose._model.model import Localiser
from firstpose._sampling.patch import sample_patch
from firstpose.models.recipe import Stage
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.scenes import SCENE_LENS, SCENE_PX, SCENE_ZOOM, Placed, Portraits, empty_scene
from firstpose.training.synthesis.starts import false_starts, start_near
from firstpose.training.workers import collect

from .stages import Samples

_DECOY = Placed(np.eye(3), np.full(2, (SCENE_PX - 1) / 2), NOMINAL_PX_PER_MM * SCENE_ZOOM)
_NOISE_SHAPE = np.array([1, 1, 0.7, 0.8, 0.8, 0.5])


def step_between(head: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The step that `take_step` turns into the move from `head` to `truth`."""
    view = view_of(head)
    axes, distance_mm = np.array([view.right, view.down, view.forward]), np.linalg.norm(head[3])
    rvec, pivot = axes @ cv2.Rodrigues(truth[:3].T @ head[:3])[0][:, 0], axes @ truth[3]
    growth = np.log(distance_mm / np.linalg.norm(pivot))
    return np.array([*rvec * LEVER_MM, *pivot[:2] * distance_mm / pivot[2], growth * LEVER_MM])


def find_decoys(data: Dataset, localiser: Localiser | None, count: int, seed: tuple[int, ...]) -> np.ndarray:
    """Scenes centred on non-faces, most of which tempt the localiser."""

    def make(rng: np.random.Generator, _: int) -> list[tuple]:
        if localiser is None:
            return [(empty_scene(rng, data),)]
        image, starts = false_starts(rng, data, localiser.proposer, 6)
        frame, decoys = image[..., None], []
        for head in starts:
            if find_eyes(localiser.eye_finder, frame, SCENE_LENS, head) > -3.5 or rng.random() < 0.15:
                region, view = region_for(frame, SCENE_LENS, head), view_of(head)
                decoys.append((sample_patch(region, view, SCENE_PX, SCENE_PX / _DECOY.px_per_mm).astype(np.uint8),))
        return decoys

    return collect("Finding decoys", seed, count, make)[0]


@dataclass(frozen=True)
class Sampler:
    data: Dataset
    portraits: Portraits
    decoys: np.ndarray
    localiser: Localiser | None
    points_mm: np.ndarray

    def samples(self, label: str, earlier: Trees | None, stage: Stage, seed: tuple[int, ...], batch: int) -> Samples:
        """Two samples from each scene: where the earlier stages stop, and a tracker's miss of that."""
        (patch_px, cell_mm, noise_mm, count, _), localiser, is_symmetric = stage, self.localiser, self.data.mesh.is_face

        def make(rng: np.random.Generator, index: int) -> list[tuple]:
            is_face, index = rng.random() < 0.88, index + batch * count
            if is_face:
                scene, placed = self.portraits.scene(rng, self.data, index, may_relight=True)
                is_exact = self.portraits.has_shape[index % len(self.portraits.images)] or not len(self.data.mesh.modes)
                weight = 1.0 if is_exact else 0.6
                head = start_near(rng, localiser.proposer, scene, placed) if localiser else guess_near(rng, placed.head)
            else:
                scene, placed, weight = (
                    self.decoys[rng.integers(len(self.decoys)), :, :: rng.choice((-1, 1))],
                    _DECOY,
                    0.0,
                )
                head = nudged_head(rng, placed.head, 5.0)
            frame, truth = scene[..., None], placed.head
            if localiser:
                find_eyes(localiser.eye_finder, frame, SCENE_LENS, head)
            elif not is_face:
                head[:3] = head[:3] @ self.portraits.rotations[index % len(self.portraits.images)].T
            if not is_face and rng.random() < 0.4:  # a face has just left this place
                head = nudged_head(rng, head, 18.0)
            region = region_for(frame, SCENE_LENS, head)
            if earlier is not None:
                descend(earlier, is_symmetric, 0, region, head)

            records = []
            is_far = rng.random() < 0.25  # these mostly teach the objective what a bad pose looks like
            for spread_mm, share in ((0.3 * noise_mm, 1.0), (7.0, 0.15) if is_far else (noise_mm, 1.0)):
                nudged = nudged_head(rng, head, spread_mm)
                is_left = view_of(nudged).yaw_rad > rng.uniform(-1, 1) * MIRROR_OVERLAP_RAD
                view, step = view_of(nudged), step_between(nudged, truth)
                if is_symmetric and not is_left:
                    view, step = mirrored_view(view), mirrored_step(step)
                features = point_features(region, view, self.points_mm, patch_px, cell_mm).astype(np.int8)
                records.append((features, (view.yaw_rad, view.pitch_rad), step, weight * share, is_face))
            return records

        return Samples(*collect(f"{label}: samples", (*seed, batch), count, make, 2 * count, by_column=True))


def guess_near(rng: np.random.Generator, head: np.ndarray) -> np.ndarray:
    """As far off as a tracker's guess may be."""
    return nudged_head(rng, head, rng.uniform(3, 15))


def nudged_head(rng: np.random.Generator, head: np.ndarray, spread_mm: float) -> np.ndarray:
    moved = head.copy()
    take_step(moved, view_of(head), rng.normal(0, spread_mm, 6) * _NOISE_SHAPE)
    return moved
