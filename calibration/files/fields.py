"""Finding the cameras in a document, and their fields under the names that programs give them."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from firstpose.errors import InputError

# Names are compared in lower case without separators, so one entry stands for camera_matrix and cameraMatrix.
MATRIX = (
    *("cameramatrix", "cammatrix", "cameramtx", "mtx", "k", "m", "calibrationmatrix"),
    *("intrinsicmatrix", "intrinsicsmatrix", "cameraintrinsics", "intrinsics", "intrinsic", "camk"),
)
FX = "fx", "fu", "focalx", "focallengthx"
_SIDES = "0", "1", "2", "l", "r", "left", "right"
_SHARED_BY_ORB_SLAM = "type", "width", "height"
_MOST_NUMBERS = 20
_DEEPEST_CAMERA = 4
_TWICE = object()  # stands for a name that two keys spell, with different values

Choice = Literal["name", "size", "lens"]


class CameraFileError(InputError):
    """A camera file leaves a choice to its user.

    Attributes
    ----------
    needs : {"name", "size", "lens"}
        The argument that settles it.
    choices : list of str
        The values that the argument may take; empty for a size.
    """

    def __init__(self, message: str, needs: Choice = "name", choices: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.needs = needs
        self.choices = list(choices)


def plain(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name)).lower()


class Fields:
    """One mapping of a document, which falls back on the mappings round it."""

    def __init__(self, mapping: Any, outer: "Fields | None" = None) -> None:
        self.mapping: dict[str, Any] = mapping if isinstance(mapping, dict) else {}
        self.outer = outer
        self.own: dict[str, Any] = {}
        for key, value in self.mapping.items():
            name = plain(key)
            self.own[name] = value if self.own.get(name, value) == value else _TWICE

    def get(self, *spellings: str, inherit: bool = True) -> Any:
        """The value under the first spelling that is present, or None."""
        for name in spellings:
            if self.own.get(name) is _TWICE:
                raise InputError(f"{name} is given twice, in two spellings; keep one")
            if name in self.own:
                return self.own[name]
        return self.outer.get(*spellings) if inherit and self.outer else None

    def word(self, name: str) -> str:
        """A field's value made plain; empty if it is absent or is not one word."""
        value = self.get(name)
        return "" if value is None or isinstance(value, list | dict) else plain(value)[:60]

    def is_camera(self) -> bool:
        if any(name in self.own for name in FX) or {"focallength", "principalpoint"} <= self.own.keys():
            return True
        return any(map(self.has_matrix, MATRIX))

    def has_matrix(self, name: str) -> bool:
        """Whether a field holds several numbers, which tells a stereo pair's K1 from the coefficient k1."""
        value = self.own.get(name)
        if isinstance(value, dict):
            return "data" in Fields(value).own
        return isinstance(value, list) or value is _TWICE or (isinstance(value, str) and " " in value)


def cameras_in(document: Any) -> dict[str, Fields]:
    """By name. A camera that lies deeper is named by its path, such as rig/left."""
    cameras = dict(_cameras_under(document, [], None))
    if "" in cameras:
        name = cameras[""].get("cameraname")
        return {name if isinstance(name, str) else "camera": cameras[""]}
    return cameras


def _cameras_under(value: Any, path: list[str], outer: Fields | None) -> Iterator[tuple[str, Fields]]:
    if isinstance(value, list):
        value = {str(number): entry for number, entry in enumerate(value, 1) if isinstance(entry, dict)}
    if not isinstance(value, dict) or len(path) > _DEEPEST_CAMERA:
        return
    fields = Fields(value, outer)
    if fields.is_camera():
        yield "/".join(path), fields
        return

    groups = _groups(fields)
    # ORB-SLAM gives the size and the lens model as Camera.width, for Camera1 and Camera2.
    common = Fields({key: each for key, each in groups.get("Camera", {}).items() if key in _SHARED_BY_ORB_SLAM}, fields)
    for name, inner in (value | groups).items():
        yield from _cameras_under(inner, [*path, name[:60]], common)


def _groups(fields: Fields) -> dict[str, dict[str, Any]]:
    """Cameras that share one mapping, told apart by their keys: Camera.fx, or a stereo pair's M1, D1, M2 and D2."""
    groups: dict[str, dict[str, Any]] = {}
    for key, value in fields.mapping.items():
        group, _, name = key.rpartition(".")
        if group:
            groups.setdefault(group, {})[name] = value
    for side in _SIDES:
        if any(fields.has_matrix(name + side) for name in MATRIX):
            groups[side] = {name.removesuffix(side): each for name, each in fields.own.items() if name.endswith(side)}
        elif len(side) > 1 and any(fields.has_matrix(side + name) for name in MATRIX):
            groups[side] = {name.removeprefix(side): each for name, each in fields.own.items() if name.startswith(side)}
    return groups


def numbers(value: Any, what: str, depth: int = 0) -> list[float]:
    """The numbers of a scalar, a text, nested lists, or a matrix with `rows`, `cols` and `data`."""
    if depth > 4:
        raise InputError(f"{what} is nested too deeply")
    if isinstance(value, dict):
        return _matrix_numbers(Fields(value), what, depth)
    found: list[float] = []
    if isinstance(value, list):
        for item in value:
            found += numbers(item, what, depth + 1)
            if len(found) > _MOST_NUMBERS:
                break
    else:
        # A comma between numbers has a space after it; one without may be a decimal mark.
        words = re.sub(r"[\[\]();]|,\s", " ", str(value)).split(maxsplit=_MOST_NUMBERS + 1)
        found = [_finite(word, what) for word in words[: _MOST_NUMBERS + 1]]
    if len(found) > _MOST_NUMBERS:
        raise InputError(f"{what} has too many numbers")
    return found


def number(value: Any, what: str) -> float:
    if value is None:
        raise InputError(f"{what} is missing")
    found = [] if isinstance(value, dict) else numbers(value, what)
    if len(found) != 1:
        raise InputError(f"{what} must be one number")
    return found[0]


def _matrix_numbers(matrix: Fields, what: str, depth: int) -> list[float]:
    if matrix.get("data") is None:
        raise InputError(f"{what} has no data")
    found = numbers(matrix.get("data"), what, depth + 1)
    if matrix.get("rows") is not None and matrix.get("cols") is not None:
        count = number(matrix.get("rows"), f"{what}'s rows") * number(matrix.get("cols"), f"{what}'s cols")
        if count != len(found):
            hint = "; decimals need a point" if len(found) > count else ""
            raise InputError(f"{what} declares {count:g} numbers and holds {len(found)}{hint}")
    return found


def _finite(word: str, what: str) -> float:
    try:
        value = float(word)
    except ValueError:
        hint = "; decimals need a point" if "," in word else ""
        raise InputError(f"{what} holds {word[:40]!r}, which is not a number{hint}") from None
    if not math.isfinite(value):
        raise InputError(f"{what} holds a number that is not finite")
    return value
