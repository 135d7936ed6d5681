"""What a stream remembers of one face: how it looked, uncovered, from each direction. It never leaves the process."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firstpose._cascade.descent import SampledFeatures, region_for
from firstpose._cascade.features import point_features
from firstpose._geometry.view import Head, View, mirrored_view, take_step, view_of
from firstpose._search.fitting import Fit, Scene
from firstpose._search.judge import Verdict

from .matching import Template, make_template, match, summed_up_mismatch
from .snapshots import Snapshot, Surface, turned_snapshot, view_gap_deg

VIEW_SPACING_DEG = 8.0  # features change little within this, so a nearer view need not be kept
_MOST_VIEWS = 64  # about 3 MB; a desk's range of yaw and pitch takes half of them
_SAME_VIEW_DEG = 3.0  # beyond this, templates are made again from a turned snapshot
_ROUGHLY_SAME_VIEW_DEG = 11.0
_MIRROR_HANDICAP_DEG = 15.0  # a mirror image differs from the face's other side about as much as such a turn
_PATCH_PX = 80
_CELLS_MM = (13.0, 8.5, 6.5)  # one step with each; the first reaches about as far as its cell is wide


@dataclass(eq=False)
class Keyframe:
    """A fit that the trees made unaided. Errors therefore cannot build up from one keyframe to the next."""

    snapshot: Snapshot
    sampled: SampledFeatures | None
    verdict: Verdict
    taken_s: float

    def compare(self, seen: SampledFeatures | None) -> tuple[float, float]:
        """The share of the trees' points that no longer match, and their mean mismatch. Both are 1 if unknown."""
        kept = self.sampled
        if seen is not None and kept is not None:
            if seen.plain_share > 0 and kept.plain_share > 0:
                return summed_up_mismatch(seen.plain, kept.plain)
            if seen.plain_share < 1 and kept.plain_share < 1:
                return summed_up_mismatch(seen.mirrored, kept.mirrored)
        return 1.0, 1.0


class Alignment(NamedTuple):
    """Where the remembered face lies in a frame."""

    head: Head
    keyframe: Keyframe
    view_gap_deg: float  # from the keyframe
    visible_share: float
    difference: float  # the mean mismatch of the best-matching half of the face
    best_difference: float  # and of its best-matching eighth


@dataclass(eq=False)
class _Expectation:
    """A keyframe as it should look in one view."""

    keyframe: Keyframe
    seen_from: View  # the keyframe's, or its mirror image
    handicap_deg: float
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
        self._keyframes.append(Keyframe(snapshot, fit.sampled, fit.verdict, now_s))
        del self._keyframes[:-_MOST_VIEWS]
        views = [keyframe.snapshot.view for keyframe in self._keyframes]
        self._views_rad = np.array([complex(view.yaw_rad, view.pitch_rad) for view in views])
        return self._keyframes[-1]

    def align(self, scene: Scene, start: Head) -> Alignment:
        """Move a head to where the visible part of the face best matches the memory."""
        return self._aligned(scene, start, _CELLS_MM, _SAME_VIEW_DEG)

    def align_roughly(self, scene: Scene, start: Head) -> Alignment:
        """One coarse step, which is enough to show that a face is not covered."""
        return self._aligned(scene, start, _CELLS_MM[:1], _ROUGHLY_SAME_VIEW_DEG)

    def _aligned(self, scene: Scene, start: Head, cells_mm: tuple[float, ...], same_view_deg: float) -> Alignment:
        head = start.copy()
        region = region_for(scene.image, scene.lens, head)
        points_mm = self._surface.points.positions_mm
        for cell_mm in cells_mm:
            view = view_of(head)
            expected = self._expectation_for(view, same_view_deg)
            template = self._template(expected, cell_mm)
            matched = match(template, point_features(region, view, points_mm, _PATCH_PX, cell_mm))
            take_step(head, view, matched.step)

        order = matched.mismatches.argsort()
        shares = template.weights[order].cumsum()
        sums = (matched.mismatches * template.weights)[order].cumsum()
        half, eighth = np.interp((1 / 2, 1 / 8), shares, sums) * (2, 8)
        gap_deg = view_gap_deg(view, expected.seen_from) + expected.handicap_deg
        return Alignment(head, expected.keyframe, gap_deg, matched.visible_share, half, eighth)

    def _expectation_for(self, view: View, same_view_deg: float) -> _Expectation:
        keyframe, seen_from, handicap_deg = self._source_for(view)
        expected = self._expected
        is_same_source = expected is not None and expected.keyframe is keyframe and expected.seen_from == seen_from
        if expected is not None and is_same_source and view_gap_deg(view, expected.snapshot.view) <= same_view_deg:
            return expected
        snapshot = Snapshot(keyframe.snapshot.region, seen_from)
        if handicap_deg or view_gap_deg(view, seen_from) > same_view_deg:
            snapshot = turned_snapshot(snapshot, view, self._surface)
        self._expected = _Expectation(keyframe, seen_from, handicap_deg, snapshot)
        return self._expected

    def _source_for(self, view: View) -> tuple[Keyframe, View, float]:
        """The keyframe to predict a view from, the view that it stands for, and what a mirror image is worse by."""
        plain = self.nearest(view)
        plain_gap_deg = view_gap_deg(view, plain.snapshot.view)
        if plain_gap_deg > _MIRROR_HANDICAP_DEG:
            mirror = mirrored_view(view)
            twin = self.nearest(mirror)
            if view_gap_deg(mirror, twin.snapshot.view) + _MIRROR_HANDICAP_DEG < plain_gap_deg:
                return twin, mirrored_view(twin.snapshot.view), _MIRROR_HANDICAP_DEG
        return plain, plain.snapshot.view, 0.0

    def _template(self, expected: _Expectation, cell_mm: float) -> Template:
        if cell_mm not in expected.templates:
            region, view = expected.snapshot
            expected.templates[cell_mm] = make_template(region, view, self._surface.points, _PATCH_PX, cell_mm)
        return expected.templates[cell_mm]
