"""Image files to frames. The header is checked before any pixel is decoded."""

import io
import math
import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from natsort import natsorted
from PIL import ExifTags, Image

from firstpose.camera import Camera
from firstpose.errors import InputError
from firstpose.frame import MAX_PIXELS, check_size

from . import jpeg
from .pixels import ORIENTATIONS, as_8_bit, flattened, is_sideways, turned_back, turned_upright

if TYPE_CHECKING:
    from firstpose.estimator import PoseEstimator

MAX_BYTES = 32 * 2**20
SAMPLE_PHOTO = Path(__file__).with_name("sample.jpg")  # Eileen Collins, by NASA; public domain
_SUFFIXES = {".avif", ".bmp", ".heic", ".heif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}

# Each format's first bytes, and the class that reads its header. `Image.open` would choose among them, but it needs
# a plugin registered and a size warning silenced for the whole process.
_HEIF_PACKAGE = "pi_heif" if find_spec("pi_heif") else "pillow_heif"  # pyproject.toml installs one, by platform
_PILLOW_FORMATS = {
    "PNG": (rb"\x89PNG", "PIL.PngImagePlugin", "PngImageFile"),
    "WEBP": (rb"RIFF....WEBP", "PIL.WebPImagePlugin", "WebPImageFile"),
    "BMP": (rb"BM", "PIL.BmpImagePlugin", "BmpImageFile"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin", "TiffImageFile"),
    "PPM": (rb"P[1-6f]\s", "PIL.PpmImagePlugin", "PpmImageFile"),
    "GIF": (rb"GIF8", "PIL.GifImagePlugin", "GifImageFile"),
    "AVIF": (rb"....ftyp(....){0,8}avi[fs]", "PIL.AvifImagePlugin", "AvifImageFile"),
    "HEIF": (rb"....ftyp(he[iv][cxms]|m[is]f1)", _HEIF_PACKAGE, "HeifImageFile"),
}
_PILLOW_DECODES = "AVIF", "HEIF", "GIF"  # OpenCV is faster for the rest, but some of its builds lack these
_DECODED_UPRIGHT = "TIFF", "HEIF"  # their decoders apply the orientation unasked
_PLAIN_PGM = re.compile(rb"P5\s(\d{1,6})\s(\d{1,6})\s255\s")

_MAX_QUICK_BYTES = 2**20
_MAX_QUICK_EXIF_BYTES = 2**12  # reading tags can take the square of their size
_DECODER_BYTES_PER_PIXEL = 12  # libavif's need for a deep colour picture: its planes, and two copies in RGB
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_BELIEVABLE_FOCAL_MM = 8, 1200


class TooLargeError(InputError):
    """The input is past a stated limit."""


class Photo:
    """An encoded image whose header is sound: JPEG, PNG, WebP, AVIF, HEIC, BMP, TIFF, GIF or PGM/PPM.

    Parameters
    ----------
    data : bytes
        The file's content, up to 32 MB and 120 megapixels.

    Attributes
    ----------
    format : str
        Such as ``"JPEG"``.
    size : tuple of int
        The width and height in the header. The upright frame may have them swapped.

    Raises
    ------
    InputError
        If the data is no image, or is damaged or too large.

    Examples
    --------
    >>> photo = Photo(SAMPLE_PHOTO.read_bytes())
    >>> photo.format, photo.decode(colour=True).shape
    ('JPEG', (512, 512, 3))
    """

    def __init__(self, data: bytes) -> None:
        if not data:
            raise InputError("the image is empty (0 bytes)")
        check_byte_count(len(data))
        self._data = data
        self._jpeg: jpeg.JpegHeader | None = None
        self._header: Image.Image | None = None  # Pillow's, for every file that is not a plain frame
        if data.startswith(jpeg.SIGNATURE):
            self._jpeg = jpeg.read_header(data)
            self.format, self.size = "JPEG", self._jpeg.size
        elif pgm := _PLAIN_PGM.match(data):
            self.format, self.size = "PPM", (int(pgm[1]), int(pgm[2]))
        else:
            self.format = _format_of(data)
            self._header = self._opened_by_pillow()
            self.size = self._header.size
        self._may_have_tags = self._header is not None or bool(self._jpeg and self._jpeg.exif)  # no webcam's frame does
        self.n_pixels = self.size[0] * self.size[1]
        try:
            check_size(*self.size)
        except InputError as error:
            raise (TooLargeError(error) if self.n_pixels > MAX_PIXELS else error) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Photo, (self._data,)

    @property
    def decodes_quickly(self) -> bool:
        """Whether it is in a webcam's formats, which take a few nanoseconds a pixel."""
        if self._header is not None or len(self._data) >= _MAX_QUICK_BYTES:
            return False
        return self._jpeg is None or (self._jpeg.has_one_scan and len(self._jpeg.exif) < _MAX_QUICK_EXIF_BYTES)

    def decode(self, colour: bool = False, upright: bool = True, reduction: int = 1) -> np.ndarray:
        """Decode the pixels to a uint8 frame. Transparent parts become grey.

        Parameters
        ----------
        colour : bool
            BGR in place of grey, which is faster and all that the engine uses.
        upright : bool
            Apply `orientation`. Without it the pixels are as the sensor stored them.
        reduction : {1, 2, 4, 8}
            Divide a JPEG's sides by this, rounding up, which is faster. Other formats ignore it.

        Raises
        ------
        InputError
            If the image is truncated or damaged.
        MemoryError
            If the machine cannot hold it.
        """
        try:
            pixels = self._pixels(colour, reduction)
        except InputError:
            raise
        except Exception as error:  # each decoder has its own
            if is_out_of_memory(error):
                raise MemoryError from error
            pixels = None
        if pixels is None:
            # Decoders report a failed allocation as they do damage. This raises MemoryError if that was the cause.
            np.empty(self.n_pixels * _DECODER_BYTES_PER_PIXEL, np.uint8)
            raise InputError(f"the {self.format} image is truncated or damaged")
        if self.format in _DECODED_UPRIGHT:
            return pixels if upright else turned_back(pixels, self.orientation)
        return turned_upright(pixels, self.orientation) if upright and self._may_have_tags else pixels

    @property
    def orientation(self) -> int:
        """The EXIF orientation, from 1 (stored upright) to 8."""
        value = self._tags.get(ExifTags.Base.Orientation)
        if self._header is not None and self.format == "HEIF":
            value = self._header.info.get("original_orientation")
        return int(value) if value is not None and value in ORIENTATIONS else 1

    @property
    def exif_fov_deg(self) -> float | None:
        """The diagonal field of view from the 35 mm focal length, unless the photo was since cropped to a new shape."""
        try:
            focal_mm = float(self._tags[ExifTags.Base.FocalLengthIn35mmFilm])
            taken_width = float(self._tags.get(ExifTags.Base.ExifImageWidth, 0))
            taken_height = float(self._tags.get(ExifTags.Base.ExifImageHeight, 0))
        except (KeyError, TypeError, ValueError, ZeroDivisionError):
            return None
        if not _BELIEVABLE_FOCAL_MM[0] <= focal_mm <= _BELIEVABLE_FOCAL_MM[1]:
            return None
        if taken_width > 0 and taken_height > 0:
            taken_shape = max(taken_width, taken_height) / min(taken_width, taken_height)
            if not math.isclose(taken_shape, max(self.size) / min(self.size), rel_tol=0.02):
                return None
        return math.degrees(2 * math.atan(_FILM_DIAGONAL_MM / 2 / focal_mm))

    @property
    def upright_size(self) -> tuple[int, int]:
        """The width and height of the decoded frame."""
        is_swapped = is_sideways(self.orientation) and self.format not in _DECODED_UPRIGHT
        return (self.size[1], self.size[0]) if is_swapped else self.size

    def suit(self, estimator: "PoseEstimator", frame: np.ndarray | None = None) -> "PoseEstimator":
        """The estimator with this photo's EXIF camera, if its own was only assumed.

        Give the decoded `frame` if you have resized it.
        """
        fov_deg = self.exif_fov_deg
        if estimator.camera is not None or estimator.fov_deg is not None or fov_deg is None:
            return estimator
        width, height = self.upright_size if frame is None else frame.shape[1::-1]
        return replace(estimator, camera=Camera.from_fov(width, height, fov_deg, "exif"))

    @cached_property
    def _tags(self) -> dict[int, Any]:
        """Absent or damaged metadata is no reason to refuse the picture."""
        tags: dict[int, Any] = {}
        with suppress(Exception):
            exif = self._exif()
            tags[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation)
            tags = exif.get_ifd(ExifTags.IFD.Exif) | tags
        return tags

    def _exif(self) -> Image.Exif:
        """Not Pillow's `getexif`, which also believes the XMP orientation that editors leave behind."""
        exif = Image.Exif()
        if self._header is None:
            exif.load(b"" if self._jpeg is None else self._jpeg.exif)
        elif self.format == "TIFF":
            return self._header.getexif()
        elif self.format == "PNG" and "exif" not in self._header.info and b"eXIf" in self._data:
            whole = self._opened_by_pillow()
            whole.load()  # the chunk follows the pixels
            exif.load(whole.info.get("exif", b""))
        else:
            exif.load(self._header.info.get("exif") or b"")
        return exif

    def _opened_by_pillow(self) -> Image.Image:
        _, module, name = _PILLOW_FORMATS[self.format]
        reader = getattr(import_module(module), name)
        try:
            return reader(io.BytesIO(self._data))
        except MemoryError:
            raise
        except Image.DecompressionBombError as error:
            raise TooLargeError(f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels") from error
        except Exception as error:  # each of Pillow's readers has its own
            raise InputError(f"the {self.format} image is truncated or damaged") from error

    def _pixels(self, colour: bool, reduction: int) -> np.ndarray | None:
        if self._jpeg is not None:
            return jpeg.decode(self._data, self._jpeg, colour, reduction)
        is_transparent = self._header is not None and self._header.has_transparency_data
        if self.format in _PILLOW_DECODES:
            return self._pixels_by_pillow(colour, is_transparent)

        opaque_flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION | (cv2.IMREAD_COLOR if colour else 0)
        flags = cv2.IMREAD_UNCHANGED if is_transparent else opaque_flags
        pixels = cv2.imdecode(np.frombuffer(self._data, np.uint8), flags)
        if pixels is None:
            return None
        if pixels.dtype not in (np.uint8, np.uint16):
            kind = f"{8 * pixels.itemsize}-bit samples" if pixels.itemsize > 2 else "signed samples"
            raise InputError(f"the {self.format} image has {kind}; save it with 8 or 16 unsigned bits")
        if not is_transparent:
            return as_8_bit(pixels)
        if pixels.shape[2:] == (4,):
            if self.format == "BMP" and not pixels[..., 3].any():  # how many programs write an unused fourth byte
                pixels[..., 3] = 255
            return flattened(pixels, colour)
        return self._pixels_by_pillow(colour, is_transparent)  # OpenCV drops a grey picture's transparency

    def _pixels_by_pillow(self, colour: bool, is_transparent: bool) -> np.ndarray:
        image = self._opened_by_pillow()  # anew, so that this photo keeps no pixels
        if is_transparent:
            return flattened(cv2.cvtColor(np.asarray(image.convert("RGBA")), cv2.COLOR_RGBA2BGRA), colour)
        if colour:
            return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)
        return np.array(image.convert("L"))


def read_photo(path: str | os.PathLike[str]) -> Photo:
    """Open an image file and check its header. See `Photo`.

    Examples
    --------
    >>> read_photo(SAMPLE_PHOTO).size
    (512, 512)
    """
    with Path(path).open("rb") as file:
        # Asking for the limit's worth would allocate all of it, for every photo.
        n_bytes = os.fstat(file.fileno()).st_size
        check_byte_count(n_bytes)
        return Photo(file.read(n_bytes or MAX_BYTES + 1))  # a pipe has no size


def is_plain_frame(data: bytes) -> bool:
    """Whether `Photo(data)` takes a bounded time, of a few milliseconds at worst: a JPEG, or an 8-bit binary PGM."""
    return data.startswith(jpeg.SIGNATURE) or _PLAIN_PGM.match(data) is not None


def is_image_name(path: Path) -> bool:
    """Hidden files, such as macOS's ._ twins, do not count."""
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def images_in(folder: Path) -> list[Path]:
    """In natural order, so that 2.png comes before 10.png."""
    paths = list(filter(is_image_name, folder.iterdir()))
    if not paths:
        raise InputError(f"{folder} holds no images")
    return natsorted(paths)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem)


def check_byte_count(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise TooLargeError(f"the image is over the limit of {MAX_BYTES >> 20} MB")


def _format_of(data: bytes) -> str:
    for name, (signature, _, _) in _PILLOW_FORMATS.items():
        if re.match(signature, data, re.DOTALL):
            return name
    raise InputError(f"this is not an image, or is cut short; the formats are JPEG, {', '.join(_PILLOW_FORMATS)}")
