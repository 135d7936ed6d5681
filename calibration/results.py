"""Encoded pictures in, plain data out: the service's answers, for a worker process that need not load the server."""

import numpy as np
from typing_extensions import TypedDict

from firstpose.media.exports.results import CameraUsed, camera_used
from firstpose.media.reading.decoding import Photo

from .boards import Board
from .calibrating import calibrate
from .files.writing import ros_yaml
from .finding.guidance import WANTED_VIEWS, Edge, Reason, judge_frame

MAX_PHOTOS = 60


class CalibrationResult(TypedDict):
    """`bow_mm` is how far the board was from flat."""

    camera: CameraUsed
    camera_yaml: str
    board: str | None
    rms_px: float
    deviations: dict[str, float]
    coverage: float
    bow_mm: float
    view_errors_px: dict[str, float]
    left_out: dict[str, str]
    advice: list[str]


class ViewResult(TypedDict):
    """`signature` is null unless the view is worth keeping. `empty_edges` are those of the image as it was sent."""

    corners_px: list[list[float]]
    board: str | None
    signature: list[float] | None
    reason: Reason
    advice: str
    empty_edges: list[Edge]
    ready: bool
    wanted: int
    most: int


def calibration_result(
    photos: list[tuple[str, bytes]], board: Board | None, fisheye: bool, mirrored: bool
) -> CalibrationResult:
    found = calibrate(photos, board, fisheye, mirrored)
    return {
        "camera": camera_used(found.camera),
        "camera_yaml": ros_yaml(found.camera),
        "board": None if found.board is None else found.board.size_text,
        "rms_px": found.rms_px,
        "deviations": found.deviations,
        "coverage": found.coverage,
        "bow_mm": found.bow_mm,
        "view_errors_px": found.view_errors_px,
        "left_out": found.left_out,
        "advice": found.advice,
    }


def view_result(data: bytes, board: Board | None, taken: list[list[float]], preview_mirrored: bool) -> ViewResult:
    verdict = judge_frame("", Photo(data).decode(), board, list(map(np.array, taken)), preview_mirrored)
    finding = verdict.finding
    return {
        "corners_px": [] if finding.view is None else finding.view.image_px.round(2).tolist(),
        "board": None if finding.board is None or finding.partial is not None else finding.board.size_text,
        "signature": None if verdict.signature is None else verdict.signature.round(4).tolist(),
        "reason": verdict.reason,
        "advice": verdict.advice,
        "empty_edges": verdict.empty_edges,
        "ready": verdict.is_ready,
        "wanted": WANTED_VIEWS,
        "most": MAX_PHOTOS,
    }
