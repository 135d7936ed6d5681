"""Labels from other sets' files: 300-W landmarks, 300W-LP and AFLW2000 parameters, and BIWI poses."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.optimize import least_squares

from firstpose import Camera, Pose, PoseEstimator
from firstpose._geometry.rotations import rotation_from_rvec, rvec_from_rotation
from firstpose._model.file import shipped_model
from firstpose.errors import InputError

from .annotations import Annotation, write_annotations
from .folders import AnnotatedFolder, file_key
from .labels import Label, label_of_pose

# The mesh's vertex for each of 300-W's 68 points. The jaw line slides with the view, and lips and lids with expression.
_VERTICES = {8: 152, 17: 70, 19: 105, 21: 107, 22: 336, 24: 334, 26: 300, 27: 168, 28: 197, 29: 5, 30: 4, 31: 75}
_VERTICES |= {33: 2, 35: 305, 36: 33, 39: 133, 42: 362, 45: 263, 48: 61, 51: 0, 54: 291}
_MOST_MISFIT_MM = 9.0
_BIWI_ORIGIN_MM = np.array([-3.0, 28.0, 17.0])  # in the head frame


def import_labels(folder: AnnotatedFolder, overwrite: bool, on_fault: Callable[[Path, ValueError], None]) -> int:
    """Add a row for each image that has a label file, and return how many. Rows that exist stay, unless `overwrite`."""
    annotations = folder.annotations()
    rows = {file_key(row.file): index for index, row in reversed(list(enumerate(annotations))) if not row.archive}
    n_found = n_imported = 0
    for name in folder.image_names():
        beside = next((found for found in _candidates(folder.path / name) if found[0].exists()), None)
        if beside is None:
            continue
        path, kind, read = beside
        n_found += 1
        index = rows.get(file_key(name), len(annotations))
        old = annotations[index] if index < len(annotations) else Annotation(name)
        if (old.label or old.split == "skip") and not overwrite:
            continue
        try:
            new = Annotation(name, read(path), old.split, more=old.more | {"labelled_by": kind})
        except ValueError as error:
            on_fault(path, error)
            continue
        annotations[index : index + 1], n_imported = [new], n_imported + 1
    if not n_found:
        raise InputError(f"no image in {folder.path} has a .pts, .mat or BIWI _pose.txt file beside it")
    if n_imported:
        write_annotations(folder.table_path, annotations)
    return n_imported


def _candidates(image: Path) -> Iterator[tuple[Path, str, Callable[[Path], Label]]]:
    yield image.with_name(f"{image.stem.removesuffix('_rgb')}_pose.txt"), "BIWI", read_biwi
    yield image.with_suffix(".mat"), "300W-LP or AFLW2000", read_mat
    yield image.with_suffix(".pts"), "300-W landmarks", read_pts


def read_pts(path: Path) -> Label:
    inside = re.search(r"\{(.*)\}", path.read_text("utf-8-sig"), re.DOTALL)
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
    pose = _numbers(path.read_text("utf-8-sig"), 12, "a rotation matrix and a translation")
    rig = _numbers(calibration.read_text("utf-8-sig"), 27, "a camera in rgb.cal")
    to_colour, camera = (
        rig[13:22].reshape(3, 3),
        Camera(rig[25], rig[26], rig[0], rig[4], rig[2], rig[5], tuple(rig[9:13])),
    )
    rotation = to_colour @ pose[:9].reshape(3, 3)
    eyes_mm = to_colour @ pose[9:] + rig[22:25] - rotation @ _BIWI_ORIGIN_MM
    if not eyes_mm[2] > 100:
        raise InputError("its head is not in front of the camera")
    return label_of_pose(Pose(rotation, eyes_mm), PoseEstimator(camera).imaging_for(camera.width, camera.height))


def _mat_fields(path: Path) -> dict[str, np.ndarray]:
    try:
        fields = loadmat(path, variable_names=("Pose_Para", "pt2d", "pt3d_68", "pts_3d"))
        return {name: np.asarray(value, float) for name, value in fields.items() if not name.startswith("__")}
    except Exception as error:  # SciPy's reader has many
        raise InputError(f"it is not a MATLAB file of numbers: {error}") from error


def _numbers(text: str, count: int, what: str) -> np.ndarray:
    numbers = np.array(text.split(), float)
    if len(numbers) != count or not (np.abs(numbers) < 1e6).all():
        raise InputError(f"expected {what}, which is {count} finite numbers, and found {len(numbers)}")
    return numbers


def _label_of_landmarks(landmarks_px: np.ndarray, rotation: np.ndarray | None = None) -> Label:
    points_mm, pixels = shipped_model().body.mesh_mm[list(_VERTICES.values())], landmarks_px[list(_VERTICES)]
    middle_mm, middle_px = points_mm.mean(0), pixels.mean(0)

    def placed(rotation: np.ndarray) -> Label:
        flat_mm = (points_mm - middle_mm) @ rotation[:2].T
        px_per_mm = float((flat_mm * (pixels - middle_px)).sum() / (flat_mm**2).sum())
        return Label(rotation, middle_px - px_per_mm * rotation[:2] @ middle_mm, px_per_mm)

    if rotation is None:
        affine = np.linalg.lstsq(points_mm - middle_mm, pixels - middle_px)[0].T
        left, _, right = np.linalg.svd(affine, full_matrices=False)
        start = rvec_from_rotation(np.vstack([rows := left @ right, np.cross(*rows)]))
        best = least_squares(lambda rvec: (placed(rotation_from_rvec(rvec)).pixels(points_mm) - pixels).ravel(), start)
        rotation = rotation_from_rvec(best.x)
    label = placed(rotation)
    misfit_px = np.linalg.norm(label.pixels(points_mm) - pixels, axis=1).mean()
    if not misfit_px < _MOST_MISFIT_MM * label.px_per_mm or label.px_per_mm < 0.01 or rotation[2, 2] < -0.5:
        raise InputError("its landmarks do not fit a face in 300-W's order")
    return label
