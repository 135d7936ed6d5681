"""Samples and a loss for the proposer."""

import math
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

from firstpose._locating.layers import ACTIVATION_SCALE, Layer, Network
from firstpose._locating.proposer import (
    CELL_CENTRE_PX,
    CELL_PX,
    LOG_GREY,
    NOMINAL_PX_PER_MM,
    ROLL,
    SCORE,
    Pyramid,
    X,
    Y,
    level_sizes,
    propose,
)
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.scenes import SCENE_PX, SCENE_ZOOM, Portraits, empty_scene
from firstpose.training.synthesis.starts import faceless_picture, level_of
from firstpose.training.workers import Record, collect

from .negatives import Negatives
from .networks import learn_network

_LAYERS = [(4, 2, 1, 16), (3, 2, 1, 16), (3, 2, 1, 32), (3, 1, 1, 64), (1, 1, 0, 64)]
_N_FACES, _N_OTHERS = 88, 56  # in a batch
_LEVEL_PX = SCENE_PX // SCENE_ZOOM
_TEMPTING_LOGIT, _MOST_FROM_A_PICTURE = -2.5, 5
_CUT_SHARE, _CUTS_PX = 0.3, (15, 18)  # these leave the middle of a face 15 to 90 mm from the image's edge


def learn_proposer(
    data: Dataset, portraits: Portraits, start: list[Layer], n_steps: int, seed: tuple[int, ...]
) -> list[Layer]:
    def make_face(rng: np.random.Generator, index: int) -> list[Record]:
        image, placed, _, pose_weight = portraits.scene(rng, data, index)
        pivot_px = (placed.pivot_px + 0.5) / SCENE_ZOOM - 0.5
        log_size = math.log(placed.px_per_mm / SCENE_ZOOM / NOMINAL_PX_PER_MM)
        return [(level_of(image), np.array([*pivot_px, log_size, placed.roll_rad], np.float32), pose_weight > 0)]

    def make_other(rng: np.random.Generator, _: int) -> list[Record]:
        return [(level_of(empty_scene(rng, data)),)]

    def search(network: Network, step: int) -> np.ndarray:
        def make(rng: np.random.Generator, _: int) -> list[Record]:
            return [(piece,) for piece in _tempting_pieces(rng, network, faceless_picture(rng, data))]

        found = collect("Proposer: searching photos", (*seed, 3, step), count // 20, make, count // 4)
        return found[0] if found else others[:0]

    count = len(portraits.images)
    faces, truths, is_posed = collect("Proposer: faces", (*seed, 0), count * 3 // 2, make_face)
    (others,) = collect("Proposer: non-faces", (*seed, 1), count * 2 // 3, make_other)
    negatives = Negatives(others, search, n_steps)

    def batch_loss(rng: np.random.Generator, network: Any) -> Any:
        chosen = rng.integers(len(faces), size=_N_FACES)
        images = np.concatenate([faces[chosen], negatives.draw(rng, network, _N_OTHERS)])
        images, corner_px = _cut(rng, images)
        outputs = network(torch.from_numpy(LOG_GREY[images]).float() / ACTIVATION_SCALE)
        elsewhere = outputs[_N_FACES:, ..., SCORE]
        negatives.record(elsewhere.flatten(1).amax(1))
        wanted = truths[chosen]
        wanted[:, :2] = (wanted[:, :2] - corner_px - CELL_CENTRE_PX) / CELL_PX
        on_faces = _face_loss(outputs[:_N_FACES], torch.from_numpy(wanted), torch.from_numpy(is_posed[chosen]))
        return (on_faces + functional.softplus(elsewhere).sum()) / _N_FACES

    return learn_network("Proposer: learning", _LAYERS, n_steps, (*seed, 2), batch_loss, start, zero_sum=True)


def _face_loss(outputs: Any, truths: Any, is_posed: Any) -> Any:
    """`truths` holds each face's place in cells, its log size and its roll."""
    rows, columns = torch.meshgrid(torch.arange(outputs.shape[1]), torch.arange(outputs.shape[2]), indexing="ij")
    targets = truths[:, None, None] - torch.stack([columns, rows, 0 * rows, 0 * rows], -1)
    cells_away, scores = targets[..., :2].abs().amax(-1), outputs[..., SCORE]
    # Only the best of the cells round a face has to fire, since the engine takes peaks.
    nearest = cells_away.flatten(1).amin(1)[:, None, None]
    best = scores.masked_fill(cells_away > nearest.clamp(min=0.7), -1e4).flatten(1).amax(1)
    missed = functional.softplus(-best).sum() + 0.2 * functional.softplus(-scores[cells_away <= 0.5]).sum()
    false = functional.softplus(scores[cells_away > 1.3]).sum()
    errors = ((outputs[..., X : ROLL + 1] - targets) * torch.tensor([1, 1, 2, 0.8])).abs().sum(-1)
    misplaced = (errors * (1.2 - cells_away).clamp(0, 0.6))[is_posed].sum()
    return missed + false + 0.7 * misplaced


def _cut(rng: np.random.Generator, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The batch, sometimes with one side cut off as at a frame's edge, and where its corner was."""
    corner_px, end_px = np.zeros(2, int), np.full(2, _LEVEL_PX)
    if rng.random() < _CUT_SHARE:
        axis, cut_px = rng.integers(2), rng.choice(_CUTS_PX)
        if rng.random() < 0.5:
            corner_px[axis] += cut_px
        else:
            end_px[axis] -= cut_px
    return images[:, corner_px[1] : end_px[1], corner_px[0] : end_px[0]], corner_px


def _tempting_pieces(rng: np.random.Generator, network: Network, picture: np.ndarray) -> list[np.ndarray]:
    """Pieces of the picture's pyramid, round the places that the network likes best."""
    pyramid, found = Pyramid(picture), []
    for size in level_sizes(picture.shape[1], picture.shape[0], 15 * rng.uniform(1, 1.4)):
        level = pyramid.level(size)
        found += [(row, level) for row in propose(network, level, _TEMPTING_LOGIT, *size)]
    found.sort(key=lambda one: -one[0][SCORE])
    pieces = []
    for row, level in found[:_MOST_FROM_A_PICTURE]:
        corner_px = np.rint(row[X : Y + 1] / CELL_PX) * CELL_PX - _LEVEL_PX / 2  # the same cells see it again
        pieces.append(cv2.getRectSubPix(level, (_LEVEL_PX, _LEVEL_PX), (corner_px + (_LEVEL_PX - 1) / 2).tolist()))
    return pieces
