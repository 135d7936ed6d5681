"""A model from a user's annotated folder."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from rich.progress import track

from firstpose._geometry.body import Body
from firstpose._geometry.view import PIVOT_MM, view_of
from firstpose._model.file import shipped_model
from firstpose._model.model import Model
from firstpose._sampling.patch import cut_region, sample_patch
from firstpose.errors import InputError
from firstpose.models.recipe import Recipe
from firstpose.training.data.annotations import Annotation
from firstpose.training.data.dataset import Dataset, Face, Mesh
from firstpose.training.data.folders import AnnotatedFolder, image_of
from firstpose.training.data.labels import Label
from firstpose.training.reports.evaluation import Evaluation, evaluate
from firstpose.training.synthesis.degrading import clutter

from .pipeline import Method, Training

LEAST_IMAGES, MOST_IMAGES = 20, 50_000
_CROP_MM, _LEAST_CROP_MM, _CROP_PX_PER_MM = 272.0, 160.0, 0.75
_ROOM_PX, _MOST_ROOMS, _N_CLUTTERED = 480, 300, 40
_N_RUNS, _HELD_OUT_EVERY = 20, 5
_N_FAMILIARITY_IMAGES, _FAMILIAR_SHARE = 200, 0.95


class Trained(NamedTuple):
    model: Model
    n_training: int
    held_out: Evaluation
    base_held_out: Evaluation | None


def train(
    folder: AnnotatedFolder, recipe: Recipe, method: Method, base: Model | None, body: Body | None = None, seed: int = 0
) -> Trained:
    """`base` is the model to adapt, or None to start from scratch. `body` is an object in place of the face."""
    body = body or (base or shipped_model()).body
    training, held_out = split_annotations(folder.usable_annotations())
    rng = np.random.default_rng(seed)
    data, tuning = (dataset_of(folder, rows, body, rng, part) for part, rows in enumerate((training, held_out)))

    def evaluated(model: Model, rows: list[Annotation]) -> Evaluation:
        folder.estimator = replace(folder.estimator, model=model)
        return evaluate(folder, rows)

    base_finds_faces = False
    if base:
        some = training[:: max(1, len(training) // _N_FAMILIARITY_IMAGES)]
        base_finds_faces = bool(np.isfinite(evaluated(base, some).rotation_deg).mean() >= _FAMILIAR_SHARE)
    model = Training(data, tuning, body, recipe, seed, method, base, base_finds_faces).run()
    before = evaluated(base, held_out) if base else None
    return Trained(model, len(training), evaluated(model, held_out), before)


def split_annotations(rows: list[Annotation]) -> tuple[list[Annotation], list[Annotation]]:
    """Without a `val` row, a fifth is held out in runs, since neighbouring files often show the same moment."""
    if not LEAST_IMAGES <= len(rows) <= MOST_IMAGES:
        raise InputError(f"training takes {LEAST_IMAGES} to {MOST_IMAGES} annotated images, and there are {len(rows)}")
    is_held_out = [row.split == "val" for row in rows]
    if not any(is_held_out):
        places = {key: index for index, key in enumerate(dict.fromkeys(map(image_of, rows)))}
        is_held_out = [places[image_of(row)] * _N_RUNS // len(places) % _HELD_OUT_EVERY == 2 for row in rows]
    if not 2 <= sum(is_held_out) <= len(rows) - LEAST_IMAGES // 2:
        raise InputError(f"{sum(is_held_out)} of {len(rows)} rows are held out; give about a fifth the split val")
    training, held_out = ([r for r, held in zip(rows, is_held_out, strict=True) if held == side] for side in (0, 1))
    return training, held_out


def dataset_of(
    folder: AnnotatedFolder, rows: list[Annotation], body: Body, rng: np.random.Generator, part: int
) -> Dataset:
    """Rooms are the folder's backgrounds, and its images with the faces painted out. Part 1 is the held-out one."""
    by_image: dict[tuple[str, str], list[Annotation]] = {}
    for row in rows:
        by_image.setdefault(image_of(row), []).append(row)
    faces, rooms = [], [clutter(rng, (_ROOM_PX * 3 // 4, _ROOM_PX)) for _ in range(_N_CLUTTERED)]
    paints, room_every = list(rooms), 1 + len(by_image) // _MOST_ROOMS
    for index, same in enumerate(track(by_image.values(), "Reading images")):
        frame, estimator = folder.frame(same[0])
        lens, labels = estimator.camera_for(*frame.shape[1::-1]).lens(), [row.label for row in same if row.label]
        for row, label in zip(same, labels, strict=True):
            try:
                faces.append(_cropped(frame, lens, label, body))
            except ValueError as error:
                raise folder.fault(row, error) from error
        if index % room_every == 0:
            rooms += _painted_out(frame, labels, body, paints[index % len(paints)])
    for index, name in enumerate(folder.image_names(backgrounds=True)[: 2 * _MOST_ROOMS]):
        if (index % _HELD_OUT_EVERY == 0) == part:
            rooms.append(_as_room(folder.frame(Annotation(name))[0]))
    return Dataset(faces, rooms, Mesh(body.mesh_mm - body.pivot_mm + PIVOT_MM, body.triangles, is_face=body.is_face))


def _cropped(frame: np.ndarray, lens: np.ndarray, label: Label, body: Body) -> Face:
    """The face as the engine's virtual camera sees it, which takes out the lens and the roll."""
    pivot_px, size_px = label.pixels(body.pivot_mm * body.scale), np.array(frame.shape[1::-1])
    room_mm = 2 * min(*pivot_px, *size_px - pivot_px) / (label.px_per_mm * body.scale)
    if room_mm < 0:
        raise InputError(f"its label lies outside the {size_px[0]}x{size_px[1]} image")
    if not 0.1 < label.px_per_mm * body.scale < size_px.max() / 60:
        raise InputError(f"px_per_mm={label.px_per_mm:g} makes it a speck, or far larger than the image")
    side_px = 8 * round(np.clip(room_mm, _LEAST_CROP_MM, _CROP_MM) * _CROP_PX_PER_MM / 8)
    head, span_mm = label.head(lens, body), side_px / _CROP_PX_PER_MM
    view, region = view_of(head), cut_region(frame[..., None], lens, head, 0.75 * span_mm, 1 / _CROP_PX_PER_MM)
    rotation = np.array([view.right, view.down, view.forward]) @ head[:3].T
    image = cv2.convertScaleAbs(sample_patch(region, view, side_px, span_mm))
    return Face(image, rotation, np.full(2, (side_px - 1) / 2), _CROP_PX_PER_MM)


def _as_room(frame: np.ndarray) -> np.ndarray:
    zoom = _ROOM_PX / max(frame.shape)
    return cv2.resize(frame, [max(8, round(side * zoom)) for side in frame.shape[::-1]], interpolation=cv2.INTER_AREA)


def _painted_out(frame: np.ndarray, labels: list[Label], body: Body, paint: np.ndarray) -> list[np.ndarray]:
    """No room, if too little of the image is left."""
    room = _as_room(frame)
    zoom, mask = room.shape[1] / frame.shape[1], np.zeros(room.shape, np.uint8)
    for label in labels:
        centre_px = label.pixels(body.pivot_mm * body.scale) * zoom
        cv2.circle(
            mask, np.rint(centre_px).astype(int).tolist(), round(115 * label.px_per_mm * body.scale * zoom), 1, -1
        )
    return [np.where(mask, cv2.resize(paint, room.shape[::-1]), room)] if mask.mean() < 0.6 else []
