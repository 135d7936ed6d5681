"""A model from a user's annotated folder."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from rich.progress import track

from firstpose import PoseEstimator
from firstpose._cascade.descent import Cascade
from firstpose._geometry.body import Body
from firstpose._geometry.view import AXES, PIVOT_MM, view_of
from firstpose._model.file import shipped_model
from firstpose._model.model import Model
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import cut_region
from firstpose.models.recipe import Recipe
from firstpose.training.data.annotations import Annotation
from firstpose.training.data.dataset import Dataset, Face, Mesh
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import Label, check_label
from firstpose.training.data.names import ImageKey
from firstpose.training.data.splits import Split, image_digests, split_rows
from firstpose.training.reports.evaluation import Evaluation, evaluate
from firstpose.training.synthesis.degrading import clutter

from .pipeline import Method, Training

# A crop holds the head and its surroundings where the image has them, at the resolution of the shipped model's faces.
_CROP_MM, _LEAST_CROP_MM, _CROP_PX_PER_MM = 272.0, 160.0, 0.75
_ROOM_PX, _MOST_ROOMS = 480, 300  # which bound the memory that rooms take
_N_CLUTTERED = 40  # made-up rooms, for folders that have few of their own
_TUNING_BACKGROUND_EVERY = 5
_HEAD_RADIUS_MM = 115.0  # with its hair and ears
_MOST_PAINTED_SHARE = 0.6  # past this, an image is more paint than room
# A base that finds this share of a sample of the faces keeps its localiser.
_N_FAMILIARITY_IMAGES, _FAMILIAR_SHARE = 200, 0.95


class Trained(NamedTuple):
    model: Model
    split: Split
    held_out: Evaluation
    base_held_out: Evaluation | None


def train(
    folder: AnnotatedFolder, recipe: Recipe, method: Method, base: Model | None, body: Body | None = None, seed: int = 0
) -> Trained:
    """`base` is the model to adapt, or None to start from scratch. `body` is an object in place of the face."""
    body = body or (base or shipped_model()).body
    rows = folder.usable_annotations()
    split = split_rows(rows, image_digests(folder, rows), base.notes if base else {})

    before, base_finds_faces = None, False
    if base:
        before = evaluate(folder, split.held_out, PoseEstimator(model=base))
        sample = split.training[:: max(1, len(split.training) // _N_FAMILIARITY_IMAGES)]
        base_finds_faces = bool(evaluate(folder, sample, PoseEstimator(model=base)).is_found.mean() >= _FAMILIAR_SHARE)
        if base_finds_faces and method == "cascade" and isinstance(base.fitter, Cascade):
            split = split.without_tuning()
    else:
        _check_rows(folder, split.held_out, body)  # now, and not when the training is over

    backgrounds = folder.image_names(backgrounds=True)[: 2 * _MOST_ROOMS]
    tuning_backgrounds = backgrounds[::_TUNING_BACKGROUND_EVERY]
    training_backgrounds = [name for name in backgrounds if name not in tuning_backgrounds]
    rng = np.random.default_rng(seed)
    data = dataset_of(folder, split.training, training_backgrounds, body, rng)
    tuning = dataset_of(folder, split.tuning, tuning_backgrounds, body, rng)

    model = Training(data, tuning, body, recipe, seed, method, base, base_finds_faces).run()
    model = replace(model, notes=split.notes)
    return Trained(model, split, evaluate(folder, split.held_out, PoseEstimator(model=model)), before)


def dataset_of(
    folder: AnnotatedFolder, rows: list[Annotation], backgrounds: list[str], body: Body, rng: np.random.Generator
) -> Dataset:
    """Its rooms are the backgrounds, and the rows' images with their faces painted out."""
    rows_by_image: dict[ImageKey, list[Annotation]] = defaultdict(list)
    for row in rows:
        rows_by_image[row.image].append(row)
    with_skipped_face = {row.image for row in folder.annotations() if row.split == "skip"}
    estimator = folder.with_camera(PoseEstimator())

    paints = [clutter(rng, (_ROOM_PX * 3 // 4, _ROOM_PX)) for _ in range(_N_CLUTTERED)]
    room_every = 1 + len(rows_by_image) // _MOST_ROOMS
    faces, rooms = [], list(paints)
    for index, (image, its_rows) in enumerate(track(rows_by_image.items(), "Reading images", transient=True)):
        with folder.naming(its_rows[0]):
            shot = folder.shot(its_rows[0], estimator)
        labels = [row.label for row in its_rows if row.label]
        for row, label in zip(its_rows, labels, strict=True):
            with folder.naming(row):
                check_label(label, body, shot.size_px)
                faces.append(_cropped(shot.frame, shot.imaging.lens, label, body))
        if index % room_every == 0 and image not in with_skipped_face:
            rooms += _painted_out(shot.frame, labels, body, paints[index % len(paints)])

    for row in map(Annotation, backgrounds):
        with folder.naming(row):
            rooms.append(_as_room(folder.photo(row).decode()))
    return Dataset(faces, rooms, Mesh(body.mesh_mm - body.pivot_mm + PIVOT_MM, body.triangles, is_face=body.is_face))


def _check_rows(folder: AnnotatedFolder, rows: list[Annotation], body: Body) -> None:
    estimator = folder.with_camera(PoseEstimator())
    for row in rows:
        assert row.label is not None
        with folder.naming(row):
            check_label(row.label, body, folder.shot(row, estimator).size_px)


def _cropped(frame: np.ndarray, lens: np.ndarray, label: Label, body: Body) -> Face:
    """The face as the engine's virtual camera sees it, which takes out the lens and the roll."""
    pivot_px = label.pivot_px(body)
    nearest_edge_px = min(*pivot_px, *(frame.shape[1::-1] - pivot_px))
    wanted_mm = np.clip(2 * nearest_edge_px / (label.px_per_mm * body.scale), _LEAST_CROP_MM, _CROP_MM)
    side_px = 8 * round(wanted_mm * _CROP_PX_PER_MM / 8)  # the sampler works on eight pixels at a time
    span_mm = side_px / _CROP_PX_PER_MM

    head = label.head(lens, body)
    view = view_of(head)
    region = cut_region(frame[..., None], lens, head, 0.75 * span_mm, 1 / _CROP_PX_PER_MM)  # out to the corners
    image = cv2.convertScaleAbs(sample_patch(region, view, side_px, span_mm))
    rotation = np.array([view.right, view.down, view.forward]) @ head[AXES].T
    return Face(image, rotation, np.full(2, (side_px - 1) / 2), _CROP_PX_PER_MM)


def _as_room(frame: np.ndarray) -> np.ndarray:
    zoom = _ROOM_PX / max(frame.shape)
    return cv2.resize(frame, [max(8, round(side * zoom)) for side in frame.shape[::-1]], interpolation=cv2.INTER_AREA)


def _painted_out(frame: np.ndarray, labels: list[Label], body: Body, paint: np.ndarray) -> list[np.ndarray]:
    """One room; or none, if too little of the image is left."""
    room = _as_room(frame)
    zoom = room.shape[1] / frame.shape[1]
    mask = np.zeros(room.shape, np.uint8)
    for label in labels:
        centre_px = np.rint(label.pivot_px(body) * zoom).astype(int).tolist()
        cv2.circle(mask, centre_px, round(_HEAD_RADIUS_MM * label.px_per_mm * body.scale * zoom), 1, cv2.FILLED)
    if mask.mean() >= _MOST_PAINTED_SHARE:
        return []
    return [np.where(mask, cv2.resize(paint, room.shape[::-1]), room)]
