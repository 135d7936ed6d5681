"""The annotation page's server. Requests name an image by its place in the list, never by a path."""

import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field

from firstpose import Pose, PoseEstimator
from firstpose._geometry.body import Body
from firstpose._search.imaging import pose_from_head
from firstpose.errors import InputError
from firstpose.training.data.annotations import Annotation, write_annotations
from firstpose.training.data.folders import AnnotatedFolder, image_of
from firstpose.training.data.labels import Label, label_of_pose

_PAGE = Path(__file__).with_name("page")
_SHOWN_PX = 1800
_Triple = tuple[float, float, float]
_Pixel = Annotated[float, Field(gt=-1e6, lt=1e6)]


class GivenLabel(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    rotation: tuple[_Triple, _Triple, _Triple]
    eye_px: tuple[_Pixel, _Pixel]
    px_per_mm: float = Field(gt=1e-3, lt=1e3)

    def as_label(self) -> Label:
        return Label(Pose(np.array(self.rotation), np.zeros(3)).rotation, np.array(self.eye_px), self.px_per_mm)


class Change(BaseModel):
    """No label skips the image. `labelled_by` is "model" while the pose is the model's own, untouched."""

    label: GivenLabel | None
    labelled_by: Literal["model", "adjusted"] | None = None


class _Rows:
    """The file is read afresh for each change, so that edits made meanwhile in a spreadsheet survive."""

    def __init__(self, folder: AnnotatedFolder) -> None:
        self._folder, self._lock = folder, threading.Lock()
        rows = self._keyed()
        fresh = {(*image_of(row), 0): row for row in map(Annotation, folder.image_names())}
        self.items = list((rows | {key: row for key, row in fresh.items() if key not in rows}).items())
        if not self.items:
            raise InputError(f"{folder.path} holds no images")

    def _keyed(self) -> dict[tuple[str, str, int], Annotation]:
        """An image has a row for each of its faces."""
        seen: Counter[tuple[str, str]] = Counter()
        rows = {}
        for row in self._folder.annotations():
            image = image_of(row)
            rows[*image, seen[image]] = row
            seen[image] += 1
        return rows

    def __getitem__(self, index: int) -> Annotation:
        if not 0 <= index < len(self.items):
            raise HTTPException(404, "there is no such image")
        return self.items[index][1]

    def save(self, index: int, change: Change) -> Annotation:
        with self._lock:
            row, key, rows = self[index], self.items[index][0], self._keyed()
            row = rows.get(key, row)
            if change.label is None:
                row = replace(row, split="skip")
            else:
                more = row.more | ({"labelled_by": change.labelled_by} if change.labelled_by else {})
                row = replace(row, label=change.label.as_label(), split=row.split.replace("skip", ""), more=more)
            write_annotations(self._folder.table_path, list((rows | {key: row}).values()))
            self.items[index] = key, row
            return row


def create_editor(folder: AnnotatedFolder, mesh: Body | None = None) -> FastAPI:
    """With `mesh`, it annotates an object that has no model yet, so nothing is pre-filled."""
    app, rows = FastAPI(openapi_url=None), _Rows(folder)
    body = mesh or folder.estimator.loaded_model.body

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/images")
    def images() -> dict[str, Any]:
        return {
            "images": [_described(row) for _, row in rows.items],
            "vertices_mm": (body.mesh_mm * body.scale).round(2).tolist(),
            "triangles": body.triangles.tolist(),
            "pivot_mm": (body.pivot_mm * body.scale).tolist(),
            "is_face": body.is_face,
            "can_fit": mesh is None,
        }

    @app.get("/images/{index}")
    def image(index: int) -> dict[str, Any]:
        frame, estimator = folder.frame(row := rows[index])
        label = row.label or (_label_of(estimator, frame, estimator.estimate(frame)) if body.is_face else None)
        return {**_described(row), "size_px": frame.shape[1::-1], "label": _plain(label), "is_saved": bool(row.label)}

    @app.get("/images/{index}/picture")
    def picture(index: int) -> Response:
        """Decoded here, so that the page sees the very pixels that training will, whatever the format."""
        frame = folder.frame(rows[index], colour=True)[0]
        zoom = min(1.0, _SHOWN_PX / max(frame.shape))
        shown = cv2.resize(
            frame, [max(1, round(side * zoom)) for side in frame.shape[1::-1]], interpolation=cv2.INTER_AREA
        )
        return Response(cv2.imencode(".jpg", shown)[1].tobytes(), 200, {"Cache-Control": "no-store"}, "image/jpeg")

    @app.post("/images/{index}/fit")
    def fit(index: int, guess: GivenLabel) -> dict[str, Any]:
        if mesh is not None:
            raise InputError("this object has no model yet; train one, and annotate with --model")
        frame, estimator = folder.frame(rows[index])
        imaging = estimator.imaging_for(*frame.shape[1::-1])
        pose = estimator.refine(frame, pose_from_head(guess.as_label().head(imaging.lens, body), imaging))
        return {"label": _plain(_label_of(estimator, frame, pose))}

    @app.put("/images/{index}")
    def save(index: int, change: Change) -> dict[str, Any]:
        try:
            return _described(rows.save(index, change))
        except OSError as error:  # a spreadsheet that has the file open locks it on Windows
            raise HTTPException(409, f"{folder.table_path} cannot be written: {error.strerror}") from error

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


def _described(row: Annotation) -> dict[str, Any]:
    state = "skipped" if row.split == "skip" else "done" if row.label else "open"
    return {"file": row.file, "state": state, "labelled_by": row.more.get("labelled_by", "")}


def _label_of(estimator: PoseEstimator, frame: np.ndarray, pose: Pose | None) -> Label | None:
    return label_of_pose(pose, estimator.imaging_for(*frame.shape[1::-1])) if pose else None


def _plain(label: Label | None) -> dict[str, Any] | None:
    return label and {name: np.asarray(value).tolist() for name, value in label._asdict().items()}
