"""Calibration from photos of a board, and camera files."""

from .boards import Board, board_pdf, board_picture
from .calibrating import calibrate, calibrate_video
from .files.fields import CameraFileError
from .files.reading import load_camera
from .files.writing import save_camera
from .solving.picture import coverage_picture
from .solving.result import Calibration
from .solving.solver import CalibrationError, solve
from .views import BoardView

__all__ = [
    "Board",
    "BoardView",
    "Calibration",
    "CalibrationError",
    "CameraFileError",
    "board_pdf",
    "board_picture",
    "calibrate",
    "calibrate_video",
    "coverage_picture",
    "load_camera",
    "save_camera",
    "solve",
]
