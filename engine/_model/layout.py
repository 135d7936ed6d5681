"""A model as named plain arrays, and back. Kernels check no bounds, so every array is checked in full here."""

import json
from collections.abc import Mapping

import numpy as np

from firstpose._cascade.context import Context, context_size, no_context
from firstpose._cascade.descent import Cascade
from firstpose._cascade.features import N_FEATURES
from firstpose._cascade.shape import ShapeModel
from firstpose._cascade.trees import N_OUTPUTS, ON_FEATURES, Trees
from firstpose._classic.fitter import N_DIRECTIONS, Classic, LocalTrees
from firstpose._classic.haar import N_HAAR
from firstpose._compiling.simd import LANES
from firstpose._geometry.body import N_TERMS, Body
from firstpose._locating.eye_finder import CROP_PX
from firstpose._locating.layers import Layer, Network, pack_network, unpack_network
from firstpose._locating.proposer import CELL_PX
from firstpose._search.judge import N_EVIDENCE, N_GATES, N_QUESTIONS, Judge
from firstpose.errors import InputError

from .model import Localiser, Model

N_FACE_VERTICES = 468

Arrays = dict[str, np.ndarray]
# Each array's type and shape. A name in a shape stands for the same size wherever it appears in the file.
_Layout = dict[str, tuple[type, tuple[int | str, ...]]]

_BODY: _Layout = {
    "mesh_mm": (np.float64, ("vertices", 3)),
    "triangles": (np.int64, ("triangles", 3)),
    "pivot_mm": (np.float64, (3,)),
    "perspective": (np.float64, (6, N_TERMS)),
    "scale": (np.float64, ()),
    "is_face": (np.bool_, ()),
}
_JUDGE: _Layout = {
    "error_weights": (np.float64, (2,)),
    "odds_weights": (np.float64, (2, N_QUESTIONS, N_EVIDENCE)),
    "covariance": (np.float64, (6, 6)),
    "gates": (np.float64, (N_GATES,)),
}
_STAGES: _Layout = {
    "points_mm": (np.float64, ("points", 3)),
    "patch_px": (np.int64, ("stages",)),
    "cell_mm": (np.float64, ("stages",)),
    "radius_mm": (np.float64, ("stages",)),
}
_SHAPE: _Layout = {"modes_mm": (np.float32, ("modes", "vertices", 3)), "mirror_signs": (np.float64, ("modes",))}
_CLASSIC: _Layout = {
    "points_mm": (np.float64, ("points", 3)),
    "search_directions": (np.float64, ("points", N_DIRECTIONS, 3)),
    "radius_mm": (np.float64, ("stages",)),
    "n_used": (np.int64, ("trees",)),
    "used": (np.int64, ("trees", "slots")),
    "children": (np.int64, ("trees", "nodes")),
    "split_slots": (np.int64, ("trees", "nodes")),
    "split_values": (np.float32, ("trees", "nodes")),
    "slopes": (np.float32, ("trees", "nodes", "slots")),
    "intercepts": (np.float32, ("trees", "nodes")),
}
_FOREST_AXES = ("stages", "trees", "nodes", "last nodes", "leaves")
_CONTEXT: _Layout = {
    "context_weights": (np.int8, ("stages", "context weights")),
    "context_scales": (np.float32, ("stages", "groups", LANES)),
    "context_biases": (np.float32, ("stages", "groups", 3, LANES)),
}


def _forest_layout(prefix: str = "") -> _Layout:
    """The shape's forest has a prefix, and sizes of its own."""
    stages, trees, nodes, last_nodes, leaves = (prefix + axis for axis in _FOREST_AXES)
    return {
        f"{prefix}split_kinds": (np.int8, (nodes,)),
        f"{prefix}thresholds": (np.float32, (stages, trees, nodes)),
        f"{prefix}blend_widths": (np.float32, (stages, trees, nodes)),
        f"{prefix}directions": (np.int8, (stages, trees, last_nodes, N_FEATURES)),
        f"{prefix}weights": (np.int8, (stages, trees, leaves, N_FEATURES // 2, N_OUTPUTS, 2)),
        f"{prefix}scales": (np.float32, (stages, trees, leaves, N_OUTPUTS)),
        f"{prefix}constants": (np.float32, (stages, trees, leaves, N_OUTPUTS)),
    }


def arrays_of(model: Model) -> Arrays:
    values = model.body._asdict() | model.judge._asdict()
    if isinstance(model.fitter, Classic):
        points_mm, directions, radius_mm, trees, _ = model.fitter
        values |= dict(zip(_CLASSIC, (points_mm, directions, radius_mm, *trees), strict=True))
    else:
        cascade = model.fitter.trees
        values |= {name: getattr(cascade, name) for name in _STAGES | _forest_layout()}
        if cascade.context.weights.size:
            values |= dict(zip(_CONTEXT, cascade.context, strict=True))
    if model.shape:
        for name in _forest_layout():
            values[f"shape_{name}"] = getattr(model.shape.trees, name)
        values |= {name: getattr(model.shape, name) for name in _SHAPE}
    if model.localiser:
        for name, network in model.localiser._asdict().items():
            for index, layer in enumerate(unpack_network(network)):
                values |= {f"{name}_{index}_{field}": value for field, value in layer._asdict().items()}
    if model.notes:
        values["notes"] = np.frombuffer(json.dumps(dict(model.notes)).encode(), np.uint8)
    return {name: np.asarray(value) for name, value in values.items()}


def model_of(arrays: Mapping[str, np.ndarray]) -> Model:
    for name, array in arrays.items():
        if array.dtype.kind not in "biu" and not (np.abs(array) < 1e30).all():
            raise InputError(f"{name} holds a value that is not finite")
    reader = _Reader(arrays)
    body = reader.body()
    localiser = reader.localiser() if body.is_face else None
    fitter = reader.classic() if "search_directions" in arrays else Cascade(reader.trees(), body.is_face)
    shape = reader.shape() if "modes_mm" in arrays else None
    notes = reader.notes() if "notes" in arrays else {}
    return Model(body, localiser, fitter, shape, reader.judge(), notes)


def _require(holds: object, complaint: str) -> None:
    if not np.all(np.asarray(holds)):
        raise InputError(complaint)


class _Reader:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self._sizes: dict[str, int] = {}

    def checked(self, layout: _Layout) -> list[np.ndarray]:
        for name, (dtype, shape) in layout.items():
            array = self._arrays[name]
            sized = zip(shape, array.shape, strict=False)
            expected = tuple(self._sizes.setdefault(axis, n) if isinstance(axis, str) else axis for axis, n in sized)
            if array.dtype != dtype or array.ndim != len(shape) or array.shape != expected or not array.size:
                raise InputError(f"{name} is {array.dtype}{array.shape}, not {np.dtype(dtype)}{shape}")
        return [np.asarray(self._arrays[name], order="C") for name in layout]

    def body(self) -> Body:
        mesh_mm, triangles, pivot_mm, perspective, scale, is_face = self.checked(_BODY)
        _require(not is_face or len(mesh_mm) == N_FACE_VERTICES, f"a face's mesh has {N_FACE_VERTICES} vertices")
        _require((triangles >= 0) & (triangles < len(mesh_mm)), "a triangle names a vertex that the mesh lacks")
        _require(1e-6 < scale < 1e6, "its scale is absurd")
        return Body(mesh_mm, triangles, pivot_mm, perspective, float(scale), bool(is_face))

    def trees(self, prefix: str = "") -> Trees:
        points_mm, patch_px, cell_mm, radius_mm = self.checked(_STAGES)
        _require(np.isin(patch_px, range(16, 257, 8)), "patch_px must be multiples of 8 from 16 to 256")
        split_kinds, *forest = self.checked(_forest_layout(prefix))
        n_stages, n_trees, n_nodes, n_last_nodes, n_leaves = (self._sizes[prefix + axis] for axis in _FOREST_AXES)
        is_complete = n_leaves.bit_count() == 1 and n_last_nodes <= n_nodes == n_leaves - 1
        _require(is_complete, "its trees are not complete")
        _require(np.isin(split_kinds, range(ON_FEATURES + 1)), "a node splits on something unknown")
        _require(
            split_kinds[: n_nodes - n_last_nodes] != ON_FEATURES, "a node that splits on features has no direction"
        )
        has_context = not prefix and "context_weights" in self._arrays
        _require(n_trees == len(points_mm) + has_context, f"{prefix}thresholds do not hold a tree for each point")
        context = self._context(len(points_mm)) if has_context else no_context(n_stages)
        return Trees(points_mm, patch_px, cell_mm, radius_mm, context, split_kinds, *forest)

    def _context(self, n_points: int) -> Context:
        context = Context(*self.checked(_CONTEXT))
        size = context.weights.shape[1], context.scales[0].size
        _require(size == context_size(n_points), "its context network does not fit its points")
        return context

    def classic(self) -> Classic:
        points_mm, directions, radius_mm, *fields = self.checked(_CLASSIC)
        trees, n_nodes = LocalTrees(*fields), self._sizes["nodes"]
        _require(len(trees.used) == len(radius_mm) * len(points_mm) * N_DIRECTIONS, "it lacks a tree for some point")
        _require((trees.n_used >= 0) & (trees.n_used <= self._sizes["slots"]), "n_used is out of range")
        _require((trees.used >= 0) & (trees.used < N_HAAR), "a tree uses a feature that does not exist")
        leads_down = (trees.children > np.arange(n_nodes)) & (trees.children < n_nodes - 1)
        has_slot = (trees.split_slots >= 0) & (trees.split_slots < trees.n_used[:, None])
        _require((trees.children == 0) | (leads_down & has_slot), "a tree's nodes do not form a tree")
        return Classic(points_mm, directions, radius_mm, trees)

    def shape(self) -> ShapeModel:
        shape = ShapeModel(self.trees("shape_"), *self.checked(_SHAPE))
        _require(len(shape.modes_mm) == N_OUTPUTS * len(shape.trees.weights), "its shape trees do not fit its modes")
        return shape

    def judge(self) -> Judge:
        judge = Judge(*self.checked(_JUDGE))
        _require(judge.error_weights >= 0, "error_weights are negative")
        return judge

    def localiser(self) -> Localiser:
        proposer, eye_finder = (self._network(name) for name in Localiser._fields)
        strides_fit = proposer.shapes[:, 1].prod() == CELL_PX and _output_px(eye_finder, CROP_PX) == 1
        _require(strides_fit, "its localiser's networks have the wrong strides")
        return Localiser(proposer, eye_finder)

    def notes(self) -> dict[str, tuple[str, ...]]:
        notes = json.loads(self._arrays["notes"].tobytes())
        _require(isinstance(notes, dict), "its notes are not a table")
        return {name: tuple(map(str, lines)) for name, lines in notes.items()}

    def _network(self, name: str) -> Network:
        layers: list[Layer] = []
        while not layers or f"{name}_{len(layers)}_weights" in self._arrays:
            weights, biases, *sizes = (self._arrays[f"{name}_{len(layers)}_{part}"] for part in Layer._fields)
            layers.append(Layer(weights, biases, *map(int, sizes)))
        return pack_network(layers)


def _output_px(network: Network, input_px: int) -> int:
    for size, stride, padding, *_ in network.shapes.tolist():
        input_px = max(0, (input_px + 2 * padding - size) // stride + 1)
    return input_px
