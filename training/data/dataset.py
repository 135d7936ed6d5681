"""What training draws from: faces with scaled orthographic pose labels, their mesh, and rooms without faces."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from rich.progress import track

from firstpose._geometry.view import PIVOT_MM
from firstpose.media.reading.decoding import Photo

from .annotations import read_annotations
from .folders import AnnotatedFolder

_TUNING_PEOPLE = ("person08", "person09")
_TUNING_HOUSE_EVERY = 8


@dataclass(frozen=True)
class Mesh:
    """An object's is moved and scaled so that it turns round `PIVOT_MM` and has a face's size."""

    mean_mm: np.ndarray
    triangles: np.ndarray
    modes: np.ndarray = field(default_factory=lambda: np.empty(0))
    mirror: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # each vertex's twin
    is_face: bool = True

    @cached_property
    def normals(self) -> np.ndarray:
        """Of the mean's vertices, outwards."""
        corners, sums = self.mean_mm[self.triangles], np.zeros_like(self.mean_mm)
        np.add.at(sums, self.triangles, np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None])
        return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)

    def points_mm(self, shape: np.ndarray | None) -> np.ndarray:
        """The vertices of a face with these amounts of the modes."""
        if shape is None or not len(shape):
            return self.mean_mm
        return self.mean_mm + (shape @ self.modes.reshape(len(self.modes), -1)).reshape(-1, 3)


@dataclass(frozen=True)
class Face:
    image: np.ndarray  # grey
    rotation: np.ndarray  # relative to the line of sight
    pivot_px: np.ndarray
    px_per_mm: float
    shape: np.ndarray | None = None  # coefficients of the mesh's modes
    groups: dict[str, str] = field(default_factory=dict)  # age, gender and race, where known

    @property
    def yaw_deg(self) -> float:
        """The angle of the line of sight round the head's own vertical axis."""
        return float(np.degrees(np.arctan2(-self.rotation[2, 0], self.rotation[2, 2])))

    @property
    def pitch_deg(self) -> float:
        return float(-np.degrees(np.arcsin(np.clip(self.rotation[2, 1], -1, 1))))

    @property
    def shows_shoulders(self) -> bool:
        return bool(self.image.shape[1] / self.px_per_mm > 280)


@dataclass(frozen=True)
class Dataset:
    faces: list[Face]
    rooms: list[np.ndarray]
    mesh: Mesh

    @cached_property
    def cumulative_odds(self) -> np.ndarray:
        views = np.array([(abs(face.yaw_deg) // 15, (face.pitch_deg + 7.5) // 15) for face in self.faces])
        _, bins, counts = np.unique(views, axis=0, return_inverse=True, return_counts=True)
        odds = (counts[bins] + len(self.faces) / 130) ** -0.6
        is_unsure = (views[:, 0] >= 5) & self.mesh.is_face  # as labels are beyond 75 degrees
        return np.cumsum(np.where(is_unsure, odds / 2, odds))

    def draw_face(self, rng: np.random.Generator) -> Face:
        """Rare views come up more often than their share."""
        return self.faces[int(np.searchsorted(self.cumulative_odds, rng.random() * self.cumulative_odds[-1]))]

    def draw_room(self, rng: np.random.Generator) -> np.ndarray:
        return self.rooms[rng.integers(len(self.rooms))]


def load_datasets(path: Path) -> tuple[Dataset, Dataset]:
    """The shipped model's training set and tuning set, which share no person and no house."""
    with np.load(path / "shapes.npz") as shapes:
        mesh = Mesh(
            shapes["mean"].astype(float), shapes["triangles"].astype(np.int64), shapes["modes"], shapes["mirror"]
        )
        coefficients = shapes["coefficients"].astype(np.float32)
    faces: tuple[list[Face], list[Face]] = [], []
    rooms: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    with AnnotatedFolder(path) as folder, ZipFile(path / "rooms.zip") as archive:
        for row, shape in zip(track(read_annotations(folder.table_path), "Reading faces"), coefficients, strict=True):
            if label := row.label:
                groups = {key: row.more[key] for key in ("age", "gender", "race") if row.more[key]}
                image, own_shape = folder.photo(row).decode(), shape if row.more["has_shape"] == "1" else None
                face = Face(image, label.rotation, label.pixels(np.array(PIVOT_MM)), label.px_per_mm, own_shape, groups)
                faces[row.split == "val" or row.file.startswith(_TUNING_PEOPLE)].append(face)
        for name in archive.namelist():
            rooms[int(name.split("_")[0]) % _TUNING_HOUSE_EVERY == 0].append(Photo(archive.read(name)).decode())
    return Dataset(faces[0], rooms[0], mesh), Dataset(faces[1], rooms[1], mesh)
