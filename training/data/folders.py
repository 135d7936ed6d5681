"""An annotated set: a folder of images, with `faces.csv` and perhaps a camera file."""

import unicodedata
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self
from zipfile import BadZipFile, ZipFile

import numpy as np
from natsort import natsorted

from firstpose import PoseEstimator
from firstpose.calibration import load_camera
from firstpose.errors import InputError
from firstpose.media.reading.decoding import MAX_BYTES, Photo, is_image_name, read_photo

from .annotations import TABLE_NAME, Annotation, read_annotations

_CAMERA_NAMES = ("camera.yaml", "camera.yml", "camera.json", "camera.xml", "camera.npz")
_BACKGROUNDS = "backgrounds"


class AnnotatedFolder:
    """`estimator` gets the folder's camera, unless it has its own."""

    def __init__(self, path: Path, estimator: PoseEstimator | None = None) -> None:
        self.path, self.table_path = path, path / TABLE_NAME
        self._given = estimator
        self._archives: dict[str, ZipFile] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._archives:
            self._archives.popitem()[1].close()

    @cached_property
    def estimator(self) -> PoseEstimator:
        estimator = self._given or PoseEstimator()
        if estimator.mirrored:
            raise InputError("labels describe images as they are, so leave out --mirrored here")
        file = next((self.path / name for name in _CAMERA_NAMES if (self.path / name).is_file()), None)
        has_own = estimator.camera is not None or estimator.fov_deg is not None
        return estimator if has_own or file is None else replace(estimator, camera=load_camera(file))

    def annotations(self) -> list[Annotation]:
        return read_annotations(self.table_path) if self.table_path.exists() else []

    def usable_annotations(self) -> list[Annotation]:
        usable = [annotation for annotation in self.annotations() if annotation.is_usable]
        if not usable:
            raise InputError(
                f"{self.table_path} has no annotated image; see `firstpose annotate` or `firstpose import`"
            )
        return usable

    def image_names(self, backgrounds: bool = False) -> list[str]:
        """Of the images in it and its subfolders; or of those in `backgrounds/`, which show no face."""
        paths = [path.relative_to(self.path) for path in self.path.rglob("*") if is_image_name(path)]
        visible = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
        return natsorted(path.as_posix() for path in visible if (path.parts[0] == _BACKGROUNDS) == backgrounds)

    def photo(self, annotation: Annotation) -> Photo:
        if not annotation.archive:
            # macOS and Windows spell accents in different ways, and a copied folder may have either.
            spellings = [self.path / unicodedata.normalize(form, annotation.file) for form in ("NFC", "NFD")]
            return read_photo(next(filter(Path.exists, spellings), self.path / annotation.file))
        if annotation.archive not in self._archives:
            self._archives[annotation.archive] = ZipFile(self.path / annotation.archive)
        with self._archives[annotation.archive].open(annotation.file) as file:
            return Photo(file.read(MAX_BYTES + 1))

    def frame(self, annotation: Annotation, colour: bool = False) -> tuple[np.ndarray, PoseEstimator]:
        """The upright image, and the estimator with its camera. A fault in either names the row."""
        estimator = self.estimator
        try:
            photo = self.photo(annotation)
            frame = photo.decode(colour)
            estimator = photo.suit(estimator, frame)
            estimator.camera_for(frame.shape[1], frame.shape[0])
        except (ValueError, OSError, KeyError, BadZipFile) as error:
            raise self.fault(annotation, getattr(error, "strerror", None) or error) from error
        return frame, estimator

    def fault(self, annotation: Annotation, cause: object) -> ValueError:
        place = f"{self.table_path}: line {annotation.line}: " if annotation.line else ""
        return ValueError(f"{place}{annotation.file}: {cause}")


def file_key(name: str) -> str:
    """The same for every spelling of a file's name."""
    return unicodedata.normalize("NFC", name)


def image_of(row: Annotation) -> tuple[str, str]:
    """The same for all the rows of one image."""
    return row.archive, file_key(row.file)


def annotation_of(image: Path, estimator: PoseEstimator) -> tuple[AnnotatedFolder, Annotation]:
    """The image's row in the nearest annotated folder above it."""
    for folder in (AnnotatedFolder(parent, estimator) for parent in image.parents):
        name = file_key(image.relative_to(folder.path).as_posix())
        if row := next((row for row in folder.annotations() if row.label and file_key(row.file) == name), None):
            return folder, row
    raise InputError(f"an object's model needs a guess, and no {TABLE_NAME} has a label for {image}")
