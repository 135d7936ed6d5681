"""A stage's samples: scenes run through the real localiser and the earlier stages, so its radius is what they leave."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firstpose._cascade.descent import MIRROR_OVERLAP_RAD, descend, region_for
from firstpose._cascade.features import N_FEATURES, point_features
from firstpose._cascade.trees import Trees
from firstpose._compiling.jit import kernel
from firstpose._compiling.vectors import added, cross, dot, length, row, scaled, unit
from firstpose._geometry.lens import project
from firstpose._geometry.view import (
    AXES,
    LEVER_MM,
    PIVOT,
    Head,
    View,
    in_view_mm,
    mirrored_step,
    mirrored_view,
    on_view_plane,
    take_step,
    view_of,
)
from firstpose._locating.eye_finder import find_eyes
from firstpose._model.model import Localiser
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import Region
from firstpose.models.recipe import Stage
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.painting import SCENE_LENS
from firstpose.training.synthesis.scenes import CENTRED, SCENE_PX, Portraits, Scene, empty_scene
from firstpose.training.synthesis.starts import false_starts, is_upright, start_near
from firstpose.training.workers import Record, collect

_NOISE_SHAPE = np.array([1, 1, 0.7, 0.8, 0.8, 0.5])  # roll and size are the easiest to get right
_FACE_SHARE = 0.88
_FAR_SHARE, _FAR_MM, _FAR_WEIGHT = 0.25, 7.0, 0.15  # far samples mostly teach the objective what a bad pose looks like
_TEMPTING_LOGIT = -2.5
_NOTHING_HIDDEN = np.zeros((SCENE_PX, SCENE_PX), np.uint8)


class Samples(NamedTuple):
    features: np.ndarray  # (samples, points + 1, features); the last row is left free for the context's summary
    views_rad: np.ndarray  # yaw and pitch
    steps: np.ndarray  # to the truth
    step_weights: np.ndarray  # 0 where there is no true pose
    is_face: np.ndarray
    hidden_shares: np.ndarray  # (samples, points)


@kernel
def step_between(head: Head, truth: Head) -> np.ndarray:
    """The step that `take_step` turns into the move from `head` to `truth`."""
    # Summed over the three axes, their cross products are twice the sine along the turn's axis, and their dot
    # products are one more than twice its cosine.
    sines, cosines = (0.0, 0.0, 0.0), -1.0
    for axis in range(3):
        sines = added(sines, cross(row(head, axis), row(truth, axis)))
        cosines += dot(row(head, axis), row(truth, axis))
    turn_mm = scaled(unit(sines), math.atan2(length(sines), cosines) * LEVER_MM)

    view, pivot_mm = view_of(head), row(truth, PIVOT)
    on_view_plane_mm = scaled(pivot_mm, length(view.pivot_mm) / dot(pivot_mm, view.forward))
    step = np.empty(6)
    step[0], step[1], step[2] = dot(turn_mm, view.right), dot(turn_mm, view.down), dot(turn_mm, view.forward)
    step[3], step[4] = dot(on_view_plane_mm, view.right), dot(on_view_plane_mm, view.down)
    step[5] = math.log(length(view.pivot_mm) / length(pivot_mm)) * LEVER_MM
    return step


def find_decoys(data: Dataset, localiser: Localiser | None, count: int, seed: tuple[int, ...]) -> np.ndarray:
    """Scenes centred on non-faces, most of which tempt the localiser."""

    def make(rng: np.random.Generator, _: int) -> list[Record]:
        if localiser is None:
            return [(empty_scene(rng, data),)]
        image, starts = false_starts(rng, data, localiser.proposer, 6)
        frame, decoys = image[..., None], []
        for start in starts:
            eyes = find_eyes(localiser.eye_finder, frame, SCENE_LENS, start)
            if (eyes.logit > _TEMPTING_LOGIT or rng.random() < 0.06) and is_upright(eyes.head):
                region = region_for(frame, SCENE_LENS, eyes.head)
                decoy = sample_patch(region, view_of(eyes.head), SCENE_PX, SCENE_PX / CENTRED.px_per_mm)
                decoys.append((decoy.astype(np.uint8),))
        return decoys

    return collect("Finding decoys", seed, count, make)[0]


@dataclass(frozen=True)
class Sampler:
    data: Dataset
    portraits: Portraits
    decoys: np.ndarray
    localiser: Localiser | None
    points_mm: np.ndarray

    def samples(self, label: str, earlier: Trees | None, stage: Stage, seed: tuple[int, ...]) -> Samples:
        """Two samples from each scene: where the earlier stages stop, and a tracker's miss of that."""
        first = int(np.random.default_rng(seed).integers(len(self.portraits.images)))  # so stages see other portraits

        def make(rng: np.random.Generator, index: int) -> list[Record]:
            is_face = rng.random() < _FACE_SHARE
            portrait = (first + index) % len(self.portraits.images)
            scene, head = self._face(rng, portrait) if is_face else self._decoy(rng, portrait)
            region = region_for(scene.image[..., None], SCENE_LENS, head)
            if earlier is not None:
                descend(earlier, self.data.mesh.is_face, 0, region, head)
            miss_mm, miss_weight = (_FAR_MM, _FAR_WEIGHT) if rng.random() < _FAR_SHARE else (stage.noise_mm, 1.0)
            truth, records = scene.placed.head, []
            for spread_mm, weight in ((0.3 * stage.noise_mm, 1.0), (miss_mm, miss_weight)):
                view, step = self._seen(rng, nudged_head(rng, head, spread_mm), truth)
                hidden = _hidden_shares(scene.hidden, SCENE_LENS, view, self.points_mm, stage.cell_mm)
                features, angles_rad = self._features(region, view, stage), (view.yaw_rad, view.pitch_rad)
                records.append((features, angles_rad, step, weight * scene.pose_weight, is_face, hidden))
            return records

        count = stage.n_scenes
        return Samples(*collect(f"{label}: samples", seed, count, make, 2 * count, by_column=True))

    def _face(self, rng: np.random.Generator, portrait: int) -> tuple[Scene, Head]:
        scene = self.portraits.scene(rng, self.data, portrait)
        if self.localiser is None:
            return scene, guess_near(rng, scene.placed.head)
        start = start_near(rng, self.localiser.proposer, scene.image, scene.placed)
        return scene, find_eyes(self.localiser.eye_finder, scene.image[..., None], SCENE_LENS, start).head

    def _decoy(self, rng: np.random.Generator, portrait: int) -> tuple[Scene, Head]:
        image = self.decoys[rng.integers(len(self.decoys)), :, :: rng.choice((-1, 1))]
        head = nudged_head(rng, CENTRED.head, 5.0)
        if self.localiser is None:
            head[AXES] = head[AXES] @ self.portraits.rotations[portrait].T
        else:
            head = find_eyes(self.localiser.eye_finder, image[..., None], SCENE_LENS, head).head
        if rng.random() < 0.4:  # a face has just left this place
            head = nudged_head(rng, head, 18.0)
        return Scene(image, CENTRED, _NOTHING_HIDDEN, 0.0), head

    def _seen(self, rng: np.random.Generator, head: Head, truth: Head) -> tuple[View, np.ndarray]:
        """The view that the trees get, and the step to the truth in it. Near the front it is either side's."""
        view, step = view_of(head), step_between(head, truth)
        if self.data.mesh.is_face and view.yaw_rad < rng.uniform(-1, 1) * MIRROR_OVERLAP_RAD:
            return mirrored_view(view), mirrored_step(step)
        return view, step

    def _features(self, region: Region, view: View, stage: Stage) -> np.ndarray:
        features = np.zeros((len(self.points_mm) + 1, N_FEATURES), np.int8)
        features[:-1] = point_features(region, view, self.points_mm, stage.patch_px, stage.cell_mm)
        return features


@kernel
def _hidden_shares(
    hidden: np.ndarray, lens: np.ndarray, view: View, points_mm: np.ndarray, cell_mm: float
) -> np.ndarray:
    """For each point, the share of its nine cells whose middle is hidden."""
    height, width = hidden.shape
    shares = np.empty(len(points_mm), np.float32)
    for point in range(len(points_mm)):
        x_mm, y_mm = in_view_mm(row(points_mm, point), view.yaw_rad, view.pitch_rad)
        n_hidden = 0
        for down in range(-1, 2):
            for across in range(-1, 2):
                x, y = project(lens, on_view_plane(view, x_mm + across * cell_mm, y_mm + down * cell_mm))
                n_hidden += 0 <= x < width - 1 and 0 <= y < height - 1 and hidden[round(y), round(x)] > 0
        shares[point] = n_hidden / 9
    return shares


def guess_near(rng: np.random.Generator, head: Head) -> Head:
    """As far off as a tracker's guess may be."""
    return nudged_head(rng, head, rng.uniform(3, 15))


def nudged_head(rng: np.random.Generator, head: Head, spread_mm: float) -> Head:
    moved = head.copy()
    take_step(moved, view_of(head), rng.normal(0, spread_mm, 6) * _NOISE_SHAPE)
    return moved
