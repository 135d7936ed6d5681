"""Cameras from the files of ROS, OpenCV, Kalibr and NumPy."""

import math
import re
from os import PathLike
from pathlib import Path
from typing import Any

from firstpose import Camera
from firstpose.errors import InputError

from .documents import parse_document

_MOST_BYTES = 64 * 2**20
# Keys are compared in lower case without separators.
_MATRIX = ("cameramatrix", "mtx", "k", "m", "intrinsicmatrix", "intrinsics")
_DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist", "d")
_SIZE = ("resolution", "imagesize", "cameraresolution", "size", "dim")
_IS_FISHEYE = {
    **dict.fromkeys(("plumbbob", "rationalpolynomial", "radtan", "radialtangential", "none"), False),
    **dict.fromkeys(("equidistant", "equi", "fisheye", "kannalabrandt"), True),
}

Fields = dict[str, Any]


def load_camera(path: str | PathLike[str], name: str | None = None, size: tuple[int, int] | None = None) -> Camera:
    """`name` picks one of several cameras. `size` is the (width, height) for a file that lacks it."""
    with Path(path).open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    try:
        if len(data) > _MOST_BYTES:
            raise InputError(f"it is over {_MOST_BYTES >> 20} MB, too large for a camera file")
        return parse_camera(data, name, size)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def parse_camera(data: bytes, name: str | None = None, size: tuple[int, int] | None = None) -> Camera:
    cameras = _cameras_in(parse_document(data))
    if not cameras:
        raise InputError("there is no camera matrix (camera_matrix, mtx, K or intrinsics) in it")
    if name is None and len(cameras) == 1:
        [name] = cameras
    if name not in cameras:
        problem = "it holds several cameras" if name is None else f"it has no camera {name!r}"
        raise InputError(f"{problem}; choose one of {', '.join(cameras)} with --camera-name (name=...)")
    return _camera(cameras[name], size)


def _plain(key: object) -> str:
    return re.sub(r"[\s_-]", "", str(key)).lower()


def _fields(mapping: Any) -> Fields:
    return {_plain(key): value for key, value in mapping.items()} if isinstance(mapping, dict) else {}


def _first(fields: Fields, keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _is_camera(fields: Fields) -> bool:
    return any(key in fields for key in (*_MATRIX, "fx"))


def _cameras_in(document: Any) -> dict[str, Fields]:
    top = _fields(document)
    if _is_camera(top):
        name = top.get("cameraname")
        return {name if isinstance(name, str) else "camera": top}
    if isinstance(document, list):
        document = {str(number): entry for number, entry in enumerate(document, 1)}
    if not isinstance(document, dict):
        return {}
    nested = {key: top | _fields(value) for key, value in document.items() if _is_camera(_fields(value))}
    # A stereo pair in one mapping: M1, D1, M2, D2.
    sides = [side for side in ("0", "1", "2", "l", "r", "left", "right") if any(key + side in top for key in _MATRIX)]
    return nested or {s: top | {key.removesuffix(s): top[key] for key in top if key.endswith(s)} for s in sides}


def _numbers(value: Any, what: str, depth: int = 0) -> list[float]:
    if isinstance(value, dict):
        matrix = _fields(value)
        numbers = _numbers(matrix.get("data"), what, depth + 1) if depth < 2 else []
        if "rows" in matrix and "cols" in matrix:
            count = _number(matrix["rows"], f"{what} rows") * _number(matrix["cols"], f"{what} cols")
            if count != len(numbers):
                raise InputError(f"{what} declares {count:g} numbers and holds {len(numbers)}; decimals need a point")
        return numbers
    if isinstance(value, list):
        if depth > 2 or len(value) > 20:
            raise InputError(f"{what} has too many numbers")
        return [number for item in value for number in _numbers(item, what, depth + 1)]
    try:
        numbers = [float(word) for word in str(value).replace("\u2212", "-").split()]
    except ValueError:
        raise InputError(f"{what} holds {str(value)[:40]!r}, which is not a number") from None
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{what} holds a number that is not finite")
    return numbers


def _number(value: Any, what: str) -> float:
    if isinstance(value, dict) or len(numbers := _numbers(value, what)) != 1:
        raise InputError(f"{what} must be one number")
    return numbers[0]


def _word(fields: Fields, key: str) -> str:
    value = fields.get(key, "")
    return _plain(value) if isinstance(value, str | int | float) else "(a list)"


def _camera(fields: Fields, size: tuple[int, int] | None) -> Camera:
    if (projection := _word(fields, "cameramodel")) not in ("", "pinhole"):
        raise InputError(f"the camera model {projection!r} is not supported; pinhole is, with radtan or equidistant")
    if (lens := _word(fields, "distortionmodel")) and lens not in _IS_FISHEYE:
        raise InputError(
            f"the lens model {lens!r} is unknown; plumb_bob, rational_polynomial, radtan and equidistant work"
        )
    fisheye = _IS_FISHEYE.get(lens, False) or any(
        _word(fields, key) in ("1", "true") for key in ("fisheye", "fisheyemodel")
    )
    if any(_word(_fields(fields.get("roi")), key) not in ("", "0") for key in ("xoffset", "yoffset")):
        raise InputError("it describes a cropped image (roi); calibrate the image as it is delivered")

    intrinsics = _intrinsics(fields)
    if intrinsics[0] == 0 or intrinsics[1] == 0:
        raise InputError("its focal length is zero, which marks a camera that was never calibrated")
    distortion = _first(fields, _DISTORTION)
    if distortion is None and lens != "none" and "fx" not in fields:
        raise InputError("its distortion_coefficients are missing; write zeros for a lens without distortion")
    coefficients = () if distortion is None else tuple(_numbers(distortion, "the distortion"))
    fx, fy, cx, cy = intrinsics
    camera = Camera(*_size(fields, size), fx, fy, cx, cy, coefficients, fisheye)
    if size and not (0.3 < cx / camera.width < 0.7 and 0.3 < cy / camera.height < 0.7):
        raise InputError(
            f"its centre ({cx:.0f}, {cy:.0f}) is not near the middle of {size[0]}x{size[1]}; check the size"
        )
    return camera


def _intrinsics(fields: Fields) -> list[float]:
    if (matrix := _first(fields, _MATRIX)) is None:
        if loose := [key for key in ("k1", "p1") if key in fields]:
            raise InputError(
                f"write {loose[0]} and the other coefficients as one list, distortion: [k1, k2, p1, p2, k3]"
            )
        return [_number(fields.get(key, ""), key) for key in ("fx", "fy", "cx", "cy")]
    numbers = _numbers(matrix, "the camera matrix")
    if len(numbers) == 4 and "intrinsics" in fields:
        return numbers
    if len(numbers) != 9:
        raise InputError(f"the camera matrix has {len(numbers)} numbers, not 9")
    fx, skew, cx, below, fy, cy, *last_row = numbers
    if fx and (below or last_row != [0, 0, 1]):
        raise InputError("the camera matrix is not [fx 0 cx; 0 fy cy; 0 0 1]; MATLAB's needs transposing")
    if abs(skew) > 0.002 * abs(fx):
        raise InputError(f"the camera matrix has a skew of {skew:g}, which is not supported")
    return [fx, fy, cx, cy]


def _size(fields: Fields, given: tuple[int, int] | None) -> tuple[Any, Any]:
    sides = [_first(fields, (f"image{side}", side)) for side in ("width", "height")]
    if None not in sides:
        stored = [_number(side, "the image size") for side in sides]
    elif (pair := _first(fields, _SIZE)) is not None:
        stored = _numbers(pair, "the image size")
    elif given:
        return given
    else:
        raise InputError("its image size is missing; give the size it was calibrated at with --camera-size (size=...)")
    if len(stored) != 2:
        raise InputError("the image size must be a width and a height")
    if given and list(given) != stored:
        raise InputError(f"its image size is {stored[0]:g}x{stored[1]:g}, not {given[0]}x{given[1]}")
    return stored[0], stored[1]
