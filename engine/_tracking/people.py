"""Whom a stream follows.

A stream has `max_faces` places. A person holds one while seen, and for a while after. A free place goes to the nearest
face. A held one is lost only to a challenger who keeps still: one much nearer, or a stranger where the holder was.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firstpose._geometry.lens_layout import FY
from firstpose._geometry.view import PIVOT, Head, distance_mm, pixel_of
from firstpose._locating.proposer import EYE_DISTANCE_MM
from firstpose._search.findings import Wanted
from firstpose._search.fitting import Fit, Scene
from firstpose._search.framing import Framing, estimate_of
from firstpose._search.imaging import Imaging
from firstpose._search.overlap import FaceGrid, sideways_gap_mm
from firstpose._search.search import contains, find_faces, find_near_change, grown
from firstpose.options import StreamOptions

from .smoothing import PoseFilter
from .tracker import FaceTracker
from .watch import Watch
from .weighing import NOTICED_COVER_SHARE

WAIT_S = 3.0  # for a lost person: a sneeze, a sip, a look under the desk
_WAITING_DEPTH_RATIO = 1.6  # nobody gets further in that time, but their portrait on the wall may be
_NEARER_RATIO = 1.65  # so that 1.7 is enough, whatever the noise in depth
_CHALLENGE_S = 0.33
_CHALLENGE_MM = 30.0  # who moves further sideways in that time is passing by
_NEAREST_CHALLENGER_MM = 200.0  # nobody sits nearer to a camera
_LOOK_EVERY_S = 0.125  # for newcomers, while someone is followed: every fourth frame of a usual camera
_LEAST_OVERVIEW_EYES_PX = 2.5  # half of what is asked for; in a coarser overview a face could come unnoticed
_MOST_CANDIDATES = 3  # the nearest faces to a lost person's place that are compared with them
_MOST_FORMER = 8  # people who lost their place, and would get their id back
_PROVEN_FRAMES = 15


@dataclass(eq=False)
class Person:
    face_id: int
    tracker: FaceTracker
    seen_s: float
    fit: Fit | None = None  # in the current frame
    was_seen: bool = False  # in the frame before
    n_likely: int = 0
    n_doubtful: int = 0
    filter: PoseFilter = field(default_factory=PoseFilter)

    @property
    def is_doubtful(self) -> bool:
        """Whether this may be no face at all. Nobody waits for such a one, and any likely face displaces it."""
        return self.n_likely < min(self.n_doubtful, _PROVEN_FRAMES)


class _Challenge(NamedTuple):
    head: Head  # where it began
    since_s: float


class People:
    def __init__(self, options: StreamOptions) -> None:
        self.options = options
        self.holders: list[Person] = []  # in order of id
        self.pinned: Person | None = None
        self.pin_px: tuple[float, float] | None = None  # where a face is still to be pinned
        self.next_look_s = -math.inf  # for newcomers
        self._former: deque[Person] = deque(maxlen=_MOST_FORMER)
        self._ids = itertools.count()
        self._challenge: _Challenge | None = None
        self._watch = Watch()
        self._overview_watch = Watch()
        self._is_look_owed = False  # since an overview showed a change
        self._watched_for: object = None
        self._is_everyone_seen = True  # by following alone, in the last frame
        self._now_s = 0.0

    def pin(self, person: Person | None) -> None:
        self.pinned = person
        self.pin_px = None
        self._challenge = None

    def pin_at(self, pixel: tuple[float, float], last_imaging: Imaging | None) -> None:
        """Pin whoever was at the pixel in the last frame, or else the first face that is found there."""
        seen = {person: person.fit for person in self.holders if person.fit is not None}
        index = None if last_imaging is None else _index_at_pixel(last_imaging, list(seen.values()), pixel)
        self.pin(None if index is None else list(seen)[index])
        if index is None:
            self.pin_px = pixel

    def update(self, framing: Framing, now_s: float) -> None:
        """Give each holder their fit in this frame, or None."""
        self._now_s = now_s
        if not self._is_everyone_seen or self.n_free_places < 0:
            self._free_places()
        self._follow_holders(framing)
        is_look_due = now_s >= self.next_look_s and framing.is_whole
        if not self._is_everyone_seen or not self.holders or self.pin_px is not None or is_look_due:
            self._look(framing)

    def glance(self, overview: np.ndarray, lens: np.ndarray) -> None:
        """Put off the next look for a challenger, if nothing has changed in this tiny picture of the whole frame."""
        eyes_px = self.challenger_eyes_px(lens)
        if eyes_px is None or eyes_px < _LEAST_OVERVIEW_EYES_PX:
            return
        heads = [person.tracker.head for person in self.holders]
        self._is_look_owed |= self._overview_watch.changed_area(overview, lens, eyes_px, heads, self._now_s) is not None
        if not self._is_look_owed:
            self.next_look_s = self._now_s + _LOOK_EVERY_S

    def challenger_eyes_px(self, lens: np.ndarray) -> float | None:
        """The least eye distance of a challenger, if the next look is for nothing but a new one."""
        is_settled = self._is_everyone_seen and self._challenge is None and self.pin_px is None
        range_mm = self.challenger_range_mm() if is_settled and self.n_free_places == 0 else 0.0
        return lens[FY] * EYE_DISTANCE_MM / range_mm if 0 < range_mm < math.inf else None

    @property
    def n_free_places(self) -> int:
        return self.options.max_faces - len(self.holders) - (self.pin_px is not None)

    @property
    def wants_any_face(self) -> bool:
        """Whether a newcomer of any size could get a place."""
        return self.n_free_places > 0 or self.challenger_range_mm() == math.inf

    def challenger_range_mm(self) -> float:
        """How near a face must be to take someone's place; 0 if none can."""
        ranges_mm = [
            math.inf if person.is_doubtful else distance_mm(person.tracker.head) / _NEARER_RATIO
            for person in self.holders
            if person is not self.pinned
        ]
        range_mm = max(ranges_mm, default=0.0)
        return range_mm if range_mm > _NEAREST_CHALLENGER_MM else 0.0

    def _free_places(self) -> None:
        for person in [person for person in self.holders if person.fit is None and person is not self.pinned]:
            if person.is_doubtful or self._now_s - person.seen_s > WAIT_S:
                self._dismiss(person)
        while self.n_free_places < 0:  # after a pin, or a change of options
            others = [person for person in self.holders if person is not self.pinned]
            self._dismiss(max(others, key=lambda person: (person.fit is None, distance_mm(person.tracker.head))))

    def _follow_holders(self, framing: Framing) -> None:
        holders = self.holders
        taken = FaceGrid(framing.farthest_mm) if len(holders) > 1 else None
        if not self._is_everyone_seen:  # a face goes to who had it, before anyone who was lost near it
            holders = sorted(holders, key=lambda person: person.fit is None)
        self._is_everyone_seen = True
        for person in holders:
            person.was_seen = person.fit is not None
            person.fit = None
            is_long_gone = not person.was_seen and self._now_s - person.seen_s > WAIT_S  # and pinned
            fit = None if is_long_gone else person.tracker.follow(framing.scene, self._now_s)
            if fit is None or not self._accepts(framing, fit) or (taken is not None and taken.overlapping(fit.head)):
                self._is_everyone_seen = False
                continue
            if taken is not None:
                taken.add(fit)
            self._see(person, fit)

    def _look(self, framing: Framing) -> None:
        """Search for faces besides the followed ones, and see whether any of them gets a place."""
        self._is_look_owed &= not framing.is_whole
        missing = [person for person in self.holders if person.fit is None]
        faces = self._search(framing, is_for_anyone=bool(missing) or self.pin_px is not None)
        if faces:
            self._forget_scene()  # they may get a place later, without moving

        for person in missing:
            self._take_back(framing, person, faces)
        if self.pin_px is not None:
            self._pin_face_at(framing, faces, self.pin_px)
        newcomers = faces[: max(self.n_free_places, 0)]
        for fit in newcomers:
            self._admit(framing.scene, fit)
        self._hear_challenge(framing.scene, faces[len(newcomers) :])
        self.next_look_s = self._now_s + (_LOOK_EVERY_S if self._challenge is None else 0.0)

    def _search(self, framing: Framing, is_for_anyone: bool) -> list[Fit]:
        scene = framing.scene
        known = [person.fit for person in self.holders if person.fit is not None]
        wanted = Wanted(known=known, accepts=lambda fit: self._accepts(framing, fit))
        if self.options.max_distance_mm is not None:
            wanted = wanted._replace(within_mm=self.options.max_distance_mm / framing.imaging.head_scale)
        if not is_for_anyone and self.n_free_places > 0:
            wanted = wanted._replace(most=self.n_free_places)
        elif not is_for_anyone:
            wanted = wanted._replace(most=1, within_mm=min(wanted.within_mm, self.challenger_range_mm()))
        if wanted.within_mm == 0:
            return []

        # The smallest face that is near enough, with room for the proposer's doubt about sizes.
        smallest_px = max(framing.min_eye_distance_px, scene.lens[FY] * EYE_DISTANCE_MM / wanted.within_mm / 1.15)
        if not framing.is_whole:
            return find_faces(scene, smallest_px, wanted)
        purpose = self.options, self.pin_px, len(self.holders), len(known), wanted.within_mm == math.inf
        if purpose != self._watched_for:
            self._watched_for = purpose
            self._forget_scene()
        area_px = self._watch.changed_area(
            scene.image, scene.lens, smallest_px, [fit.head for fit in known], self._now_s
        )
        return [] if area_px is None else find_near_change(scene, smallest_px, wanted, area_px)

    def _forget_scene(self) -> None:
        self._watch.forget()
        self._overview_watch.forget()

    def _accepts(self, framing: Framing, fit: Fit) -> bool:
        options = self.options
        if options.region_px is not None and not contains(options.region_px, pixel_of(fit.head, framing.imaging.lens)):
            return False
        if fit.verdict.confidence < options.min_confidence:
            return False
        if options.max_distance_mm is None:
            return True
        return math.hypot(*estimate_of(fit, framing.imaging).translation_mm) <= options.max_distance_mm

    def _pin_face_at(self, framing: Framing, faces: list[Fit], pixel: tuple[float, float]) -> None:
        index = _index_at_pixel(framing.imaging, faces, pixel)
        if index is not None:
            self.pin(self._admit(framing.scene, faces.pop(index)))
        else:
            self.pin_at(pixel, framing.imaging)

    def _take_back(self, framing: Framing, person: Person, faces: list[Fit]) -> None:
        """If one of the faces is this missing person's, take it from the list."""
        if not faces:
            return
        last = person.tracker.head
        gaps_mm = np.linalg.norm(np.array([fit.head[PIVOT] for fit in faces]) - last[PIVOT], axis=1)
        for index in gaps_mm.argsort()[:_MOST_CANDIDATES]:
            is_waiting = self._now_s - person.seen_s <= WAIT_S
            if is_waiting and faces[index].distance_mm > _WAITING_DEPTH_RATIO * distance_mm(last):
                continue
            fit = person.tracker.recognise(framing.scene, faces[index], self._now_s)
            if fit is not None:
                del faces[index]
                if self._accepts(framing, fit):
                    self._see(person, fit)
                return

    def _hear_challenge(self, scene: Scene, faces: list[Fit]) -> None:
        challenge, self._challenge = self._challenge, None
        for fit in faces:
            holder = self._challenged_by(fit)
            if holder is None:
                continue
            is_back = challenge is None and any(person.tracker.knows(scene, fit) for person in self._former)
            if challenge is None or sideways_gap_mm(fit.head, challenge.head) > _CHALLENGE_MM:
                challenge = _Challenge(fit.head, self._now_s)
            if is_back or holder.is_doubtful or self._now_s - challenge.since_s >= _CHALLENGE_S:
                self._admit(scene, fit)
                self._dismiss(holder)
            else:
                self._challenge = challenge
            return

    def _challenged_by(self, fit: Fit) -> Person | None:
        open_to_challenge = [person for person in self.holders if person is not self.pinned]
        if not fit.is_likely or not open_to_challenge:
            return None
        weakest = max(open_to_challenge, key=lambda person: (person.is_doubtful, distance_mm(person.tracker.head)))
        if weakest.is_doubtful or fit.distance_mm * _NEARER_RATIO < distance_mm(weakest.tracker.head):
            return weakest
        is_in_full_view = fit.hidden_share < 2 * NOTICED_COVER_SHARE  # or it may be the holder, under a cover
        for person in open_to_challenge:
            if person.fit is None and person.tracker.is_at_same_place(fit.head) and is_in_full_view:
                return person  # who has just failed to recognise this face
        return None

    def _admit(self, scene: Scene, fit: Fit) -> Person:
        """Give a face a place, under its old id if it had one."""
        for person in reversed(self._former):
            known_fit = person.tracker.recognise(scene, fit, self._now_s)
            if known_fit is not None:
                self._former.remove(person)
                fit = known_fit
                break
        else:
            person = Person(next(self._ids), FaceTracker(scene, fit, self._now_s), self._now_s)
        person.was_seen = False
        self._see(person, fit)
        self.holders = sorted([*self.holders, person], key=lambda holder: holder.face_id)
        return person

    def _see(self, person: Person, fit: Fit) -> None:
        person.fit = fit
        person.seen_s = self._now_s
        person.n_likely += fit.is_likely
        person.n_doubtful += not fit.is_likely

    def _dismiss(self, person: Person) -> None:
        self.holders.remove(person)
        person.fit = None
        if not person.is_doubtful:
            self._former.append(person)
        elif len(self._former) < _MOST_FORMER:
            self._former.appendleft(person)  # the first to be forgotten


def _index_at_pixel(imaging: Imaging, fits: list[Fit], pixel: tuple[float, float]) -> int | None:
    """Which face a click means: the one whose middle is nearest, of those whose head it is on."""
    gaps_px = {}
    for index, fit in enumerate(fits):
        left, top, right, bottom = estimate_of(fit, imaging).box_px.tolist()
        if contains(grown((left, top, right, bottom), (bottom - top) / 4), pixel):
            gaps_px[index] = math.dist(pixel, pixel_of(fit.head, imaging.lens))
    return min(gaps_px, key=gaps_px.__getitem__, default=None)
