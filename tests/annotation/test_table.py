"""Reading faces.csv, and changing no more of it than is meant."""

import codecs
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from annotated import LABEL, assert_same
from hypothesis import given
from hypothesis import strategies as st

from firstpose import InputError
from firstpose._geometry.rotations import rotation_from_rvec
from firstpose.training.data.annotations import Annotation, AnnotationTable, Entry, read_annotations, write_annotations
from firstpose.training.data.labels import Label
from firstpose.training.data.spreadsheets.decimals import read_number, written_number
from firstpose.training.data.storage import TableFile

TABLE = """file,split,rx,ry,rz,eye_x,eye_y,px_per_mm,note
day 1/Zoë.jpg,val,0.125,-0.25,0.001,1234.5,80,0.875,first
b.jpg,,,,,,,,
"""
FIRST, SECOND = ("", "day 1/Zoë.jpg"), ("", "b.jpg")
PLAIN = Label(np.eye(3), np.array([10.5, 20]), 0.5)


def label(rvec, x_px, y_px, px_per_mm):
    return Label(rotation_from_rvec(rvec), np.array([x_px, y_px]), px_per_mm)


def german(text):
    return text.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg")


RESAVED = {
    "plain": TABLE.encode(),
    "windows": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": TABLE.replace("\n", "\r").encode(),
    "no last line end": TABLE.rstrip().encode(),
    "windows-1252": TABLE.encode("cp1252"),
    "unicode text": TABLE.replace(",", "\t").encode("utf-16"),
    "big-endian": codecs.BOM_UTF16_BE + TABLE.encode("utf-16-be"),
    "german": german(TABLE).encode(),
    "german thousands": f"sep=;\n{german(TABLE)}".replace("1234,5", "1.234,5").encode(),
    "typeset": TABLE.replace("1234.5", '"1,234.5"').replace("0.001", "1.00E-03").replace("-", "\u2212", 1).encode(),
    "titled": f"Faces\n\n{TABLE}\n,,,\n".replace("file,split,rx", " File , Split,RX").replace("val", "Test").encode(),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in TABLE.splitlines()).encode(),
    "backslashes": TABLE.replace("day 1/", ".\\day 1\\").replace("\n", ",,\n").encode(),
    "joined": TABLE.replace("b.jpg", TABLE.split("\n")[0] + "\nb.jpg").encode(),
}
resaved = pytest.mark.parametrize("data", RESAVED.values(), ids=RESAVED)


@resaved
def test_a_resaved_table_reads_the_same(data):
    first, second = AnnotationTable(data).rows
    assert (first.file, first.split, first.more["note"]) == ("day 1/Zoë.jpg", "val", "first")
    assert (second.file, second.label) == ("b.jpg", None)
    assert_same(first.label, label((0.125, -0.25, 0.001), 1234.5, 80, 0.875))


@resaved
def test_moving_a_label_changes_one_cell_and_a_skip_is_undone_to_the_byte(data):
    table = AnnotationTable(data)
    [entry] = table.entries(FIRST)
    table.set_entries(FIRST, [entry._replace(is_skipped=True)])
    assert AnnotationTable(table.to_bytes()).rows[0].split == "skip"
    table = AnnotationTable(table.to_bytes())
    table.set_entries(FIRST, [entry])
    unquoted = data.replace(b' "val"', b"val")  # a changed cell is written plainly
    assert table.to_bytes() == unquoted

    table.set_entries(FIRST, [Entry(entry.label._replace(eye_px=np.array([1234.5, 91.5])))])
    encoding = "utf-16" if b"\0" in data else "latin-1"
    moved = "91,5" if b";" in data else "91.5"
    assert table.to_bytes().decode(encoding) == unquoted.decode(encoding).replace(' "80"', "80").replace("80", moved)


@resaved
def test_new_rows_and_columns_leave_the_old_ones(data):
    table = AnnotationTable(data)
    table.set_entries(SECOND, [Entry(PLAIN, "model"), Entry(LABEL, "adjusted")])
    table.set_entries(("", "顔; 1,2.jpg"), [Entry(is_skipped=True)])
    first, second, third, fourth = AnnotationTable(table.to_bytes()).rows
    assert (first.file, first.split, first.more["note"]) == ("day 1/Zoë.jpg", "val", "first")
    assert_same(second.label, PLAIN)
    assert_same(third.label, LABEL)
    assert (third.file, third.more["labelled_by"], fourth.file) == ("b.jpg", "adjusted", "顔; 1,2.jpg")


def test_a_new_label_is_written_in_the_table_s_own_style():
    text = 'Meine Gesichter\r\nNotiz;Px per mm;File;RX;RY;RZ;Eye X;Eye Y\r\n"ä;b";0,50;a.jpg;0;0;0;1;2\r\n'
    table = AnnotationTable(text.encode("cp1252"))
    table.set_entries(("", "é.jpg"), [Entry(PLAIN, "model")])
    expected = text.replace("Eye Y", "Eye Y;labelled_by") + ";0,5;é.jpg;0,0;0,0;0,0;10,5;20,0;model\r\n"
    assert table.to_bytes() == expected.encode("cp1252")


def test_a_table_as_release_0_2_0_wrote_it_opens_whole():
    path = Path(__file__).with_name("faces-0.2.0.csv")
    rows = read_annotations(path)
    assert [(row.archive, row.file, row.split, row.more["labelled_by"]) for row in rows] == [
        ("", "day 1/Zoë.jpg", "val", "adjusted"),
        ("", "day 1/Zoë.jpg", "", "model"),
        ("", "=1+1.jpg", "skip", ""),
        ("", "IMG\u00d72.jpg", "skip", ""),
        ("a.zip", "b.jpg", "train", "BIWI"),
        ("", "c.jpg", "", ""),
    ]
    assert rows[0].more["note"] == 'a, "b"\nc'
    assert_same(rows[0].label, label((0.1234567, -0.25, 0.001), 123.456, 1234.5, 1.234))
    assert_same(rows[1].label, label((0, 0, 0), 1.234, 80, 1))
    assert_same(rows[2].label, label((1e-5, 3, 0), -12.345, 12345.68, 0.0123))
    assert_same(rows[4].label, label((0.5, 0, 0), 10, 20, 0.5))
    assert rows[3].label is rows[5].label is None
    assert AnnotationTable(path.read_bytes()).to_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "numbers",
    [
        "0;0;0;123,456;80;1,234",  # no cell shows the decimal mark for sure
        "0;0;0;123.456;80,0;1.234",  # a spreadsheet took them for thousands, and shows them so
        "0;0;0;123.456;80.0;1.234",
    ],
)
def test_three_decimals_are_not_thousands(numbers):
    [row] = AnnotationTable(f"file;rx;ry;rz;eye_x;eye_y;px_per_mm\na.jpg;{numbers}".encode()).rows
    assert_same(row.label, label((0, 0, 0), 123.456, 80, 1.234))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1234,5", "1.234", r"eye_x is '1\.234', .* two ways; write it as 1234 or as 1,2340"),
        ("1234,5", "123456", "eye_x .* thousands separator"),
        ("1234,5", "1.234.567", "eye_x .* thousands separator"),
        ("0,875", "1234", "px_per_mm .* thousands separator"),
        ("0,125", "1125", "rx .* thousands separator"),
    ],
)
def test_a_number_that_a_spreadsheet_has_spoiled_is_named(old, new, cause):
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        AnnotationTable(german(TABLE).replace(old, new).encode())


@given(st.floats(-1e8, 1e8) | st.integers(-(10**6), 10**6).map(lambda n: n / 1000), st.sampled_from(".,"))
def test_a_written_number_reads_the_same_under_either_mark(number, mark):
    for table_mark in ".,":
        assert read_number(written_number(number, mark), table_mark, 20_000) == pytest.approx(number, 1e-6, 1e-9)


@given(st.text(st.characters(min_codepoint=0xA1, categories=["L", "S", "P"]), min_size=1, max_size=4))
def test_utf8_is_always_read_as_utf8(text):
    for name in (f"IMG{text}2.jpg", "IMG\u00d72.jpg"):
        assert AnnotationTable(TABLE.replace("day 1/Zoë.jpg", name).encode()).rows[0].file == name


def test_a_stray_byte_does_not_turn_utf8_into_something_else():
    with pytest.raises(InputError, match="another encoding"):
        AnnotationTable(TABLE.encode("utf-8-sig") + "é.jpg".encode("cp1252"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.125", "abc", "line 2: rx is 'abc'"),
        ("0.125", "nan", "line 2: rx"),
        ("0.125", "", "line 2: rx"),
        ("0.125", "25.5", "line 2: .* radians"),
        ("0.875", "-1", "line 2: px_per_mm"),
        ("0.125", "0,125", "line 2: it has 10 cells"),
        ("b.jpg", "../b.jpg", "line 3: .* outside the folder"),
        ("b.jpg", "C:\\b.jpg", "line 3: .* outside the folder"),
        ("b.jpg", "/b.jpg", "line 3: .* outside the folder"),
        (",val,", ",vall,", "line 2: split"),
        ("eye_y", "y", "lacks the columns eye_y"),
        ("note", "rx", "rx twice"),
        ("first", '"first', "line 2 is not CSV"),
        ("file", "PK\3\4", "save it as"),
    ],
)
def test_a_bad_row_is_named(old, new, cause):
    with pytest.raises(InputError, match=cause):
        AnnotationTable(TABLE.replace(old, new).encode())


@given(st.integers(0, len(TABLE)), st.integers(0, 9), st.binary(max_size=6) | st.text(',;"\n\r.e-1 \0').map(str.encode))
def test_any_table_that_opens_can_be_changed_without_loss(start, length, inserted):
    data, table = TABLE.encode()[:start] + inserted + TABLE.encode()[start + length :], None
    with suppress(InputError):
        table = AnnotationTable(data)
    if table:
        assert table.to_bytes() == data
        before = table.rows
        for image in {row.image for row in before}:
            table.set_entries(image, [Entry(LABEL)] * len(table.entries(image)))
        for old, new in zip(before, AnnotationTable(table.to_bytes()).rows, strict=True):
            assert (old.file, old.split, old.more) == (new.file, new.split, new.more)
            assert_same(new.label, LABEL)


def test_a_new_table_loses_nothing_and_makes_no_formula(tmp_path):
    rows = [Annotation("=1+1.jpg", LABEL, "val", more={"note": 'a,"b"\nc'}), Annotation("é.jpg", split="skip")]
    write_annotations(tmp_path / "faces.csv", rows)
    first, second = read_annotations(tmp_path / "faces.csv")
    assert (first.file, first.more, second.file, second.split) == ("=1+1.jpg", rows[0].more, "é.jpg", "skip")
    assert_same(first.label, LABEL)
    assert "\n./=1+1.jpg," in (tmp_path / "faces.csv").read_text("utf-8-sig")


def test_writers_that_share_no_memory_lose_no_row(tmp_path):
    def write(name):
        table_file = TableFile(tmp_path)
        for index in range(10):
            with table_file.editing() as table:
                table.set_entries(("", f"{name}{index}.jpg"), [Entry(LABEL)])

    threads = [threading.Thread(target=write, args=(name,)) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(read_annotations(tmp_path / "faces.csv")) == 30


def test_a_change_gives_way_to_a_spreadsheet_that_saves_at_the_same_moment(tmp_path):
    table_file = TableFile(tmp_path)
    with pytest.raises(OSError, match="another program"), table_file.editing() as table:
        table.set_entries(SECOND, [Entry(LABEL)])
        table_file.path.write_bytes(TABLE.encode())
    assert table_file.path.read_bytes() == TABLE.encode()
    assert table_file.read().entries(SECOND) == [Entry()]


@pytest.mark.skipif(sys.platform != "win32" and os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_table_is_left_alone(tmp_path):
    table_file = TableFile(tmp_path)
    table_file.path.write_bytes(TABLE.encode())
    table_file.path.chmod(0o444)
    with pytest.raises(PermissionError), table_file.editing() as table:
        table.set_entries(SECOND, [Entry(LABEL)])
    assert table_file.read().entries(SECOND) == [Entry()]
