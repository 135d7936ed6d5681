"""`firstpose pose`."""

import json
from pathlib import Path
from typing import Annotated

import cv2
import typer
from rich import box
from rich.table import Table
from typer import Argument, Option

from firstpose import Camera, Pose, PoseEstimator
from firstpose.media import SAMPLE_PHOTO, Photo, draw_pose, read_photo
from firstpose.media.exports.results import photo_result
from firstpose.media.files import write_file

from .shared import Force, image_paths, report, stdout, with_estimator

_COLUMNS = ("yaw", "pitch", "roll", "x mm", "y mm", "z mm", "confidence")
_SOURCES = {
    "assumed": "Camera assumed ({fov:.0f} degrees diagonal), so distance is approximate. Give --fov or --camera.",
    "fov": "Camera from a field of view of {fov:.0f} degrees diagonal.",
    "exif": "Camera from EXIF ({fov:.0f} degrees diagonal).",
    "calibrated": "Camera calibrated ({fov:.0f} degrees diagonal){rescaled}.",
}


@with_estimator
def pose(
    estimator: PoseEstimator,
    images: Annotated[list[Path] | None, Argument(help="Photos, or folders of them.", show_default=False)] = None,
    sample: Annotated[bool, Option("--sample", help="Use the bundled photo.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the REST answer, one line for each image.")] = False,
    landmarks: Annotated[bool, Option("--landmarks", help="Add landmarks to the JSON.")] = False,
    covariance: Annotated[bool, Option("--covariance", help="Add the covariance to the JSON.")] = False,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Save pictures with the mesh and axes here.")] = None,
    force: Force = False,
) -> None:
    """Print the head pose of every face in some photos."""
    paths = [SAMPLE_PHOTO] * sample + image_paths(images or [])
    if not paths:
        raise typer.BadParameter("give a photo, or --sample")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column("image", overflow="fold")
    for column in _COLUMNS:
        table.add_column(column, justify="right", no_wrap=True)
    notes: dict[str, None] = {}
    drawn_names: set[str] = set()
    n_failed = 0

    for path in paths:
        try:
            photo = read_photo(path)
            frame = photo.decode()
            suited = photo.suit(estimator, frame)
            poses, camera = suited.estimate_all(frame), suited.camera_for(frame.shape[1], frame.shape[0])
            if draw:
                _save_drawing(photo, poses, draw / _unused_name(path.stem, drawn_names), force)
        except (ValueError, OSError) as error:
            report(error, path)
            n_failed += 1
            if as_json:  # lines stay in step with the images
                print(json.dumps({"image": str(path), "detail": getattr(error, "strerror", None) or str(error)}))
            continue
        name = path.name if path == SAMPLE_PHOTO else str(path)
        if as_json:
            result = photo_result(poses, camera, landmarks, covariance)
            print(json.dumps(result if len(paths) == 1 else {"image": name, **result}))
        for cells in [_cells(pose) for pose in poses] or [["no face"]]:
            table.add_row(name, *cells)
        notes[_camera_note(camera)] = None

    if table.rows and not as_json:
        stdout.print(table, soft_wrap=False)
        stdout.print("Angles are in degrees.", *notes, style="dim")
    if n_failed:
        raise typer.Exit(1)


def _cells(pose: Pose) -> list[str]:
    return [
        *(f"{a:z.1f}" for a in pose.angles_deg),
        *(f"{mm:z.0f}" for mm in pose.translation_mm),
        f"{pose.confidence:.2f}",
    ]


def _camera_note(camera: Camera) -> str:
    return _SOURCES[camera.source].format(fov=camera.fov_deg, rescaled=", rescaled to this size" * camera.rescaled)


def _unused_name(stem: str, taken: set[str]) -> str:
    """Photos from different folders may share a name."""
    name, number = f"{stem}.pose.jpg", 1
    while name.lower() in taken:
        number += 1
        name = f"{stem}-{number}.pose.jpg"
    taken.add(name.lower())
    return name


def _save_drawing(photo: Photo, poses: list[Pose], path: Path, force: bool) -> None:
    picture = photo.decode(colour=True)
    for pose in poses:
        draw_pose(picture, pose)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, cv2.imencode(".jpg", picture)[1].tobytes(), force)
