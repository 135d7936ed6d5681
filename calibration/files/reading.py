"""Cameras from the files of ROS, OpenCV, Kalibr, RealSense, Open3D, ORB-SLAM, COLMAP and NumPy."""

from os import PathLike
from pathlib import Path
from typing import Any, get_args

from firstpose import Camera
from firstpose.camera import CameraSource
from firstpose.errors import InputError

from .distortion import Lens, read_distortion, stated_lens
from .documents import MOST_BYTES, parse_document
from .fields import FX, MATRIX, CameraFileError, Fields, cameras_in, number, numbers

_SEPARATE_INTRINSICS = {
    "fx": FX,
    "fy": ("fy", "fv", "focaly", "focallengthy"),
    "cx": ("cx", "ppx", "cu", "u0", "px", "centerx", "centrex", "principalx", "principalpointx"),
    "cy": ("cy", "ppy", "cv", "v0", "py", "centery", "centrey", "principaly", "principalpointy"),
}
_WIDTH = "imagewidth", "imgwidth", "framewidth", "camerawidth", "width"
_HEIGHT = "imageheight", "imgheight", "frameheight", "cameraheight", "height"
_SIZE = "resolution", "imagesize", "imgsize", "framesize", "cameraresolution", "size", "dim"
_VAGUE_SIDES = ("w", "h"), ("cols", "rows")  # the last resort, as they may be the board's
_SHAPE = "imageshape", "imgshape", "shape"  # NumPy's, with the height first
_MOST_SKEW = 0.002  # of fx: under a pixel at the top of a 640x480 image
_LEAST_MARGIN = 0.05  # of the image, round the principal point; a matrix for twice the size puts it on the edge
_MOST_OFF_CENTRE = 0.2  # of the image, for a size that the user recalls
_MOST_NAMES_LISTED = 50


def load_camera(
    path: str | PathLike[str], name: str | None = None, size: tuple[int, int] | None = None, lens: Lens | None = None
) -> Camera:
    """Read a camera file. Its content decides the format, not its name.

    Parameters
    ----------
    path : path
        A file of ROS, OpenCV, Kalibr, RealSense, Open3D, ORB-SLAM, COLMAP or NumPy, or one of our results.
    name : str, optional
        One of the file's several cameras.
    size : (int, int), optional
        The width and height that it was calibrated at, for a file that lacks them.
    lens : {"pinhole", "fisheye"}, optional
        The lens model, for a file with four distortion coefficients that does not name one.

    Returns
    -------
    Camera

    Raises
    ------
    CameraFileError
        If the file needs `name`, `size` or `lens`.
    InputError
        If it is not a usable camera file. The message names the cause.

    Examples
    --------
    >>> _ = Path("cameras.txt").write_text("1 PINHOLE 640 480 610 611 322.5 238.5")
    >>> camera = load_camera("cameras.txt")
    >>> camera.fx, camera.cx
    (610.0, 322.0)
    """
    with Path(path).open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    try:
        return parse_camera(data, name, size, lens)
    except CameraFileError as error:
        message = f"{path}: {error} with --camera-{error.needs} ({error.needs}=...)"
        raise CameraFileError(message, error.needs, error.choices) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_camera(
    data: bytes, name: str | None = None, size: tuple[int, int] | None = None, lens: Lens | None = None
) -> Camera:
    """`load_camera` for a file's bytes. Its messages name no option, so that any interface can show them."""
    if lens not in (None, *get_args(Lens)):
        raise InputError(f"the lens model is pinhole or fisheye, not {lens!r}")
    cameras = cameras_in(parse_document(data))
    if not cameras:
        raise InputError("there is no camera matrix in it (camera_matrix, mtx, K, intrinsics, or fx, fy, cx and cy)")
    if name is None and len(cameras) == 1:
        [name] = cameras
    if name not in cameras:
        problem = "it holds several cameras" if name is None else f"it has no camera {name[:60]!r}"
        names = list(cameras)[:_MOST_NAMES_LISTED]
        more = f" and {len(cameras) - len(names)} more" if len(cameras) > len(names) else ""
        raise CameraFileError(f"{problem}; choose one of {', '.join(names)}{more}", "name", names)
    return _camera(cameras[name], size, lens)


def check_centre(camera: Camera) -> None:
    """In a file, a principal point that is not inside the image means a wrong size far more often than a crop."""
    if _off_centre(camera.cx, camera.cy, camera.width, camera.height) > 0.5 - _LEAST_MARGIN:
        raise InputError(
            f"the principal point ({camera.cx:.0f}, {camera.cy:.0f}) is on the edge of the {camera.width}x"
            f"{camera.height} image, or outside it; a camera file describes the whole image, at its calibrated size"
        )


def _camera(fields: Fields, given_size: tuple[int, int] | None, lens: Lens | None) -> Camera:
    if fields.get("radialdistortion") is not None and fields.get("imagesize") is not None:
        raise InputError(
            "it holds MATLAB's camera parameters, whose pixels count from 1; convert them with MATLAB's "
            "cameraIntrinsicsToOpenCV"
        )
    stated_lens(fields)  # another model's intrinsics mean other things, so it is refused first
    matrix = fields.get(*MATRIX, inherit=False)
    if matrix is None or (fields.get(*FX, inherit=False) is not None and isinstance(matrix, dict)):
        fx, fy, cx, cy = _separate_intrinsics(fields)
    else:
        fx, fy, cx, cy = _matrix_intrinsics(fields, matrix)
    if fx == 0 or fy == 0:
        raise InputError("its focal length is zero, which marks a camera that was never calibrated")
    distortion, fisheye = read_distortion(fields, lens, may_be_absent=matrix is None or _is_open3d(fields))
    width, height = _size(fields, given_size, cx, cy)
    _refuse_crop(Fields(fields.get("roi")), width, height)

    source: Any = fields.word("source") if fields.word("source") in get_args(CameraSource) else "calibrated"
    camera = Camera(
        width, height, fx, fy, cx, cy, distortion, fisheye, source, fields.word("rescaled") in ("true", "1")
    )
    check_centre(camera)
    return camera


def _separate_intrinsics(fields: Fields) -> list[float]:
    if fields.get(*FX) is not None:
        return [number(fields.get(*spellings), name) for name, spellings in _SEPARATE_INTRINSICS.items()]
    focal_px = numbers(fields.get("focallength"), "the focal length")
    centre_px = numbers(fields.get("principalpoint"), "the principal point")
    if len(focal_px) not in (1, 2) or len(centre_px) != 2:
        raise InputError("the focal length must be one or two numbers, and the principal point two")
    return [focal_px[0], focal_px[-1], *centre_px]


def _is_open3d(fields: Fields) -> bool:
    """Its matrix is one list, column by column, and it has no distortion."""
    matrix = fields.mapping.get("intrinsic_matrix")
    if not isinstance(matrix, list) or len(matrix) != 9 or "width" not in fields.mapping:
        return False
    values = numbers(matrix, "the camera matrix")
    return len(values) == 9 and values[2] == values[5] == 0


def _matrix_intrinsics(fields: Fields, matrix: Any) -> list[float]:
    values = numbers(matrix, "the camera matrix")
    if len(values) == 4 and "intrinsics" in fields.own:  # Kalibr's
        return values
    if len(values) != 9:
        hint = "; decimals need a point" if len(values) > 9 and all(value.is_integer() for value in values) else ""
        raise InputError(f"the camera matrix has {len(values)} numbers, not 9{hint}")
    if _is_open3d(fields):
        values = values[0::3] + values[1::3] + values[2::3]
    fx, skew, cx, below, fy, cy, *last_row = values
    if fx and (below or last_row != [0, 0, 1]):
        hint = ". It is transposed, as MATLAB's is, whose cx and cy are also 1 too large" if cx == cy == 0 else ""
        raise InputError(f"the camera matrix is not [fx 0 cx; 0 fy cy; 0 0 1]{hint}")
    if abs(skew) > _MOST_SKEW * abs(fx):
        raise InputError(f"the camera matrix has a skew of {skew:g}, which is not supported")
    return [fx, fy, cx, cy]


def _size(fields: Fields, given: tuple[int, int] | None, cx: float, cy: float) -> tuple[int, int]:
    stored = _stored_size(fields)
    if stored is None:
        if given is None:
            raise CameraFileError("its image size is missing; give the size that it was calibrated at", "size")
        if min(given) < 1 or _off_centre(cx, cy, *given) > _MOST_OFF_CENTRE or _is_swapped(cx, cy, *given):
            message = f"its centre ({cx:.0f}, {cy:.0f}) is not near the middle of {given[0]}x{given[1]}; check the size"
            raise CameraFileError(message, "size")
        return given

    if len(stored) != 2 or not all(side >= 1 and side.is_integer() for side in stored):
        raise InputError("the image size must be a width and a height, in whole pixels")
    width, height = map(int, stored)
    if given is not None and tuple(given) != (width, height):
        raise InputError(f"its image size is {width}x{height}, not {given[0]}x{given[1]}")
    if fields.get(*_WIDTH) is None and _is_swapped(cx, cy, width, height):
        raise InputError(
            f"its centre ({cx:.0f}, {cy:.0f}) suits {height}x{width}, not {width}x{height}; write the width first"
        )
    return width, height


def _stored_size(fields: Fields) -> list[float] | None:
    pair = fields.get(*_SIZE)
    if fields.get(*_WIDTH) is None and isinstance(pair, dict) and "data" not in Fields(pair).own:
        return _stored_size(Fields(pair))
    if fields.get(*_WIDTH) is not None and fields.get(*_HEIGHT) is not None:
        return [number(fields.get(*_WIDTH), "the image width"), number(fields.get(*_HEIGHT), "the image height")]
    if pair is not None:
        return numbers(pair.lower().replace("x", " ") if isinstance(pair, str) else pair, "the image size")
    if fields.get(*_SHAPE) is not None:
        return numbers(fields.get(*_SHAPE), "the image shape")[1::-1]
    for sides in _VAGUE_SIDES:
        if all(fields.get(side) is not None for side in sides):
            return [number(fields.get(side), side) for side in sides]
    return None


def _off_centre(cx: float, cy: float, width: int, height: int) -> float:
    return max(abs(cx / width - 0.5), abs(cy / height - 0.5))


def _is_swapped(cx: float, cy: float, width: int, height: int) -> bool:
    return _off_centre(cx, cy, width, height) > 0.1 + _off_centre(cx, cy, height, width)


def _refuse_crop(roi: Fields, width: int, height: int) -> None:
    """ROS's region of interest. Zeros, or the whole image, mean that there is none."""
    region = [number(roi.get(key) or 0, f"the roi's {key}") for key in ("xoffset", "yoffset", "width", "height")]
    if any(region) and region != [0, 0, width, height]:
        raise InputError(
            f"it describes a cropped image (roi) of a {width}x{height} camera. For whole images, delete the roi. For "
            "cropped ones, also make the image size the roi's, and take its offsets from cx and cy"
        )
