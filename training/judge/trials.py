"""Fits of every kind on the tuning set's frames, with what the judge would see and how far off each was."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from firstpose._cascade.trees import N_READINGS
from firstpose._geometry.view import LEVER_MM, Head, facing_head, mirrored_step, view_of
from firstpose._locating.eye_finder import HOPELESS_LOGIT, Eyes, find_eyes
from firstpose._locating.proposer import SCORE, X
from firstpose._model.model import Fitter, Localiser
from firstpose._search.judge import evidence
from firstpose._search.overlap import sideways_gap_mm
from firstpose.training.cascade.samples import guess_near, nudged_head, step_between
from firstpose.training.data.dataset import Dataset
from firstpose.training.synthesis.starts import all_proposals
from firstpose.training.synthesis.tuning import CAMERA, empty_frame, face_frame
from firstpose.training.workers import Record, collect

LOWEST_PROPOSAL_LOGIT = -2.5
_MOST_PROPOSALS = 25  # of a frame
_NEAR_FACE_MM = 90.0  # a proposal that is further from the face is one on the room
_OFF_FACE_MM = 30.0
_LENS = CAMERA.lens()


class Kind(IntEnum):
    COLD = 0  # from a proposal
    TRACKED = 1  # from near where the face is, or was, with the late stages alone
    DISPLACED = 2  # one look, at a pose that is a little off


class Trials(NamedTuple):
    frames: np.ndarray  # the number of the pair of frames, one with a face and one without
    has_face: np.ndarray
    kinds: np.ndarray
    proposal_logits: np.ndarray
    eyes_logits: np.ndarray
    readings: np.ndarray
    evidence: np.ndarray
    steps: np.ndarray  # to the truth, in the view with positive yaw; infinite off the face

    @property
    def errors_deg(self) -> np.ndarray:
        return np.degrees(np.linalg.norm(self.steps[:, :3], axis=1) / LEVER_MM)


def run_trials(
    tuning: Dataset, localiser: Localiser | None, fitter: Fitter, n_frames: int, seed: tuple[int, ...]
) -> Trials:
    def make(rng: np.random.Generator, index: int) -> list[Record]:
        seen = face_frame(rng, tuning)
        on_face = _Frame(localiser, fitter, seen.image[..., None], seen.head)
        on_room = _Frame(localiser, fitter, empty_frame(rng, tuning)[..., None], None)
        records = [
            *on_face.cold_trials(rng, seen.head),
            *on_face.tracked_trials(nudged_head(rng, seen.head, 3.0), n_frames=4),
            *on_face.tracked_trials(nudged_head(rng, seen.head, 20.0), n_frames=2),
            on_face.displaced_trial(nudged_head(rng, seen.head, rng.uniform(1, 6))),
            *on_room.cold_trials(rng, seen.head),
            *on_room.tracked_trials(seen.head.copy(), n_frames=1),
        ]
        return [(index, *record) for record in records]

    return Trials(*collect("Judge: tuning frames", seed, n_frames, make, (2 * _MOST_PROPOSALS + 10) * n_frames))


class _Frame(NamedTuple):
    localiser: Localiser | None
    fitter: Fitter
    image: np.ndarray
    truth: Head | None

    def cold_trials(self, rng: np.random.Generator, guess: Head) -> list[Record]:
        """One from each proposal. A model without a localiser starts near the guess."""
        if self.localiser is None:
            return [self._cold_trial(Eyes(guess_near(rng, guess), 0.0, 0.0), 0.0)]
        smallest_px = 20.0 if self.truth is None else 16.0
        proposals = all_proposals(self.localiser.proposer, self.image[..., 0], smallest_px, LOWEST_PROPOSAL_LOGIT)
        records: list[Record] = []
        for proposal in proposals[np.argsort(-proposals[:, SCORE])]:
            start = facing_head(_LENS, *proposal[X:])
            is_wanted = self.truth is None or sideways_gap_mm(start, self.truth) < _NEAR_FACE_MM
            if is_wanted and len(records) < _MOST_PROPOSALS:
                eyes = find_eyes(self.localiser.eye_finder, self.image, _LENS, start)
                records.append(self._cold_trial(eyes, proposal[SCORE]))
        return records

    def tracked_trials(self, head: Head, n_frames: int) -> list[Record]:
        """The first and the last of a run, in which a fit may slide to a wrong pose and settle there."""
        records = []
        for number in range(n_frames):
            readings = self.fitter.fit(self.image, _LENS, head, is_near=True)[0]
            if number in (0, n_frames - 1):
                records.append(self._record(Kind.TRACKED, head, readings))
        return records

    def displaced_trial(self, head: Head) -> Record:
        return self._record(Kind.DISPLACED, head, self.fitter.outputs_at(self.image, _LENS, head))

    def _cold_trial(self, eyes: Eyes, proposal_logit: float) -> Record:
        head, readings = eyes.head.copy(), np.zeros(N_READINGS)
        if eyes.logit >= HOPELESS_LOGIT:
            readings = self.fitter.fit(self.image, _LENS, head, is_near=False)[0]
        return self._record(Kind.COLD, head, readings, eyes, proposal_logit)

    def _record(
        self, kind: Kind, head: Head, readings: np.ndarray, eyes: Eyes | None = None, proposal_logit: float = 0.0
    ) -> Record:
        step = np.full(6, np.inf) if self.truth is None else step_between(head, self.truth)
        if np.linalg.norm(step[3:]) > _OFF_FACE_MM:
            step[:] = np.inf
        elif self.fitter.is_symmetric and view_of(head).yaw_rad < 0:
            step = mirrored_step(step)
        eyes_logit = 0.0 if eyes is None else eyes.logit
        seen = evidence(readings, head, CAMERA.fy, eyes)
        return self.truth is not None, int(kind), proposal_logit, eyes_logit, readings, seen, step
