"""What the annotation page and its server say to each other."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from firstpose import Pose
from firstpose.training.data.annotations import Entry
from firstpose.training.data.labels import Label

_Triple = tuple[float, float, float]
_Pixel = Annotated[float, Field(ge=-1e9, le=1e9)]
_MOST_ROWS_AN_IMAGE = 10_000


class LabelJson(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    rotation: tuple[_Triple, _Triple, _Triple]
    eye_px: tuple[_Pixel, _Pixel]
    px_per_mm: float = Field(gt=1e-4, lt=1e4)

    @classmethod
    def of(cls, label: Label) -> Self:
        return cls(rotation=label.rotation.tolist(), eye_px=label.eye_px.tolist(), px_per_mm=label.px_per_mm)

    def as_label(self) -> Label:
        rotation = Pose(np.array(self.rotation), np.zeros(3)).rotation  # which refuses any other matrix
        return Label(rotation, np.array(self.eye_px), self.px_per_mm)


class Row(BaseModel):
    """One of an image's rows in the table."""

    label: LabelJson | None = None
    labelled_by: str = Field(default="", max_length=100_000)
    is_skipped: bool = False

    @classmethod
    def of(cls, entry: Entry) -> Self:
        label = LabelJson.of(entry.label) if entry.label else None
        return cls(label=label, labelled_by=entry.labelled_by, is_skipped=entry.is_skipped)

    def as_entry(self) -> Entry:
        return Entry(self.label.as_label() if self.label else None, self.labelled_by, self.is_skipped)


class Version(BaseModel):
    """An image's rows. `revision` follows them and the picture. A change names the one that it began from."""

    revision: str
    rows: list[Row] = Field(max_length=_MOST_ROWS_AN_IMAGE)


class Picture(BaseModel):
    size_px: tuple[int, int]
    size_limits_px_per_mm: tuple[float, float]
    lens: list[float]  # as the engine's kernels take it
    is_camera_assumed: bool
    proposals: list[LabelJson]  # the model's poses for the faces that have no label


class Image(BaseModel):
    """It has either a picture, or a `problem` that says why not."""

    version: Version
    picture: Picture | None = None
    problem: str | None = None


class Listed(BaseModel):
    archive: str
    file: str
    state: Literal["open", "done", "skipped"]
    n_labels: int


class Listing(BaseModel):
    table_revision: int
    images: list[Listed]
    overwritten: list[str]  # the images whose saved state another program has undone


class Saved(BaseModel):
    """A page whose listing was of `table_revision_before` need not fetch it again."""

    version: Version
    listed: Listed
    table_revision_before: int
    table_revision: int


class Folder(BaseModel):
    """Every other request carries `id`, so that a page left open cannot write into the next folder that is served."""

    id: str
    name: str
    vertices_mm: list[list[float]]
    triangles: list[list[int]]
    pivot_mm: list[float]
    is_face: bool
    can_fit: bool
