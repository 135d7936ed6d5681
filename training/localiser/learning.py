"""Samples and losses for the localiser's two networks."""

import math
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from firstpose._geometry.view import LEVER_MM, PIVOT_MM, view_of
from firstpose._locating import eye_finder, proposer
from firstpose._locating.network import ACTIVATION_SCALE, Layer, Network
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.scenes import SCENE_LENS, SCENE_PX, SCENE_ZOOM, Portraits, empty_scene
from firstpose.training.synthesis.starts import false_starts, level_of, start_near
from firstpose.training.workers import collect

from .networks import learn_network

_PROPOSER_LAYERS = [(4, 2, 1, 16), (3, 2, 1, 16), (3, 2, 1, 32), (3, 1, 1, 32)]
_EYE_FINDER_LAYERS = [(4, 2, 1, 16), (3, 2, 1, 32), (3, 1, 1, 32), (3, 2, 1, 48), (5, 1, 0, 96)]
_N_FACES, _N_OTHERS = 96, 48  # in a batch


class _HardOnes:
    """Draws negatives in proportion to how much they last fooled the network."""

    def __init__(self, count: int) -> None:
        self.odds = np.ones(count)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        some = rng.integers(len(self.odds), size=20 * _N_OTHERS)
        self.drawn = rng.choice(some, _N_OTHERS, replace=False, p=self.odds[some] / self.odds[some].sum())
        return self.drawn

    def record(self, logits: Any) -> None:
        self.odds[self.drawn] = logits.detach().sigmoid().numpy() + 0.02


def learn_proposer(
    data: Dataset, portraits: Portraits, start: list[Layer], n_steps: int, seed: tuple[int, ...]
) -> list[Layer]:
    def make_face(rng: np.random.Generator, index: int) -> list[tuple]:
        scene, placed = portraits.scene(rng, data, index)
        cell = ((placed.pivot_px + 0.5) / SCENE_ZOOM - 0.5 - proposer.CELL_CENTRE_PX) / proposer.CELL_PX
        size = math.log(placed.px_per_mm / SCENE_ZOOM / proposer.NOMINAL_PX_PER_MM)
        return [(level_of(scene), np.array([*cell, size, placed.roll_rad], np.float32))]

    count = len(portraits.images)
    faces, truths = collect("Proposer: faces", (*seed, 0), count * 3 // 2, make_face)
    (others,) = collect(
        "Proposer: non-faces", (*seed, 1), count * 2 // 3, lambda rng, _: [(level_of(empty_scene(rng, data)),)]
    )
    hard, ticks = _HardOnes(len(others)), torch.arange(SCENE_PX // SCENE_ZOOM // proposer.CELL_PX)
    cells = torch.stack([*torch.meshgrid(ticks, ticks, indexing="xy"), *torch.zeros(2, len(ticks), len(ticks))], -1)

    def batch_loss(rng: np.random.Generator, network: Any) -> Any:
        chosen = rng.integers(len(faces), size=_N_FACES)
        images = proposer.LOG_GREY[np.concatenate([faces[chosen], others[hard.draw(rng)]])]
        outputs = network(torch.from_numpy(images).float() / ACTIVATION_SCALE)
        on_faces, elsewhere = outputs[:_N_FACES], outputs[_N_FACES:, ..., proposer.SCORE]
        hard.record(elsewhere.flatten(1).amax(1))

        targets = torch.from_numpy(truths[chosen])[:, None, None] - cells
        cells_away, scores = targets[..., :2].abs().amax(-1), on_faces[..., proposer.SCORE]
        # Only the best of the cells round a face has to fire, since the engine takes peaks.
        best = scores.masked_fill(cells_away > 0.7, -1e4).flatten(1).amax(1)
        missed = functional.softplus(-best).sum() + 0.2 * functional.softplus(-scores[cells_away <= 0.5]).sum()
        false = functional.softplus(scores[cells_away > 1.3]).sum() + functional.softplus(elsewhere).sum()
        errors = (on_faces[..., proposer.X : proposer.ROLL + 1] - targets) * torch.tensor([1, 1, 2, 0.8])
        misplaced = (errors.abs().sum(-1) * (1.2 - cells_away).clamp(0, 0.6)).sum()
        return (missed + false + 0.7 * misplaced) / _N_FACES

    return learn_network("Proposer: learning", _PROPOSER_LAYERS, n_steps, (*seed, 2), batch_loss, start, zero_sum=True)


def eye_finder_targets(start: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The outputs after the score that would move `start` onto `truth`."""
    view, true_view = view_of(start), view_of(truth)
    axes = np.array([view.right, view.down])
    growth = np.linalg.norm(start[3]) / np.linalg.norm(truth[3])
    eyes_mm = axes @ (truth[3] - PIVOT_MM @ truth[:3]) * growth
    roll = math.atan2(*(axes @ true_view.right)[::-1])
    return np.array([*eyes_mm / LEVER_MM, math.log(growth), roll, true_view.yaw_rad, true_view.pitch_rad], np.float32)


def learn_eye_finder(
    data: Dataset, portraits: Portraits, proposing: Network, start: list[Layer], n_steps: int, seed: tuple[int, ...]
) -> list[Layer]:
    def crop(image: np.ndarray, head: np.ndarray) -> np.ndarray:
        return (eye_finder.crop_near(image[..., None], SCENE_LENS, head) // 8).clip(-128, 127).astype(np.int8)

    def make_faces(rng: np.random.Generator, index: int) -> list[tuple]:
        scene, placed = portraits.scene(rng, data, index)
        starts = [start_near(rng, proposing, scene, placed) for _ in range(2)]
        return [(crop(scene, head), eye_finder_targets(head, placed.head)) for head in starts]

    def make_others(rng: np.random.Generator, _: int) -> list[tuple]:
        image, starts = false_starts(rng, data, proposing, 10)
        return [(crop(image, head),) for head in starts]

    count = len(portraits.images)
    faces, truths = collect("Eye finder: faces", (*seed, 0), 2 * count, make_faces, 4 * count)
    (others,) = collect("Eye finder: non-faces", (*seed, 1), count // 4, make_others, 2 * count)
    hard = _HardOnes(len(others))

    def batch_loss(rng: np.random.Generator, network: Any) -> Any:
        chosen = rng.integers(len(faces), size=_N_FACES)
        images = (
            (torch.from_numpy(np.concatenate([faces[chosen], others[hard.draw(rng)]])) + 0.5) * 8 / ACTIVATION_SCALE
        )
        targets = torch.from_numpy(truths[chosen])
        images[::2], targets[::2] = images[::2].flip(2), targets[::2] * torch.tensor([-1, 1, 1, -1, -1, 1])
        outputs = network(images)[:, 0, 0]
        scores = outputs[:, eye_finder.SCORE]
        hard.record(scores[_N_FACES:])
        errors = outputs[:_N_FACES, eye_finder.EYES_X : eye_finder.PITCH + 1] - targets
        wrong = functional.softplus(-scores[:_N_FACES]).sum() + functional.softplus(scores[_N_FACES:]).sum()
        return (wrong + 1.5 * errors.norm(dim=1).sum()) / _N_FACES

    return learn_network("Eye finder: learning", _EYE_FINDER_LAYERS, n_steps, (*seed, 2), batch_loss, start)
