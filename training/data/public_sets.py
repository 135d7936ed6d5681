"""Reading the shipped model's training folder, whose files the model card describes."""

import csv
import io
import zlib
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np
from rich.progress import track

from firstpose._geometry.rotations import rotation_from_rvec
from firstpose._geometry.view import PIVOT_MM

from .dataset import Dataset, Face, Mesh

_TUNING_PEOPLE = ("person08", "person09")
_TUNING_EVERY = 8  # of the photos and the hands
_BOX_HEIGHT_MM, _PIVOT_BELOW_BOX_CENTRE_MM = 183.0, 6.0  # medians of fits to 305 of the boxes
_LEAST_BOX_PX = 36  # a smaller face is too blurred to learn from
_RENDERED_LOOKALIKE_EVERY = 4  # so that they do not outnumber the animals

Row = dict[str, str]


def load_datasets(folder: Path) -> tuple[Dataset, Dataset]:
    """The training set and the tuning set, which share no person, avatar or photo."""
    with np.load(folder / "shapes.npz") as shapes:
        triangles = shapes["triangles"].astype(np.int64)
        mesh = Mesh(shapes["mean"].astype(float), triangles, shapes["modes"], shapes["mirror"])
        coefficients = shapes["coefficients"].astype(np.float32)
    training, tuning = Dataset([], [], mesh), Dataset([], [], mesh)
    _add_faces(folder, coefficients, training, tuning)
    with ZipFile(folder / "avatars.zip") as archive:
        _add_avatars(archive, training, tuning)
    with ZipFile(folder / "photos.zip") as archive:
        _add_photos(archive, training, tuning)
    with ZipFile(folder / "hands.zip") as archive:
        for name in archive.namelist():
            hand = _image(archive, name, cv2.IMREAD_UNCHANGED)
            grey_and_opacity = np.dstack([cv2.cvtColor(hand, cv2.COLOR_BGRA2GRAY), hand[..., 3]])
            (tuning if _is_held_out(name) else training).hands.append(grey_and_opacity)
    with ZipFile(folder / "rooms.zip") as archive:  # these have no licence, so no weight is learned from them
        tuning.rooms.extend(_image(archive, name) for name in archive.namelist()[::2])
    return training, tuning


def _add_faces(folder: Path, coefficients: np.ndarray, training: Dataset, tuning: Dataset) -> None:
    by_archive: dict[str, list[tuple[Row, np.ndarray]]] = defaultdict(list)
    for row, shape in zip(_rows((folder / "faces.csv").read_bytes()), coefficients, strict=True):
        by_archive[row["archive"]].append((row, shape))
    for name, labels in track(by_archive.items(), "Reading faces"):
        with ZipFile(folder / name) as archive:
            for row, shape in labels:
                groups = {key: row[key] for key in ("age", "gender", "race") if row[key]}
                own_shape = shape if row["has_shape"] == "1" else None
                face = Face(_image(archive, row["file"]), *_placement(row), own_shape, groups)
                is_held_out = row["split"] == "val" or row["file"].startswith(_TUNING_PEOPLE)
                (tuning if is_held_out else training).faces.append(face)


def _add_avatars(archive: ZipFile, training: Dataset, tuning: Dataset) -> None:
    for index, row in enumerate(_rows(archive.read("labels.csv"))):
        data = tuning if row["split"] == "val" else training
        if row["kind"] == "face":
            data.faces.append(Face(_image(archive, row["file"]), *_placement(row), is_rendered=True))
        elif index % _RENDERED_LOOKALIKE_EVERY == 0:
            data.lookalikes.append(_image(archive, row["file"]))


def _add_photos(archive: ZipFile, training: Dataset, tuning: Dataset) -> None:
    """Sure boxes give faces without a pose. With every box painted out, the photo is a room."""
    boxes: dict[str, list[Row]] = defaultdict(list)
    for row in _rows(archive.read("boxes.csv")):
        boxes[row["file"]].append(row)
    for name in archive.namelist():
        data = tuning if _is_held_out(name) else training
        if name.startswith("animal/"):
            data.lookalikes.append(_image(archive, name))
        elif name.startswith("scene/"):
            photo = _image(archive, name)
            room = photo.copy()
            for row in boxes[name]:
                left, top, right, bottom = (float(row[side]) for side in ("left", "top", "right", "bottom"))
                centre_px = np.array([left + right, top + bottom]) / 2
                if row["sure"] == "1" and bottom - top >= _LEAST_BOX_PX:
                    data.faces.append(_unposed_face(photo, centre_px, (bottom - top) / _BOX_HEIGHT_MM))
                size_px = round(1.25 * (right - left)) + 1, round(1.2 * (bottom - top)) + 1
                tone = float(cv2.getRectSubPix(photo, size_px, centre_px.tolist()).mean())
                cv2.ellipse(room, (centre_px.tolist(), size_px, 0), tone, cv2.FILLED)
            data.rooms.append(room)


def _unposed_face(photo: np.ndarray, box_centre_px: np.ndarray, px_per_mm: float) -> Face:
    """A crop of 270 mm at about the other faces' resolution."""
    side_px, crop_px_per_mm = 162, 0.6
    pivot_px = box_centre_px + np.array([0, _PIVOT_BELOW_BOX_CENTRE_MM * px_per_mm])
    crop = cv2.getRectSubPix(photo, (round(side_px * px_per_mm / crop_px_per_mm),) * 2, pivot_px.tolist())
    resampling = cv2.INTER_AREA if px_per_mm > crop_px_per_mm else cv2.INTER_CUBIC
    crop = cv2.resize(crop, (side_px, side_px), interpolation=resampling)
    return Face(crop, np.eye(3), np.full(2, (side_px - 1) / 2), crop_px_per_mm, is_posed=False)


def _placement(row: Row) -> tuple[np.ndarray, np.ndarray, float]:
    """The rotation, the pivot's pixel and the scale."""
    rotation = rotation_from_rvec([float(row[axis]) for axis in ("rx", "ry", "rz")])
    px_per_mm = float(row["px_per_mm"])
    eyes_px = np.array([float(row["eye_x"]), float(row["eye_y"])])
    return rotation, eyes_px + px_per_mm * (rotation @ PIVOT_MM)[:2], px_per_mm


def _is_held_out(name: str) -> bool:
    return zlib.crc32(name.encode()) % _TUNING_EVERY == 0


def _rows(table: bytes) -> list[Row]:
    return list(csv.DictReader(io.StringIO(table.decode())))


def _image(archive: ZipFile, name: str, flags: int = cv2.IMREAD_GRAYSCALE) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), flags))
