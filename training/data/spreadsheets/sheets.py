"""A CSV file as a spreadsheet saved it, in which a cell can change while every other byte stays."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from bs4 import UnicodeDammit

from firstpose.errors import InputError

_ENCODINGS = ("utf-8", "windows-1252")  # in this order, unless a byte-order mark says otherwise
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20


class Decoded(NamedTuple):
    text: str
    encoding: str
    byte_order_mark: bytes


@dataclass(eq=False)
class Record:
    """A row of the file. It spans several lines if a quoted cell does."""

    text: str  # exactly as in the file, with its line end
    cells: list[str]
    line: int  # its last, counted from 1, when the file was read


class Sheet:
    """The header is the line, among the first few, that has most of the `needed` columns."""

    def __init__(self, data: bytes, needed: Collection[str]) -> None:
        text, self._encoding, self._byte_order_mark = decoded(data)
        lines = io.StringIO(text, newline="").readlines() or [""]
        n_title_lines, self.delimiter, names = _find_header(lines, needed)
        self._title = "".join(lines[:n_title_lines])
        self._header = Record(lines[n_title_lines], names, n_title_lines + 1)
        self._line_end = _line_end_of(self._header.text) or "\r\n"
        self.records = list(self._read_records(lines[self._header.line :]))

    @property
    def columns(self) -> list[str]:
        """The header's names, in lower case and with underscores between their words."""
        return self._header.cells

    def cells_of(self, record: Record) -> dict[str, str]:
        """By column. A short row's missing cells are empty."""
        if any(record.cells[len(self.columns) :]):
            raise InputError(f"it has {len(record.cells)} cells, and the header {len(self.columns)}")
        return dict(zip(self.columns, record.cells + [""] * len(self.columns), strict=False))

    def append(self) -> Record:
        """A new, empty row at the end."""
        last = self.records[-1] if self.records else self._header
        if not _line_end_of(last.text):
            last.text += self._line_end
        text = self.delimiter * (len(self.columns) - 1) + self._line_end
        self.records.append(Record(text, [""] * len(self.columns), last.line + 1))
        return self.records[-1]

    def set_cells(self, record: Record, cells: Mapping[str, str]) -> None:
        """A column that the sheet lacks is added on the right, if there is something to put in it."""
        for column, value in cells.items():
            if self.cells_of(record).get(column, "") == value:
                continue
            if column not in self.columns:
                self._set_cell(self._header, len(self.columns), column)
            self._set_cell(record, self.columns.index(column), value)

    def to_bytes(self) -> bytes:
        """In the file's own encoding; or in UTF-8, if that one cannot hold a new cell."""
        text = self._title + self._header.text + "".join(record.text for record in self.records)
        data = self._byte_order_mark + text.encode(self._encoding, "replace")
        if decoded(data).text == text:
            return data
        return codecs.BOM_UTF8 + text.encode()

    def _set_cell(self, record: Record, index: int, value: str) -> None:
        line_end = _line_end_of(record.text)
        delimiter = re.escape(self.delimiter)
        spelling = rf'( *"(?:[^"]|"")*"|[^{delimiter}]*){delimiter}'  # a cell with its quotes and spaces
        spellings = re.findall(spelling, record.text.removesuffix(line_end) + self.delimiter)
        spellings += [""] * (index + 1 - len(spellings))
        record.cells += [""] * (index + 1 - len(record.cells))

        needs_quotes = any(character in value for character in f'{self.delimiter}"\r\n')
        spellings[index] = '"' + value.replace('"', '""') + '"' if needs_quotes else value
        record.cells[index] = value
        record.text = self.delimiter.join(spellings) + line_end

    def _read_records(self, lines: list[str]) -> Iterator[Record]:
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        first = 0
        try:
            for cells in reader:
                text = "".join(lines[first : reader.line_num])
                first = reader.line_num
                yield Record(text, [cell.strip() for cell in cells], self._header.line + reader.line_num)
        except csv.Error as error:
            line = self._header.line + first + 1
            raise InputError(f"line {line} is not CSV: a quote is not closed, or a cell is far too long") from error


def decoded(data: bytes) -> Decoded:
    if not data.removeprefix(codecs.BOM_UTF8):
        return Decoded("", "utf-8", data)
    result = UnicodeDammit(data, user_encodings=_ENCODINGS)
    encoding = result.original_encoding or ""
    if data.startswith(b"PK\3\4") or not encoding.startswith((*_ENCODINGS, "utf-16")):
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as plain text or CSV in UTF-8")
    byte_order_mark = data.removesuffix(result.markup)
    if byte_order_mark and byte_order_mark != "\ufeff".encode(encoding, "ignore"):
        raise InputError("it starts as Unicode, and goes on in another encoding; save it again in UTF-8")
    return Decoded(result.unicode_markup or "", encoding, byte_order_mark)


def _line_end_of(text: str) -> str:
    return text[len(text.rstrip("\r\n")) :]


def _find_header(lines: list[str], needed: Collection[str]) -> tuple[int, str, list[str]]:
    """Its index, its delimiter and its names."""
    try:
        candidates = [
            (index, delimiter, _column_names(line, delimiter))
            for index, line in enumerate(lines[:_MOST_TITLE_LINES])
            for delimiter in _DELIMITERS
        ]
    except csv.Error as error:
        raise InputError("it is not a CSV table") from error
    index, delimiter, names = max(candidates, key=lambda candidate: len(set(needed) & set(candidate[2])))
    if missing := [name for name in needed if name not in names]:
        raise InputError(f"its header lacks the columns {', '.join(missing)}")
    return index, delimiter, names


def _column_names(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
    return [name or f"column_{number}" for number, name in enumerate(names, 1)]
