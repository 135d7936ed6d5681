"""From trials to a judge: when to say no, confidence, the objective's scale, and covariance."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import logit
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression

from firstpose._locating.eye_finder import HOPELESS_LOGIT
from firstpose._search.judge import Judge, error_terms_mm2, expected_error_mm
from firstpose.errors import InputError

from .trials import LOWEST_PROPOSAL_LOGIT, Kind, Trials

# What a frame without a face may cost and risk. A third of them show animals, hands and upside-down faces.
_PROPOSALS_PER_EMPTY_FRAME = 6.0
_POSES_PER_EMPTY_FRAME = 0.0007
_TRACKS_KEPT_PER_EMPTY_FRAME = 0.0002
# What the gates may cost in good fits, even if a bystander in a user's "empty" rooms outshines them.
_GOOD_FITS_LOST_TO_EYES = 0.002
_MOST_GOOD_FITS_LOST = 0.05
# The least odds of a face: always, for a wary judge, and in tracking. And of a pose within 20 degrees.
_LEAST_FACE, _LEAST_FACE_WARY, _LEAST_FACE_ALONE = 0.6, 0.9, 0.9
_LEAST_SOUND = 0.8
_CLOSE_DEG, _SOUND_DEG = 10.0, 20.0


def learn_judge(trials: Trials, is_wary: bool) -> Judge:
    """A wary judge asks for more than its rooms call for, since they are few or made up."""
    n_frames = trials.frames.max() + 1
    is_close = trials.errors_deg < _CLOSE_DEG

    # Each gate is set on the trials that the gates before it let through, as in the engine.
    is_cold = trials.kinds == Kind.COLD
    false_proposals = trials.proposal_logits[is_cold & ~trials.has_face]
    min_proposal = max(_passing(false_proposals, _PROPOSALS_PER_EMPTY_FRAME * n_frames), LOWEST_PROPOSAL_LOGIT)
    is_cold &= trials.proposal_logits >= min_proposal
    if (is_cold & is_close).sum() < 0.05 * n_frames:
        raise InputError("the model fits almost none of the held-out images: check their labels, or annotate more")
    min_eyes = max(np.quantile(trials.eyes_logits[is_cold & is_close], _GOOD_FITS_LOST_TO_EYES), HOPELESS_LOGIT)
    is_cold &= trials.eyes_logits >= min_eyes

    least_face = _LEAST_FACE_WARY if is_wary else _LEAST_FACE
    with_eyes, min_face, is_given = _learn_odds(trials, is_cold, _POSES_PER_EMPTY_FRAME * n_frames, least_face)
    is_tracked = trials.kinds == Kind.TRACKED
    alone, min_alone, _ = _learn_odds(trials, is_tracked, _TRACKS_KEPT_PER_EMPTY_FRAME * n_frames, _LEAST_FACE_ALONE)

    is_on_face = np.isfinite(trials.errors_deg)
    is_given &= is_on_face
    error_weights = _error_weights(trials, is_given | (is_on_face & (trials.kinds == Kind.DISPLACED)))
    expected_mm = np.array([expected_error_mm(error_weights, readings) for readings in trials.readings[is_given]])
    covariance = _covariance(trials.steps[is_given] / expected_mm[:, None])
    gates = np.array([min_proposal, min_eyes, min_face, min_alone, logit(_LEAST_SOUND)])
    return Judge(error_weights, np.array([alone, with_eyes]), covariance, gates)


def _learn_odds(
    trials: Trials, is_tried: np.ndarray, n_false_allowed: float, least_face: float
) -> tuple[np.ndarray, float, np.ndarray]:
    """The weights of the three questions, the least logit of a face, and which trials the engine would return."""
    evidence, errors_deg = trials.evidence, trials.errors_deg
    is_sound, is_close = errors_deg < _SOUND_DEG, errors_deg < _CLOSE_DEG

    is_clear_cut = is_tried & (is_sound | ~trials.has_face)
    face = _logistic(evidence[is_clear_cut], trials.has_face[is_clear_cut])
    is_on_face = is_tried & trials.has_face
    sound = _logistic(evidence[is_on_face], is_sound[is_on_face])

    face_logits = evidence @ face
    seems_sound = is_tried & (evidence @ sound >= logit(_LEAST_SOUND))
    is_false = seems_sound & ~trials.has_face
    false_logits = face_logits[_strongest_of_each_frame(trials, is_false, face_logits)]
    affordable = np.quantile(face_logits[is_tried & is_close], _MOST_GOOD_FITS_LOST) if is_close[is_tried].any() else 0
    min_face = max(min(_passing(false_logits, n_false_allowed), affordable), logit(least_face))

    is_given = seems_sound & (face_logits >= min_face)
    if (trials.kinds[is_tried] == Kind.COLD).all():  # the engine keeps a face's strongest proposal, and skips the rest
        is_given = _strongest_of_each_frame(trials, is_given, trials.proposal_logits)
    # Confidence also learns from the nearest misses, so that it is low for whatever only just looks like a face.
    is_taught = is_given | (is_false & (face_logits >= min_face - 2))
    close = _logistic(evidence[is_taught], is_close[is_taught])
    return np.array([face, sound, close]), min_face, is_given


def _passing(logits: np.ndarray, count: float) -> float:
    """The gate that lets about this many of them through."""
    descending = np.append(np.sort(logits)[::-1], -np.inf)
    return float(descending[min(len(logits), round(count))])


def _strongest_of_each_frame(trials: Trials, is_member: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    members = np.flatnonzero(is_member)
    members = members[np.argsort(-strengths[members], kind="stable")]
    _, firsts = np.unique(2 * trials.frames[members] + trials.has_face[members], return_index=True)
    is_strongest = np.zeros(len(is_member), bool)
    is_strongest[members[firsts]] = True
    return is_strongest


def _logistic(evidence: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """One blank example of each outcome is added, since a small set may show only one."""
    evidence = np.vstack([evidence, np.zeros((2, evidence.shape[1]))])
    regression = LogisticRegression(C=5.0, fit_intercept=False, solver="newton-cholesky")
    return regression.fit(evidence, np.append(outcomes, [False, True])).coef_[0]


def _error_weights(trials: Trials, is_chosen: np.ndarray) -> np.ndarray:
    """Fitted to errors relative to the expected one, and scaled to give the mean error."""
    terms_mm2 = np.array([error_terms_mm2(readings) for readings in trials.readings[is_chosen]])
    errors_mm2 = (trials.steps[is_chosen] ** 2).sum(1)
    spread_mm2 = terms_mm2.sum(1)
    weights = nnls(terms_mm2 / spread_mm2[:, None], np.minimum(errors_mm2 / spread_mm2, 10))[0]
    return weights * (np.sqrt(errors_mm2).mean() / np.sqrt(terms_mm2 @ weights).mean()) ** 2


def _covariance(steps: np.ndarray) -> np.ndarray:
    """Scaled so that its 95% region holds 95% of the steps, whose tails are heavier than a Gaussian's."""
    covariance = steps.T @ steps / len(steps)
    distances = np.einsum("ni,ij,nj->n", steps, np.linalg.pinv(covariance), steps)
    return covariance * np.quantile(distances, 0.95) / chi2.ppf(0.95, 6)
