"""A rigid object's mesh, from a Wavefront OBJ file."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from firstpose._geometry.body import N_TERMS, Body
from firstpose.errors import InputError

_RADIUS_MM = 95.0  # the object is brought to the size that the patch was made for
_MOST_BYTES, _MOST_VERTICES = 32 * 2**20, 100_000


def read_object(path: Path) -> Body:
    """Its units are millimetres, and its y axis should point down or up in the usual views."""
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over the limit of {_MOST_BYTES >> 20} MB")
    vertices: list[list[float]] = []
    triangles: list[tuple[int, int, int]] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        kind, *words = line.partition("#")[0].split() or [""]
        try:
            if kind == "v":
                x, y, z = map(float, words[:3])
                vertices.append([x, y, z])
            elif kind == "f":
                given = [int(word.partition("/")[0]) for word in words]
                corners = [index - 1 if index > 0 else len(vertices) + index for index in given]
                if len(corners) < 3 or not all(0 <= corner < len(vertices) for corner in corners):
                    raise InputError("a face needs three vertices that came before it")
                triangles += [(corners[0], b, c) for b, c in pairwise(corners[1:])]
        except ValueError as error:
            raise InputError(f"{path}: line {number} is not OBJ: {error}") from error
    if not triangles:
        raise InputError(f"{path} has no faces; it must be a Wavefront OBJ mesh")
    used, corners_used = np.unique(triangles, return_inverse=True)
    if len(used) > _MOST_VERTICES:
        raise InputError(f"{path} has over {_MOST_VERTICES} vertices; simplify it")
    mesh_mm = np.array(vertices)[used]
    centre_mm = (mesh_mm.min(0) + mesh_mm.max(0)) / 2
    radius_mm = float(np.linalg.norm(mesh_mm - centre_mm, axis=1).max())
    if not 2 < radius_mm < 1e6:
        raise InputError(f"{path} is {2 * radius_mm:g} units across; export it in millimetres")
    scale = radius_mm / _RADIUS_MM
    return Body(mesh_mm / scale, corners_used.reshape(-1, 3), centre_mm / scale, np.zeros((6, N_TERMS)), scale, False)
