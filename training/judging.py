"""Fitting the judge on the tuning set: the objective's scale, confidence, covariance, and when to say no."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import expit
from scipy.stats import chi2

from firstpose._geometry.view import LEVER_MM, MIRROR_SIGNS, facing_head, view_of
from firstpose._locating.eye_finder import HOPELESS_LOGIT, find_eyes
from firstpose._locating.proposer import SCORE, X
from firstpose._model.model import Fitter, Localiser
from firstpose._search.judge import Judge, error_terms_mm2, evidence, expected_error_mm
from firstpose._search.overlap import sideways_gap_mm
from firstpose.errors import InputError
from firstpose.training.cascade.samples import guess_near, nudged_head, step_between
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.starts import all_proposals
from firstpose.training.synthesis.tuning import CAMERA, empty_room, face_frame

from .workers import collect

_COLD, _COLD_EMPTY, _RESUMED, _RESUMED_EMPTY, _DISPLACED = range(5)
_LOWEST_PROPOSAL, _MOST_PROPOSALS = -2.5, 25
# What an empty frame may cost and risk.
_PROPOSALS_PER_EMPTY_FRAME = 3.0
_POSES_PER_EMPTY_FRAME = 0.002
_GOOD_FITS_LOST_TO_EYES = 0.002
_MOST_GOOD_FITS_LOST = 0.05  # to trust, even if a bystander in a user's "empty" rooms outshines them
_LEAST_TRUST, _WARY_TRUST, _LEAST_TRUST_ALONE = 0.6, 0.9, 0.9


class _Trials(NamedTuple):
    frames: np.ndarray
    kinds: np.ndarray
    proposal_logits: np.ndarray
    eyes_logits: np.ndarray
    outputs: np.ndarray
    evidence: np.ndarray
    steps: np.ndarray  # to the truth, in the view with positive yaw; infinite off the face


def learn_judge(
    tuning: Dataset, localiser: Localiser | None, fitter: Fitter, n_frames: int, is_wary: bool, seed: tuple[int, ...]
) -> Judge:
    """A wary judge asks for more trust than its rooms call for, since they are few or made up."""
    trials = _run_trials(tuning, localiser, fitter, n_frames, seed)
    kinds, errors_deg = trials.kinds, np.degrees(np.linalg.norm(trials.steps[:, :3], axis=1) / LEVER_MM)

    def gate(logits: np.ndarray, per_frame: float, lowest: float) -> float:
        descending = np.append(np.sort(logits)[::-1], lowest)
        return max(lowest, descending[min(len(logits), round(per_frame * n_frames))])

    min_proposal = gate(trials.proposal_logits[kinds == _COLD_EMPTY], _PROPOSALS_PER_EMPTY_FRAME, _LOWEST_PROPOSAL)
    is_cold = (kinds <= _COLD_EMPTY) & (trials.proposal_logits >= min_proposal)
    on_good_fits = trials.eyes_logits[is_cold & (errors_deg < 10)]
    min_eyes = max(HOPELESS_LOGIT, np.quantile(on_good_fits, _GOOD_FITS_LOST_TO_EYES) if len(on_good_fits) else -np.inf)
    is_cold &= trials.eyes_logits >= min_eyes
    is_resumed = (kinds == _RESUMED) | (kinds == _RESUMED_EMPTY)

    supported = _logistic(trials.evidence[is_cold], errors_deg[is_cold] < 20)
    alone = np.append(_logistic(trials.evidence[is_resumed, :-1], errors_deg[is_resumed] < 20), 0)
    false_logits = trials.evidence[is_cold & (kinds == _COLD_EMPTY)] @ supported
    good = trials.evidence[is_cold & (errors_deg < 10)]
    if len(good) < 0.05 * n_frames:
        raise InputError("the model fits almost none of the held-out images: check their labels, or annotate more")
    most_trust, most_alone = (np.quantile(good @ weights, _MOST_GOOD_FITS_LOST) for weights in (supported, alone))
    wanted = gate(false_logits, _POSES_PER_EMPTY_FRAME, _logit(_WARY_TRUST) if is_wary else -np.inf)
    min_trust = max(min(wanted, most_trust), _logit(_LEAST_TRUST))
    left_logits = trials.evidence[kinds == _RESUMED_EMPTY] @ alone
    min_alone = max(min(gate(left_logits, 0, -np.inf), most_alone), _logit(_LEAST_TRUST_ALONE))
    is_given = _first_on_each_face(trials, is_cold & (trials.evidence @ supported >= min_trust))
    confidence = np.append(_logistic(trials.evidence[is_given, :-1], errors_deg[is_given] < 10), 0)

    is_given &= np.isfinite(errors_deg)
    error_weights = _error_weights(trials, is_given | (kinds == _DISPLACED))
    expected_mm = np.array([expected_error_mm(error_weights, outputs) for outputs in trials.outputs[is_given]])
    covariance = _covariance(trials.steps[is_given] / expected_mm[:, None])
    gates = np.array([min_proposal, min_eyes, min_trust, min_alone])
    return Judge(error_weights, np.array([confidence, alone, supported]), covariance, gates)


def _run_trials(
    tuning: Dataset, localiser: Localiser | None, fitter: Fitter, n_frames: int, seed: tuple[int, ...]
) -> _Trials:
    lens = CAMERA.lens()

    def trial(kind: int, frame: np.ndarray, head: np.ndarray, truth: np.ndarray, proposal_logit: float = 0) -> tuple:
        eyes_logit = find_eyes(localiser.eye_finder, frame, lens, head) if localiser and kind <= _COLD_EMPTY else 0.0
        outputs = np.zeros(8)
        if kind == _DISPLACED:
            outputs = fitter.outputs_at(frame, lens, head)
        elif eyes_logit >= HOPELESS_LOGIT:
            outputs = fitter.fit(frame, lens, head, is_near=kind > _COLD_EMPTY)[0]
        view = view_of(head)
        step = step_between(head, truth) * (MIRROR_SIGNS if fitter.is_symmetric and view.yaw_rad < 0 else 1)
        if kind in (_COLD_EMPTY, _RESUMED_EMPTY) or np.linalg.norm(step[3:]) > 30:
            step[:] = np.inf
        seen = evidence(outputs, head, CAMERA.fy, eyes_logit)
        return kind, proposal_logit, eyes_logit, outputs, seen, step

    def cold_trials(rng: np.random.Generator, kind: int, frame: np.ndarray, truth: np.ndarray) -> list[tuple]:
        if localiser is None:
            return [trial(kind, frame, guess_near(rng, truth), truth)]
        rows = all_proposals(localiser.proposer, frame[..., 0], 20.0 if kind == _COLD_EMPTY else 16.0, _LOWEST_PROPOSAL)
        starts = [(facing_head(lens, *row[X:]), row[SCORE]) for row in rows[np.argsort(-rows[:, SCORE])]]
        starts = [start for start in starts if kind == _COLD_EMPTY or sideways_gap_mm(start[0], truth) < 90]
        return [trial(kind, frame, head, truth, logit) for head, logit in starts[:_MOST_PROPOSALS]]

    def make(rng: np.random.Generator, index: int) -> list[tuple]:
        seen = face_frame(rng, tuning)
        frame, room, truth = seen.image[..., None], empty_room(rng, tuning)[..., None], seen.head
        trials = [
            *cold_trials(rng, _COLD, frame, truth),
            *cold_trials(rng, _COLD_EMPTY, room, truth),
            *(trial(_RESUMED, frame, nudged_head(rng, truth, spread_mm), truth) for spread_mm in (3.0, 20.0)),
            trial(_RESUMED_EMPTY, room, truth.copy(), truth),
            trial(_DISPLACED, frame, nudged_head(rng, truth, rng.uniform(1, 6)), truth),
        ]
        return [(index, *fields) for fields in trials]

    return _Trials(*collect("Judge: tuning frames", seed, n_frames, make, 60 * n_frames))


def _first_on_each_face(trials: _Trials, is_trusted: np.ndarray) -> np.ndarray:
    """The engine keeps a face's strongest trusted proposal and never fits the rest."""
    order = np.argsort(-trials.proposal_logits, kind="stable")
    order = order[is_trusted[order] & (trials.kinds[order] == _COLD)]
    return np.isin(np.arange(len(is_trusted)), order[np.unique(trials.frames[order], return_index=True)[1]])


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _logistic(inputs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ weights
        value = np.logaddexp(0, np.where(outcomes, -logits, logits)).sum() + 0.1 * weights @ weights
        return value, inputs.T @ (expit(logits) - outcomes) + 0.2 * weights

    return minimize(loss, np.zeros(inputs.shape[1]), jac=True).x


def _error_weights(trials: _Trials, chosen: np.ndarray) -> np.ndarray:
    chosen = chosen & np.isfinite(trials.steps[:, 0])
    terms_mm2 = np.array([error_terms_mm2(outputs) for outputs in trials.outputs[chosen]])
    errors_mm2, spread = (trials.steps[chosen] ** 2).sum(1), terms_mm2.sum(1)
    weights = nnls(terms_mm2 / spread[:, None], np.minimum(errors_mm2 / spread, 10))[0]
    return weights * (np.sqrt(errors_mm2).mean() / np.sqrt(terms_mm2 @ weights).mean()) ** 2


def _covariance(steps: np.ndarray) -> np.ndarray:
    """Scaled so that its 95% region holds 95% of the steps, whose tails are heavier than a Gaussian's."""
    covariance = steps.T @ steps / len(steps)
    distances = np.einsum("ni,ij,nj->n", steps, np.linalg.pinv(covariance), steps)
    return covariance * np.quantile(distances, 0.95) / chi2.ppf(0.95, 6)
