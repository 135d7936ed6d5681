"""Calibration from uploaded photos, the steps of a guided capture, and camera files."""

from typing import Annotated, NotRequired

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import Field

from firstpose.calibration import Board, CameraFileError, board_pdf
from firstpose.calibration.boards import AUTO, BoardChoice, Paper, board_png, parse_size
from firstpose.calibration.files.distortion import Lens
from firstpose.calibration.files.fields import Choice
from firstpose.calibration.files.reading import parse_camera
from firstpose.calibration.finding.guidance import SIGNATURE_LENGTH
from firstpose.calibration.results import MAX_PHOTOS, CalibrationResult, ViewResult, calibration_result, view_result
from firstpose.errors import InputError
from firstpose.media.exports.results import CameraUsed, camera_used
from firstpose.media.reading.decoding import MAX_BYTES
from firstpose.server.schema import FromText, Problem, Strict
from firstpose.server.service import service_of

from .openapi import BINARY, PROBLEMS, described_input

router = APIRouter(responses=PROBLEMS)

MAX_PHOTOS_BYTES = 128 * 2**20
_MAX_CAMERA_FILE_BYTES = 2**20

_Signature = Annotated[
    list[Annotated[float, Field(ge=-100, le=100)]], Field(min_length=SIGNATURE_LENGTH, max_length=SIGNATURE_LENGTH)
]


class BoardOptions(Strict):
    board: str = Field(AUTO, description="A chessboard's inner corners or a ChArUco board's squares, such as 9x6")
    square_mm: float | None = Field(None, description="The side of a square: 25, or as much as fits the paper")
    charuco: bool = False
    marker_mm: float | None = None
    dictionary: str = Board.dictionary

    def choice(self) -> BoardChoice:
        return BoardChoice(self.board, self.square_mm, self.charuco, self.marker_mm, self.dictionary)


class CalibrationOptions(BoardOptions):
    fisheye: bool = False
    mirrored: bool | None = Field(None, description="The photos are mirror images; by default as the server was told")


class ViewOptions(BoardOptions):
    taken: Annotated[list[_Signature], FromText] = Field(
        [], max_length=MAX_PHOTOS, description="The signatures of the views kept so far, as JSON"
    )
    preview_mirrored: bool = Field(False, description="The user watches a mirror image, so advice swaps left and right")


class PrintOptions(BoardOptions):
    paper: Paper | None = Field(None, description="A PDF at true size on this paper; without it, a PNG for a screen")
    token: str | None = Field(None, exclude=True)


class CameraFileOptions(Strict):
    name: str | None = Field(None, description="One of the file's several cameras")
    size: str | None = Field(None, description="The image size, such as 640x480, for a file that lacks it")
    lens: Lens | None = Field(None, description="The lens model, for four coefficients that the file does not name")


class CameraFileProblem(Problem):
    """With `needs`, send the file again with that option, set to one of `choices` if there are any."""

    needs: NotRequired[Choice]
    choices: NotRequired[list[str]]


_PHOTOS = {"photos": {"type": "array", "items": BINARY}}


@router.post("/v1/calibration", openapi_extra=described_input(CalibrationOptions, _PHOTOS, False))
async def calibration(request: Request) -> CalibrationResult:
    """Calibrate from photos of a board. Views that cannot fix the camera give a 400 with advice."""
    service = service_of(request)
    async with service.uploads.received(request, MAX_PHOTOS_BYTES, MAX_PHOTOS) as upload:
        options = CalibrationOptions.model_validate(upload.fields)
        mirrored = service.settings.estimator.mirrored if options.mirrored is None else options.mirrored
        return await service.calibrations.run(
            calibration_result, upload.files, options.choice().to_find(), options.fisheye, mirrored, deadline_s=120
        )


@router.post("/v1/calibration/view", openapi_extra=described_input(ViewOptions, {"image": BINARY}, True))
async def view(request: Request) -> ViewResult:
    """Judge one frame of a guided capture: is the board there, close, sharp, and unlike the views already taken?"""
    service = service_of(request)
    async with service.uploads.received(request, MAX_BYTES, max_files=1) as upload:
        options = ViewOptions.model_validate(upload.fields)
        return await service.calibrations.run(
            view_result, upload.files[0][1], options.choice().to_find(), options.taken, options.preview_mirrored
        )


@router.get(
    "/v1/calibration/board",
    response_class=Response,
    responses={200: {"content": {"application/pdf": {}, "image/png": {}}}},
)
async def printable_board(request: Request, options: Annotated[PrintOptions, Query()]) -> Response:
    """A board to print or to show on a screen."""
    worker = service_of(request).calibrations
    try:
        board = options.choice().to_draw(options.paper)
        if options.paper is None:
            return Response(await worker.run(board_png, board), media_type="image/png")
        return Response(await worker.run(board_pdf, board, options.paper), media_type="application/pdf")
    except InputError as error:
        if "text/html" not in request.headers.get("accept", ""):
            raise
        return PlainTextResponse(f"This board cannot be made: {error}.", 400)  # a person followed a link


@router.post(
    "/v1/camera",
    response_model=CameraUsed,
    responses={400: {"model": CameraFileProblem}},
    openapi_extra=described_input(CameraFileOptions, {"file": BINARY}, True),
)
async def camera(request: Request) -> CameraUsed | Response:
    """Read a camera file, of any format that the library reads, into the `camera` that other routes take."""
    service = service_of(request)
    async with service.uploads.received(request, _MAX_CAMERA_FILE_BYTES, max_files=1) as upload:
        options = CameraFileOptions.model_validate(upload.fields)
        size = parse_size(options.size) if options.size else None
        try:
            found = await service.calibrations.run(
                parse_camera, upload.files[0][1], options.name or None, size, options.lens, deadline_s=2, memory_mb=100
            )
        except CameraFileError as error:
            return JSONResponse({"detail": str(error), "needs": error.needs, "choices": error.choices}, 400)
    return camera_used(found)
