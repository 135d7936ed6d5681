"""The two camera formats that are plain lines of text: ROS's INI and COLMAP's cameras.txt."""

import re
from typing import Any

from firstpose.errors import InputError

_MOST_INI_WORDS = 2000  # a stereo pair has 150
_MOST_KEYS = 5000  # in one mapping, which may be COLMAP's camera for each photo
_COLMAP_ORIGIN_PX = 0.5  # its pixels count from the corner of the first, and ours from its centre
_COLMAP_PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
}


def add_once(mapping: dict[str, Any], key: str, value: Any) -> None:
    if key in mapping:
        raise InputError(f"{key[:40]} is given twice; keep one")
    if len(mapping) == _MOST_KEYS:
        raise InputError(f"it has over {_MOST_KEYS:,} entries side by side; keep only the camera that you need")
    mapping[key] = value


def is_ros_ini(text: str) -> bool:
    return re.search(r"^ *\[ *image *\]", text, re.MULTILINE | re.IGNORECASE) is not None


def parse_ros_ini(text: str) -> dict[str, Any]:
    """A label on one line, and its numbers on the next. Each camera's section follows an [image] section."""
    if len(text.split(maxsplit=_MOST_INI_WORDS)) > _MOST_INI_WORDS:
        raise InputError("it holds too much for a camera file")
    cameras: dict[str, Any] = {}
    image: dict[str, Any] = {}
    section: dict[str, Any] = {}
    numbers: list[str] = []
    for commented in text.splitlines():
        line = re.sub(r"[#;].*", "", commented).strip()
        label = re.match(r"(?!nan|inf)([A-Za-z][A-Za-z _]*)[=:]?(.*)", line)
        if line.startswith("["):
            name = line.strip("[] ")
            if name.lower() == "image":
                section = image = {}
            else:
                section = dict(image)
                add_once(cameras, name, section)
        elif label:
            numbers = label[2].split()
            add_once(section, label[1].strip(), numbers)
        else:
            numbers.extend(line.split())
    return cameras


def is_colmap(text: str) -> bool:
    return re.search(r"^ *\d+ +[A-Z_]+ +\d+ +\d+ +\d", text, re.MULTILINE) is not None


def parse_colmap(text: str) -> dict[str, Any]:
    """A line for each camera: its number, model, width, height and parameters."""
    cameras: dict[str, Any] = {}
    for number, line in enumerate(text.splitlines(), 1):
        words = line.partition("#")[0].split(maxsplit=32)
        if not words:
            continue
        if len(words) < 5:
            raise InputError(f"line {number} is not a COLMAP camera")
        name, model, width, height, *values = words
        fields: dict[str, Any] = {"distortion_model": model, "width": width, "height": height}
        if model in _COLMAP_PARAMETERS:
            fields |= _colmap_parameters(model, values, number)
        else:
            fields["fx"] = values[0]  # enough to be listed, and refused by its model's name if it is chosen
        add_once(cameras, name, fields)
    return cameras


def _colmap_parameters(model: str, values: list[str], line_number: int) -> dict[str, float]:
    names = _COLMAP_PARAMETERS[model].split()
    try:
        parameters = dict(zip(names, map(float, values), strict=True))
    except ValueError:
        raise InputError(
            f"line {line_number}: COLMAP's {model} takes {len(names)} numbers with decimal points ({', '.join(names)})"
        ) from None
    if "f" in parameters:
        parameters["fx"] = parameters["fy"] = parameters.pop("f")
    parameters["cx"] -= _COLMAP_ORIGIN_PX
    parameters["cy"] -= _COLMAP_ORIGIN_PX
    return parameters
