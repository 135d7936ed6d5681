"""Do a calibration's stated deviations cover its real error? Seeded hand-held captures, made as corners.

    python benchmarks/hand_held_boards.py [captures of each kind]

The captures' faults are made in other ways than the solver models them: paper is rolled without stretching, and the
shutter really scans a moving board. OpenCV's `calibrateCamera`, which takes the board as flat, gets the same corners.
"""

import sys
from typing import NamedTuple

import cv2
import numpy as np

from firstpose import Camera
from firstpose.calibration import Board, BoardView, CalibrationError, solve

SIZE = 640, 480
NAMES = "fx", "fy", "cx", "cy"
READOUT_S = 0.03


class Habits(NamedTuple):
    """How a board is made and held. Each fault's size is a standard deviation, but for the bow."""

    bow_mm: float = 0.0  # the same in every view, over the sheet's 250 mm
    flex_mm: float = 0.0  # another bow in each view
    speed_mm_s: float = 0.0  # of the hand, under a rolling shutter; it also turns by 0.3 degrees a second for each
    misplaced_share: float = 0.0  # of the corners, each by about 3 px
    focus_share: float = 0.0  # by which autofocus changes the focal length from view to view
    n_views: int = 15
    fisheye: bool = False


HAND_HELD = Habits(bow_mm=5, flex_mm=1.5, speed_mm_s=10, misplaced_share=0.01, focus_share=0.001)
KINDS = {
    "flat and still": Habits(),
    "bowed by 5 mm": Habits(bow_mm=5),
    "bowed by 10 mm": Habits(bow_mm=10),
    "flexing by 3 mm": Habits(flex_mm=3),
    "moving at 20 mm/s": Habits(speed_mm_s=20),
    "3% of corners misplaced": Habits(misplaced_share=0.03),
    "hand-held": HAND_HELD,
    "hand-held, 6 views": HAND_HELD._replace(n_views=6),
    "hand-held, fisheye": HAND_HELD._replace(fisheye=True),
}


def random_camera(rng: np.random.Generator, fisheye: bool) -> Camera:
    cx, cy = rng.normal((319.5, 239.5), 10)
    if fisheye:
        focal_px = rng.uniform(230, 320)
        return Camera(*SIZE, focal_px, focal_px, cx, cy, tuple(rng.normal(0, (0.03, 0.005, 0.001, 0))), True)
    focal_px = rng.uniform(500, 800)
    k1 = rng.uniform(-0.25, 0.15)
    distortion = k1, rng.normal(-0.4 * k1, 0.03), *rng.normal(0, (0.001, 0.001, 0.02))
    return Camera(*SIZE, focal_px, focal_px * rng.normal(1, 0.001), cx, cy, distortion)


def rolled(points_mm: np.ndarray, bow_mm: float, direction_rad: float) -> np.ndarray:
    """Paper wrapped round a cylinder, whose middle rises by `bow_mm` over 250 mm."""
    if bow_mm == 0:
        return points_mm
    radius_mm = 125**2 / (2 * bow_mm)
    along = np.array([np.cos(direction_rad), np.sin(direction_rad), 0])
    arcs_mm = points_mm @ along
    moved = np.outer(radius_mm * np.sin(arcs_mm / radius_mm) - arcs_mm, along)
    return points_mm + moved + np.outer(radius_mm * (1 - np.cos(arcs_mm / radius_mm)), (0, 0, 1))


def capture(camera: Camera, habits: Habits, rng: np.random.Generator) -> list[BoardView]:
    flat_mm = Board().corners_mm
    sheet_mm = np.pad(flat_mm - flat_mm.mean(0), ((0, 0), (0, 1)))
    sheet_mm[:, 1] *= rng.normal(1, 0.002)  # the printer's feed
    sheet_mm += rng.normal(0, 0.02, sheet_mm.shape)
    sheet_mm = rolled(sheet_mm, habits.bow_mm * rng.choice((-1, 1)), rng.normal(0, 0.5))
    noise_px = rng.uniform(0.05, 0.25)

    views: list[BoardView] = []
    while len(views) < habits.n_views:
        heading = rng.uniform(0, 2 * np.pi)
        lean = rng.uniform(0.15, 0.7) * np.array([np.cos(heading), np.sin(heading), 0])
        rotation = cv2.Rodrigues(lean)[0] @ cv2.Rodrigues(np.array([0, 0, rng.normal(0, 0.2)]))[0]
        turned_mm = rolled(sheet_mm, rng.normal(0, habits.flex_mm), rng.normal(0, 0.7)) @ rotation.T
        aim = rng.uniform(-1, 1, 2) * (200, 150) / camera.fx
        if camera.fisheye:
            turned_mm = turned_mm @ cv2.Rodrigues(0.7 * np.array([-aim[1], aim[0], 0]))[0].T
        centre_mm = cv2.Rodrigues(np.array([-aim[1], aim[0], 0]))[0][:, 2] * camera.fx * rng.uniform(0.55, 1.0)
        velocities = rng.normal(0, habits.speed_mm_s, 3)
        velocities = velocities + np.cross(np.radians(rng.normal(0, 0.3 * habits.speed_mm_s, 3)), turned_mm)

        times_s = (camera.project(turned_mm + centre_mm)[:, 1:] / SIZE[1] - 0.5) * READOUT_S
        pixels = camera.project(turned_mm + centre_mm + times_s * velocities)
        pixels += (pixels - (camera.cx, camera.cy)) * rng.normal(0, habits.focus_share)
        if (pixels < 10).any() or (pixels > np.subtract(SIZE, 10)).any():
            continue
        pixels += rng.normal(0, noise_px * rng.lognormal(0, 0.2), pixels.shape)
        pixels += rng.normal(0, 2, pixels.shape) * (rng.random((len(pixels), 1)) < habits.misplaced_share)
        views.append(BoardView(str(len(views)), SIZE, flat_mm, pixels))
    return views


def ours(views: list[BoardView], fisheye: bool) -> tuple[list[float], list[float]]:
    found = solve(views, fisheye)
    return [found.intrinsics[name] for name in NAMES], [found.deviations[name] for name in NAMES]


def flat_board(views: list[BoardView], fisheye: bool) -> tuple[list[float], list[float]]:
    boards = [np.pad(view.board_mm, ((0, 0), (0, 1))).astype(np.float32) for view in views]
    found = cv2.calibrateCameraExtended(boards, [view.image_px.astype(np.float32) for view in views], SIZE, None, None)
    return found[1][(0, 1, 0, 1), (0, 1, 2, 2)], found[5].ravel()[:4]


def trial(habits: Habits, n_captures: int, solver=ours, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """For each capture not refused: the errors of fx, fy, cx and cy over the focal length, and in deviations."""
    shares, scores = [], []
    for number in range(n_captures):
        rng = np.random.default_rng([seed, number])
        camera = random_camera(rng, habits.fisheye)
        try:
            values, deviations = solver(capture(camera, habits, rng), habits.fisheye)
        except CalibrationError:
            continue
        errors_px = np.subtract(values, [getattr(camera, name) for name in NAMES])
        shares.append(errors_px / camera.fx)
        scores.append(errors_px / deviations)
    return np.array(shares), np.array(scores)


def main(n_captures: int = 20, seed: int = 0) -> None:
    print("| Capture | Solver | Refused | RMS error of fx | Within 2 deviations | Worst, in deviations |")
    print("|---|---|---|---|---|---|")
    for kind, habits in KINDS.items():
        solvers = {"firstpose": ours} if habits.fisheye else {"firstpose": ours, "OpenCV": flat_board}
        for name, solver in solvers.items():
            shares, scores = trial(habits, n_captures, solver, seed)
            print(
                f"| {kind} | {name} | {n_captures - len(scores)} | {np.sqrt(np.mean(shares[:, 0] ** 2)):.2%} "
                f"| {np.mean(np.abs(scores) < 2):.0%} | {np.abs(scores).max():.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
