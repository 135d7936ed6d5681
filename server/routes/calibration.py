"""Calibration from uploaded photos, and the steps of a guided capture."""

from typing import Annotated

import cv2
import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from firstpose.calibration import Board, board_pdf, board_picture, calibrate
from firstpose.calibration.boards import Paper, parse_size
from firstpose.calibration.files.reading import parse_camera
from firstpose.calibration.files.writing import ros_yaml
from firstpose.calibration.solving import selection
from firstpose.calibration.solving.detection import find_board, other_board_hint
from firstpose.media.exports.results import CameraUsed, camera_used
from firstpose.media.reading.decoding import MAX_BYTES, Photo
from firstpose.server.schema import FromText, Strict
from firstpose.server.service import service_of

from .openapi import BINARY, PROBLEMS, described_input

router = APIRouter(responses=PROBLEMS)

MAX_PHOTOS, MAX_PHOTOS_BYTES = 60, 128 * 2**20
_MAX_CAMERA_FILE_BYTES = 2**20


class BoardOptions(Strict):
    board: str = Field("9x6", description="Inner corners of a chessboard, or squares of a ChArUco board")
    square_mm: float = Board.square_mm
    charuco: bool = False
    marker_mm: float | None = None
    dictionary: str = Board.dictionary

    def as_board(self) -> Board:
        return Board(*parse_size(self.board), self.square_mm, self.charuco, self.marker_mm, self.dictionary)


class CalibrationOptions(BoardOptions):
    fisheye: bool = False
    mirrored: bool | None = Field(None, description="The photos are mirror images; by default as the server was told")


class ViewOptions(BoardOptions):
    taken: Annotated[list[tuple[float, float, float, float, float]], FromText] = Field(
        [], max_length=MAX_PHOTOS, description="The signatures of the views kept so far, as JSON"
    )


class PrintOptions(BoardOptions):
    paper: Paper | None = Field(None, description="A PDF at true size on this paper; without it, a PNG for a screen")
    token: str | None = Field(None, exclude=True)


class CameraFileOptions(Strict):
    name: str | None = Field(None, description="One of the file's several cameras")
    size: str | None = Field(None, description="The image size, such as 640x480, for a file that lacks it")


class CalibrationResult(TypedDict):
    camera: CameraUsed
    camera_yaml: str
    rms_px: float
    deviations: dict[str, float]
    coverage: float
    view_errors_px: dict[str, float]
    left_out: dict[str, str]
    advice: list[str]


class ViewResult(TypedDict):
    """`signature` is null unless the view is worth keeping."""

    corners_px: list[list[float]]
    signature: list[float] | None
    advice: str
    wanted: int


_PHOTOS = {"photos": {"type": "array", "items": BINARY}}


@router.post("/v1/calibration", openapi_extra=described_input(CalibrationOptions, _PHOTOS, False))
async def calibration(request: Request) -> CalibrationResult:
    """Calibrate from photos of a board. Views that cannot fix the camera give a 400 with advice."""
    service = service_of(request)
    async with service.uploads.received(request, MAX_PHOTOS_BYTES, MAX_PHOTOS) as upload:
        options = CalibrationOptions.model_validate(upload.fields)
        mirrored = service.settings.estimator.mirrored if options.mirrored is None else options.mirrored
        found = await service.calibrations.run(calibrate, upload.files, options.as_board(), options.fisheye, mirrored)
    return {
        "camera": camera_used(found.camera),
        "camera_yaml": ros_yaml(found.camera),
        "rms_px": found.rms_px,
        "deviations": found.deviations,
        "coverage": found.coverage,
        "view_errors_px": found.view_errors_px,
        "left_out": found.left_out,
        "advice": found.advice,
    }


@router.post("/v1/calibration/view", openapi_extra=described_input(ViewOptions, {"image": BINARY}, True))
async def view(request: Request) -> ViewResult:
    """Judge one frame of a guided capture: is the board there, sharp, and unlike the views already taken?"""
    service = service_of(request)
    async with service.uploads.received(request, MAX_BYTES, max_files=1) as upload:
        return await service.calibrations.run(
            _judge_view, upload.files[0][1], ViewOptions.model_validate(upload.fields)
        )


def _judge_view(data: bytes, options: ViewOptions) -> ViewResult:
    grey, board = Photo(data).decode(), options.as_board()
    if (found := find_board("", grey, board)) is None:
        advice = other_board_hint(grey, board) or "Show the whole board to the camera"
        return {"corners_px": [], "signature": None, "advice": advice, "wanted": selection.WANTED_VIEWS}
    objection = selection.objection(grey, found, [np.array(taken) for taken in options.taken])
    return {
        "corners_px": found.image_px.tolist(),
        "signature": None if objection else selection.signature(found).round(4).tolist(),
        "advice": objection or selection.NEXT_VIEW_ADVICE,
        "wanted": selection.WANTED_VIEWS,
    }


@router.get(
    "/v1/calibration/board",
    response_class=Response,
    responses={200: {"content": {"application/pdf": {}, "image/png": {}}}},
)
async def printable_board(request: Request, options: Annotated[PrintOptions, Query()]) -> Response:
    """A board to print or to show on a screen."""
    board, worker = options.as_board(), service_of(request).calibrations
    if options.paper:
        return Response(await worker.run(board_pdf, board, options.paper), media_type="application/pdf")
    return Response(
        await worker.run(lambda: cv2.imencode(".png", board_picture(board))[1].tobytes()), media_type="image/png"
    )


@router.post("/v1/camera", openapi_extra=described_input(CameraFileOptions, {"file": BINARY}, True))
async def camera(request: Request) -> CameraUsed:
    """Read a ROS, OpenCV, Kalibr or NumPy camera file into the `camera` that other routes take. Nothing is kept."""
    service = service_of(request)
    async with service.uploads.received(request, _MAX_CAMERA_FILE_BYTES, max_files=1) as upload:
        options = CameraFileOptions.model_validate(upload.fields)
        size = parse_size(options.size) if options.size else None
        return camera_used(await service.calibrations.run(parse_camera, upload.files[0][1], options.name, size))
