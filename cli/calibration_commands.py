"""`firstpose board`, `calibrate` and `camera`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

import cv2
from rich import box
from rich.progress import track
from rich.table import Table
from typer import Argument, Option

from firstpose import calibration
from firstpose.calibration import Board, Calibration
from firstpose.calibration.boards import AUTO, BoardChoice, Paper, board_png, parse_size
from firstpose.calibration.files.writing import FileFormat, file_format_for
from firstpose.calibration.solving.solver import WrongLensError
from firstpose.errors import InputError
from firstpose.media.exports.results import camera_used
from firstpose.media.files import check_writable, write_file
from firstpose.media.reading.decoding import is_image_name
from firstpose.media.sources import WebcamOptions, open_source

from .shared import (
    CameraLens,
    CameraName,
    CameraSize,
    Force,
    Mirrored,
    image_paths,
    options_of,
    stderr,
    stdout,
    webcam_options,
)

Format = Annotated[
    FileFormat | None, Option("--format", help="By default ros for .yaml, and opencv for .xml and .json.")
]


def _board_choice(
    board: Annotated[
        str,
        Option(
            metavar="WxH",
            help="A chessboard's inner corners, or a ChArUco board's squares. auto draws 9x6 and finds any size.",
        ),
    ] = AUTO,
    square_mm: Annotated[float | None, Option(help="The side of a square: 25, or as much as fits the paper.")] = None,
    charuco: Annotated[bool, Option("--charuco", help="A ChArUco board, which may be partly out of view.")] = False,
    marker_mm: Annotated[float | None, Option(help="The side of a ChArUco marker; 0.7 of a square by default.")] = None,
    dictionary: Annotated[str, Option(help="The ChArUco markers' dictionary.")] = Board.dictionary,
) -> BoardChoice:
    return BoardChoice(board, square_mm, charuco, marker_mm, dictionary)


@options_of(_board_choice)
def board(
    choice: BoardChoice,
    output: Annotated[Path, Option("--output", "-o", help="A .pdf to print, or a .png for a screen.")] = Path(
        "board.pdf"
    ),
    paper: Annotated[Paper, Option(case_sensitive=False, help="The PDF's paper.")] = "a4",
    force: Force = False,
) -> None:
    """Write a calibration board to print at true size or to show on a screen."""
    if output.suffix.lower() == ".pdf":
        drawn = choice.to_draw(paper)
        write_file(output, calibration.board_pdf(drawn, paper), force)
    elif output.suffix.lower() == ".png":
        drawn = choice.to_draw(None)
        write_file(output, board_png(drawn), force)
    else:
        raise InputError(f"{output}: name it .pdf or .png")
    stdout.print(f"Wrote {output}: a {drawn}.")


@options_of(_board_choice, webcam_options)
def calibrate(
    choice: BoardChoice,
    webcam: WebcamOptions,
    photos: Annotated[list[str], Argument(help="Photos or a folder of them; or one video, URL or webcam.")],
    output: Annotated[Path, Option("--output", "-o", help="The camera file.")] = Path("camera.yaml"),
    file_format: Format = None,
    fisheye: Annotated[
        bool, Option("--fisheye", help="Fit the fisheye model, for lenses over about 120 degrees.")
    ] = False,
    mirrored: Mirrored = False,
    force: Force = False,
) -> None:
    """Calibrate a camera from views of a board. A picture of coverage and residuals is saved beside the file."""
    wanted = choice.to_find()
    picture_path = output.with_name(f"{output.stem}.coverage.png")
    file_format_for(output, file_format)
    for path in (output, picture_path):
        check_writable(path, force)

    try:
        if _is_video(photos):
            found = _from_video(photos[0], webcam, wanted, fisheye, mirrored)
        else:
            paths = image_paths(map(Path, photos))
            shown = track(paths, "Finding corners", console=stderr, transient=True, disable=not stderr.is_terminal)
            found = calibration.calibrate(shown, wanted, fisheye, mirrored)
    except WrongLensError as error:
        raise InputError(f"{error}, with --fisheye") from error
    calibration.save_camera(found.camera, output, file_format, force)
    write_file(picture_path, cv2.imencode(".png", calibration.coverage_picture(found))[1].tobytes(), force)
    _print_report(found)
    stdout.print(f"Wrote {output} and {picture_path}.")


def _is_video(arguments: list[str]) -> bool:
    first = Path(arguments[0])
    return len(arguments) == 1 and not is_image_name(first) and not first.is_dir() and "*" not in first.name


def _from_video(name: str, webcam: WebcamOptions, wanted: Board | None, fisheye: bool, mirrored: bool) -> Calibration:
    source = open_source(name, webcam=webcam)
    with closing(source.frames), stderr.status("Looking for the board") as status:

        def tell(n_views: int, advice: str) -> None:
            status.update(f"{n_views} views. {advice}")

        return calibration.calibrate_video(source, wanted, fisheye, mirrored, tell)


def _print_report(found: Calibration) -> None:
    views = Table("view", "error px", box=box.SIMPLE_HEAD)
    for name, error_px in found.view_errors_px.items():
        views.add_row(name, f"{error_px:.2f}")
    for name, reason in found.left_out.items():
        views.add_row(name, f"left out, {reason}", style="yellow")
    intrinsics = Table("intrinsic", "value", "standard deviation", box=box.SIMPLE_HEAD)
    for name, value in found.intrinsics.items():
        digits = 2 if name[0] in "fc" else 5
        intrinsics.add_row(name, f"{value:.{digits}f}", f"{found.deviations[name]:.{digits}f}")
    stdout.print(views, intrinsics, soft_wrap=False)
    stdout.print(
        f"RMS {found.rms_px:.2f} px over {len(found.views)} views of {found.camera.width}x{found.camera.height}.\n"
        f"The {found.board} was within {found.bow_mm:.1f} mm of flat.\n"
        f"Field of view {found.camera.fov_deg:.1f} degrees diagonal. Coverage {found.coverage:.0%} of the image."
    )
    for advice in found.advice:
        stdout.print(advice, style="yellow")


def camera(
    file: Annotated[Path, Argument(help="Of ROS, OpenCV, Kalibr, RealSense, Open3D, ORB-SLAM, COLMAP or NumPy.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Convert it to this file.")] = None,
    file_format: Format = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    camera_lens: CameraLens = None,
    force: Force = False,
) -> None:
    """Print a camera file as the JSON that the service takes, or convert it."""
    loaded = calibration.load_camera(file, camera_name, parse_size(camera_size) if camera_size else None, camera_lens)
    if output:
        calibration.save_camera(loaded, output, file_format, force)
    else:
        print(json.dumps(camera_used(loaded)))
