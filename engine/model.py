"""Model files: plain arrays in an .npz, checked in full before any kernel sees them."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from os import PathLike
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np

from .eye_finder import CROP_PX
from .features import N_FEATURES
from .network import Layer, Network, pack_network
from .objective import N_EVIDENCE, Judge
from .proposer import CELL_PX
from .trees import N_OUTPUTS, Trees

FORMAT_VERSION = 1
N_VERTICES = 468
_MAX_UNPACKED_BYTES = 256 * 2**20

# Each array's type and shape. A name in a shape stands for the same size wherever it appears.
_ARRAYS: dict[str, tuple[type, tuple[int | str, ...]]] = {
    "mesh_mm": (np.float64, (N_VERTICES, 3)),
    "triangles": (np.int64, ("triangles", 3)),
    "points_mm": (np.float64, ("points", 3)),
    "patch_px": (np.int64, ("stages",)),
    "cell_mm": (np.float64, ("stages",)),
    "radius_mm": (np.float64, ("stages",)),
    "thresholds": (np.float32, ("stages", "points", "nodes")),
    "blend_widths": (np.float32, ("stages", "points", "nodes")),
    "directions": (np.int8, ("stages", "points", "feature nodes", N_FEATURES)),
    "weights": (np.int8, ("stages", "points", "leaves", N_FEATURES // 2, N_OUTPUTS, 2)),
    "scales": (np.float32, ("stages", "points", "leaves", N_OUTPUTS)),
    "constants": (np.float32, ("stages", "points", "leaves", N_OUTPUTS)),
    "error_weights": (np.float64, (2,)),
    "odds_weights": (np.float64, (3, N_EVIDENCE)),
    "covariance": (np.float64, (6, 6)),
    "gates": (np.float64, (4,)),
}


@dataclass(frozen=True, eq=False)
class Model:
    mesh_mm: np.ndarray
    triangles: np.ndarray
    proposer: Network
    eye_finder: Network
    trees: Trees
    judge: Judge


@cache
def shipped_model() -> Model:
    with (files("firstpose.models") / "face.npz").open("rb") as file:
        return load_model(file)


def load_model(file: str | PathLike[str] | IO[bytes]) -> Model:
    try:
        with ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {_MAX_UNPACKED_BYTES >> 20} MB")
            arrays = {name[:-4]: np.lib.format.read_array(archive.open(name)) for name in archive.namelist()}
        return model_from_arrays(arrays)
    except KeyError as error:
        raise ValueError(f"{file} is not a usable firstpose model: it has no array {error}") from error
    except (ValueError, TypeError, EOFError, MemoryError, NotImplementedError, BadZipFile, zlib.error) as error:
        raise ValueError(f"{file} is not a usable firstpose model: {error}") from error


def model_from_arrays(arrays: Mapping[str, np.ndarray]) -> Model:
    if arrays["format_version"].tolist() != FORMAT_VERSION:
        raise ValueError(f"its format is {arrays['format_version']}, and this release reads {FORMAT_VERSION}")
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds a value that is not finite")

    sizes: dict[str, int] = {}
    for name, (dtype, shape) in _ARRAYS.items():
        array = arrays[name]
        sized = zip(shape, array.shape, strict=False)
        expected = tuple(sizes.setdefault(axis, size) if isinstance(axis, str) else axis for axis, size in sized)
        if array.dtype != dtype or array.ndim != len(shape) or array.shape != expected or not array.size:
            raise ValueError(f"{name} is {array.dtype}{array.shape}, not {np.dtype(dtype)}{shape}")
    n_leaves = sizes["leaves"]
    if n_leaves & (n_leaves - 1) or sizes["nodes"] != n_leaves - 1 or sizes["feature nodes"] > sizes["nodes"]:
        raise ValueError("its trees are not complete")
    if not np.isin(arrays["patch_px"], range(16, 257, 8)).all():
        raise ValueError("patch_px must be multiples of 8 from 16 to 256")
    if not 0 <= arrays["triangles"].min() <= arrays["triangles"].max() < N_VERTICES:
        raise ValueError("a triangle names a vertex that the mesh lacks")
    if (arrays["error_weights"] < 0).any():
        raise ValueError("error_weights are negative")

    proposer, eye_finder = (pack_network(layers_from_arrays(name, arrays)) for name in ("proposer", "eye_finder"))
    if proposer.shapes[:, 1].prod() != CELL_PX or _output_px(eye_finder, CROP_PX) != 1:
        raise ValueError("its localiser's networks have the wrong strides")
    trees = Trees(*(np.ascontiguousarray(arrays[name]) for name in Trees._fields))
    judge = Judge(*(arrays[name] for name in Judge._fields))
    return Model(np.ascontiguousarray(arrays["mesh_mm"]), arrays["triangles"], proposer, eye_finder, trees, judge)


def layers_to_arrays(name: str, layers: Sequence[Layer]) -> dict[str, np.ndarray]:
    return {
        f"{name}_{index}_{field}": np.asarray(value)
        for index, layer in enumerate(layers)
        for field, value in layer._asdict().items()
    }


def layers_from_arrays(name: str, arrays: Mapping[str, np.ndarray]) -> list[Layer]:
    layers: list[Layer] = []
    while not layers or f"{name}_{len(layers)}_weights" in arrays:
        weights, biases, stride, padding = (arrays[f"{name}_{len(layers)}_{field}"] for field in Layer._fields)
        layers.append(Layer(weights, biases, int(stride), int(padding)))
    return layers


def _output_px(network: Network, input_px: int) -> int:
    for size, stride, padding, _ in network.shapes.tolist():
        input_px = max(0, (input_px + 2 * padding - size) // stride + 1)
    return input_px
