"""Results as rows of a table: our own columns for frames and for photos, or OpenFace's."""

import csv
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TextIO

import numpy as np

from .results import Face, FrameResult, PhotoResult, Placement

Cell = float | int | str
Row = list[Cell]

# Where OpenFace's model has its origin, in our head's frame: below the eyes and a little in front.
OPENFACE_ORIGIN_MM = 0.0, 34.0, -9.0
_DECIMALS = 6
_AXES = "x", "y", "z", "rx", "ry", "rz"


@dataclass(frozen=True)
class Extras:
    """The groups of columns that are added only when asked for."""

    boxes: bool = False
    raw: bool = False
    covariance: bool = False
    n_landmarks: int = 0


class _Columns(NamedTuple):
    names: list[str]
    cells: Callable[[Face], Sequence[Cell]]


def _placement_cells(placement: Placement) -> list[float]:
    return [*placement["translation_mm"], placement["yaw_deg"], placement["pitch_deg"], placement["roll_deg"]]


_PLACEMENT = _Columns(["x_mm", "y_mm", "z_mm", "yaw_deg", "pitch_deg", "roll_deg"], _placement_cells)
_QUATERNION = _Columns(["qx", "qy", "qz", "qw"], lambda face: face["quaternion_xyzw"])
_CONFIDENCE = _Columns(["confidence"], lambda face: [face["confidence"]])
_LINE_OF_SIGHT = _Columns(
    ["sight_yaw_deg", "sight_pitch_deg", "sight_roll_deg"], lambda face: face["line_of_sight_angles_deg"]
)


class _FaceColumns:
    def __init__(self, groups: list[_Columns], extras: Extras) -> None:
        self._groups = groups + _extra_columns(extras)
        self.names = [name for group in self._groups for name in group.names]

    def cells(self, face: Face | None) -> Row:
        if face is None:
            return [""] * len(self.names)
        return [cell for group in self._groups for cell in group.cells(face)]


class FrameTable:
    """A row for each face, or one row for a frame without any."""

    separator = ","

    def __init__(self, extras: Extras) -> None:
        self._face = _FaceColumns([_CONFIDENCE, _PLACEMENT, _QUATERNION, _LINE_OF_SIGHT], extras)
        self.header = ["frame", "timestamp_s", "camera", "state", "face_id", *self._face.names, "fault"]

    def rows(self, result: FrameResult) -> list[Row]:
        start: Row = [result["frame"], result["timestamp_s"], result["camera"]["source"]]
        fault = result.get("fault", "")
        rows = [[*start, face["state"], face["id"], *self._face.cells(face), fault] for face in result["faces"]]
        return rows or [[*start, "lost", "", *self._face.cells(None), fault]]


class PhotoTable:
    """A row for each face, or one row for a photo that has none or cannot be read."""

    def __init__(self, extras: Extras) -> None:
        self._face = _FaceColumns([_CONFIDENCE, _LINE_OF_SIGHT, _PLACEMENT, _QUATERNION], extras)
        self.header = ["image", "camera", "face", *self._face.names, "error"]

    def rows(self, name: str, result: PhotoResult | None, error: str = "") -> list[Row]:
        start: Row = [path_cell(name), result["camera"]["source"] if result else ""]
        faces = result["faces"] if result else []
        rows = [[*start, index, *self._face.cells(face), ""] for index, face in enumerate(faces)]
        return rows or [[*start, "", *self._face.cells(None), error]]


class OpenFaceTable:
    """OpenFace's pose columns. `head_scale` is the person's size over the mean."""

    separator = ", "  # scripts for OpenFace index " pose_Rx"

    def __init__(self, head_scale: float = 1.0) -> None:
        self._origin_mm = np.multiply(OPENFACE_ORIGIN_MM, head_scale)
        self.header = ["frame", "face_id", "timestamp", "confidence", "success"]
        self.header += [f"pose_{name}" for name in ("Tx", "Ty", "Tz", "Rx", "Ry", "Rz")]

    def rows(self, result: FrameResult) -> list[Row]:
        number = result["frame"] + 1  # OpenFace counts from 1
        rows: list[Row] = []
        for face in result["faces"]:
            origin_mm = (face["rotation"] @ self._origin_mm + face["translation_mm"]).tolist()
            (xx, xy, xz), (_, _, yz), (_, _, zz) = face["rotation"]
            angles_rad = math.atan2(-yz, zz), math.atan2(xz, math.hypot(xx, xy)), math.atan2(-xy, xx)  # R = Rx Ry Rz
            rows.append([number, face["id"], result["timestamp_s"], face["confidence"], 1, *origin_mm, *angles_rad])
        return rows or [[number, 0, result["timestamp_s"], *[0] * 8]]


def write_rows(file: TextIO, rows: Iterable[Sequence[Cell]], separator: str = ",") -> None:
    """A longer separator, which the csv module cannot write, is only for cells that need no quotes."""
    rounded = ([round(cell, _DECIMALS) if isinstance(cell, float) else cell for cell in row] for row in rows)
    if len(separator) == 1:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rounded)
    else:
        file.writelines(separator.join(map(str, row)) + "\n" for row in rounded)


def path_cell(path: str) -> str:
    """The same relative path, in a form that no spreadsheet takes for a formula."""
    return f"./{path}" if path.lstrip()[:1] in ("=", "+", "-", "@") else path


def _extra_columns(extras: Extras) -> list[_Columns]:
    groups = []
    if extras.boxes:
        names = [f"box_{side}_px" for side in ("left", "top", "right", "bottom")]
        groups.append(_Columns(names, lambda face: face["box_px"]))
    if extras.raw:
        names = [f"raw_{name}" for name in _PLACEMENT.names]
        groups.append(_Columns(names, lambda face: _placement_cells(face.get("raw", face))))
    if extras.covariance:
        pairs = [(row, column) for row in range(6) for column in range(row, 6)]
        names = [f"covariance_{_AXES[row]}_{_AXES[column]}" for row, column in pairs]
        # As text, since a variance in square radians would vanish in the rounding.
        groups.append(_Columns(names, lambda face: [f"{face['covariance'][row][column]:.6g}" for row, column in pairs]))
    if extras.n_landmarks:
        names = [f"landmark_{index}_{axis}_px" for index in range(extras.n_landmarks) for axis in "xy"]
        groups.append(_Columns(names, lambda face: list(chain.from_iterable(face["landmarks_px"]))))
    return groups
