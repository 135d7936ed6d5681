"""Annotated folders with exactly known labels: the sample's face turned in depth, and a rendered box."""

import cv2
import numpy as np
import pytest
from support import CAMERA, room

from firstpose import Pose, PoseEstimator
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles
from firstpose._geometry.view import PIVOT_MM
from firstpose.calibration import save_camera
from firstpose.media import SAMPLE_PHOTO
from firstpose.training.data.annotations import Annotation, write_annotations
from firstpose.training.data.dataset import Dataset, Face, Mesh
from firstpose.training.data.labels import Label, label_of_head, label_of_pose
from firstpose.training.data.meshes import read_object
from firstpose.training.synthesis.degrading import clutter
from firstpose.training.synthesis.painting import paint_face

LABEL = Label(rotation_from_angles(30, 10, -8), np.array([210.0, 190]), 1.3)
BOX_MM = np.array([[x, y, z] for x in (0, 300) for y in (0, 200) for z in (0, 160)], float)  # its origin is a corner
BOX_SIDES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


def assert_same(label, expected, degrees=1e-4, px=1e-3):
    assert angle_between_deg(label.rotation, expected.rotation) < degrees
    np.testing.assert_allclose(label.eye_px, expected.eye_px, atol=px)
    assert label.px_per_mm == pytest.approx(expected.px_per_mm, rel=px / 100)


def face_folder(path, count, shifted=lambda image: image):
    sample, rng = cv2.imread(str(SAMPLE_PHOTO), cv2.IMREAD_GRAYSCALE)[20:220, 130:320].copy(), np.random.default_rng(0)
    pose = PoseEstimator(fov_deg=10).estimate(sample)
    label, body = label_of_pose(pose, pose.imaging), pose.imaging.body
    face = Face(sample, label.rotation, label.pixels(np.array(PIVOT_MM)), label.px_per_mm)
    data, rows = Dataset([face], [], Mesh(body.mesh_mm, body.triangles)), []
    path.mkdir(exist_ok=True)
    for index in range(count):
        canvas, turn = clutter(rng, (320, 320)).astype(np.float32), rotation_from_angles(*rng.uniform(-25, 25, 2), 0)
        placed = paint_face(
            rng, data, face, canvas, rng.uniform(110, 210, 2), rng.uniform(0.5, 0.8), rng.normal(0, 9), turn
        )
        cv2.imwrite(str(path / f"{index}.png"), shifted(cv2.convertScaleAbs(canvas)))
        rows.append(
            Annotation(f"{index}.png", Label(placed.rotation, placed.pixels(np.zeros((1, 3)))[0], placed.px_per_mm))
        )
    write_annotations(path / "faces.csv", rows)
    return path


def box_pose(rng):
    rotation = rotation_from_angles(*rng.uniform(-1, 1, 3) * (55, 30, 20)) @ np.diag([1, -1, -1])  # its y is up
    return Pose(rotation, rng.uniform((-200, -120, 1100), (200, 120, 1500)) - rotation @ BOX_MM.mean(0))


def box_photo(rng, pose):
    """Drawn by OpenCV alone. No side is symmetric, or like another."""
    image, corners_mm = cv2.resize(clutter(rng, (240, 320)), (640, 480)), BOX_MM @ pose.rotation.T + pose.translation_mm
    pixels = cv2.projectPoints(corners_mm, np.zeros(3), np.zeros(3), CAMERA.matrix, None)[0][:, 0].astype(np.float32)
    for number, side in enumerate(map(list, BOX_SIDES)):
        a, b, c, _ = corners_mm[side]
        if np.cross(b - a, c - a) @ a < 0:
            texture = cv2.resize(
                np.random.default_rng(number).integers(0, 256, (5, 5), np.uint8), (120, 120), interpolation=0
            )
            warp = cv2.getPerspectiveTransform(np.float32([[0, 0], [119, 0], [119, 119], [0, 119]]), pixels[side])
            cv2.warpPerspective(texture, warp, (640, 480), image, borderMode=cv2.BORDER_TRANSPARENT)
    return image


def box_folder(path, count):
    path.mkdir()
    lines = [f"v {x} {y} {z}" for x, y, z in BOX_MM] + [
        "f " + " ".join(f"{i + 1}//1" for i in side) for side in BOX_SIDES
    ]
    (path / "box.obj").write_text("\n".join(lines))
    body, rng, rows = read_object(path / "box.obj"), np.random.default_rng(0), []
    for index in range(count):
        pose = box_pose(rng)
        cv2.imwrite(str(path / f"{index}.png"), box_photo(rng, pose))
        head = np.array([*pose.rotation.T, pose.translation_mm / body.scale + pose.rotation @ body.pivot_mm])
        rows.append(Annotation(f"{index}.png", label_of_head(head, CAMERA.lens(), body)))
    write_annotations(path / "faces.csv", rows)
    save_camera(CAMERA, path / "camera.yaml")
    return path


def empty_frames():
    return [room(), clutter(np.random.default_rng(99), (480, 640))]
