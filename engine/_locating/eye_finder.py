"""The second half of localisation: a network looks closely at one place, and the first pose follows from the eyes."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from firstpose._compiling.jit import kernel
from firstpose._compiling.vectors import length, rotated, scaled, set_row
from firstpose._geometry.view import LEVER_MM, PIVOT_MM, Head, in_view_mm, take_step, view_of
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import Region, cut_region

from .layers import ACTIVATION_SCALE, Network
from .network import run_network

CROP_PX = 40
CROP_MM = 210.0
# The network's outputs: a logit, the point between the eyes in units of LEVER_MM, the log of the growth in the eyes'
# distance, their roll, the head's yaw and pitch in the upright view, and the log of its own error in those two.
# Angles are in radians.
SCORE, EYES_X, EYES_Y, GROWTH, ROLL, YAW, PITCH, LOG_DOUBT = range(8)
HOPELESS_LOGIT, _SURE_LOGIT = -2.0, 1.0
_MOST_LOOKS = 3
_SETTLED_MM = 9.0  # about the first stage's learning radius, so that one more look would gain nothing


class Eyes(NamedTuple):
    """The eye finder's answer. It starts the trees, and is a second opinion on what they find."""

    head: Head
    logit: float  # of a face
    log_doubt: float


def find_eyes(network: Network, frame: np.ndarray, lens: np.ndarray, start: Head) -> Eyes:
    """The face that is near `start`. It looks again while it moves far."""
    head = start.copy()
    for _ in range(_MOST_LOOKS):
        logit, log_doubt, moved_mm = _place_head(network, crop_near(frame, lens, head), head)
        if logit < HOPELESS_LOGIT or (moved_mm < _SETTLED_MM and logit > _SURE_LOGIT):
            break
    return Eyes(head, logit, log_doubt)


def crop_near(frame: np.ndarray, lens: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The network's input: the upright crop, scaled to zero mean and unit spread over its middle."""
    return _standard_crop(cut_region(frame, lens, head, 0.56 * CROP_MM, CROP_MM / CROP_PX), head)


@kernel
def _standard_crop(region: Region, head: np.ndarray) -> np.ndarray:
    patch = sample_patch(region, view_of(head), int64(CROP_PX), CROP_MM)  # a constant would compile it again
    rim, total, squares = CROP_PX // 5, 0.0, 0.0
    for y in range(rim, CROP_PX - rim):
        for x in range(rim, CROP_PX - rim):
            total, squares = total + patch[y, x], squares + patch[y, x] ** 2
    count = (CROP_PX - 2 * rim) ** 2
    mean = total / count
    gain = ACTIVATION_SCALE / math.sqrt(abs(squares / count - mean * mean) + 2)
    crop = np.empty((CROP_PX, CROP_PX), np.int16)
    for y in range(CROP_PX):
        for x in range(CROP_PX):
            # A bright window behind a dark face must not drown it.
            crop[y, x] = min(max((patch[y, x] - mean) * gain, -4.0 * ACTIVATION_SCALE), 4.0 * ACTIVATION_SCALE)
    return crop


@kernel
def _place_head(network: Network, crop: np.ndarray, head: np.ndarray) -> tuple[float, float, float]:
    fixed, found = run_network(network, crop)[1, 1], np.empty(LOG_DOUBT + 1)
    for index in range(len(found)):
        found[index] = fixed[index] / ACTIVATION_SCALE
    view = view_of(head)
    for index, axis in enumerate((view.right, view.down, view.forward)):
        turned = rotated(rotated(axis, scaled(view.down, found[YAW])), scaled(view.right, -found[PITCH]))
        set_row(head, index, turned)

    x_mm, y_mm = in_view_mm(scaled(PIVOT_MM, math.exp(found[GROWTH])), found[YAW], found[PITCH])
    cos, sin = math.cos(found[ROLL]), math.sin(found[ROLL])
    step = np.zeros(6)
    step[2], step[5] = found[ROLL] * LEVER_MM, found[GROWTH] * LEVER_MM
    step[3] = found[EYES_X] * LEVER_MM + cos * x_mm - sin * y_mm
    step[4] = found[EYES_Y] * LEVER_MM + sin * x_mm + cos * y_mm
    take_step(head, view, step)
    return found[SCORE], found[LOG_DOUBT], math.hypot(length((step[3], step[4], 1.5 * step[5])), step[2] / 2)
