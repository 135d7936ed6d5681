"""What the last stage's readings mean: the objective's value, and how far a fit can be trusted."""

import math
from typing import NamedTuple

import numpy as np

from firstpose._cascade.descent import step_size_mm
from firstpose._cascade.trees import CLOSE_LOGIT, FACE_LOGIT, FACENESS, HIDDEN_SHARE, LOG_ERROR
from firstpose._compiling.jit import helper, kernel
from firstpose._compiling.vectors import dot, length, row, unit
from firstpose._geometry.view import PIVOT, Head, view_of
from firstpose._locating.eye_finder import Eyes

NO_FACE_MM = 100.0  # added in full where the trees are sure that there is no face
N_EVIDENCE = 22
_SHARP_PX_PER_MM = 0.5  # a smaller face is blurred in the trees' patch
_SURE_LOGIT = 7.0  # beyond this, a network's logit says nothing more

# A fit is judged either alone, as in tracking, or with the eye finder's second opinion.
ALONE, WITH_EYES = range(2)
# The questions, in order: is it a face, is its rotation within 20 degrees, and is it within 10?
N_QUESTIONS = 3
# The least logits: of the proposer, of the eye finder, of a face with the eye finder and alone, and of a sound pose.
MIN_PROPOSAL, MIN_EYES, MIN_FACE, MIN_FACE_ALONE, MIN_SOUND = range(5)
N_GATES = 5


class Judge(NamedTuple):
    """Fitted on the tuning set."""

    error_weights: np.ndarray  # (2,): of the squared step and the squared predicted error
    odds_weights: np.ndarray  # (alone or with eyes, questions, evidence): a logistic regression for each
    covariance: np.ndarray  # (6, 6): of the step to the truth over the objective, in the view with positive yaw
    gates: np.ndarray


class Verdict(NamedTuple):
    error_mm: float
    confidence: float  # that the rotation is within 10 degrees


def judge_fit(judge: Judge, readings: np.ndarray, head: Head, focal_px: float, eyes: Eyes | None) -> Verdict | None:
    """None unless the fit is trusted to be on a face and within 20 degrees."""
    if eyes is None:
        weights, least_face = judge.odds_weights[ALONE], judge.gates[MIN_FACE_ALONE]
    else:
        weights, least_face = judge.odds_weights[WITH_EYES], judge.gates[MIN_FACE]
    face, sound, close = weights.dot(evidence(readings, head, focal_px, eyes)).tolist()
    if not (face >= least_face and sound >= judge.gates[MIN_SOUND]):
        return None
    return Verdict(expected_error_mm(judge.error_weights, readings), 0.5 + 0.5 * math.tanh(close / 2))


def evidence(readings: np.ndarray, head: Head, focal_px: float, eyes: Eyes | None) -> np.ndarray:
    """The inputs of the judge's regressions. Without eyes, their terms are constants."""
    if eyes is None:
        return _evidence(readings, head, focal_px, head, 0.0, 0.0)
    return _evidence(readings, head, focal_px, eyes.head, eyes.logit, eyes.log_doubt)


@kernel
def _evidence(
    readings: np.ndarray, head: Head, focal_px: float, at_eyes: Head, eyes_logit: float, eyes_log_doubt: float
) -> np.ndarray:
    """Model files hold a weight for each term by its place, so new terms go last."""
    view = view_of(head)
    yaw_rad, pitch_rad = abs(view.yaw_rad), view.pitch_rad
    turn_rad, shift_mm = _disagreement(head, at_eyes)
    terms = (
        1.0,
        readings[LOG_ERROR],
        readings[FACENESS],
        min(readings[FACENESS], 0.6),
        math.log(step_size_mm(readings) + 1),
        yaw_rad,
        yaw_rad * yaw_rad,
        pitch_rad,
        pitch_rad * pitch_rad,
        max(0.0, math.log(_SHARP_PX_PER_MM * length(view.pivot_mm) / focal_px)),
        min(eyes_logit, 4.0),
        min(eyes_logit, _SURE_LOGIT),
        eyes_log_doubt,
        min(turn_rad, 0.7),
        math.log(turn_rad + 0.05),
        math.log(shift_mm + 3),
        readings[HIDDEN_SHARE],
        readings[HIDDEN_SHARE] * yaw_rad,
        min(readings[FACE_LOGIT], _SURE_LOGIT),
        min(readings[FACE_LOGIT], 2.0),
        min(readings[CLOSE_LOGIT], _SURE_LOGIT),
        min(readings[CLOSE_LOGIT], 1.5),
    )
    stored = np.empty(N_EVIDENCE)
    for index in range(N_EVIDENCE):
        stored[index] = terms[index]
    return stored


@helper
def _disagreement(head: Head, other: Head) -> tuple[float, float]:
    """The angle between two heads, and how far apart they seem sideways."""
    trace = dot(row(head, 0), row(other, 0)) + dot(row(head, 1), row(other, 1)) + dot(row(head, 2), row(other, 2))
    alignment = dot(unit(row(head, PIVOT)), unit(row(other, PIVOT)))
    shift_mm = length(row(head, PIVOT)) * math.sqrt(max(0.0, 2 - 2 * alignment))
    return math.acos(min(max((trace - 1) / 2, -1.0), 1.0)), shift_mm


@kernel
def error_terms_mm2(readings: np.ndarray) -> tuple[float, float]:
    return step_size_mm(readings) ** 2, math.exp(2 * min(readings[LOG_ERROR], 6.0))


@kernel
def expected_error_mm(error_weights: np.ndarray, readings: np.ndarray) -> float:
    """The objective: the error that the trees can point to, the error that they only suspect, and doubt of a face."""
    step_mm2, predicted_mm2 = error_terms_mm2(readings)
    on_face_mm = math.sqrt(error_weights[0] * step_mm2 + error_weights[1] * predicted_mm2)
    return on_face_mm + NO_FACE_MM * min(max(-readings[FACENESS], 0.0), 1.0)
