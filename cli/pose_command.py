"""`firstpose pose`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple, TextIO

import cv2
import typer
from rich.cells import cell_len
from typer import Argument, Option

from firstpose import Estimate, InputError, PoseEstimator
from firstpose.media import SAMPLE_PHOTO, Photo, draw_pose, read_photo
from firstpose.media.exports.results import CameraUsed, Face, PhotoResult, photo_result
from firstpose.media.exports.tables import Extras, PhotoTable, write_rows
from firstpose.media.exports.writers import TEXT_SUFFIXES
from firstpose.media.files import Draft, describe, write_file
from firstpose.media.parallel import map_on_cores, n_cores
from firstpose.media.photos import estimate_photo

from . import shared
from .shared import Boxes, Covariance, Force, Jobs, Landmarks, with_estimator
from .terminal import progress_bar

_SOURCES = {
    "assumed": "Camera assumed ({fov:.0f} degrees diagonal), so the distance and the angles to its axes are "
    "approximate. Give --fov or --camera.",
    "fov": "Camera from a field of view of {fov:.0f} degrees diagonal.",
    "exif": "Camera from EXIF ({fov:.0f} degrees diagonal).",
    "calibrated": "Camera calibrated ({fov:.0f} degrees diagonal){rescaled}.",
}
_MAX_NAME_COLUMN = 60


class _Answer(NamedTuple):
    name: str
    result: PhotoResult | None
    error: str = ""
    failed_file: str = ""  # the photo, or its drawing


class _Work(NamedTuple):
    estimator: PoseEstimator
    landmarks: bool
    covariance: bool
    draw: Path | None
    force: bool

    def answer(self, task: tuple[Path, str, str]) -> _Answer:
        path, name, drawing_name = task
        try:
            photo = read_photo(path)
            poses, camera = estimate_photo(self.estimator, photo)
            if self.draw is not None:
                _save_drawing(photo, poses, self.draw / drawing_name, self.force)
            return _Answer(name, photo_result(poses, camera, self.landmarks, self.covariance))
        except (InputError, OSError, MemoryError) as error:
            subject = (error.filename if isinstance(error, OSError) else None) or name
            return _Answer(name, None, describe(error), str(subject))


@with_estimator
def pose(
    estimator: PoseEstimator,
    images: Annotated[list[Path] | None, Argument(help="Photos, or folders of them.", show_default=False)] = None,
    sample: Annotated[bool, Option("--sample", help="Use the bundled photo.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the REST answer, one line for each image.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, one row for each face.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write a .csv or .jsonl file instead.")] = None,
    boxes: Boxes = False,
    landmarks: Landmarks = False,
    covariance: Covariance = False,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Save pictures with the mesh and axes here.")] = None,
    jobs: Jobs = None,
    force: Force = False,
) -> None:
    """Print the head pose of every face in some photos."""
    paths = ([SAMPLE_PHOTO] if sample else []) + shared.image_paths(images or [])
    if not paths:
        raise typer.BadParameter("give a photo, or --sample")
    text_format = _chosen_format(as_json, as_csv, output)
    names = [path.name if path == SAMPLE_PHOTO else str(path) for path in paths]

    n_failed = 0
    with ExitStack() as stack:
        file: TextIO = sys.stdout
        if output is not None:
            draft = stack.enter_context(_keeping_if_stopped(Draft(output, force)))
            file = stack.enter_context(draft.open("w", encoding="utf-8", errors="backslashreplace", newline=""))
        write: Callable[[_Answer], None]
        if text_format == "jsonl":
            write = _json_writer(file, is_single=len(paths) == 1 and output is None)
        elif text_format == "csv":
            write = _csv_writer(file, Extras(boxes, False, covariance, len(estimator.mean_mesh_mm) if landmarks else 0))
        else:
            is_assumed = estimator.camera is None and estimator.fov_deg is None
            write = stack.enter_context(closing(_ScreenTable(names, leads_with_sight=is_assumed))).write

        cv2.setNumThreads(1)  # each photo has a core, and OpenCV's own threads would only crowd them
        tasks = list(zip(paths, names, _drawing_names(paths), strict=True))
        work = _Work(estimator, landmarks, covariance, draw, force)
        answers = stack.enter_context(closing(map_on_cores(work.answer, tasks, jobs or n_cores())))
        progress = stack.enter_context(progress_bar(len(paths) > 1 and not file.isatty()))
        task = progress.add_task("Photos", total=len(paths))
        for answer in answers:
            if answer.error:
                shared.tell(f"error: {answer.failed_file}: {answer.error}", style="red")
                n_failed += 1
            write(answer)
            progress.advance(task)
        if n_failed == len(paths) and output is not None:
            raise typer.Exit(1)  # from inside the block, so that an earlier result is kept
    if n_failed:
        raise typer.Exit(1)


@contextmanager
def _keeping_if_stopped(draft: Draft) -> Iterator[Path]:
    try:
        yield draft.path
        draft.commit()
    except KeyboardInterrupt:
        shared.tell(f"Stopped. What was done is in {draft.path}")
        raise
    except Exception:
        draft.discard()
        raise


def _chosen_format(as_json: bool, as_csv: bool, output: Path | None) -> str:
    if as_json and as_csv:
        raise InputError("give --json or --csv, not both")
    if as_json or as_csv:
        return "jsonl" if as_json else "csv"
    if output is None:
        return "screen"
    if output.suffix.lower() not in TEXT_SUFFIXES:
        raise InputError(f"{output}: name it {', '.join(TEXT_SUFFIXES)}, or give --csv or --json")
    return TEXT_SUFFIXES[output.suffix.lower()]


def _json_writer(file: TextIO, is_single: bool) -> Callable[[_Answer], None]:
    def write(answer: _Answer) -> None:
        line: object = answer.result if is_single else {"image": answer.name, **(answer.result or {})}
        if answer.error:  # lines stay in step with the images
            line = {"image": answer.name, "detail": answer.error}
        file.write(json.dumps(line) + "\n")

    return write


def _csv_writer(file: TextIO, extras: Extras) -> Callable[[_Answer], None]:
    table = PhotoTable(extras)
    write_rows(file, [table.header])

    def write(answer: _Answer) -> None:
        write_rows(file, table.rows(answer.name, answer.result, answer.error))

    return write


class _ScreenTable:
    """Prints each row as it comes. A table that waited to measure them all would be slower than the engine."""

    def __init__(self, names: list[str], leads_with_sight: bool) -> None:
        self._name_width = min(_MAX_NAME_COLUMN, max(map(cell_len, ["image", *names])))
        self._leads_with_sight = leads_with_sight
        self._notes: dict[str, None] = {}

    def write(self, answer: _Answer) -> None:
        if answer.result is None:
            return
        if not self._notes:
            self._print_header()
        self._notes[_camera_note(answer.result["camera"])] = None
        for cells in [self._cells(face) for face in answer.result["faces"]] or ["  no face"]:
            self._print(answer.name, cells)

    def close(self) -> None:
        if self._notes:
            shared.stdout.print("Angles are in degrees.", *self._notes, style="dim")

    def _print_header(self) -> None:
        angles = f"{'yaw':>7}{'pitch':>7}{'roll':>7}"
        self._print("", self._ordered(f"{'to the line of sight':>21}", f"{'to the camera axes':>21}", " " * 18))
        self._print("image", self._ordered(angles, angles, f"{'x mm':>6}{'y mm':>6}{'z mm':>6}") + f"{'conf':>6}")

    def _cells(self, face: Face) -> str:
        to_sight = "".join(f" {angle:z6.1f}" for angle in face["line_of_sight_angles_deg"])
        to_axes = "".join(f" {angle:z6.1f}" for angle in (face["yaw_deg"], face["pitch_deg"], face["roll_deg"]))
        position = "".join(f" {mm:z5.0f}" for mm in face["translation_mm"])
        return self._ordered(to_sight, to_axes, position) + f" {face['confidence']:5.2f}"

    def _ordered(self, to_sight: str, to_axes: str, position: str) -> str:
        first, second = (to_sight, to_axes) if self._leads_with_sight else (to_axes, to_sight)
        return f"{first} {second} {position}"

    def _print(self, name: str, cells: str) -> None:
        shown = "".join(letter if letter.isprintable() else "?" for letter in name)  # no escape codes for the terminal
        print(f"{shown}{' ' * (self._name_width - cell_len(shown))} {cells}".rstrip())


def _camera_note(camera: CameraUsed) -> str:
    rescaled = ", rescaled to this size" if camera["rescaled"] else ""
    return _SOURCES[camera["source"]].format(fov=camera["fov_deg"], rescaled=rescaled)


def _drawing_names(paths: list[Path]) -> Iterator[str]:
    """Photos from different folders may share a name."""
    taken = set()
    last_numbers: dict[str, int] = {}
    for path in paths:
        name = f"{path.stem}.pose.jpg"
        while name.lower() in taken:
            last_numbers[path.stem] = last_numbers.get(path.stem, 1) + 1
            name = f"{path.stem}-{last_numbers[path.stem]}.pose.jpg"
        taken.add(name.lower())
        yield name


def _save_drawing(photo: Photo, poses: list[Estimate], path: Path, force: bool) -> None:
    picture = photo.decode(colour=True)
    for pose in poses:
        draw_pose(picture, pose)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, cv2.imencode(".jpg", picture)[1].tobytes(), force)
