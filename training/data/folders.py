"""An annotated set: a folder of images, with `faces.csv` and perhaps a camera file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self
from zipfile import BadZipFile, ZipFile

import numpy as np
from natsort import natsorted

from firstpose import Camera, PoseEstimator
from firstpose._search.imaging import Imaging
from firstpose.calibration import load_camera
from firstpose.errors import InputError
from firstpose.media.reading.decoding import MAX_BYTES, Photo, is_image_name

from .annotations import TABLE_NAME, Annotation, read_annotations
from .names import file_of_name, image_key, name_of_file

_CAMERA_NAMES = ("camera.yaml", "camera.yml", "camera.json", "camera.xml", "camera.npz")
_BACKGROUNDS = "backgrounds"


class Shot(NamedTuple):
    """An upright image, and the estimator with the camera that took it."""

    frame: np.ndarray
    estimator: PoseEstimator
    imaging: Imaging

    @property
    def size_px(self) -> tuple[int, int]:
        return self.frame.shape[1], self.frame.shape[0]


class AnnotatedFolder:
    """Close it, with `with`, if its rows name archives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.table_path = path / TABLE_NAME
        self._archives: dict[str, ZipFile] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._archives:
            self._archives.popitem()[1].close()

    @cached_property
    def camera(self) -> Camera | None:
        files = [self.path / name for name in _CAMERA_NAMES if (self.path / name).is_file()]
        return load_camera(files[0]) if files else None

    def with_camera(self, estimator: PoseEstimator) -> PoseEstimator:
        """The estimator with the folder's camera, unless it has its own."""
        if estimator.mirrored or estimator.rotate:
            raise InputError("labels describe images as they are, so leave out --mirrored and --rotate here")
        if estimator.camera is not None or estimator.fov_deg is not None or self.camera is None:
            return estimator
        return replace(estimator, camera=self.camera)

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
        names = []
        for path in filter(is_image_name, self.path.rglob("*")):
            relative = path.relative_to(self.path)
            is_hidden = any(part.startswith(".") for part in relative.parts)
            if not is_hidden and (relative.parts[0] == _BACKGROUNDS) == backgrounds and not path.is_dir():
                names.append(name_of_file(self.path, relative))
        return natsorted(names)

    def image_bytes(self, row: Annotation) -> bytes:
        """No more than it takes to see that an image is over the limit."""
        try:
            if not row.archive:
                with file_of_name(self.path, row.file).open("rb") as file:
                    return file.read(MAX_BYTES + 1)
            if row.archive not in self._archives:
                self._archives[row.archive] = ZipFile(file_of_name(self.path, row.archive))
            with self._archives[row.archive].open(row.file) as member:
                return member.read(MAX_BYTES + 1)
        except FileNotFoundError as error:
            raise InputError(f"there is no {row.archive or 'such file'} in the folder") from error
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}") from error
        except KeyError as error:
            raise InputError(f"there is no such file in {row.archive}") from error
        except BadZipFile as error:
            raise InputError(f"{row.archive} is damaged, or is not a zip file") from error

    def photo(self, row: Annotation) -> Photo:
        return Photo(self.image_bytes(row))

    def shot(self, row: Annotation, estimator: PoseEstimator, colour: bool = False) -> Shot:
        photo = self.photo(row)
        frame = photo.decode(colour)
        estimator = photo.suit(self.with_camera(estimator))
        return Shot(frame, estimator, estimator.imaging_for(frame.shape[1], frame.shape[0]))

    @contextmanager
    def naming(self, row: Annotation) -> Iterator[None]:
        """A user's fault in the block names the row."""
        try:
            yield
        except InputError as error:
            place = f"{self.table_path}: line {row.line}: " if row.line else ""
            raise InputError(f"{place}{row.file}: {error}") from error


def annotation_of(image: Path) -> tuple[AnnotatedFolder, Annotation]:
    """The image's first labelled row in the nearest annotated folder above it."""
    for folder in map(AnnotatedFolder, image.parents):
        key = image_key(name_of_file(folder.path, image.relative_to(folder.path)))
        for row in folder.annotations():
            if row.label and row.image == key:
                return folder, row
    raise InputError(f"an object's model needs a guess, and no {TABLE_NAME} has a label for {image}")
