"""Annotating one folder, apart from HTTP. It remembers nothing that the folder's files do not say."""

import hashlib
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest

import cv2
import numpy as np
from natsort import natsort_keygen

from firstpose import PoseEstimator
from firstpose._geometry.body import Body
from firstpose._search.imaging import pose_from_head
from firstpose.errors import InputError
from firstpose.training.data.annotations import Annotation, Entry
from firstpose.training.data.folders import AnnotatedFolder, Shot
from firstpose.training.data.labels import SAME_FACE_MM, Label, check_label, label_of_pose, size_limits_px_per_mm
from firstpose.training.data.names import ImageKey, file_of_name, image_key
from firstpose.training.data.storage import History, TableFile, are_alike

from .schema import Folder, Image, LabelJson, Listed, Listing, Picture, Row, Saved, Version

_SHOWN_PX = 3000  # enough to zoom in on one face of a group
_natural_order = natsort_keygen()


class ConflictError(InputError):
    """The image's rows or picture are not those that a change began from."""

    def __init__(self, current: Version) -> None:
        super().__init__("this image was changed elsewhere")
        self.current = current


class Workspace:
    """With `mesh`, it annotates an object that has no model yet, so nothing is proposed."""

    def __init__(self, folder: AnnotatedFolder, estimator: PoseEstimator, mesh: Body | None = None) -> None:
        self._folder = folder
        self._estimator = folder.with_camera(estimator)
        self._body = mesh or estimator.loaded_model.body
        self._can_fit = mesh is None
        self._table_file = TableFile(folder.path)
        self._history = History(folder.path)
        self._decoded = lru_cache(2)(self._decode)  # the open image is needed again for each change
        self._listed: set[ImageKey] = set()

        # Labels mean something only for one folder and one object. Every face model shares the head frame.
        subject = b"face" if self._body.is_face else self._body.mesh_mm.astype(np.float32).tobytes()
        self.id = hashlib.sha256(os.fsencode(folder.path.resolve()) + b"\0" + subject).hexdigest()[:16]
        if not self.listing().images:
            raise InputError(f"{folder.path} holds no images")

    def description(self) -> Folder:
        body = self._body
        return Folder(
            id=self.id,
            name=os.fsencode(self._folder.path.resolve().name).decode(errors="replace"),
            vertices_mm=body.true_mesh_mm.round(3).tolist(),
            triangles=body.triangles.tolist(),
            pivot_mm=body.true_pivot_mm.tolist(),
            is_face=body.is_face,
            can_fit=self._can_fit,
        )

    def table_revision(self) -> int:
        with self._table_file.lock:
            self._table_file.read()
            return self._table_file.revision

    def listing(self) -> Listing:
        """The folder's images, and those that only the table names."""
        files = {image_key(name) for name in self._folder.image_names()}
        with self._table_file.lock:
            table = self._table_file.read()
            self._listed = files | {row.image for row in table.rows}
            return Listing(
                table_revision=self._table_file.revision,
                images=[_listed(image, table.entries(image)) for image in sorted(self._listed, key=_natural_order)],
                overwritten=[file for _, file in self._history.overwritten(table)],
            )

    def image(self, image: ImageKey) -> Image:
        with self._table_file.lock:
            entries = self._table_file.read().entries(image)
        try:
            shot, checksum = self._shot(image)
        except InputError as error:
            return Image(version=_version(entries, None), problem=str(error))
        picture = Picture(
            size_px=shot.size_px,
            size_limits_px_per_mm=size_limits_px_per_mm(self._body, shot.size_px),
            lens=shot.imaging.lens.tolist(),
            is_camera_assumed=shot.imaging.camera.source == "assumed",
            proposals=[LabelJson.of(label) for label in self._proposals(shot, entries)],
        )
        return Image(version=_version(entries, checksum), picture=picture)

    def jpeg(self, image: ImageKey) -> bytes:
        """Decoded here, so that the page sees the very pixels that training will, whatever the format."""
        shot, _ = self._shot(image)
        zoom = min(1.0, _SHOWN_PX / max(shot.size_px))
        size_px = [max(1, round(side * zoom)) for side in shot.size_px]
        return cv2.imencode(".jpg", cv2.resize(shot.frame, size_px, interpolation=cv2.INTER_AREA))[1].tobytes()

    def fit(self, image: ImageKey, guess: Label) -> Label | None:
        if not self._can_fit:
            raise InputError("this object has no model yet; train one, and annotate with --model")
        shot, _ = self._shot(image)
        imaging = shot.imaging
        pose = shot.estimator.refine(shot.frame, pose_from_head(guess.head(imaging.lens, self._body), imaging))
        return label_of_pose(pose, imaging) if pose else None

    def save(self, image: ImageKey, change: Version) -> Saved:
        """Gives the image these rows, if it is still at the revision that the change began from."""
        self._check_listed(image)
        wanted = [row.as_entry() for row in change.rows]
        shot, checksum = None, None
        with suppress(InputError):  # a broken image can still be skipped
            shot, checksum = self._shot(image)

        with self._table_file.locked():
            before = self._table_file.read().entries(image)
            table_revision_before = self._table_file.revision
            current = _version(before, checksum)
            if change.revision == current.revision:
                self._check_new_labels(before, wanted, shot)
                self._write({image: wanted})
            elif not are_alike(before, wanted):  # alike, if a request is repeated because its answer was lost
                raise ConflictError(current)
            after = self._table_file.read().entries(image)
            return Saved(
                version=_version(after, checksum),
                listed=_listed(image, after),
                table_revision_before=table_revision_before,
                table_revision=self._table_file.revision,
            )

    def settle_overwritten(self, restore: bool) -> None:
        """Puts back what another program has undone, or else accepts that it is gone."""
        with self._table_file.locked():
            table = self._table_file.read()
            overwritten = self._history.overwritten(table)
            self._write(overwritten if restore else {image: table.entries(image) for image in overwritten})

    def _write(self, changes: dict[ImageKey, list[Entry]]) -> None:
        with self._table_file.editing() as table:
            before = {image: table.entries(image) for image in changes}
            for image, entries in changes.items():
                table.set_entries(image, entries)
        for image in changes:
            self._history.record(image, before[image], table.entries(image))

    def _check_new_labels(self, before: Sequence[Entry], wanted: Sequence[Entry], shot: Shot | None) -> None:
        """A label that is there already is the user's to keep, whatever it is."""
        for old, new in zip_longest(before, wanted, fillvalue=Entry()):
            if new.label and not are_alike([Entry(old.label)], [Entry(new.label)]):
                if shot is None:
                    raise InputError("the image cannot be opened, so it cannot be labelled")
                check_label(new.label, self._body, shot.size_px)
                new.label.head(shot.imaging.lens, self._body)  # refuses a place that the lens cannot see

    def _proposals(self, shot: Shot, entries: Iterable[Entry]) -> list[Label]:
        if not self._body.is_face:
            return []
        taken_px = [entry.label.pivot_px(self._body) for entry in entries if entry.label]
        proposals = []
        for pose in shot.estimator.estimate_all(shot.frame):
            label = label_of_pose(pose, shot.imaging)
            gaps_mm = [np.linalg.norm(label.pivot_px(self._body) - pixel) / label.px_per_mm for pixel in taken_px]
            if all(gap_mm > SAME_FACE_MM for gap_mm in gaps_mm):
                with suppress(InputError):  # a face that is mostly out of the picture
                    check_label(label, self._body, shot.size_px)
                    proposals.append(label)
        return proposals

    def _check_listed(self, image: ImageKey) -> None:
        """Requests can reach no file but the listed ones."""
        if image not in self._listed:
            self.listing()
        if image not in self._listed:
            raise InputError("there is no such image in the folder")

    def _shot(self, image: ImageKey) -> tuple[Shot, int]:
        """The image as it is now, and a checksum of its pixels."""
        self._check_listed(image)
        archive, file = image
        try:
            status = file_of_name(self._folder.path, archive or file).stat()
        except OSError:
            return self._decode(image, None)  # which names the cause
        return self._decoded(image, (status.st_ino, status.st_size, status.st_mtime_ns))

    def _decode(self, image: ImageKey, _cache_key: object) -> tuple[Shot, int]:
        archive, file = image
        shot = self._folder.shot(Annotation(file, archive=archive), self._estimator, colour=True)
        return shot, zlib.crc32(np.ascontiguousarray(shot.frame).data)


def _version(entries: Sequence[Entry], picture_checksum: int | None) -> Version:
    """Empty rows at the end are left out: they say the same as none."""
    rows = [Row.of(entry) for entry in entries]
    while rows and rows[-1] == Row():
        rows.pop()
    state = repr((picture_checksum, [row.model_dump() for row in rows]))
    return Version(revision=hashlib.sha256(state.encode()).hexdigest()[:16], rows=rows)


def _listed(image: ImageKey, entries: Sequence[Entry]) -> Listed:
    archive, file = image
    n_labels = sum(entry.label is not None and not entry.is_skipped for entry in entries)
    if n_labels:
        return Listed(archive=archive, file=file, state="done", n_labels=n_labels)
    is_skipped = any(entry.is_skipped for entry in entries)
    return Listed(archive=archive, file=file, state="skipped" if is_skipped else "open", n_labels=0)
