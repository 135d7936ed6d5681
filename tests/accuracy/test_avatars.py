"""Accuracy on rendered heads with known poses, so that a clone without the research data notices a loss of it."""

import csv
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from firstpose import Camera, PoseEstimator

FOLDER = Path(__file__).with_name("avatars")
SIDE_PX = 192
FOCAL_PX = 2000  # long, as the renders are orthographic
CENTRE_PX = (SIDE_PX - 1) / 2
MIRROR = np.diag([-1.0, 1, 1])


class Render(NamedTuple):
    image: np.ndarray
    rotation: np.ndarray
    eyes_px: np.ndarray
    px_per_mm: float

    def mirrored(self):
        eyes_px = np.array([SIDE_PX - 1 - self.eyes_px[0], self.eyes_px[1]])
        return Render(self.image[:, ::-1], MIRROR @ self.rotation @ MIRROR, eyes_px, self.px_per_mm)


class Errors(NamedTuple):
    """One for each render; infinite where no face was found."""

    rotation_deg: np.ndarray
    sideways_mm: np.ndarray
    depth_share: np.ndarray
    confidence: np.ndarray  # zero where no face was found


def labelled_images():
    with (FOLDER / "labels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [(row, cv2.imdecode(np.fromfile(FOLDER / row["file"], np.uint8), cv2.IMREAD_GRAYSCALE)) for row in rows]


@pytest.fixture(scope="module")
def renders():
    faces = []
    for row, image in labelled_images():
        if row["kind"] == "face":
            rotation = Rotation.from_rotvec([float(row[name]) for name in ("rx", "ry", "rz")]).as_matrix()
            eyes_px = np.array([float(row["eye_x"]), float(row["eye_y"])])
            faces.append(Render(image, rotation, eyes_px, float(row["px_per_mm"])))
    return faces + [face.mirrored() for face in faces]


@pytest.fixture(scope="module")
def telephoto():
    return PoseEstimator(Camera(SIDE_PX, SIDE_PX, FOCAL_PX, FOCAL_PX, CENTRE_PX, CENTRE_PX))


def errors_on(renders, estimator):
    rows = []
    for render in renders:
        pose = estimator.estimate(render.image)
        if pose is None:
            rows.append((np.inf, np.inf, np.inf, 0))
            continue
        rotation_rad = Rotation.from_matrix(pose.rotation_to_line_of_sight @ render.rotation.T).magnitude()
        sideways_mm = np.linalg.norm(pose.project([0, 0, 0])[0] - render.eyes_px) / render.px_per_mm
        depth_share = abs(pose.translation_mm[2] * render.px_per_mm / FOCAL_PX - 1)
        rows.append((np.degrees(rotation_rad), sideways_mm, depth_share, pose.confidence))
    return Errors(*np.transpose(rows))


def in_dim_light(renders):
    rng = np.random.default_rng(0)
    dimmed = [render.image / 4 + rng.normal(0, 2, render.image.shape) for render in renders]
    return [
        render._replace(image=image.clip(0, 255).astype(np.uint8))
        for render, image in zip(renders, dimmed, strict=True)
    ]


# Each limit is a little worse than what the shipped model gives, which the comments hold.


def test_accuracy_in_plain_light(renders, telephoto):
    errors = errors_on(renders, telephoto)
    assert len(renders) == 84
    assert np.mean(errors.rotation_deg < 10) >= 0.92  # 0.98
    assert np.median(errors.rotation_deg) < 4.0  # 3.3
    assert np.median(errors.sideways_mm) < 1.8  # 1.0
    assert np.median(errors.depth_share) < 0.03  # 0.019
    assert np.sum((errors.rotation_deg > 20) & (errors.confidence > 0.8)) <= 1  # 0


def test_accuracy_in_dim_light(renders, telephoto):
    errors = errors_on(in_dim_light(renders), telephoto)
    assert np.mean(errors.rotation_deg < 10) >= 0.87  # 0.94
    assert np.median(errors.rotation_deg) < 3.9  # 3.0


def test_hands_and_backs_of_heads_get_no_pose(telephoto):
    poses = [telephoto.estimate(image) for row, image in labelled_images() if row["kind"] != "face"]
    assert poses == [None] * 6
