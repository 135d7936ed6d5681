"""No sequence of edits, restarts and outside changes loses a label."""

import csv
import io
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from annotated import LABEL
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support import room, scene

from firstpose import InputError, PoseEstimator
from firstpose.server.annotation.schema import LabelJson, Row, Version
from firstpose.server.annotation.workspace import ConflictError, Workspace
from firstpose.training.data.annotations import read_annotations
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import Label
from firstpose.training.data.storage import HISTORY_NAME

NAMES = ["a.png", "Zoë; 1.png", "顔.png"]
HEADER = ["Note", "File", "Split", "rx", "ry", "rz", "Eye X", "Eye Y", "px_per_mm"]
PICTURE = cv2.imencode(".png", np.zeros((64, 64), np.uint8))[1].tobytes()
names, tabs = st.sampled_from(NAMES), st.sampled_from("AB")


def workspace_of(path):
    return Workspace(AnnotatedFolder(path), PoseEstimator())


def row_numbered(number):
    """Each label in a run has its own number, which is its `eye_x` in eighths: 1.125 has three decimals."""
    return Row(label=LabelJson.of(Label(np.eye(3), np.array([1 + number / 8, 20]), 0.25)))


def numbers_of(rows):
    return {round((row.label.eye_px[0] - 1) * 8) for row in rows if row.label}


class Annotating(RuleBasedStateMachine):
    """Two tabs, each with its own server, and a spreadsheet, which is played by the csv module.

    `expected` has each image's labels. One leaves it only when someone who has seen it changes it.
    """

    def __init__(self):
        super().__init__()
        self.temporary = tempfile.TemporaryDirectory()
        self.path = Path(self.temporary.name)
        self.table_path = self.path / "faces.csv"
        for name in NAMES:
            (self.path / name).write_bytes(PICTURE)
        self.spreadsheet_writes([HEADER, ["kept", NAMES[0], "Test"]], ",", "utf-8")
        self.servers = {tab: workspace_of(self.path) for tab in "AB"}
        self.seen = {}  # by tab and image: the version that it shows
        self.expected = {name: set() for name in NAMES}
        self.count = 0
        self.open_copy = None
        for tab in "AB":
            for name in NAMES:
                self.look(tab, name)

    def teardown(self):
        self.temporary.cleanup()

    def spreadsheet_reads(self):
        text = self.table_path.read_bytes().decode("utf-16" if self.encoding == "utf-16" else "utf-8-sig")
        header, *rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=self.delimiter))[1:]
        return [header, *([*row[:3], *(cell.replace(",", ".") for cell in row[3:])] for row in rows)]

    def spreadsheet_writes(self, rows, delimiter, encoding):
        self.delimiter, self.encoding = delimiter, encoding
        mark = "," if delimiter == ";" else "."
        with self.table_path.open("w", encoding=encoding, newline="") as file:
            writer = csv.writer(file, delimiter=delimiter)
            writer.writerow(["My faces"])
            writer.writerows([*row[:3], *(cell.replace(".", mark) for cell in row[3:])] for row in rows)

    @rule(tab=tabs, name=names)
    def look(self, tab, name):
        self.seen[tab, name] = self.servers[tab].image(("", name)).version
        assert numbers_of(self.seen[tab, name].rows) == self.expected[name]

    @rule(tab=tabs, name=names, kind=st.sampled_from(["add", "add", "move", "remove", "skip"]), twice=st.booleans())
    def edit(self, tab, name, kind, twice):
        self.count += 1
        seen = self.seen[tab, name]
        rows = {
            "add": [*seen.rows, row_numbered(self.count)],
            "move": [row_numbered(self.count), *seen.rows[1:]],
            "remove": [Row(), *seen.rows[1:]],
            "skip": [row.model_copy(update={"is_skipped": True}) for row in seen.rows or [Row()]],
        }[kind]
        is_current = self.servers[tab].image(("", name)).version == seen
        try:
            for _ in range(1 + twice):  # as when the first answer is lost
                saved = self.servers[tab].save(("", name), Version(revision=seen.revision, rows=rows))
        except ConflictError as conflict:
            assert not is_current
            self.seen[tab, name] = conflict.current
        else:
            self.seen[tab, name] = saved.version
            self.expected[name] -= numbers_of(seen.rows)
            self.expected[name] |= numbers_of(rows)

    @rule(tab=tabs)
    def restart_with_a_new_first_image(self, tab):
        self.count += 1
        (self.path / f"0-{self.count}.png").write_bytes(PICTURE)
        self.servers[tab] = workspace_of(self.path)

    @rule(delimiter=st.sampled_from(",;\t"), encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    def reverse_and_resave(self, delimiter, encoding):
        header, *rows = self.spreadsheet_reads()
        self.spreadsheet_writes([header, *rows[::-1]], delimiter, encoding)

    @rule(name=names)
    def type_a_label(self, name):
        self.count += 1
        typed = ["", name, "", "0", "0", "0", f"{1 + self.count / 8:.4f}", "20", "0.25"]
        self.spreadsheet_writes([*self.spreadsheet_reads(), typed], self.delimiter, self.encoding)
        self.expected[name].add(self.count)
        self.open_copy = None  # there is one spreadsheet, and it has saved

    @rule()
    def open_the_spreadsheet(self):
        self.open_copy = self.spreadsheet_reads()

    @precondition(lambda self: self.open_copy)
    @rule(tab=tabs)
    def save_the_stale_copy_and_put_back(self, tab):
        self.spreadsheet_writes(self.open_copy, self.delimiter, self.encoding)
        self.servers[tab].settle_overwritten(restore=True)

    @invariant()
    def the_file_has_every_label_and_the_user_s_own_cells(self):
        rows = read_annotations(self.table_path)
        for name in NAMES:
            assert numbers_of(row for row in rows if row.file == name) == self.expected[name]
        assert {row.file for row in rows} <= set(NAMES)
        header, *cells = self.spreadsheet_reads()
        assert header == HEADER
        assert [row[1:3] for row in cells if row[0]] in ([[NAMES[0], "Test"]], [[NAMES[0], "skip Test"]])


TestAnnotating = Annotating.TestCase
TestAnnotating.settings = settings(max_examples=30, stateful_step_count=25)


@pytest.fixture
def workspace(tmp_path):
    cv2.imwrite(str(tmp_path / "two.png"), scene((170, 240, 1.2), (470, 240, 1.0)))
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    return workspace_of(tmp_path)


def save(workspace, name, *rows):
    revision = workspace.image(("", name)).version.revision
    return workspace.save(("", name), Version(revision=revision, rows=rows))


def test_every_face_without_a_label_is_proposed(workspace):
    first, second = workspace.image(("", "two.png")).picture.proposals
    assert save(workspace, "two.png", Row(label=first)).listed.state == "done"
    assert workspace.image(("", "two.png")).picture.proposals == [second]


@pytest.mark.parametrize(
    ("change", "cause"), [({"eye_px": np.array([700, 90])}, "outside the 640x480"), ({"px_per_mm": 0.01}, "speck")]
)
def test_a_label_that_training_would_refuse_is_not_saved(workspace, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        save(workspace, "two.png", Row(label=LabelJson.of(LABEL._replace(**change))))
    assert not (tmp_path / "faces.csv").exists()


def test_a_broken_image_can_only_be_skipped(workspace):
    assert "image" in workspace.image(("", "broken.jpg")).problem
    with pytest.raises(InputError, match="cannot be labelled"):
        save(workspace, "broken.jpg", row_numbered(1))
    assert save(workspace, "broken.jpg", Row(is_skipped=True)).listed.state == "skipped"


def test_another_picture_under_the_same_name_is_a_conflict(workspace, tmp_path):
    revision = workspace.image(("", "two.png")).version.revision
    cv2.imwrite(str(tmp_path / "two.png"), room())
    with pytest.raises(ConflictError):
        workspace.save(("", "two.png"), Version(revision=revision, rows=[row_numbered(1)]))


def test_what_was_overwritten_is_offered_until_it_is_declined(workspace, tmp_path):
    save(workspace, "broken.jpg", Row(is_skipped=True))
    with (tmp_path / HISTORY_NAME).open("ab") as history:
        history.write(b'\n{"archive": "", "fi')  # a crash
    save(workspace, "two.png", row_numbered(1))
    table = tmp_path / "faces.csv"
    table.write_bytes(table.read_bytes().replace(b"1.1250", b"7"))  # a correction, which is nobody's loss
    assert not workspace.listing().overwritten

    table.unlink()
    assert workspace_of(tmp_path).listing().overwritten == ["broken.jpg", "two.png"]
    (tmp_path / "broken.jpg").unlink()
    assert workspace.listing().overwritten == ["two.png"]
    workspace.settle_overwritten(restore=False)
    assert not workspace_of(tmp_path).listing().overwritten
    assert not table.exists()
