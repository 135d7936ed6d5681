"""Places from which the eye finder starts: the proposer's real answers, and a tracker's rougher guesses."""

import math

import numpy as np

from firstpose._geometry.view import Y_AXIS, facing_head
from firstpose._locating.layers import Network
from firstpose._locating.proposer import NOMINAL_PX_PER_MM, SCORE, Pyramid, X, Y, level_sizes, propose
from firstpose.training.data.dataset import Dataset

from .degrading import degraded, log_uniform
from .painting import SCENE_LENS, Placed, picture_crop
from .scenes import SCENE_PX, SCENE_ZOOM, empty_scene

_LOW_SCORE = -3.5  # well below the engine's threshold, to have false proposals to spare


def level_of(scene: np.ndarray) -> np.ndarray:
    """The scene as the pyramid level that would find its face."""
    return Pyramid(scene).level((SCENE_PX // SCENE_ZOOM, SCENE_PX // SCENE_ZOOM))


def all_proposals(proposer: Network, grey: np.ndarray, min_eye_distance_px: float, min_logit: float) -> np.ndarray:
    (height, width), pyramid = grey.shape, Pyramid(grey)
    sizes = level_sizes(width, height, min_eye_distance_px)
    return np.concatenate([propose(proposer, pyramid.level(size), min_logit, width, height) for size in sizes])


def start_near(rng: np.random.Generator, proposer: Network, scene: np.ndarray, placed: Placed) -> np.ndarray:
    if rng.random() < 0.4:
        found = propose(proposer, level_of(scene), _LOW_SCORE, SCENE_PX, SCENE_PX)
        found = found[np.hypot(*(found[:, X : Y + 1] - placed.pivot_px).T) < 45 * placed.px_per_mm]
        if len(found):
            return facing_head(SCENE_LENS, *found[found[:, SCORE].argmax(), X:])
    doubt = 0.35 if rng.random() < 0.45 else 1.1  # a second look starts close
    x, y = placed.pivot_px + doubt * rng.normal(0, 15, 2).clip(-36, 36) * placed.px_per_mm
    size = placed.px_per_mm * math.exp(doubt * rng.normal(0.04, 0.18))
    return facing_head(SCENE_LENS, x, y, size, placed.roll_rad + doubt * rng.normal(0, 0.28))


def faceless_picture(rng: np.random.Generator, data: Dataset) -> np.ndarray:
    """Most of a whole photo, in which to look for what fools a network."""
    picture = data.draw_faceless(rng)
    zoom = 400 / max(picture.shape) * log_uniform(rng, 0.8, 1.6)
    return degraded(rng, picture_crop(rng, picture, (400, 320), zoom))


def false_starts(
    rng: np.random.Generator, data: Dataset, proposer: Network, most: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A picture without a face, and the places in it that look most like one."""
    if rng.random() < 0.65:
        image = empty_scene(rng, data)
        found = propose(proposer, level_of(image), _LOW_SCORE, SCENE_PX, SCENE_PX)
        anywhere = [_LOW_SCORE, SCENE_PX / 2, SCENE_PX / 2, NOMINAL_PX_PER_MM * SCENE_ZOOM, rng.normal(0, 0.3)]
        found = found if len(found) else np.array([anywhere])
    else:
        image = faceless_picture(rng, data)
        found = all_proposals(proposer, image, 17.5, _LOW_SCORE)
    strongest = found[np.argsort(-found[:, SCORE])[:most]]
    return image, list(filter(is_upright, (facing_head(SCENE_LENS, *row[X:]) for row in strongest)))


def is_upright(head: np.ndarray) -> bool:
    """A start that is rolled far may see a sideways face as it truly is, and then it is no false one."""
    return abs(math.atan2(-head[Y_AXIS, 0], head[Y_AXIS, 1])) < math.radians(42)
