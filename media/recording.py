"""Tracking one source into files, so that no work is lost and no whole result is replaced by a part."""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from .exports.writers import TextStyle, is_video_name, open_writer
from .files import Draft
from .reading.feed import Feed, Moment
from .tracking import Tracked, Tracker


@dataclass
class Outcome:
    n_frames: int = 0
    n_with_face: int = 0
    n_damaged: int = 0  # lost, or built on a lost one
    was_stopped: bool = False  # before a file's end; it is how every live source ends
    problems: list[str] = field(default_factory=list)
    partial_paths: list[Path] = field(default_factory=list)  # where results are that did not take their own names

    @property
    def is_whole(self) -> bool:
        return not self.was_stopped and not self.problems


@dataclass(frozen=True)
class Recorder:
    """`stop` ends a run between two frames. With `only_whole`, an incomplete result never takes its own name."""

    tracker: Tracker
    style: TextStyle = field(default_factory=TextStyle)
    overwrite: bool = False
    only_whole: bool = False
    max_frames: int | None = None
    n_threads: int = 0
    stop: threading.Event = field(default_factory=threading.Event)

    def record(self, feed: Feed, paths: Sequence[Path], observe: Callable[[Tracked], None]) -> Outcome:
        """Write every path, and show each frame to `observe`.

        If it raises, the files that were there are untouched, and a note on the error says what was kept.
        """
        outcome = Outcome()
        drafts: list[Draft] = []
        written_in_place: list[Path] = []
        try:
            for path in paths:
                drafts.append(Draft(path, self.overwrite))
                if feed.is_live and not path.exists():
                    drafts[-1].commit()  # so that it can be read while it grows
                    written_in_place.append(drafts[-1].path)
            self._run(feed, drafts, observe, outcome)
            for draft in drafts:
                is_first_result = not self.only_whole and not draft.target.exists()
                if outcome.n_frames and (outcome.is_whole or is_first_result):
                    draft.commit()
        except BaseException as error:
            # A file can be tracked again, and what filled a disk should not stay on it. A live recording cannot.
            is_worth_keeping = feed.is_live or not isinstance(error, OSError)
            for path in _kept(drafts, is_worth_keeping and outcome.n_frames > 0):
                error.add_note(f"What was done is in {path}")
            raise
        finally:
            for path in written_in_place if not outcome.n_frames else []:
                path.unlink(missing_ok=True)
        outcome.partial_paths = _kept(drafts, outcome.n_frames > 0)
        return outcome

    def _run(self, feed: Feed, drafts: list[Draft], observe: Callable[[Tracked], None], outcome: Outcome) -> None:
        def moments() -> Generator[Moment, None, None]:
            for moment in islice(feed.moments, self.max_frames):
                if self.stop.is_set():
                    outcome.was_stopped = not feed.is_live
                    return
                yield moment

        with ExitStack() as stack:
            writers = [
                stack.enter_context(closing(open_writer(draft.path, feed, self.style, self.n_threads)))
                for draft in drafts
            ]
            draws = any(is_video_name(draft.path) for draft in drafts)
            for tracked in self.tracker.run(replace(feed, moments=moments()), keep_pictures=draws):
                for writer in writers:
                    writer.write(tracked)
                outcome.n_frames += 1
                outcome.n_with_face += bool(tracked.poses)
                outcome.n_damaged += tracked.result.get("fault") in ("damaged", "after_damage")
                observe(tracked)
        outcome.problems = list(feed.problems)
        if outcome.n_damaged and not outcome.problems:  # a reader sums up only at its end
            outcome.problems = ["it is damaged"]


def _kept(drafts: list[Draft], keep: bool) -> list[Path]:
    """The drafts that are still drafts, unless they are to be discarded."""
    if not keep:
        for draft in drafts:
            draft.discard()
        return []
    return [draft.path for draft in drafts if draft.path != draft.target]
