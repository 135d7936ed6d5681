"""Samples and a loss for the eye finder."""

import math
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from firstpose._geometry.view import AXES, LEVER_MM, PIVOT, PIVOT_MM, Head, view_of
from firstpose._locating.eye_finder import EYES_X, LOG_DOUBT, PITCH, SCORE, crop_near, find_eyes
from firstpose._locating.layers import ACTIVATION_SCALE, Layer, Network
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.painting import SCENE_LENS
from firstpose.training.synthesis.scenes import Portraits
from firstpose.training.synthesis.starts import false_starts, is_upright, start_near
from firstpose.training.workers import Record, collect

from .negatives import Negatives
from .networks import learn_network

_LAYERS = [(4, 2, 1, 16), (3, 2, 1, 48), (3, 1, 1, 48), (3, 2, 1, 96), (3, 1, 1, 96), (5, 1, 0, 128)]
_N_FACES, _N_OTHERS = 96, 48  # in a batch
_STORED_STEP = 8  # crops are kept as bytes, this much coarser
_TEMPTING_LOGIT = -3.0
_MIRRORED_TARGETS = (-1, 1, 1, -1, -1, 1)


def learn_eye_finder(
    data: Dataset, portraits: Portraits, proposer: Network, start: list[Layer], n_steps: int, seed: tuple[int, ...]
) -> list[Layer]:
    def make_faces(rng: np.random.Generator, index: int) -> list[Record]:
        image, placed, _, pose_weight = portraits.scene(rng, data, index)
        starts = [start_near(rng, proposer, image, placed) for _ in range(2)]
        return [(_crop(image, head), eye_finder_targets(head, placed.head), pose_weight > 0) for head in starts]

    def make_others(rng: np.random.Generator, _: int) -> list[Record]:
        image, starts = false_starts(rng, data, proposer, 10)
        return [(_crop(image, head),) for head in starts]

    def search(network: Network, step: int) -> np.ndarray:
        """Each look moves towards whatever is most like a face, so the crop where it ends is the hardest."""

        def make(rng: np.random.Generator, _: int) -> list[Record]:
            image, starts = false_starts(rng, data, proposer, 6)
            found = (find_eyes(network, image[..., None], SCENE_LENS, head) for head in starts)
            return [(_crop(image, e.head),) for e in found if e.logit > _TEMPTING_LOGIT and is_upright(e.head)]

        found = collect("Eye finder: searching photos", (*seed, 3, step), n_scenes // 16, make, n_scenes // 4)
        return found[0] if found else others[:0]

    n_scenes = 12 * n_steps  # each gives two crops, which are then seen about four times
    faces, truths, is_posed = collect("Eye finder: faces", (*seed, 0), n_scenes, make_faces, 2 * n_scenes)
    (others,) = collect("Eye finder: non-faces", (*seed, 1), n_scenes // 6, make_others, n_scenes)
    negatives = Negatives(others, search, n_steps)

    def batch_loss(rng: np.random.Generator, network: Any) -> Any:
        chosen = rng.integers(len(faces), size=_N_FACES)
        stored = torch.from_numpy(np.concatenate([faces[chosen], negatives.draw(rng, network, _N_OTHERS)]))
        images, targets = (stored + 0.5) * (_STORED_STEP / ACTIVATION_SCALE), torch.from_numpy(truths[chosen])
        images[::2] = images[::2].flip(2)
        targets[::2] *= torch.tensor(_MIRRORED_TARGETS)
        on_faces, on_others = network(images)[:, 0, 0].split([_N_FACES, _N_OTHERS])
        negatives.record(on_others[:, SCORE])
        wrong = functional.softplus(-on_faces[:, SCORE]).sum() + functional.softplus(on_others[:, SCORE]).sum()
        errors = on_faces[:, EYES_X : PITCH + 1] - targets
        log_view_errors = (errors[:, -2:].detach().norm(dim=1) + 0.03).log()
        misplaced = 1.8 * errors.norm(dim=1) + 0.15 * (on_faces[:, LOG_DOUBT] - log_view_errors).square()
        return (wrong + misplaced[torch.from_numpy(is_posed[chosen])].sum()) / _N_FACES

    return learn_network("Eye finder: learning", _LAYERS, n_steps, (*seed, 2), batch_loss, start)


def eye_finder_targets(start: Head, truth: Head) -> np.ndarray:
    """The outputs, from the eyes' place to the pitch, that would move `start` onto `truth`."""
    view, true_view = view_of(start), view_of(truth)
    axes = np.array([view.right, view.down])
    growth = np.linalg.norm(start[PIVOT]) / np.linalg.norm(truth[PIVOT])
    eyes_mm = axes @ (truth[PIVOT] - PIVOT_MM @ truth[AXES]) * growth
    across, down = axes @ true_view.right
    angles_rad = math.atan2(down, across), true_view.yaw_rad, true_view.pitch_rad
    return np.array([*eyes_mm / LEVER_MM, math.log(growth), *angles_rad], np.float32)


def _crop(image: np.ndarray, head: Head) -> np.ndarray:
    return (crop_near(image[..., None], SCENE_LENS, head) // _STORED_STEP).clip(-128, 127).astype(np.int8)
