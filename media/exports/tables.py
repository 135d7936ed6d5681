"""Frame results as rows of a table: our own columns, or OpenFace's."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .results import Face, FrameResult

Row = list[float | int | str]


class Table(NamedTuple):
    header: list[str]
    row: Callable[[FrameResult, Face | None], Row]

    def rows(self, result: FrameResult) -> Iterator[Row]:
        """A row for each face, or one row for a frame without any."""
        faces: list[Face | None] = [*result["faces"]]
        for face in faces or [None]:
            row = [round(cell, 6) if isinstance(cell, float) else cell for cell in self.row(result, face)]
            yield row + [""] * (len(self.header) - len(row))


def _own_row(result: FrameResult, face: Face | None) -> Row:
    start: Row = [result["frame"], result["timestamp_s"], result["camera"]["source"]]
    if face is None:
        return [*start, "lost"]
    angles_deg = face["yaw_deg"], face["pitch_deg"], face["roll_deg"]
    return [
        *start,
        face["state"],
        face["id"],
        face["confidence"],
        *face["translation_mm"],
        *angles_deg,
        *face["quaternion_xyzw"],
    ]


def _openface_row(result: FrameResult, face: Face | None) -> Row:
    number = result["frame"] + 1  # OpenFace counts from 1
    if face is None:
        return [number, 0, result["timestamp_s"], *[0] * 8]
    (xx, xy, xz), (_, _, yz), (_, _, zz) = face["rotation"]
    angles_rad = math.atan2(-yz, zz), math.atan2(xz, math.hypot(xx, xy)), math.atan2(-xy, xx)  # R = Rx Ry Rz
    return [number, face["id"], result["timestamp_s"], face["confidence"], 1, *face["translation_mm"], *angles_rad]


_OWN_HEADER = "frame,timestamp_s,camera,state,face_id,confidence,x_mm,y_mm,z_mm,yaw_deg,pitch_deg,roll_deg,qx,qy,qz,qw"
_OPENFACE_HEADER = "frame,face_id,timestamp,confidence,success,pose_Tx,pose_Ty,pose_Tz,pose_Rx,pose_Ry,pose_Rz"
OWN_TABLE, OPENFACE_TABLE = Table(_OWN_HEADER.split(","), _own_row), Table(_OPENFACE_HEADER.split(","), _openface_row)
