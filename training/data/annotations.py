"""`faces.csv`: read as spreadsheets save it, and changed one cell at a time."""

import codecs
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firstpose._geometry.rotations import rotation_from_rvec, rvec_from_rotation
from firstpose.errors import InputError
from firstpose.media.files import write_file

from .labels import Label
from .names import ImageKey, cell_of_name, image_key, name_in_cell
from .spreadsheets.decimals import decimal_mark, read_number, written_number
from .spreadsheets.sheets import Record, Sheet

TABLE_NAME = "faces.csv"
MOST_BYTES = 64 * 2**20
_ROTATION, _PLACE, _SIZE = ("rx", "ry", "rz"), ("eye_x", "eye_y"), ("px_per_mm",)
_NUMBERS = _ROTATION + _PLACE + _SIZE
# No real label has a larger whole number: a turn is under 7 radians, and no camera's image is this wide.
_LARGEST_WHOLE = dict.fromkeys(_ROTATION, 7) | dict.fromkeys(_PLACE, 20_000) | dict.fromkeys(_SIZE, 999)
_SPLITS = {"": "", "train": "train", "training": "train"} | dict.fromkeys(("val", "valid", "validation", "test"), "val")
_SKIP = re.compile(r"skip\b\s*", re.IGNORECASE)  # it goes before the split, which is thus kept


class Entry(NamedTuple):
    """The part of a row that annotating changes."""

    label: Label | None = None
    labelled_by: str = ""
    is_skipped: bool = False


@dataclass(frozen=True)
class Annotation:
    """A row. `more` holds every other column, such as `labelled_by`."""

    file: str
    label: Label | None = None  # None while it is not annotated
    split: str = ""  # train, val, skip, or empty to leave the choice to training
    archive: str = ""
    more: dict[str, str] = field(default_factory=dict)
    line: int | None = field(default=None, compare=False)

    @property
    def is_usable(self) -> bool:
        return self.label is not None and self.split != "skip"

    @property
    def image(self) -> ImageKey:
        """The same for all the rows of one image."""
        return image_key(self.file, self.archive)

    @property
    def entry(self) -> Entry:
        return Entry(self.label, self.more.get("labelled_by", ""), self.split == "skip")


class AnnotationTable:
    """The file's rows. Changing one leaves the title, header, order, spelling and encoding as they were."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MOST_BYTES:
            raise InputError(f"it is over the limit of {MOST_BYTES >> 20} MB")
        self._sheet = Sheet(data, ("file", *_NUMBERS))
        columns = self._sheet.columns
        for name in ("file", "archive", "split", "labelled_by", *_NUMBERS):
            if columns.count(name) > 1:
                raise InputError(f"its header has {name} twice")

        records = [record for record in self._sheet.records if any(record.cells) and not self._is_header(record)]
        places = [columns.index(name) for name in _NUMBERS]
        numbers = (record.cells[place] for record in records for place in places if place < len(record.cells))
        self._mark = decimal_mark(numbers, self._sheet.delimiter)
        self._rows = {record: self._parsed(record) for record in records}
        self._records_by_image: dict[ImageKey, list[Record]] = defaultdict(list)
        for record, row in self._rows.items():
            self._records_by_image[row.image].append(record)

    @property
    def rows(self) -> list[Annotation]:
        return list(self._rows.values())

    def __contains__(self, image: ImageKey) -> bool:
        return image in self._records_by_image

    def entries(self, image: ImageKey) -> list[Entry]:
        """One for each of the image's rows."""
        return [self._rows[record].entry for record in self._records_by_image.get(image, [])]

    def set_entries(self, image: ImageKey, entries: Sequence[Entry]) -> None:
        """Rows are added as needed. A surplus row is emptied but stays, as its other cells are the user's."""
        for record, entry in zip_longest(list(self._records_by_image.get(image, [])), entries):
            self._set_entry(record or self._new_record(image), entry or Entry())

    def append(self, row: Annotation) -> None:
        record = self._new_record(row.image)
        self._sheet.set_cells(record, {"split": row.split} | row.more)
        self._set_entry(record, row.entry)

    def to_bytes(self) -> bytes:
        return self._sheet.to_bytes()

    def _is_header(self, record: Record) -> bool:
        """Tables that were joined end to end repeat it."""
        return {"file", *_ROTATION} <= {cell.lower().lstrip("\ufeff") for cell in record.cells}

    def _new_record(self, image: ImageKey) -> Record:
        archive, file = image
        record = self._sheet.append()
        self._sheet.set_cells(record, {"archive": cell_of_name(archive), "file": cell_of_name(file)})
        self._records_by_image[image].append(record)
        return record

    def _set_entry(self, record: Record, entry: Entry) -> None:
        old = self._parsed(record).entry
        cells = _changed_numbers(old.label, entry.label, self._mark)
        if entry.labelled_by != old.labelled_by:
            is_formula = entry.labelled_by.startswith(tuple("=+-@"))
            cells["labelled_by"] = f"'{entry.labelled_by}" if is_formula else entry.labelled_by
        if entry.is_skipped != old.is_skipped:
            split = _SKIP.sub("", self._sheet.cells_of(record).get("split", ""))
            cells["split"] = f"skip {split}".strip() if entry.is_skipped else split
        self._sheet.set_cells(record, cells)
        self._rows[record] = self._parsed(record)

    def _parsed(self, record: Record) -> Annotation:
        try:
            cells = self._sheet.cells_of(record)
            file = name_in_cell(cells.pop("file"))
            if not file:
                raise InputError("it names no file")
            archive = name_in_cell(cells.pop("archive", ""))
            split = _split(cells.pop("split", ""))
            label = _label({name: cells.pop(name) for name in _NUMBERS}, self._mark)
        except InputError as error:
            raise InputError(f"line {record.line}: {error}") from error
        return Annotation(file, label, split, archive, cells, record.line)


def empty_table() -> AnnotationTable:
    """With a byte-order mark, without which Excel misreads names."""
    return AnnotationTable(codecs.BOM_UTF8 + ",".join(("file", "split", *_NUMBERS)).encode() + b"\r\n")


def table_bytes(path: Path) -> bytes:
    """No more than it takes to see that a file is over the limit."""
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, MOST_BYTES) + 1)


def read_annotations(path: Path) -> list[Annotation]:
    try:
        return AnnotationTable(table_bytes(path)).rows
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_annotations(path: Path, rows: Sequence[Annotation]) -> None:
    """A whole new table. `TableFile` changes one that exists."""
    table = empty_table()
    for row in rows:
        table.append(row)
    write_file(path, table.to_bytes(), overwrite=True)


def _split(cell: str) -> str:
    split = _SKIP.sub("", cell).lower()
    if split not in _SPLITS:
        raise InputError(f"split is {cell!r}, not train, val, skip or empty")
    return "skip" if _SKIP.search(cell) else _SPLITS[split]


def _label(cells: dict[str, str], mark: str) -> Label | None:
    if not any(cells.values()):
        return None
    numbers = []
    for name, text in cells.items():
        try:
            numbers.append(read_number(text, mark, _LARGEST_WHOLE[name]))
        except InputError as error:
            raise InputError(f"{name} is {error}") from error
    *rvec, x_px, y_px, px_per_mm = numbers
    if math.hypot(*rvec) > 2 * math.pi:
        raise InputError("rx, ry and rz are a rotation vector in radians, and these are too large")
    if not 1e-4 < px_per_mm < 1e4:
        raise InputError(f"px_per_mm is {px_per_mm:g}; it is the eye distance in pixels over 63")
    if math.hypot(x_px, y_px) > 1e9:
        raise InputError("eye_x and eye_y are in pixels, and these are too large")
    return Label(rotation_from_rvec(rvec), np.array([x_px, y_px]), px_per_mm)


def _changed_numbers(old: Label | None, new: Label | None, mark: str) -> dict[str, str]:
    """The cells to write. Moving a label, say, leaves its rotation and size as they were typed."""
    if new is None:
        return dict.fromkeys(_NUMBERS, "")
    numbers = dict(zip(_NUMBERS, (*rvec_from_rotation(new.rotation), *new.eye_px, new.px_per_mm), strict=True))
    if old is not None:
        old_numbers = (*rvec_from_rotation(old.rotation), *old.eye_px, old.px_per_mm)
        pairs = zip(_NUMBERS, old_numbers, strict=True)
        changed = {name for name, number in pairs if abs(number - numbers[name]) > 1e-9}
        if changed & set(_ROTATION):
            changed.update(_ROTATION)  # the file may spell the old rotation as its twin, the long way round
        numbers = {name: number for name, number in numbers.items() if name in changed}
    return {name: written_number(number, mark) for name, number in numbers.items()}
