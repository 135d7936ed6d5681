"""Labels from other sets' files: 300-W landmarks, 300W-LP and AFLW2000 parameters, and BIWI poses."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat
from scipy.optimize import least_squares

from firstpose import Camera, Pose, PoseEstimator
from firstpose._geometry.rotations import rotation_from_rvec, rvec_from_rotation
from firstpose._model.file import shipped_model
from firstpose.errors import InputError

from .annotations import Annotation, Entry
from .folders import AnnotatedFolder
from .labels import SAME_FACE_MM, Label, check_label, label_of_pose
from .names import file_of_name, image_key
from .spreadsheets.sheets import decoded
from .storage import TableFile

# The mesh's vertex for each of 300-W's 68 points. The jaw line slides with the view, and lips and lids with expression.
_VERTICES = {8: 152, 17: 70, 19: 105, 21: 107, 22: 336, 24: 334, 26: 300, 27: 168, 28: 197, 29: 5, 30: 4, 31: 75}
_VERTICES |= {33: 2, 35: 305, 36: 33, 39: 133, 42: 362, 45: 263, 48: 61, 51: 0, 54: 291}
_MOST_MISFIT_MM = 9.0  # more than another face's shape explains, so the points are in some other order
_BIWI_ORIGIN_MM = np.array([-3.0, 28.0, 17.0])  # BIWI's centre of the head, in our head frame


class _Source(NamedTuple):
    path: Path
    kind: str  # for the column labelled_by
    read: Callable[[Path], Label]


def import_labels(folder: AnnotatedFolder, overwrite: bool, on_fault: Callable[[Path, InputError], None]) -> int:
    """Label each image that has a label file, and return how many. Labels and skips stay, unless `overwrite`."""
    sources = {name: _source_for(file_of_name(folder.path, name)) for name in folder.image_names()}
    if not any(sources.values()):
        raise InputError(f"no image in {folder.path} has a .pts, .mat or BIWI _pose.txt file beside it")

    def is_wanted(entries: list[Entry]) -> bool:
        return overwrite or not any(entry.label or entry.is_skipped for entry in entries)

    table_file = TableFile(folder.path)
    table, body, found = table_file.read(), shipped_model().body, {}
    for name, source in sources.items():
        if source and is_wanted(table.entries(image_key(name))):
            try:
                label = source.read(source.path)
                with folder.naming(Annotation(name)):
                    check_label(label, body, folder.photo(Annotation(name)).upright_size)
                found[image_key(name)] = Entry(label, source.kind)
            except InputError as error:
                on_fault(source.path, error)

    # Reading may have taken minutes, so the labels go into the table as it is now.
    with table_file.editing() as table:
        wanted = [image for image in found if is_wanted(table.entries(image))]
        for image in wanted:
            table.set_entries(image, _with_face(table.entries(image), found[image]))
    return len(wanted)


def _source_for(image: Path) -> _Source | None:
    candidates = (
        _Source(image.with_name(f"{image.stem.removesuffix('_rgb')}_pose.txt"), "BIWI", read_biwi),
        _Source(image.with_suffix(".mat"), "300W-LP or AFLW2000", read_mat),
        _Source(image.with_suffix(".pts"), "300-W landmarks", read_pts),
    )
    return next((source for source in candidates if source.path.is_file()), None)


def _with_face(entries: list[Entry], new: Entry) -> list[Entry]:
    """The new label takes the place of the nearest one, so that an image's other faces stay."""
    if not entries or new.label is None:
        return [new]
    gaps_px = [math.dist(old.label.eye_px, new.label.eye_px) if old.label else math.inf for old in entries]
    nearest = int(np.argmin(gaps_px))
    is_another_face = len(entries) > 1 and SAME_FACE_MM * new.label.px_per_mm < gaps_px[nearest] < math.inf
    if is_another_face:
        return [*entries, new]
    return [*entries[:nearest], new._replace(is_skipped=entries[nearest].is_skipped), *entries[nearest + 1 :]]


def read_pts(path: Path) -> Label:
    inside = re.search(r"\{(.*)\}", _text_of(path), re.DOTALL)
    numbers = _numbers(inside[1] if inside else "", 136, "68 points between braces")
    return _label_of_landmarks(numbers.reshape(68, 2) - 1)  # MATLAB counts from 1


def read_mat(path: Path) -> Label:
    """The rotation is the file's own, and its landmarks give the place and size."""
    fields = _mat_fields(path)
    if fields.get("Pose_Para", np.empty(0)).size < 3:
        raise InputError("it has no Pose_Para")
    pitch, yaw, roll = fields["Pose_Para"].ravel()[:3]
    about_x, about_y, about_z = map(rotation_from_rvec, np.diag([-pitch, yaw, roll]))
    # In 300W-LP, pt2d is that of the photo before it was turned, and the true points are in a folder of their own.
    beside = path.parent.parent / "landmarks" / path.parent.name / f"{path.stem}_pts.mat"
    if "pt3d_68" not in fields and beside.exists():
        points = _mat_fields(beside).get("pts_3d", np.empty(0)).T
    elif "pt3d_68" not in fields and re.search(r"_\d+_[1-9]\d*$", path.stem):
        raise InputError(f"its own landmarks are of the unturned photo, and {beside} is missing")
    else:
        points = fields.get("pt3d_68", fields.get("pt2d", np.empty(0)))
    if points.shape not in ((2, 68), (3, 68)) or not np.isfinite([*points.ravel(), pitch, yaw, roll]).all():
        raise InputError("it has no 68 landmarks")
    return _label_of_landmarks(points[:2].T - 1.0, about_x @ about_y @ about_z)


def read_biwi(path: Path) -> Label:
    """The pose is in the depth camera's frame, and `rgb.cal` beside it leads to the colour camera."""
    calibration = path.with_name("rgb.cal")
    if not calibration.exists():
        raise InputError(f"it needs {calibration}")
    pose = _numbers(_text_of(path), 12, "a rotation matrix and a translation")
    rig = _numbers(_text_of(calibration), 27, "a camera in rgb.cal")
    matrix, distortion, colour_from_depth, offset_mm, (width, height) = np.split(rig, [9, 13, 22, 25])
    (fx, _, cx), (_, fy, cy), _ = matrix.reshape(3, 3)
    camera = Camera(width, height, fx, fy, cx, cy, tuple(distortion))
    colour_from_depth = colour_from_depth.reshape(3, 3)
    rotation = colour_from_depth @ pose[:9].reshape(3, 3)
    eyes_mm = colour_from_depth @ pose[9:] + offset_mm - rotation @ _BIWI_ORIGIN_MM
    if not eyes_mm[2] > 100:
        raise InputError("its head is not in front of the camera")
    return label_of_pose(Pose(rotation, eyes_mm), PoseEstimator(camera).imaging_for(camera.width, camera.height))


def _mat_fields(path: Path) -> dict[str, np.ndarray]:
    try:
        fields = loadmat(path, variable_names=("Pose_Para", "pt2d", "pt3d_68", "pts_3d"))
        return {name: np.asarray(value, float) for name, value in fields.items() if not name.startswith("__")}
    except Exception as error:  # SciPy's reader has many
        raise InputError(f"it is not a MATLAB file of numbers: {error}") from error


def _text_of(path: Path) -> str:
    return decoded(path.read_bytes()).text


def _numbers(text: str, count: int, what: str) -> np.ndarray:
    try:
        numbers = np.array(text.split(), float)
    except ValueError as error:
        raise InputError(f"expected {what}, as plain numbers with spaces between them") from error
    if len(numbers) != count or not (np.abs(numbers) < 1e6).all():
        raise InputError(f"expected {what}, which is {count} finite numbers, and found {len(numbers)}")
    return numbers


def _label_of_landmarks(landmarks_px: np.ndarray, rotation: np.ndarray | None = None) -> Label:
    """The mean face's best fit to 68 landmarks, at this rotation if it is known."""
    points_mm = shipped_model().body.mesh_mm[list(_VERTICES.values())]
    pixels = landmarks_px[list(_VERTICES)]
    middle_mm, middle_px = points_mm.mean(0), pixels.mean(0)

    def placed(rotation: np.ndarray) -> Label:
        flat_mm = (points_mm - middle_mm) @ rotation[:2].T
        px_per_mm = float((flat_mm * (pixels - middle_px)).sum() / (flat_mm**2).sum())
        return Label(rotation, middle_px - px_per_mm * rotation[:2] @ middle_mm, px_per_mm)

    if rotation is None:
        affine = np.linalg.lstsq(points_mm - middle_mm, pixels - middle_px)[0].T
        left, _, right = np.linalg.svd(affine, full_matrices=False)
        across, down = left @ right  # the nearest two rows of a rotation
        start = rvec_from_rotation(np.array([across, down, np.cross(across, down)]))
        best = least_squares(lambda rvec: (placed(rotation_from_rvec(rvec)).pixels(points_mm) - pixels).ravel(), start)
        rotation = rotation_from_rvec(best.x)
    label = placed(rotation)
    misfit_px = np.linalg.norm(label.pixels(points_mm) - pixels, axis=1).mean()
    if not misfit_px < _MOST_MISFIT_MM * label.px_per_mm or label.px_per_mm < 0.01 or rotation[2, 2] < -0.5:
        raise InputError("its landmarks do not fit a face in 300-W's order")
    return label
