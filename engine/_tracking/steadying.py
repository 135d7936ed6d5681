"""Taking the trees' noise out of a resting head's pose, without lag.

Two looks at one face can be aligned far more exactly than the trees can place either. So while the head keeps its
view, its movement is taken from an alignment to one look, and its place from the mean of the trees' answers.
"""

from functools import lru_cache

import numpy as np

from firstpose._cascade.descent import Cascade, region_for
from firstpose._geometry.view import View, mirrored_step, mirrored_view, take_step
from firstpose._model.model import Model
from firstpose._search.fitting import Fit, Scene

from .matching import Points, Template, make_template, match
from .snapshots import view_gap_deg

_FEWEST_RESTING_FRAMES, _MOST_RESTING_FRAMES = 2, 15
_RESTING_DEG = 1.5  # a template is made once the view has stayed this close for so long
_LEFT_DEG = 3.0  # and dropped beyond this, where the mean face's depths would show as error
_CHANGED_MISMATCH = 0.15  # a blinking eye or a moving lip is beyond this, and so is left out
_LEAST_UNCHANGED_SHARE = 0.6
_WELL_AWAY_DEG, _MOMENT_S = 5.0, 0.5
_MEAN_OF_FRAMES = 20
_MOST_CORRECTION_MM = 1.5  # more than this is no noise


class Steadier:
    def __init__(self) -> None:
        self._rest: View | None = None
        self._last_rest: View | None = None  # kept when the rest ends
        self._rested_s = 0.0
        self._n_resting = 0
        self._n_needed = _FEWEST_RESTING_FRAMES
        self._n_matched = 0  # with the template
        self._template: Template | None = None
        self._mean_gap = np.zeros(6)  # from the trees' step to the alignment's

    def reset(self) -> None:
        if self._template is not None:
            # A template costs about a frame, so a restless head must wait longer for the next.
            has_paid = self._n_matched >= _MEAN_OF_FRAMES
            self._n_needed = _FEWEST_RESTING_FRAMES if has_paid else min(3 * self._n_needed, _MOST_RESTING_FRAMES)
        self._rest = None
        self._template = None
        self._n_resting = 0
        self._n_matched = 0

    def has_just_left_rest(self, view: View, now_s: float) -> bool:
        """True once, if the view is now well away from one in which the head rested a moment ago."""
        if self._last_rest is None or now_s > self._rested_s + _MOMENT_S:
            return False
        has_left = view_gap_deg(view, self._last_rest) > _WELL_AWAY_DEG
        if has_left:
            self._last_rest = None
        return has_left

    def steadied(self, scene: Scene, fit: Fit, view: View, now_s: float) -> Fit:
        """The fit, with less noise if the head is at rest. `view` is the fit's."""
        if self._rest is None or view_gap_deg(view, self._rest) > (_LEFT_DEG if self._template else _RESTING_DEG):
            self.reset()
            self._rest = view
            return fit
        self._n_resting += 1
        fitter = scene.model.fitter
        if self._n_resting < self._n_needed or not isinstance(fitter, Cascade) or fit.sampled is None:
            return fit

        self._last_rest = self._rest
        self._rested_s = now_s
        is_mirrored = self._rest.yaw_rad < 0
        features = fit.sampled.mirrored if is_mirrored else fit.sampled.plain
        if not len(features):
            return fit
        if self._template is None:
            region = region_for(scene.image, scene.lens, fit.head)
            seen_from = mirrored_view(view) if is_mirrored else view
            patch_px, cell_mm = fitter.trees.patch_px[-1], fitter.trees.cell_mm[-1]
            self._template = make_template(region, seen_from, _tree_points(scene.model), patch_px, cell_mm)

        matched = match(self._template, features, _CHANGED_MISMATCH)
        gap = (mirrored_step(matched.step) if is_mirrored else matched.step) - fit.readings[:6]
        self._n_matched += 1
        self._mean_gap += (gap - self._mean_gap) / min(self._n_matched, _MEAN_OF_FRAMES)
        correction = gap - self._mean_gap
        if matched.visible_share < _LEAST_UNCHANGED_SHARE or not correction.dot(correction) < _MOST_CORRECTION_MM**2:
            self.reset()
            return fit
        head = fit.head.copy()
        take_step(head, view, correction)
        return Fit(head, fit.verdict, fit.sampled, fit.readings)


@lru_cache(4)
def _tree_points(model: Model) -> Points:
    assert isinstance(model.fitter, Cascade)
    return Points.at(model.fitter.trees.points_mm)
