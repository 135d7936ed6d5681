"""Which images a model learns from, which fit its thresholds, and which give its reported error.

The model file keeps the three sets. It knows an image by a digest of its bytes, so that renaming, reordering and
adding images changes nothing, and a model that is passed on tells nobody the names of the files.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from firstpose.errors import InputError

from .annotations import Annotation
from .folders import AnnotatedFolder

Notes = Mapping[str, tuple[str, ...]]
LEAST_IMAGES, MOST_IMAGES = 20, 50_000
_LEAST_HELD_OUT, _LEAST_NOT_HELD_OUT = 2, 10
_LEARNED, _TUNED, _HELD_OUT = "training_images", "tuning_images", "held_out_images"
# Neighbouring files often show the same moment, so images are set aside in four runs and not one by one.
_N_RUNS = 4
_HELD_OUT_SHARE, _TUNING_SHARE = 1 / 5, 1 / 8  # the second is of what the first leaves


class Split(NamedTuple):
    training: list[Annotation]
    tuning: list[Annotation]
    held_out: list[Annotation]
    notes: Notes  # for the model that is learned from it

    def without_tuning(self) -> "Split":
        """For a model that keeps another's thresholds, and so can learn from those images too."""
        return self._replace(training=self.training + self.tuning, tuning=[])


def split_rows(rows: Sequence[Annotation], digests: Sequence[str], base: Notes) -> Split:
    """`digests` are of the rows' images. `base` has the notes of the model to adapt, whose own split is upheld."""
    images = list(dict.fromkeys(digests))
    if not LEAST_IMAGES <= len(images) <= MOST_IMAGES:
        raise InputError(
            f"training takes {LEAST_IMAGES} to {MOST_IMAGES} different annotated images, and there are {len(images)}"
        )
    seen = _seen_images(base)
    set_aside = _marked_val(rows, digests)
    if not set_aside:
        earlier = set(base.get(_HELD_OUT, ())).intersection(images)
        new = [image for image in images if image not in seen and image not in earlier]
        set_aside = earlier | _in_runs(new, _HELD_OUT_SHARE)
    held_out = set_aside - seen
    others = [image for image in images if image not in set_aside]
    if len(held_out) < _LEAST_HELD_OUT <= len(set_aside):
        raise InputError("the model to adapt has learned from the images marked val; mark others, or adapt another")
    if len(held_out) < _LEAST_HELD_OUT or len(others) < _LEAST_NOT_HELD_OUT:
        raise InputError(f"{len(held_out)} of {len(images)} images are held out; give about a fifth the split val")

    # Thresholds come out too bold on images that the trees know, so those are the last choice.
    learned_before = set(base.get(_LEARNED, ()))
    tuning = _in_runs(others, _TUNING_SHARE)
    if tuning & learned_before:
        unlearned = [image for image in others if image not in learned_before]
        tuning = _in_runs(unlearned, min(1.0, len(tuning) / len(unlearned))) if len(unlearned) > 1 else tuning
    training = set(others) - tuning

    parts = {_LEARNED: training | learned_before, _TUNED: tuning | set(base.get(_TUNED, ())), _HELD_OUT: held_out}
    notes = {name: tuple(sorted(part)) for name, part in parts.items()}
    return Split(
        _rows_of(training, rows, digests), _rows_of(tuning, rows, digests), _rows_of(held_out, rows, digests), notes
    )


def held_out_rows(rows: Sequence[Annotation], digests: Sequence[str], notes: Notes) -> list[Annotation]:
    """Those that were held out when the model was trained, and any marked `val` that it has never seen."""
    marked = _marked_val(rows, digests)
    if _HELD_OUT not in notes and not marked:
        raise InputError(
            "this model does not say which images it learned from; train it again, "
            "or give the split val to images that it has not seen"
        )
    held_out = marked.union(notes.get(_HELD_OUT, ())) - _seen_images(notes)
    chosen = _rows_of(held_out, rows, digests)
    if not chosen:
        raise InputError("none of these images was held out from this model; leave out --held-out to measure them all")
    return chosen


def comparable_rows(rows: Sequence[Annotation], digests: Sequence[str]) -> list[Annotation]:
    """Those that training would hold out now, on which to measure a model that has seen none of them."""
    held_out = _marked_val(rows, digests) or _in_runs(list(dict.fromkeys(digests)), _HELD_OUT_SHARE)
    return _rows_of(held_out, rows, digests)


def count_seen(digests: Sequence[str], notes: Notes) -> int:
    """How many of these shaped the model."""
    seen = _seen_images(notes)
    return sum(digest in seen for digest in digests)


def image_digests(folder: AnnotatedFolder, rows: Sequence[Annotation]) -> list[str]:
    """One for each row. Copies of a photo share theirs, and so land on the same side of a split."""
    digests = {}
    for row in rows:
        if row.image not in digests:
            with folder.naming(row):
                digests[row.image] = hashlib.sha256(folder.image_bytes(row)).hexdigest()[:16]
    return [digests[row.image] for row in rows]


def _rows_of(images: set[str], rows: Sequence[Annotation], digests: Sequence[str]) -> list[Annotation]:
    return [row for row, digest in zip(rows, digests, strict=True) if digest in images]


def _seen_images(notes: Notes) -> set[str]:
    return {*notes.get(_LEARNED, ()), *notes.get(_TUNED, ())}


def _marked_val(rows: Sequence[Annotation], digests: Sequence[str]) -> set[str]:
    return {digest for row, digest in zip(rows, digests, strict=True) if row.split == "val"}


def _in_runs(images: Sequence[str], share: float) -> set[str]:
    """That share of them, rounded up, from the middle of each of a few equal stretches."""
    n_chosen = math.ceil(share * len(images) - 1e-9)
    off_middle = [abs((index + 0.5) * _N_RUNS / len(images) % 1 - 0.5) for index in range(len(images))]
    order = sorted(range(len(images)), key=off_middle.__getitem__)
    return {images[index] for index in order[:n_chosen]}
