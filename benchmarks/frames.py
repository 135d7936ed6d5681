"""The frames that the benchmarks use, from the evaluation folder (see docs/contributing.md)."""

import csv
import os
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np

SIZE = (640, 480)
KINECT = {"width": 640, "height": 480, "fx": 517.679, "fy": 517.679, "cx": 320.0, "cy": 240.5}


def data_folder() -> Path:
    if "FIRSTPOSE_DATA" not in os.environ:
        raise SystemExit("set FIRSTPOSE_DATA to the data folder; see docs/contributing.md")
    return Path(os.environ["FIRSTPOSE_DATA"])


def use_core(index: int) -> None:
    cv2.setNumThreads(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {index % (os.cpu_count() or 1)})


@cache
def _archive(name: str) -> ZipFile:
    return ZipFile(data_folder() / "eval" / f"{name}.zip")


def _image(archive: str, name: str) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(_archive(archive).read(name), np.uint8), cv2.IMREAD_COLOR)


def _rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((data_folder() / "eval" / f"{name}.csv").read_text().splitlines()))


@cache
def rooms() -> list[np.ndarray]:
    return [_image("rooms", name) for name in _archive("rooms").namelist()]


def portraits() -> list[np.ndarray]:
    """Pointing'04 faces in the range of someone at a desk."""
    rows = [row for row in _rows("pointing04") if abs(int(row["tilt"])) <= 30 and abs(int(row["pan"])) <= 60]
    return [cv2.resize(_image("pointing04", row["file"]), SIZE, interpolation=cv2.INTER_CUBIC) for row in rows]


def biwi_rows(kind: str) -> list[dict[str, str]]:
    """`kind` is "still" or "clip"."""
    present = set(_archive("biwi").namelist())
    return [row for row in _rows("biwi") if row[kind] == "1" and row["file"] in present]


def biwi_frame(row: dict[str, str]) -> np.ndarray:
    """The face crop pasted into a room, at its place in the Kinect's frame."""
    frame, place = rooms()[int(row["sequence"])].copy(), np.float32([[1, 0, row["left"]], [0, 1, row["top"]]])
    return cv2.warpAffine(_image("biwi", row["file"]), place, SIZE, frame, borderMode=cv2.BORDER_TRANSPARENT)


def biwi_clip() -> list[np.ndarray]:
    return [biwi_frame(row) for row in biwi_rows("clip")[:250]]
