"""Zhang calibration from photos of a board, and camera files."""

from firstpose.calibration.files.reading import load_camera
from firstpose.calibration.files.writing import save_camera
from firstpose.calibration.solving.calibrating import calibrate, calibrate_video
from firstpose.calibration.solving.detection import BoardView
from firstpose.calibration.solving.picture import coverage_picture
from firstpose.calibration.solving.solver import Calibration, CalibrationError, solve

from .boards import Board, board_pdf, board_picture

__all__ = [
    "Board",
    "BoardView",
    "Calibration",
    "CalibrationError",
    "board_pdf",
    "board_picture",
    "calibrate",
    "calibrate_video",
    "coverage_picture",
    "load_camera",
    "save_camera",
    "solve",
]
