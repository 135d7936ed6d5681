"""Draws the teaching pictures in docs/images:  python docs/draw_images.py"""

from pathlib import Path

import cv2
import numpy as np

from firstpose import Camera, Estimate, PoseEstimator
from firstpose._geometry.rotations import rotation_from_angles
from firstpose.calibration import Board, board_picture, calibrate, coverage_picture
from firstpose.media import draw_pose

IMAGES = Path(__file__).with_name("images")
WEBCAM = Camera.from_fov(640, 480, 75)


def captioned(picture, text):
    picture = np.pad(picture, ((4, 30), (4, 4), (0, 0)), constant_values=255)
    return cv2.putText(
        picture, text, (8, len(picture) - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (30, 30, 30), 1, cv2.LINE_AA
    )


def save_grid(name, tiles, n_columns):
    rows = [np.hstack(tiles[start : start + n_columns]) for start in range(0, len(tiles), n_columns)]
    cv2.imwrite(str(IMAGES / name), np.vstack(rows))


def signs():
    height, width = 250, 280
    imaging = PoseEstimator(fov_deg=48).imaging_for(width, height)
    tiles = []
    for text, angles_deg, shift_mm in (
        ("yaw +35: nose to image left", (35, 0, 0), (0, 0, 0)),
        ("pitch +30: nose up", (0, 30, 0), (0, 0, 0)),
        ("roll +25: crown to image right", (0, 0, 25), (0, 0, 0)),
        ("x +70 mm: image right", (0, 0, 0), (70, 0, 0)),
        ("y +40 mm: down", (0, 0, 0), (0, 40, 0)),
        ("z +300 mm: away", (0, 0, 0), (0, 0, 300)),
    ):
        place_mm = np.add((0.0, -25, 500), shift_mm)
        mean_face = Estimate(rotation_from_angles(*angles_deg), place_mm, confidence=1, error_mm=0, imaging=imaging)
        tile = np.full((height, width, 3), 28, np.uint8)
        for _ in range(2):  # twice, for a brighter mesh
            draw_pose(tile, mean_face)
        tiles.append(captioned(tile, text))
    save_grid("signs.png", tiles, 3)


def board_view(angles_deg, centre_mm):
    picture = cv2.GaussianBlur(board_picture(Board(), 50), (0, 0), 1)
    axes = rotation_from_angles(*angles_deg)[:, :2] / 2
    homography = WEBCAM.matrix @ np.column_stack([axes, centre_mm - axes @ picture.shape[::-1] / 2])
    return cv2.cvtColor(cv2.warpPerspective(picture, homography, (640, 480), borderValue=140), cv2.COLOR_GRAY2BGR)


def capture():
    good = {
        "Good: close, turned left": board_view((35, 0, 0), (20, 0, 340)),
        "Good: tipped back": board_view((0, 35, 5), (0, 0, 330)),
        "Good: in a corner": board_view((-25, -25, 0), (-105, -75, 460)),
        "Good: another corner": board_view((25, 25, 10), (115, 65, 470)),
    }
    poor = {
        "Poor: square on": board_view((0, 0, 0), (0, 0, 400)),
        "Poor: too far": board_view((25, 10, 0), (0, 0, 1300)),
        "Poor: moving": cv2.blur(board_view((20, 20, 0), (0, 0, 380)), (25, 3)),
        "Poor: cut off": board_view((20, 0, 0), (190, 0, 360)),
    }
    small = {text: cv2.resize(view, (220, 165), interpolation=cv2.INTER_AREA) for text, view in (good | poor).items()}
    save_grid("capture.png", [captioned(view, text) for text, view in small.items()], 4)
    turns = np.exp(1j * np.linspace(0, 6, 12))
    views = [board_view((30 * t.real, 30 * t.imag, 0), (130 * t.real, 85 * t.imag, 460)) for t in turns]
    picture = coverage_picture(calibrate([*good.values(), *views], Board()))
    cv2.imwrite(str(IMAGES / "coverage.png"), cv2.resize(picture, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA))


if __name__ == "__main__":
    signs()
    capture()
