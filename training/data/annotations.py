"""`faces.csv`: read as spreadsheets save it, and written without losing a column."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import charset_normalizer
import numpy as np

from firstpose._geometry.rotations import rotation_from_rvec, rvec_from_rotation
from firstpose.errors import InputError
from firstpose.media.files import write_file

from .labels import Label

TABLE_NAME = "faces.csv"
_NUMBERS = ("rx", "ry", "rz", "eye_x", "eye_y", "px_per_mm")
_SPLITS = {"": "", "train": "train", "skip": "skip"} | dict.fromkeys(("val", "valid", "validation", "test"), "val")
_MOST_BYTES = 64 * 2**20
_MOST_TITLE_LINES = 20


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


def read_annotations(path: Path) -> list[Annotation]:
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    try:
        return parse_annotations(data)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def parse_annotations(data: bytes) -> list[Annotation]:
    if len(data) > _MOST_BYTES:
        raise InputError(f"it is over the limit of {_MOST_BYTES >> 20} MB")
    text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or data.startswith(b"PK"):
        raise InputError("it is not text; save it as CSV in UTF-8")
    rows = list(_rows(str(text)))
    # A rotation is never a thousand, so a comma in one is the file's decimal mark.
    has_decimal_comma = any("," in cells[name] for _, cells in rows for name in _NUMBERS[:3])
    annotations = []
    for line, cells in rows:
        try:
            annotations.append(_annotation(cells, has_decimal_comma, line))
        except ValueError as error:
            raise InputError(f"line {line}: {error}") from error
    return annotations


def write_annotations(path: Path, annotations: Sequence[Annotation]) -> None:
    """Replaces the file in one step, so that a crash leaves the old one whole."""
    more = dict.fromkeys(name for annotation in annotations for name in annotation.more)
    columns = ["archive"] * any(annotation.archive for annotation in annotations) + ["file", "split", *_NUMBERS, *more]
    writer = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore")
    writer.writeheader()
    for annotation in annotations:
        cells = {"archive": _as_text(annotation.archive), "file": _as_text(annotation.file), "split": annotation.split}
        if label := annotation.label:
            numbers = (*rvec_from_rotation(label.rotation), *label.eye_px, label.px_per_mm)
            cells |= {name: f"{number:z.7g}" for name, number in zip(_NUMBERS, numbers, strict=True)}
        writer.writerow(annotation.more | cells)
    write_file(path, text.getvalue().encode("utf-8-sig"), overwrite=True)  # without the mark, Excel misreads names


def _as_text(name: str) -> str:
    """A spreadsheet would run a name such as =1+1.jpg as a formula."""
    return f"./{name}" if re.match(r"[=+\-@\s]", name) else name


def _rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = io.StringIO(text, newline="").readlines()
    try:
        first, delimiter, header = _header(lines)
        reader = csv.reader(lines[first + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise InputError(f"it is not a CSV table: {error}") from error
    try:
        for row in reader:
            line, cells = first + 1 + reader.line_num, [cell.strip() for cell in row]
            if not any(cells) or _names(cells) == header:
                continue
            if any(cells[len(header) :]):
                raise InputError(f"line {line} has {len(cells)} cells, and the header {len(header)}")
            yield line, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise InputError(f"line {first + 1 + reader.line_num} is not CSV: {error}") from error


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Its index, its delimiter and its names."""
    needed = {"file", *_NUMBERS}
    candidates = [
        (index, delimiter, _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))
        for index, line in enumerate(lines[:_MOST_TITLE_LINES] or [""])
        for delimiter in ",;\t|"
    ]
    index, delimiter, names = max(candidates, key=lambda candidate: len(needed & set(candidate[2])))
    if missing := sorted(needed - set(names)):
        raise InputError(f"its header lacks the columns {', '.join(missing)}")
    if len(set(names)) < len(names):
        raise InputError(f"its header has {next(name for name in names if names.count(name) > 1)} twice")
    return index, delimiter, names


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) or f"column_{n}" for n, cell in enumerate(cells, 1)]


def _annotation(cells: dict[str, str], has_decimal_comma: bool, line: int) -> Annotation:
    file, archive = (_relative_name(cells.pop(name, "")) for name in ("file", "archive"))
    if not file:
        raise InputError("it names no file")
    split = cells.pop("split", "").lower()
    if split not in _SPLITS:
        raise InputError(f"split is {split!r}, not train, val, skip or empty")
    texts, label = {name: cells.pop(name) for name in _NUMBERS}, None
    if any(texts.values()):
        *rvec, x_px, y_px, px_per_mm = (_number(name, text, has_decimal_comma) for name, text in texts.items())
        if math.hypot(*rvec) > 2 * math.pi:
            raise InputError("rx, ry and rz are a rotation vector in radians, and these are too large")
        if not 1e-4 < px_per_mm < 1e4:
            raise InputError(f"px_per_mm is {px_per_mm:g}; it is the eye distance in pixels over 63")
        label = Label(rotation_from_rvec(rvec), np.array([x_px, y_px]), px_per_mm)
    return Annotation(file, label, _SPLITS[split], archive, cells, line)


def _relative_name(text: str) -> str:
    path = PureWindowsPath(text)  # which takes either slash
    if path.anchor or ".." in path.parts:
        raise InputError(f"{text} is outside the folder; name each image from the folder that holds {TABLE_NAME}")
    return "/".join(path.parts)


def _number(name: str, text: str, has_decimal_comma: bool) -> float:
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").removeprefix("'")
    decimal, grouping = (",", r"[. ']") if has_decimal_comma else (".", r"[, ']")
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({re.escape(decimal)}\d+)?", plain) and "eye" in name:
        plain = re.sub(grouping, "", plain)
    try:
        number = float(plain.replace(decimal, "."))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e9:
        raise InputError(f"{name} is {text!r}, not a number")
    return number
