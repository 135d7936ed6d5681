"""What the last stage's outputs mean: the objective's value, and how far a fit can be trusted."""

import math
from typing import NamedTuple

import numpy as np

from firstpose._cascade.descent import step_size_mm
from firstpose._cascade.trees import FACENESS, LOG_ERROR
from firstpose._compiling.jit import kernel
from firstpose._compiling.vectors import length
from firstpose._geometry.view import view_of

NO_FACE_MM = 100.0  # added in full where the trees are sure that there is no face
N_EVIDENCE = 11


class Judge(NamedTuple):
    """Fitted on the tuning set."""

    error_weights: np.ndarray  # (2,): of the squared step and the squared predicted error
    odds_weights: np.ndarray  # (3, evidence): logits of confidence, of trust, and of trust with the eye finder's say
    covariance: np.ndarray  # (6, 6): of the step to the truth over the objective, in the view with positive yaw
    gates: np.ndarray  # (4,): see below


# The least logits of the proposer, the eye finder, trust with the eye finder's say, and trust without it.
MIN_PROPOSAL, MIN_EYES, MIN_TRUST, MIN_TRUST_ALONE = range(4)


class Verdict(NamedTuple):
    error_mm: float
    confidence: float  # that the rotation is within 10 degrees


@kernel
def error_terms_mm2(outputs: np.ndarray) -> tuple[float, float]:
    return step_size_mm(outputs) ** 2, math.exp(2 * min(outputs[LOG_ERROR], 6.0))


@kernel
def expected_error_mm(error_weights: np.ndarray, outputs: np.ndarray) -> float:
    """The objective: the error that the trees can point to, the error that they only suspect, and doubt of a face."""
    step_mm2, predicted_mm2 = error_terms_mm2(outputs)
    on_face_mm = math.sqrt(error_weights[0] * step_mm2 + error_weights[1] * predicted_mm2)
    return on_face_mm + NO_FACE_MM * min(max(-outputs[FACENESS], 0.0), 1.0)


@kernel
def evidence(outputs: np.ndarray, head: np.ndarray, focal_px: float, eyes_logit: float) -> tuple[float, ...]:
    view, faceness = view_of(head), outputs[FACENESS]
    blur = max(0.0, math.log(0.5 * length(view.pivot_mm) / focal_px))
    step, yaw, pitch = math.log(step_size_mm(outputs) + 1), abs(view.yaw_rad), view.pitch_rad
    log_error, eyes = outputs[LOG_ERROR], min(eyes_logit, 4.0)
    return 1.0, log_error, faceness, min(faceness, 0.6), step, yaw, yaw * yaw, pitch, pitch * pitch, blur, eyes


def judge_fit(
    judge: Judge, outputs: np.ndarray, head: np.ndarray, focal_px: float, eyes_logit: float | None
) -> Verdict | None:
    """None unless the fit is trusted to be on a face and within 20 degrees."""
    confidence, alone, supported = _logits(judge.odds_weights, outputs, head, focal_px, eyes_logit or 0.0)
    if not (alone >= judge.gates[MIN_TRUST_ALONE] if eyes_logit is None else supported >= judge.gates[MIN_TRUST]):
        return None
    return Verdict(expected_error_mm(judge.error_weights, outputs), 0.5 + 0.5 * math.tanh(confidence / 2))


@kernel
def _logits(
    weights: np.ndarray, outputs: np.ndarray, head: np.ndarray, focal_px: float, eyes_logit: float
) -> tuple[float, float, float]:
    first = second = third = 0.0
    for index, value in enumerate(evidence(outputs, head, focal_px, eyes_logit)):
        first += weights[0, index] * value
        second += weights[1, index] * value
        third += weights[2, index] * value
    return first, second, third
