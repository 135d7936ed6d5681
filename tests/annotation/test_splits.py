"""A reported error never comes from an image that shaped the model."""

import pytest
from annotated import LABEL
from hypothesis import given
from hypothesis import strategies as st

from firstpose import InputError
from firstpose.training.data.annotations import Annotation
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.splits import comparable_rows, held_out_rows, image_digests, split_rows


def table(numbers, val=()):
    """The rows, and their images' digests."""
    rows = [Annotation(f"{number}.jpg", LABEL, "val" if number in val else "") for number in numbers]
    return rows, [row.file for row in rows]


def files(rows):
    return {row.file for row in rows}


def test_images_are_held_out_in_runs_and_keep_their_faces_together():
    rows, digests = table(sorted([*range(100)] * 2))
    split = split_rows(rows, digests, {})
    assert [len(part) for part in split[:3]] == [140, 20, 40]
    assert [len(files(part)) for part in split[:3]] == [70, 10, 20]
    assert [row.file for row in split.held_out[:10:2]] == [f"{number}.jpg" for number in range(10, 15)]
    assert files(comparable_rows(rows, digests)) == files(split.held_out)


def test_more_annotations_do_not_change_what_was_held_out():
    split = split_rows(*table(range(300)), {})
    assert files(held_out_rows(*table(range(-15, 315)), split.notes)) == files(split.held_out)


def test_val_rows_are_held_out_unless_the_model_has_seen_them():
    split = split_rows(*table(range(30), val=range(5)), {})
    assert files(split.held_out) == files(table(range(5))[0])
    later = held_out_rows(*table(range(31), val=[20, 30]), split.notes)
    assert files(later) == files(split.held_out) | {"30.jpg"}
    with pytest.raises(InputError, match="has learned from the images marked val"):
        split_rows(*table(range(30), val=range(10, 15)), split.notes)


def test_a_model_without_its_split_is_not_guessed_at():
    with pytest.raises(InputError, match="does not say which images"):
        held_out_rows(*table(range(30)), {})
    assert files(held_out_rows(*table(range(30), val=[3]), {})) == {"3.jpg"}


@given(st.integers(20, 120), st.lists(st.integers(0, 40), max_size=3), st.randoms())
def test_no_chain_of_adapted_models_reports_on_what_it_has_seen(count, additions, random):
    notes, seen = {}, set()
    for added in [0, *additions]:
        count += added
        rows, digests = table(random.sample(range(count), count))
        split = split_rows(rows, digests, notes)
        assert sorted(row.file for part in split[:3] for row in part) == sorted(digests)
        assert len(split.tuning) >= 2
        assert len(split.held_out) >= count / 5
        seen |= files(split.training + split.tuning)
        assert not seen & files(split.held_out)
        notes = split.notes
        assert held_out_rows(rows, digests, notes) == split.held_out


def test_an_image_is_known_by_its_bytes(tmp_path):
    for name, data in {"a.jpg": b"one", "copy of a.jpg": b"one", "b.jpg": b"two"}.items():
        (tmp_path / name).write_bytes(data)
    rows = [Annotation(name) for name in ("a.jpg", "copy of a.jpg", "b.jpg")]
    first, copy, other = image_digests(AnnotatedFolder(tmp_path), rows)
    assert first == copy != other
