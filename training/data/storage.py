"""Changing `faces.csv` while other programs do too, and noticing when one of them has undone a change."""

import errno
import json
import os
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from firstpose._geometry.rotations import rotation_from_rvec, rvec_from_rotation
from firstpose.errors import InputError
from firstpose.media.files import replacing

from .annotations import MOST_BYTES, TABLE_NAME, AnnotationTable, Entry, empty_table, table_bytes
from .labels import Label
from .names import ImageKey, file_of_name

HISTORY_NAME = ".faces-history.jsonl"
_LOCK_NAME = ".faces.lock"
_LOCK_WAIT_S = 30
_ROUNDING = 1e-5  # the table has seven digits


class TableFile:
    """The file is the only copy: it is read for every use, and parsed again whenever its bytes differ."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / TABLE_NAME
        self.lock = threading.RLock()  # hold it for as long as you use a table
        self._process_lock = FileLock(folder / _LOCK_NAME, timeout=_LOCK_WAIT_S)
        self._data: bytes | None = None  # None while there is no file
        self._table: AnnotationTable | None = None

    @property
    def revision(self) -> int:
        """Of the table that was last read or written."""
        return zlib.crc32(self._data or b"")

    def read(self) -> AnnotationTable:
        with self.lock:
            data = self._on_disk()
            if self._table is None or data != self._data:
                try:
                    self._table = empty_table() if data is None else AnnotationTable(data)
                except InputError as error:
                    raise InputError(f"{TABLE_NAME}: {error}") from error
                self._data = data
            return self._table

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out other threads, and other firstpose processes."""
        try:
            with self.lock, self._process_lock:
                yield
        except Timeout as error:
            raise OSError(errno.EBUSY, "another firstpose is changing it", str(self.path)) from error

    @contextmanager
    def editing(self) -> Iterator[AnnotationTable]:
        """The table as it is now. What the block changes in it is saved in one step, or not at all."""
        with self.locked():
            table = self.read()
            self._table = None  # if anything fails, it no longer matches the file
            yield table
            data = table.to_bytes()
            if data != (self._data or empty_table().to_bytes()):
                self._replace(data)
            self._table = table

    def _on_disk(self) -> bytes | None:
        try:
            return table_bytes(self.path)
        except FileNotFoundError:
            return None

    def _replace(self, data: bytes) -> None:
        if len(data) > MOST_BYTES:
            raise InputError(f"{TABLE_NAME} would be over the limit of {MOST_BYTES >> 20} MB")
        if self._data is not None and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only", str(self.path))
        with replacing(self.path, overwrite=True) as temporary:
            temporary.write_bytes(data)
            if self._on_disk() != self._data:  # spreadsheets know nothing of our lock
                raise OSError(errno.EBUSY, "another program is changing it", str(self.path))
        self._data = data


class History:
    """Each state that the annotation page saved for an image, or saved over, as a line of JSON.

    A spreadsheet saves the copy that it opened, which silently undoes all the annotating since. The history shows it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / HISTORY_NAME
        self._n_bytes_read = 0
        self._states: dict[ImageKey, list[list[Entry]]] = defaultdict(list)

    def record(self, image: ImageKey, before: Sequence[Entry], after: Sequence[Entry]) -> None:
        self._catch_up()
        known = self._states.get(image)
        states = [after] if known and are_alike(known[-1], before) else [before, after]
        archive, file = image
        lines = [{"archive": archive, "file": file, "rows": [_as_json(entry) for entry in state]} for state in states]
        with self._path.open("ab") as history:
            # Each line starts with its line end, so that one cut short by a crash cannot spoil the next.
            history.write("".join("\n" + json.dumps(line) for line in lines).encode())

    def overwritten(self, table: AnnotationTable) -> dict[ImageKey, list[Entry]]:
        """The last saved state of each image that the table has taken back to an earlier one, or that lacks a label."""
        self._catch_up()
        lost = {}
        for image, (*earlier, last) in self._states.items():
            now = table.entries(image)
            if _match(now, last):
                continue
            if _n_labels(now) < _n_labels(last) or any(_match(now, state) for state in [[], *earlier]):
                archive, file = image
                if file_of_name(self._folder, archive or file).exists():  # or its rows went with it, and rightly
                    lost[image] = last
        return lost

    def _catch_up(self) -> None:
        """Other processes append too."""
        size = self._path.stat().st_size if self._path.exists() else 0
        if size < self._n_bytes_read:
            self._states.clear()
            self._n_bytes_read = 0
        if size == self._n_bytes_read:
            return
        with self._path.open("rb") as history:
            history.seek(self._n_bytes_read)
            for line in history:
                with suppress(ValueError, KeyError, TypeError):  # cut short, or edited
                    state = json.loads(line)
                    entries = [_from_json(row) for row in state["rows"]]
                    self._states[state["archive"], state["file"]].append(entries)
            self._n_bytes_read = history.tell()


def are_alike(first: Sequence[Entry], second: Sequence[Entry]) -> bool:
    """Whether they differ by no more than the rounding of a saved table. Empty rows at the end do not count."""
    for one, other in zip_longest(first, second, fillvalue=Entry()):
        if one.is_skipped != other.is_skipped or (one.label is None) != (other.label is None):
            return False
        if (
            one.label
            and other.label
            and not np.allclose(_numbers_of(one.label), _numbers_of(other.label), _ROUNDING, _ROUNDING)
        ):
            return False
    return True


def _numbers_of(label: Label) -> list[float]:
    return [*label.rotation.ravel(), *label.eye_px, label.px_per_mm]


def _match(first: Sequence[Entry], second: Sequence[Entry]) -> bool:
    """As `are_alike`, in whatever order a spreadsheet has sorted the rows."""

    def in_order(entries: Sequence[Entry]) -> list[Entry]:
        filled = [entry for entry in entries if entry.label or entry.is_skipped]
        return sorted(filled, key=lambda entry: entry.label.eye_px.tolist() if entry.label else [])

    return are_alike(in_order(first), in_order(second))


def _n_labels(entries: Sequence[Entry]) -> int:
    return sum(entry.label is not None for entry in entries)


def _as_json(entry: Entry) -> dict[str, object]:
    numbers = None
    if label := entry.label:
        numbers = [round(float(n), 7) for n in (*rvec_from_rotation(label.rotation), *label.eye_px, label.px_per_mm)]
    return {"label": numbers, "labelled_by": entry.labelled_by, "skip": entry.is_skipped}


def _from_json(row: dict[str, object]) -> Entry:
    label = None
    if row["label"] is not None:
        numbers = np.array(row["label"], float).reshape(6)
        label = Label(rotation_from_rvec(numbers[:3]), numbers[3:5], float(numbers[5]))
    return Entry(label, str(row["labelled_by"]), bool(row["skip"]))
