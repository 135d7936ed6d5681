"""How `faces.csv` spells an image's name, so that any file can be named and no name leaves the folder."""

import os
import re
import unicodedata
from pathlib import Path, PurePath
from urllib.parse import quote, unquote

from firstpose.errors import InputError

ImageKey = tuple[str, str]  # its archive, or "", and its name


def image_key(file: str, archive: str = "") -> ImageKey:
    """The same for every spelling of an image's name."""
    return archive, unicodedata.normalize("NFC", file)


def name_in_cell(cell: str) -> str:
    """With forward slashes, from a cell that may have either kind."""
    parts = re.split(r"[\\/]", cell)
    if re.match(r"([A-Za-z]:)?[\\/]", cell) or ".." in parts:
        raise InputError(f"{cell} is outside the folder; name each image from the folder that holds the table")
    return "/".join(part for part in parts if part not in ("", "."))


def cell_of_name(name: str) -> str:
    """A spreadsheet would run a name such as =1+1.jpg as a formula."""
    return f"./{name}" if re.match(r"[=+\-@'\s]", name) else name


def name_of_file(folder: Path, relative: PurePath) -> str:
    """Percent-encoded if a cell cannot hold it as it is, as with Latin-1 bytes or a backslash."""
    name = relative.as_posix()
    is_unwritable = re.search(r"[\ud800-\udfff\\]|^[A-Za-z]:/", name)
    composed = folder / unicodedata.normalize("NFC", name)
    has_twin = not unicodedata.is_normalized("NFC", name) and composed.exists() and not composed.samefile(folder / name)
    return quote(os.fsencode(name)) if is_unwritable or has_twin else name


def file_of_name(folder: Path, name: str) -> Path:
    """macOS and Windows spell accents in different ways, and a copied folder may have either."""
    spellings = [unicodedata.normalize(form, name) for form in ("NFC", "NFD")]
    spellings += [name, unquote(name, errors="surrogateescape")]
    inside = [folder / path for path in map(Path, spellings) if not path.anchor and ".." not in path.parts]
    if not inside or "\0" in name:
        raise InputError("no file in the folder can have this name")
    return next(filter(Path.exists, inside), inside[0])
