"""A rigid object's mesh, from a Wavefront OBJ file."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from firstpose._geometry.body import N_TERMS, Body
from firstpose.errors import InputError

_RADIUS_MM = 95.0  # the object is brought to the size that the patch was made for
_LEAST_RADIUS_MM, _MOST_RADIUS_MM = 2.0, 1e6  # beyond these, the file is surely in other units
_MOST_BYTES, _MOST_VERTICES = 32 * 2**20, 100_000


def read_object(path: Path) -> Body:
    """Its units are millimetres, and its y axis should point up or down in the usual views."""
    import trimesh  # which takes a while, and which faces never need

    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over the limit of {_MOST_BYTES >> 20} MB")
    text = path.read_text("utf-8-sig", "replace")
    try:
        mesh = trimesh.load_mesh(io.StringIO("\n".join(_geometry_lines(text))), file_type="obj", process=False)
    except Exception as error:  # the reader has many
        raise InputError(f"{path} is not a Wavefront OBJ mesh, or is damaged") from error
    if not len(mesh.faces) or mesh.vertices.shape[1:] != (3,):
        raise InputError(f"{path} has no faces; it must be a Wavefront OBJ mesh")
    mesh_mm = np.array(mesh.vertices)
    if len(mesh_mm) > _MOST_VERTICES:
        raise InputError(f"{path} has over {_MOST_VERTICES} vertices; simplify it")
    if not (np.abs(mesh_mm) < 1e12).all():
        raise InputError(f"{path} has a vertex that is not a finite number")

    centre_mm = (mesh_mm.min(0) + mesh_mm.max(0)) / 2
    radius_mm = float(np.linalg.norm(mesh_mm - centre_mm, axis=1).max())
    if not _LEAST_RADIUS_MM < radius_mm < _MOST_RADIUS_MM:
        raise InputError(f"{path} is {2 * radius_mm:g} units across; export it in millimetres")
    scale = radius_mm / _RADIUS_MM
    no_perspective = np.zeros((6, N_TERMS))  # an object's labels are true poses already
    return Body(mesh_mm / scale, np.array(mesh.faces), centre_mm / scale, no_perspective, scale, False)


def _geometry_lines(text: str) -> Iterator[str]:
    """The vertices and faces alone, so that trimesh neither splits the mesh by material nor opens other files.

    A negative index counts back from its own line. trimesh counts from the end, which breaks a second object.
    """
    n_vertices = 0
    for line in text.splitlines():
        kind, *words = line.partition("#")[0].split() or [""]
        if kind == "v":
            n_vertices += 1
            yield " ".join(["v", *words[:3]])
        elif kind == "f":
            indices = [int(word.partition("/")[0]) for word in words]
            yield " ".join(["f", *(str(index if index > 0 else n_vertices + 1 + index) for index in indices)])
