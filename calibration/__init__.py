"""Zhang calibration from photos of a board, and camera files."""

from .boards import Board, board_pdf, board_picture
from .calibrating import calibrate, calibrate_video
from .camera_reading import load_camera
from .camera_writing import save_camera
from .detection import BoardView
from .picture import coverage_picture
from .solver import Calibration, CalibrationError, solve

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
