"""The training folder: faces with scaled orthographic pose labels, the face mesh, and rooms without faces."""

import csv
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np
from rich.progress import track
from scipy.spatial.transform import Rotation

from firstpose.view import PIVOT_MM

_TUNING_PEOPLE = ("person08", "person09")
_TUNING_HOUSE_EVERY = 8


@dataclass(frozen=True)
class Mesh:
    mean_mm: np.ndarray
    modes: np.ndarray
    triangles: np.ndarray


@dataclass(frozen=True)
class Face:
    image: np.ndarray  # grey
    rotation: np.ndarray  # relative to the line of sight
    pivot_px: np.ndarray
    px_per_mm: float
    shape: np.ndarray | None  # coefficients of the mesh's modes
    groups: dict[str, str]  # age, gender and race, where known

    @property
    def yaw_deg(self) -> float:
        """The angle of the line of sight round the head's own vertical axis."""
        return float(np.degrees(np.arctan2(-self.rotation[2, 0], self.rotation[2, 2])))

    @property
    def pitch_deg(self) -> float:
        return float(-np.degrees(np.arcsin(self.rotation[2, 1])))

    @property
    def shows_shoulders(self) -> bool:
        return bool(self.image.shape[1] / self.px_per_mm > 280)


@dataclass(frozen=True)
class Dataset:
    faces: list[Face]
    rooms: list[np.ndarray]
    mesh: Mesh
    cumulative_odds: np.ndarray

    def draw_face(self, rng: np.random.Generator) -> Face:
        """Rare views come up more often than their share."""
        return self.faces[int(np.searchsorted(self.cumulative_odds, rng.random() * self.cumulative_odds[-1]))]

    def draw_room(self, rng: np.random.Generator) -> np.ndarray:
        return self.rooms[rng.integers(len(self.rooms))]


def load_datasets(folder: Path) -> tuple[Dataset, Dataset]:
    """The training set and the tuning set, which share no person and no house."""
    with (folder / "faces.csv").open(encoding="utf-8-sig", newline="") as table:
        rows = list(csv.DictReader(table))
    with np.load(folder / "shapes.npz") as shapes:
        mesh = Mesh(shapes["mean"].astype(float), shapes["modes"], shapes["triangles"].astype(np.int64))
        coefficients = shapes["coefficients"].astype(np.float32)
    archives = {name: ZipFile(folder / name) for name in {row["archive"] for row in rows} | {"rooms.zip"}}

    def read(archive: str, name: str) -> np.ndarray:
        image = cv2.imdecode(np.frombuffer(archives[archive].read(name), np.uint8), cv2.IMREAD_GRAYSCALE)
        if image is None:
            raise ValueError(f"{name} in {archive} is not an image")
        return image

    faces: tuple[list[Face], list[Face]] = [], []
    for row, shape in zip(track(rows, "Reading faces"), coefficients, strict=True):
        rotation = Rotation.from_rotvec([float(row[key]) for key in ("rx", "ry", "rz")]).as_matrix()
        px_per_mm = float(row["px_per_mm"])
        pivot_px = np.array([float(row["eye_x"]), float(row["eye_y"])]) + px_per_mm * (rotation @ PIVOT_MM)[:2]
        groups = {key: row[key] for key in ("age", "gender", "race") if row[key]}
        image, own_shape = read(row["archive"], row["file"]), shape if row["has_shape"] == "1" else None
        is_tuning = row["split"] == "val" or row["file"].startswith(_TUNING_PEOPLE)
        faces[is_tuning].append(Face(image, rotation, pivot_px, px_per_mm, own_shape, groups))

    rooms: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for name in archives["rooms.zip"].namelist():
        rooms[int(name.split("_")[0]) % _TUNING_HOUSE_EVERY == 0].append(read("rooms.zip", name))
    for archive in archives.values():
        archive.close()
    training, tuning = (Dataset(f, r, mesh, _cumulative_odds(f)) for f, r in zip(faces, rooms, strict=True))
    return training, tuning


def _cumulative_odds(faces: list[Face]) -> np.ndarray:
    views = np.array([(abs(face.yaw_deg) // 15, (face.pitch_deg + 7.5) // 15) for face in faces])
    _, bins, counts = np.unique(views, axis=0, return_inverse=True, return_counts=True)
    odds = (counts[bins] + len(faces) / 130) ** -0.6
    return np.cumsum(np.where(views[:, 0] >= 5, odds / 2, odds))  # labels beyond 75 degrees are the least sure
