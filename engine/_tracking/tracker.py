"""Following one person from frame to frame.

While the face looks as it is remembered, the trees' own fit is the answer, and new views are remembered. When part of
it stops matching, the frame is aligned to the memory on the part that still does.
"""

import math

from firstpose._cascade.descent import region_for
from firstpose._geometry.view import PIVOT, Head, View, distance_mm, view_of
from firstpose._sampling.region import Region
from firstpose._sampling.shift import slide_head
from firstpose._search.fitting import Fit, Scene, fit_face, fit_nearby, fit_tracked
from firstpose._search.overlap import sideways_gap_mm

from .memory import VIEW_SPACING_DEG, Alignment, FaceMemory, Keyframe
from .snapshots import surface_of, view_gap_deg
from .steadying import Steadier
from .weighing import (
    NOTICED_COVER_SHARE,
    alignment_error_deg,
    angle_between_heads_deg,
    covered_fit,
    is_someone_else,
    is_surely_same,
)

_SAME_PLACE_MM = 130.0  # sideways; two heads cannot be closer
_SAME_PLACE_DEPTH_RATIO = 1.35
_JUMP_SHARE = 0.08  # of its distance; at a desk, a head would have to move at 1.5 m/s

# The figures below were set on the footage of benchmarks/following. These two are for the quick test of the trees'
# features, which most uncovered frames of a turning head pass, and hardly any with a quarter of the face hidden.
_MOST_HIDDEN_SHARE, _MOST_MEAN_MISMATCH = 0.1, 0.25
_AS_USUAL_SLACK = 1.5  # a face that is seen as well as usual passes with this much more, but is not remembered
_STRAY_SHARE = 0.04  # two points, which the background behind the outline explains
_CLEAR_VISIBLE_SHARE = 0.85  # of an alignment; uncovered and covered frames part at this
_WHOLE_VISIBLE_SHARE = 0.93  # nine in ten uncovered frames show more
_WELL_VISIBLE_SHARE = 0.45  # above this, alignments near a keyframe were hardly ever 10 degrees off
_POOR_VISIBLE_SHARE = 0.35  # below this an alignment has often slipped, so other starts are tried
_PROVEN_FITS = 5
_FIRST_KEYFRAME_S = 0.12  # a first fit has not quite settled, so it is replaced after a few frames
_REFRESH_S = 2.0  # a keyframe follows slow changes of light at this pace

# A fit's difficulty, over what is usual for this face. Only a face that is seen as well as usual is remembered,
# or a cover could creep into the memory in small steps. Uncovered frames seldom pass the second.
_EASIER_RATIO, _AS_USUAL_RATIO, _SUSPECT_RATIO = 0.85, 1.3, 1.7
# What is usual falls quickly, and rises slowly while the trees agree with the memory. So a change that stays, such
# as a mask or a dim lamp, becomes usual in some seconds, and a moment later it is remembered.
_FALLING_S, _RISING_S = 1.0, 8.0
_FEW_FRAMES, _SETTLING_FRAMES = 2, 30
_UNKNOWN_VIEW_DEG = 12.0  # so far from any keyframe, even a clear face matches poorly
_AGREEING_DEG = 5.0
# The same picture cannot be another pose, so against an exact alignment the trees must insist for long.
_EXACT_DEG, _CONTRADICTED_FRAMES = 2.0, 90
_PROFILE_ERROR_RATIO = 1.8  # a profile's expected error over a frontal face's


class FaceTracker:
    def __init__(self, scene: Scene, fit: Fit, now_s: float) -> None:
        self.head = fit.head  # where the face was last seen
        self._memory = FaceMemory(surface_of(scene.model))
        self._keyframe = self._memory.learn(scene, fit, now_s - _REFRESH_S + _FIRST_KEYFRAME_S)
        self._steadier = Steadier()
        self._earlier_head = fit.head
        self._region: Region | None = None  # round the face in the last frame, if it was tracked there
        self._is_clear = True  # in the last frame
        self._is_lost = False
        self._n_likely_fits = 0
        self._last_difference = 0.0
        self._seen_s = now_s
        self._usual_difficulty_mm = _difficulty_mm(fit, view_of(fit.head))
        self._n_as_usual = 0  # frames in a row that differ from the memory, and yet are seen as well as usual

    @property
    def last_heads(self) -> tuple[Head, Head]:
        """Where the face was last seen, and the frame before."""
        return self.head, self._earlier_head

    def is_at_same_place(self, head: Head) -> bool:
        depth_ratio = distance_mm(head) / distance_mm(self.head)
        is_as_far = 1 / _SAME_PLACE_DEPTH_RATIO < depth_ratio < _SAME_PLACE_DEPTH_RATIO
        return is_as_far and sideways_gap_mm(head, self.head) < _SAME_PLACE_MM

    def follow(self, scene: Scene, now_s: float) -> Fit | None:
        """This person's face, near where it last was."""
        fit = fit_nearby(scene, self.head) if self._is_lost else self._tracked(scene)
        if fit is None and not self._is_lost:
            fit = fit_face(scene, self.head).fit
        if fit is not None and not self.is_at_same_place(fit.head):
            fit = None
        if self._n_likely_fits < _PROVEN_FITS and fit is not None and fit.is_likely:
            self._n_likely_fits += 1

        if fit is not None and self._is_clear:
            clear = self._take_if_clear(scene, fit, now_s)
            if clear is not None:
                return clear

        found = self._take_doubtful(scene, fit, self._best_alignment(scene, fit), now_s)
        if found is None:
            self._is_lost = True
            self._region = None
            self._is_clear = False
            self._earlier_head = self.head
            self._last_difference = 0.0
        return found

    def recognise(self, scene: Scene, fit: Fit, now_s: float) -> Fit | None:
        """If a face that a search found is this person's, follow it from there."""
        alignment = self._memory.align(scene, fit.head)
        if not is_surely_same(alignment) and (is_someone_else(alignment, fit) or not self.is_at_same_place(fit.head)):
            return None
        found = self._take_doubtful(scene, fit, alignment, now_s)
        self._earlier_head = self.head
        return found

    def knows(self, scene: Scene, fit: Fit) -> bool:
        return is_surely_same(self._memory.align(scene, fit.head))

    def _tracked(self, scene: Scene) -> Fit | None:
        """A covered face is not slid first, since it would slide with its cover."""
        start, earlier = self.head.copy(), self._region
        self._region = region_for(scene.image, scene.lens, start)
        if earlier is not None and self._is_clear and slide_head(earlier, self._region, start):
            self._region = region_for(scene.image, scene.lens, start)
        return fit_tracked(scene, start, self._region)

    def _best_alignment(self, scene: Scene, fit: Fit | None) -> Alignment:
        start = self.head.copy()
        start[PIVOT] += (self.head[PIVOT] - self._earlier_head[PIVOT]) / 2  # heads keep moving, but also stop
        alignments = []
        if fit is not None and self._is_clear:
            rough = self._memory.align_roughly(scene, fit.head)
            if rough.visible_share >= _WHOLE_VISIBLE_SHARE:
                return rough
            alignments.append(self._memory.align(scene, fit.head))
            if alignments[0].visible_share >= _CLEAR_VISIBLE_SHARE:
                return alignments[0]
        alignments.append(self._memory.align(scene, start))
        best = max(alignments, key=lambda alignment: alignment.visible_share)
        if best.visible_share < _POOR_VISIBLE_SHARE:
            alignments.append(self._memory.align(scene, best.head))
            if fit is not None and not self._is_clear:
                alignments.append(self._memory.align(scene, fit.head))
        return max(alignments, key=lambda alignment: alignment.visible_share)

    def _take_if_clear(self, scene: Scene, fit: Fit, now_s: float) -> Fit | None:
        """A quick test for a cover, on features that the trees have sampled anyway."""
        view = view_of(fit.head)
        gap_deg = view_gap_deg(view, self._keyframe.snapshot.view)
        if gap_deg > VIEW_SPACING_DEG:
            self._keyframe = self._memory.nearest(view)
            gap_deg = view_gap_deg(view, self._keyframe.snapshot.view)
        hidden_share, mean_mismatch = self._keyframe.compare(fit.sampled)
        difficulty = _difficulty_mm(fit, view) / self._usual_difficulty_mm
        excess = max(hidden_share / _MOST_HIDDEN_SHARE, mean_mismatch / _MOST_MEAN_MISMATCH)
        if excess > (_AS_USUAL_SLACK if difficulty < _AS_USUAL_RATIO else 1):
            return None
        is_whole = hidden_share <= _STRAY_SHARE
        if difficulty > _SUSPECT_RATIO and not is_whole:
            return None

        # The edge of a cover can turn the trees' fit before it hides much, so leaving a rest gets the full test.
        if self._steadier.has_just_left_rest(view, now_s):
            return None

        is_stale = is_whole and _is_stale(self._keyframe, now_s)
        if excess <= 1 and (gap_deg > VIEW_SPACING_DEG or is_stale) and _is_as_usual(difficulty, is_whole):
            self._keyframe = self._memory.learn(scene, fit, now_s)
        self._get_used_to(difficulty, now_s)
        self._last_difference = 0.0
        self._move_to(fit.head, now_s, is_clear=True)
        return self._steadier.steadied(scene, fit, view, now_s)

    def _take_doubtful(self, scene: Scene, fit: Fit | None, alignment: Alignment, now_s: float) -> Fit | None:
        """Weigh the trees' fit, if there is one, against an alignment to the memory."""
        self._steadier.reset()
        if fit is not None and self._may_be_another(fit, alignment) and is_someone_else(alignment, fit):
            return None
        self._last_difference = alignment.difference

        found = covered_fit(alignment, fit)
        is_clear = False
        if fit is None:
            self._n_as_usual = 0
            # A pattern that passed for a face once would otherwise match its own keyframe for ever.
            if alignment.visible_share >= _CLEAR_VISIBLE_SHARE and self._n_likely_fits < _PROVEN_FITS:
                return None
        else:
            is_clear, is_trusted = self._weigh_trees(scene, fit, alignment, found is not None, now_s)
            if is_trusted:
                found = fit

        if found is None or not scene.shows(found.head):
            return None
        self._move_to(found.head, now_s, is_clear)
        return found

    def _weigh_trees(
        self, scene: Scene, fit: Fit, alignment: Alignment, is_aligned: bool, now_s: float
    ) -> tuple[bool, bool]:
        """Learn what can be learned. Return whether the face is clear, and whether the trees' fit alone is best."""
        difficulty = _difficulty_mm(fit, view_of(fit.head)) / self._usual_difficulty_mm
        is_agreed = angle_between_heads_deg(fit.head, alignment.head) < _AGREEING_DEG
        if is_agreed or difficulty < 1 or (fit.is_sure and not is_aligned):
            self._get_used_to(difficulty, now_s)
        is_whole = fit.is_plainly_uncovered or alignment.visible_share >= _WHOLE_VISIBLE_SHARE
        is_as_usual = _is_as_usual(difficulty, is_whole)
        self._n_as_usual = self._n_as_usual + 1 if is_as_usual else 0

        is_as_remembered = is_agreed and alignment.visible_share >= _CLEAR_VISIBLE_SHARE
        has_settled = self._n_as_usual >= _frames_to_learn(fit, alignment, is_agreed, difficulty)
        is_due = alignment.view_gap_deg > VIEW_SPACING_DEG or _is_stale(alignment.keyframe, now_s)
        if has_settled and (is_due or not is_as_remembered):
            self._keyframe = self._memory.learn(scene, fit, now_s)
        if is_as_remembered or has_settled:
            return True, True
        if not is_aligned:
            return False, is_as_usual
        # In a dispute, the one that has jumped since the last frame is the one that slipped.
        trees_turn_deg = angle_between_heads_deg(fit.head, self.head)
        has_slipped = trees_turn_deg < angle_between_heads_deg(alignment.head, self.head) and not _is_exact(alignment)
        return False, is_as_usual and fit.is_sure and not is_agreed and has_slipped

    def _may_be_another(self, fit: Fit, alignment: Alignment) -> bool:
        """A cover takes over a face by degrees. Another person does so at once, or from another place."""
        has_jumped = math.dist(fit.head[PIVOT], self.head[PIVOT]) > _JUMP_SHARE * fit.distance_mm
        return has_jumped or alignment.difference > 2 * self._last_difference

    def _get_used_to(self, difficulty: float, now_s: float) -> None:
        elapsed_s = min(now_s - self._seen_s, _FALLING_S / 8)  # no one frame counts for much
        self._usual_difficulty_mm *= difficulty ** (elapsed_s / (_FALLING_S if difficulty < 1 else _RISING_S))

    def _move_to(self, head: Head, now_s: float, is_clear: bool) -> None:
        self._earlier_head = self.head
        self.head = head
        self._seen_s = now_s
        self._is_clear = is_clear
        self._is_lost = False
        if is_clear:
            self._n_as_usual = 0


def _frames_to_learn(fit: Fit, alignment: Alignment, is_agreed: bool, difficulty: float) -> int:
    """For how many frames the trees must see a face as well as usual, before their fit becomes a keyframe."""
    is_contradicted = not is_agreed and _is_exact(alignment)
    # Then it is the memory that is poor. The raw errors must agree, or a fit could seem easy by slipping to a profile.
    is_easier = max(difficulty, fit.verdict.error_mm / (alignment.keyframe.verdict.error_mm + 1e-6)) < _EASIER_RATIO
    if is_contradicted and not is_easier:
        return _CONTRADICTED_FRAMES
    if alignment.visible_share >= _CLEAR_VISIBLE_SHARE:
        return 1
    return _FEW_FRAMES if is_easier or alignment.view_gap_deg > _UNKNOWN_VIEW_DEG else _SETTLING_FRAMES


def _is_exact(alignment: Alignment) -> bool:
    is_well_held = alignment.visible_share > _WELL_VISIBLE_SHARE and alignment.view_gap_deg < _UNKNOWN_VIEW_DEG
    return is_well_held or alignment_error_deg(alignment) < _EXACT_DEG


def _is_stale(keyframe: Keyframe, now_s: float) -> bool:
    return now_s > keyframe.taken_s + _REFRESH_S


def _is_as_usual(difficulty: float, is_whole: bool) -> bool:
    """Where all of the face is in sight, more difficulty is blur, noise or a new view, and no cover."""
    return difficulty < (_SUSPECT_RATIO if is_whole else _AS_USUAL_RATIO)


def _difficulty_mm(fit: Fit, view: View) -> float:
    """The fit's expected error, less what its view alone explains, and more where the trees see a cover."""
    turn = (view.yaw_rad**2 + view.pitch_rad**2) / (math.pi / 2) ** 2
    frontal_mm = fit.verdict.error_mm / (1 + (_PROFILE_ERROR_RATIO - 1) * turn)
    return frontal_mm * _AS_USUAL_RATIO ** (fit.hidden_share / NOTICED_COVER_SHARE) + 1e-6
