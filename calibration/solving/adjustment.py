"""Bundle adjustment of a lens, the board's shape and its pose in each view, by Levenberg-Marquardt.

OpenCV's solvers cannot stand in: `calibrateCamera` takes the board as flat, and `calibrateCameraRO` takes it as rigid
and wholly in view, and has no fisheye.

The unknowns fall into those that all views share (lens, shape) and each view's own (pose, flex). Each view's own are
eliminated first (the Schur complement), so the time grows in step with the number of views.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from firstpose.calibration.views import BoardView

from . import board_shape
from .lens_models import LensModel

_N_POSE = 6
_MOST_STEPS = 40
_LEAST_GAIN = 0.01  # in chi-squared: a step of a tenth of a standard deviation


class Unknowns(NamedTuple):
    lens: np.ndarray  # in the order of the lens model's names
    shape: np.ndarray  # the amounts of board_shape.IN_EVERY_VIEW
    rotations: np.ndarray  # (views, 3, 3), camera from board
    translations: np.ndarray  # (views, 3), in halves of the board's longer side
    flexes: np.ndarray  # (views, modes), the amounts of board_shape.IN_ONE_VIEW


class _Equations(NamedTuple):
    """Normal equations, with the priors: [shared, mixed; mixed', own] step = [shared_pull, own_pull]."""

    shared: np.ndarray
    mixed: np.ndarray  # (views, shared, own)
    own: np.ndarray  # (views, own, own)
    shared_pull: np.ndarray
    own_pull: np.ndarray  # (views, own)


class Adjustment:
    """The views' corners as padded arrays (views, corners, ...), their weights, and the priors."""

    def __init__(self, views: Sequence[BoardView], model: LensModel) -> None:
        self.model = model
        all_mm = np.concatenate([view.board_mm for view in views])
        middle_mm = (all_mm.min(0) + all_mm.max(0)) / 2
        self.half_side_mm = float(np.ptp(all_mm, axis=0).max() / 2)

        n_corners = np.array([len(view.board_mm) for view in views])
        self.is_present = np.arange(n_corners.max()) < n_corners[:, None]
        self.flat = np.zeros((*self.is_present.shape, 3))
        self.flat[self.is_present, :2] = (all_mm - middle_mm) / self.half_side_mm
        self.seen_px = np.zeros((*self.is_present.shape, 2))
        self.seen_px[self.is_present] = np.concatenate([view.image_px for view in views])
        self.weights = self.is_present.astype(float)  # one over a corner's standard deviation in pixels

        self._shape_modes = board_shape.displacements(board_shape.IN_EVERY_VIEW, self.flat[..., :2])
        self._flex_modes = board_shape.displacements(board_shape.IN_ONE_VIEW, self.flat[..., :2])
        self.shape_spreads = board_shape.usual_spreads(board_shape.IN_EVERY_VIEW)
        self.flex_spreads = board_shape.usual_spreads(board_shape.IN_ONE_VIEW)
        self.lens_spreads = np.full(len(model.names), np.inf)
        self.is_free = np.ones(len(model.names), bool)

    def flat_start(self, lens: np.ndarray) -> Unknowns:
        """A flat board at the poses that suit `lens`."""
        poses = [
            self.model.planar_pose(lens, flat[is_present], seen_px[is_present])
            for flat, seen_px, is_present in zip(self.flat, self.seen_px, self.is_present, strict=True)
        ]
        rotations, translations = map(np.array, zip(*poses, strict=True))
        flexes = np.zeros((len(poses), len(self.flex_spreads)))
        return Unknowns(lens, np.zeros(len(self.shape_spreads)), rotations, translations, flexes)

    def board(self, unknowns: Unknowns) -> np.ndarray:
        """(views, corners, 3): the deformed board, in its own frame."""
        flexed = np.einsum("vcak,vk->vca", self._flex_modes, unknowns.flexes)
        return self.flat + self._shape_modes @ unknowns.shape + flexed

    def residuals_px(self, unknowns: Unknowns) -> np.ndarray:
        turned = self.board(unknowns) @ unknowns.rotations.swapaxes(1, 2)
        return self.seen_px - self.model.project(unknowns.lens, turned + unknowns.translations[:, None])[0]

    def improved(self, unknowns: Unknowns) -> Unknowns:
        """The nearest minimum of the weighted squared residuals and the priors."""
        cost = self._cost(unknowns)
        damping = 1e-6
        equations = self._equations(unknowns)
        for _ in range(_MOST_STEPS):
            trial = self._stepped(unknowns, equations, damping)
            gain = cost - self._cost(trial)
            if gain > 0:
                unknowns = trial
                cost -= gain
            if abs(gain) < _LEAST_GAIN:
                break
            if gain > 0:
                equations = self._equations(unknowns)
            damping *= 0.1 if gain > 0 else 30
        return unknowns

    def variances(self, unknowns: Unknowns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the lens (0 where it is not free), of the shape, and of each view's flex."""
        equations = self._equations(unknowns)
        own_covariances = np.linalg.inv(equations.own)
        carried = equations.mixed @ own_covariances
        shared_covariance = np.linalg.inv(equations.shared - (carried @ equations.mixed.swapaxes(1, 2)).sum(0))
        own_covariances += carried.swapaxes(1, 2) @ shared_covariance @ carried

        n_free = self.is_free.sum()
        shared_variances = np.abs(shared_covariance.diagonal())
        lens_variances = np.zeros(len(self.is_free))
        lens_variances[self.is_free] = shared_variances[:n_free]
        return lens_variances, shared_variances[n_free:], own_covariances.diagonal(0, 1, 2)[:, _N_POSE:]

    def learn_spreads(self, unknowns: Unknowns) -> None:
        _, shape_variances, flex_variances = self.variances(unknowns)
        self.shape_spreads = board_shape.learned_spreads(
            board_shape.IN_EVERY_VIEW, unknowns.shape, shape_variances, self.shape_spreads
        )
        self.flex_spreads = board_shape.learned_spreads(
            board_shape.IN_ONE_VIEW, unknowns.flexes, flex_variances, self.flex_spreads
        )

    def _cost(self, unknowns: Unknowns) -> float:
        terms = (
            self.residuals_px(unknowns) * self.weights[..., None],
            unknowns.lens / self.lens_spreads,
            unknowns.shape / self.shape_spreads,
            unknowns.flexes / self.flex_spreads,
        )
        return float(sum(np.vdot(term, term) for term in terms))

    def _equations(self, unknowns: Unknowns) -> _Equations:
        turned = self.board(unknowns) @ unknowns.rotations.swapaxes(1, 2)
        projected_px, by_point, by_lens = self.model.project(unknowns.lens, turned + unknowns.translations[:, None])
        by_turn = np.cross(turned[:, :, None], by_point)  # a small turn w moves the point by w x turned
        by_corner = by_point @ unknowns.rotations[:, None]

        def weighted(*blocks: np.ndarray) -> np.ndarray:
            joined = np.concatenate(blocks, axis=3) * self.weights[..., None, None]
            return joined.reshape(len(joined), -1, joined.shape[3])

        by_shared = weighted(by_lens[..., self.is_free], by_corner @ self._shape_modes)
        by_own = weighted(by_turn, by_point, by_corner @ self._flex_modes)
        residuals = weighted((self.seen_px - projected_px)[..., None])

        shared_priors = np.concatenate([self.lens_spreads[self.is_free], self.shape_spreads]) ** -2
        shared_values = np.concatenate([unknowns.lens[self.is_free], unknowns.shape])
        own_priors = np.pad(self.flex_spreads**-2, (_N_POSE, 0))
        own_values = np.pad(unknowns.flexes, ((0, 0), (_N_POSE, 0)))
        shared_rows = by_shared.swapaxes(1, 2)
        own_rows = by_own.swapaxes(1, 2)
        # The tiny ridge keeps views that fix nothing from being singular; their deviations come out huge instead.
        return _Equations(
            (shared_rows @ by_shared).sum(0) + np.diag(shared_priors + 1e-9),
            shared_rows @ by_own,
            own_rows @ by_own + np.diag(own_priors + 1e-9),
            (shared_rows @ residuals).sum(0)[:, 0] - shared_priors * shared_values,
            (own_rows @ residuals)[..., 0] - own_priors * own_values,
        )

    def _stepped(self, unknowns: Unknowns, equations: _Equations, damping: float) -> Unknowns:
        def damped(matrix: np.ndarray) -> np.ndarray:
            return matrix * (1 + damping * np.eye(matrix.shape[-1]))

        own_inverses = np.linalg.inv(damped(equations.own))
        carried = equations.mixed @ own_inverses
        shared_step = np.linalg.solve(
            damped(equations.shared) - (carried @ equations.mixed.swapaxes(1, 2)).sum(0),
            equations.shared_pull - np.einsum("vso,vo->s", carried, equations.own_pull),
        )
        own_steps = np.einsum("vab,vb->va", own_inverses, equations.own_pull - shared_step @ equations.mixed)

        n_free = self.is_free.sum()
        lens = unknowns.lens.copy()
        lens[self.is_free] += shared_step[:n_free]
        turns = np.array([cv2.Rodrigues(step[:3])[0] for step in own_steps])
        return Unknowns(
            lens,
            unknowns.shape + shared_step[n_free:],
            turns @ unknowns.rotations,
            unknowns.translations + own_steps[:, 3:_N_POSE],
            unknowns.flexes + own_steps[:, _N_POSE:],
        )
