"""A model's file: an .npz of plain arrays, with no pickle."""

import io
import zlib
from functools import cache
from importlib.resources import files
from os import PathLike
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np

from firstpose.errors import InputError

from .layout import arrays_of, model_of
from .migrations import FORMAT_VERSION, migrated
from .model import Model

SHIPPED_FILE = files("firstpose.models") / "face.npz"
_MAX_UNPACKED_BYTES = 256 * 2**20  # ten times the shipped model, so that a zip bomb is refused unread


@cache
def shipped_model() -> Model:
    with SHIPPED_FILE.open("rb") as file:
        return load_model(file)


def load_model(file: str | PathLike[str] | IO[bytes]) -> Model:
    try:
        with ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise InputError(f"it unpacks to over {_MAX_UNPACKED_BYTES >> 20} MB")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in archive.namelist()
            }
        return model_of(migrated(arrays))
    except KeyError as error:
        raise InputError(f"{file} is not a usable firstpose model: it has no array {error}") from error
    except (ValueError, TypeError, IndexError, EOFError, MemoryError, RuntimeError, BadZipFile, zlib.error) as error:
        raise InputError(f"{file} is not a usable firstpose model: {error}") from error


def model_bytes(model: Model) -> bytes:
    """The content of the model's file."""
    arrays = arrays_of(model)
    model_of(arrays)  # a file that would be refused is never written
    packed = io.BytesIO()
    np.savez_compressed(packed, format_version=FORMAT_VERSION, **arrays)  # type: ignore[arg-type]
    return packed.getvalue()
