"""A camera file's lens model and distortion. Numbers that may be distortion are read or refused, never dropped."""

import re
from typing import Any, Literal

from firstpose.errors import InputError

from .fields import MATRIX, CameraFileError, Fields, number, numbers, plain

Lens = Literal["pinhole", "fisheye"]

_COEFFICIENTS = (
    *(start + end for start in ("distortion", "dist") for end in ("coefficients", "coefficient", "coeffs", "coeff")),
    *(start + end for start in ("distortion", "dist") for end in ("coefs", "coef", "parameters", "params", "")),
    *("lensdistortion", "coefficients", "coeffs", "coefs", "d", "kc"),
)
_PINHOLE_TERMS = "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "taux", "tauy"
_FISHEYE_TERMS = "k1", "k2", "k3", "k4"

_MODEL_KEYS = "distortionmodel", "distmodel", "distortiontype", "lensmodel", "cameramodel", "modeltype"
_VAGUE_MODEL_KEYS = "model", "type", "lens", "cameratype"  # these may as well name the product
_LENSES: dict[str, Lens | None] = {
    # Kalibr calls its fisheyes pinhole too, so that word settles nothing.
    **dict.fromkeys(("", "pinhole", "simplepinhole", "perspective")),
    **dict.fromkeys(("plumbbob", "rationalpolynomial", "radtan", "radialtangential", "none", "rectified"), "pinhole"),
    **dict.fromkeys(("opencv", "fullopencv", "radial", "simpleradial", "brown", "brownconrady"), "pinhole"),
    # librealsense projects with these as with Brown-Conrady, but for products of its small tangential terms.
    **dict.fromkeys(("modifiedbrownconrady", "inversebrownconrady"), "pinhole"),
    **dict.fromkeys(("equidistant", "equi", "fisheye", "opencvfisheye", "radialfisheye"), "fisheye"),
    **dict.fromkeys(("simpleradialfisheye", "kannalabrandt", "kannalabrandt4", "kannalabrandt8", "kb4"), "fisheye"),
}
_REALSENSE_MODELS = {"0": "none", "1": "brown", "2": "brown", "3": "ftheta", "4": "brown", "5": "kb4"}  # by number
_UNSUPPORTED = re.compile(r"omni|^mei$|^ds$|sphere|ucm|^fov$|theta|scaramuzza|equirect|division|fisheye|kannala")

_SOUNDS_LIKE_DISTORTION = re.compile(r"dist(?!ance)|coef|radial|tangent|kappa|poly|barrel|^[kpd]\d?$")
_POSE_OR_SIZE = re.compile(
    r"^[rtq]$|rot|trans|vec|pos|quat|extrinsic|size|resolution|dim|shape|roi|error|fov|principal"
)


def read_distortion(fields: Fields, lens: Lens | None, may_be_absent: bool) -> tuple[tuple[float, ...], bool]:
    """The coefficients in OpenCV's order, and whether they are a fisheye's. `lens` is the user's word on that."""
    listed = fields.get(*_COEFFICIENTS)
    if isinstance(listed, dict) and "data" not in Fields(listed).own:  # the terms by name, or a model and a list
        known = (*_PINHOLE_TERMS, *_COEFFICIENTS, *_MODEL_KEYS, *_VAGUE_MODEL_KEYS)
        for key, value in listed.items():
            if plain(key) not in known and any(_any_numbers(value)):
                raise _stray(key)
        fields = Fields(listed, fields)
        listed = fields.get(*_COEFFICIENTS, inherit=False)
    stated = stated_lens(fields)
    if lens is not None and stated not in (None, lens):
        raise InputError(f"it says that its lens model is {stated}, not {lens}")
    lens = lens or stated

    named = {term: number(fields.get(term), term) for term in _PINHOLE_TERMS if _is_scalar(fields.get(term))}
    if listed is not None and listed != "":
        coefficients = [] if listed in ("null", "None", "~") else numbers(listed, "the distortion")
        if any(_any_numbers(fields.own.get(name)) not in ([], coefficients) for name in _COEFFICIENTS):
            raise InputError("it gives the distortion twice, under two names, and they differ; keep one")
        if any(value and value not in coefficients for value in named.values()):
            raise InputError("it gives the distortion both as a list and term by term, and they differ; keep one")
        return _from_list(coefficients, lens)

    _refuse_strays(fields, (*named, *MATRIX, *_COEFFICIENTS))
    if named:
        return _from_names(named, lens)
    if not may_be_absent and fields.word("distortionmodel") != "none":
        raise InputError("its distortion_coefficients are missing; write five zeros for a lens without distortion")
    return (), lens == "fisheye"


def stated_lens(fields: Fields) -> Lens | None:
    """The lens model that the file names, if any. One that we do not have is refused."""
    if fields.word("xi") not in ("", "0", "0.0", "0."):
        raise InputError("it has an xi, so its lens model is omnidirectional, which is not supported")
    lenses: set[Lens | None] = set()
    for key in (*_MODEL_KEYS, *_VAGUE_MODEL_KEYS):
        word = re.sub(r"^(rs2|rs\.)?distortion\.?", "", fields.word(key))
        if fields.get("ppx") is not None:
            word = _REALSENSE_MODELS.get(word, word)
        if word not in _LENSES and (key in _MODEL_KEYS or _UNSUPPORTED.search(word)):
            raise InputError(
                f"the {'camera' if key == 'cameramodel' else 'lens'} model {word!r} is not supported; OpenCV's pinhole "
                "(plumb_bob, rational_polynomial, radtan) and fisheye (equidistant) are"
            )
        lenses.add(_LENSES.get(word))
    for key in ("fisheye", "fisheyemodel", "isfisheye", "usefisheye"):
        word = fields.word(key)
        if word:
            lenses.add("pinhole" if word in ("0", "0.0", "false", "no", "off") else "fisheye")
    lenses.discard(None)
    if len(lenses) > 1:
        raise InputError("it names both a pinhole and a fisheye lens model; keep one")
    return lenses.pop() if lenses else None


def _from_list(coefficients: list[float], lens: Lens | None) -> tuple[tuple[float, ...], bool]:
    if all(value.is_integer() for value in coefficients) and any(abs(value) > 1 for value in coefficients):
        raise InputError("its distortion is all whole numbers; decimals need a point")
    if lens is None and len(coefficients) == 4 and any(coefficients):
        raise _which_lens("k1, k2, p1, p2")
    if lens == "fisheye" and not any(coefficients[4:]):
        coefficients = coefficients[:4]  # RealSense and ROS pad them to five
    return tuple(coefficients), lens == "fisheye"


def _from_names(named: dict[str, float], lens: Lens | None) -> tuple[tuple[float, ...], bool]:
    if lens is None and named.keys() == set(_FISHEYE_TERMS) and any(named.values()):
        raise _which_lens("radial terms")
    used = [term for term, value in named.items() if value]
    if lens == "fisheye":
        if not set(used) <= set(_FISHEYE_TERMS):
            raise InputError(f"a fisheye has k1 to k4, and this one has {', '.join(used)}")
        return tuple(named.get(term, 0.0) for term in _FISHEYE_TERMS), True
    count = next(count for count in (5, 8, 12, 14) if set(used) <= set(_PINHOLE_TERMS[:count]))
    return tuple(named.get(term, 0.0) for term in _PINHOLE_TERMS[:count]), False


def _which_lens(pinhole_terms: str) -> CameraFileError:
    return CameraFileError(
        f"its four distortion coefficients may be a pinhole lens's {pinhole_terms}, or a fisheye's k1 to k4, and it "
        "does not say which; choose the lens model",
        "lens",
        ("pinhole", "fisheye"),
    )


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _refuse_strays(fields: Fields | None, known: tuple[str, ...]) -> None:
    """Refuses what looks like distortion, by its name or by its numbers, under a name that is not `known`."""
    while fields is not None:
        for key, value in fields.mapping.items():
            if plain(key) not in known and _may_be_distortion(plain(key), value):
                raise _stray(key)
        fields = fields.outer


def _stray(key: str) -> InputError:
    return InputError(
        f"its {key[:40]!r} may be distortion, under a name that is not known. If it is, give it as "
        "distortion_coefficients, in the order k1, k2, p1, p2, k3; if there is none, give five zeros there"
    )


def _any_numbers(value: Any) -> list[float]:
    """Empty for a value that is not a few numbers."""
    try:
        return numbers(value, "")
    except InputError:
        return []


def _may_be_distortion(name: str, value: Any, depth: int = 0) -> bool:
    inner = Fields(value)
    if inner.own and "data" not in inner.own:
        is_other_camera = inner.is_camera()
        if is_other_camera or depth == 2 or _POSE_OR_SIZE.search(name):
            return False
        return any(_may_be_distortion(plain(key), each, depth + 1) for key, each in inner.mapping.items())
    values = _any_numbers(value)
    if not any(values) or name in (*_MODEL_KEYS, "p"):  # ROS's projection matrix
        return False
    is_like_terms = len(values) in (2, 3, 4, 5, 6, 8, 12, 14) and 0 < abs(values[0]) < 1
    return bool(_SOUNDS_LIKE_DISTORTION.search(name)) or (is_like_terms and not _POSE_OR_SIZE.search(name))
