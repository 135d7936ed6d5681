"""What a stream remembers of one face: how it looked, uncovered, from each direction. It never leaves the process."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firstpose._cascade.descent import SampledFeatures, region_for
from firstpose._cascade.features import point_features
from firstpose._geometry.view import Head, View, take_step, view_of

from firstpose._search.fitting import Fit, Scene
from .matching import Template, make_template, match
from .snapshots import Snapshot, Surface, turned_snapshot, view_gap_deg

VIEW_SPACING_DEG = 8.0  # features change little within this, so a nearer view need not be kept
_MOST_VIEWS = 64  # about 3 MB; a desk's range of yaw and pitch takes half of them
_SAME_VIEW_DEG = 3.0  # beyond this, templates are made again from a turned snapshot
_PATCH_PX = 80
_CELLS_MM = (13.0, 8.5, 6.5)  # one step with each; the first reaches about as far as its cell is wide


@dataclass(eq=False)
class Keyframe:
    """A fit that the trees made unaided. Errors therefore cannot build up from one keyframe to the next."""

    snapshot: Snapshot
    sampled: SampledFeatures | None
    error_mm: float
    taken_s: float


class Alignment(NamedTuple):
    """Where the remembered face lies in a frame."""

    head: Head
    keyframe: Keyframe
    view_gap_deg: float  # from the keyframe
    visible_share: float
    difference: float  # the mean mismatch of the best-matching half of the face
    best_difference: float  # and of its best-matching eighth
    mism: np.ndarray = None
    w: np.ndarray = None


@dataclass(eq=False)
class _Expectation:
    """A keyframe as it should look in one view."""

    keyframe: Keyframe
    snapshot: Snapshot
    templates: dict[float, Template] = field(default_factory=dict)


class FaceMemory:
    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        self._keyframes: list[Keyframe] = []
        self._views_rad = np.empty(0, complex)  # each keyframe's yaw and pitch, as one number for a quick search
        self._expected: _Expectation | None = None

    def nearest(self, view: View) -> Keyframe:
        return self._keyframes[abs(self._views_rad - complex(view.yaw_rad, view.pitch_rad)).argmin()]

    def learn(self, scene: Scene, fit: Fit, now_s: float) -> Keyframe:
        """Keep a clear fit, in place of the keyframe of that view if there is one."""
        view = view_of(fit.head)
        if self._keyframes:
            nearest = self.nearest(view)
            if view_gap_deg(view, nearest.snapshot.view) < VIEW_SPACING_DEG:
                self._keyframes.remove(nearest)
        snapshot = Snapshot(region_for(scene.image, scene.lens, fit.head), view)
        self._keyframes.append(Keyframe(snapshot, fit.sampled, fit.verdict.error_mm, now_s))
        del self._keyframes[:-_MOST_VIEWS]
        views = [keyframe.snapshot.view for keyframe in self._keyframes]
        self._views_rad = np.array([complex(view.yaw_rad, view.pitch_rad) for view in views])
        return self._keyframes[-1]

    def align(self, scene: Scene, start: Head) -> Alignment:
        """Move a head to where the visible part of the face best matches the memory."""
        head = start.copy()
        region = region_for(scene.image, scene.lens, head)
        points_mm = self._surface.points.positions_mm
        for cell_mm in _CELLS_MM:
            view = view_of(head)
            expected = self._expectation_for(view)
            template = self._template(expected, cell_mm)
            matched = match(template, point_features(region, view, points_mm, _PATCH_PX, cell_mm))
            take_step(head, view, matched.step)

        order = matched.mismatches.argsort()
        shares = template.weights[order].cumsum()
        sums = (matched.mismatches * template.weights)[order].cumsum()
        half, eighth = np.interp((1 / 2, 1 / 8), shares, sums) * (2, 8)
        gap_deg = view_gap_deg(view, expected.keyframe.snapshot.view)
        return Alignment(head, expected.keyframe, gap_deg, matched.visible_share, half, eighth,matched.mismatches,template.weights)

    def _expectation_for(self, view: View) -> _Expectation:
        keyframe = self.nearest(view)
        expected = self._expected
        is_kept = expected is not None and expected.keyframe is keyframe
        if expected is None or not is_kept or view_gap_deg(view, expected.snapshot.view) > _SAME_VIEW_DEG:
            snapshot = keyframe.snapshot
            if view_gap_deg(view, snapshot.view) > _SAME_VIEW_DEG:
                snapshot = turned_snapshot(snapshot, view, self._surface)
            expected = self._expected = _Expectation(keyframe, snapshot)
        return expected

    def _template(self, expected: _Expectation, cell_mm: float) -> Template:
        if cell_mm not in expected.templates:
            region, view = expected.snapshot
            expected.templates[cell_mm] = make_template(region, view, self._surface.points, _PATCH_PX, cell_mm)
        return expected.templates[cell_mm]
