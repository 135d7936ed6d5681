"""A copy of the training folder whose photos hold no pose that opentrack's network made.

PYTHON_WITH_MEDIAPIPE benchmarks/relabel.py frontal FOLDER  # near-frontal faces, from MediaPipe's landmarks
python benchmarks/relabel.py turned FOLDER                  # the others, from the shipped model
firstpose rebuild-model FOLDER -o other.npz
"""

import argparse
import csv
from pathlib import Path
from zipfile import ZipFile

import cv2
import frames
import numpy as np

SOURCE = frames.data_folder() / "train"
POSE_COLUMNS = ("rx", "ry", "rz", "eye_x", "eye_y", "px_per_mm")
MOST_FRONTAL_DEG = 30  # beyond this, MediaPipe's depths flatten
BORDER_PX = 40  # neither finds a face that fills its picture as surely
LEAST_CONFIDENCE = 0.75
FOCAL_PX = 30_000  # so long that it is orthographic, as the labels are


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def bordered_images(rows):
    archives = {name: ZipFile(SOURCE / name) for name in {row["archive"] for row in rows}}
    for row in rows:
        image = cv2.imdecode(np.frombuffer(archives[row["archive"]].read(row["file"]), np.uint8), cv2.IMREAD_COLOR)
        yield cv2.copyMakeBorder(image, *[BORDER_PX] * 4, cv2.BORDER_REPLICATE)


def label_of(rotation, eyes_px, px_per_mm):
    values = (*cv2.Rodrigues(rotation)[0].ravel(), *(eyes_px - BORDER_PX), px_per_mm)
    return dict(zip(POSE_COLUMNS, map(float, values), strict=True))


def similarity(points_mm, landmarks_px):
    """The rotation, the origin's pixel and the scale that best take a shape to its landmarks."""
    source, target = points_mm - points_mm.mean(0), landmarks_px - landmarks_px.mean(0)
    left, _, right = np.linalg.svd(target.T @ source)
    rotation = left @ right
    turned = (source @ rotation.T)[:, :2]
    px_per_mm = (turned * target[:, :2]).sum() / (turned**2).sum()
    return rotation, (landmarks_px.mean(0) - px_per_mm * rotation @ points_mm.mean(0))[:2], px_per_mm


def label_frontal(folder):
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=True)
    rows, shapes = read_rows(SOURCE / "faces.csv"), dict(np.load(SOURCE / "shapes.npz"))
    for row, image, coefficients in zip(rows, bordered_images(rows), shapes["coefficients"], strict=True):
        row.update(dict.fromkeys(POSE_COLUMNS, ""))
        found = row["has_shape"] == "1" and mesh.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).multi_face_landmarks
        if found:
            height, width, _ = image.shape
            landmarks_px = np.array([(p.x * width - 0.5, p.y * height - 0.5, p.z * width) for p in found[0].landmark])
            placement = similarity(shapes["mean"] + np.tensordot(coefficients, shapes["modes"], 1), landmarks_px)
            if placement[0][2, 2] > np.cos(np.radians(MOST_FRONTAL_DEG)):
                row.update(label_of(*placement))
    folder.mkdir(parents=True)
    write_rows(folder / "frontal.csv", rows)
    print(f"MediaPipe labelled {sum(row['rx'] != '' for row in rows)} of {len(rows)} faces")


def label_turned(folder):
    """A face that the model does not find, or doubts, is dropped."""
    from firstpose import Camera, PoseEstimator

    rows, shapes = read_rows(folder / "frontal.csv"), dict(np.load(SOURCE / "shapes.npz"))
    turned = [row for row in rows if not row["rx"]]
    for row, image in zip(turned, bordered_images(turned), strict=True):
        height, width, _ = image.shape
        face = PoseEstimator(Camera(width, height, FOCAL_PX, FOCAL_PX, width / 2, height / 2)).estimate(image)
        if face is not None and face.confidence >= LEAST_CONFIDENCE:
            row.update(label_of(face.rotation, face.project([0, 0, 0])[0], FOCAL_PX / face.translation_mm[2]))
    is_kept = np.array([row["rx"] != "" for row in rows])
    write_rows(folder / "faces.csv", [row for row in rows if row["rx"] != ""])
    np.savez(folder / "shapes.npz", **shapes | {"coefficients": shapes["coefficients"][is_kept]})
    for archive in SOURCE.glob("*.zip"):
        (folder / archive.name).symlink_to(archive.resolve())
    print(f"The model labelled {len(turned) - (~is_kept).sum()} more, and {(~is_kept).sum()} were dropped")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("faces", choices=["frontal", "turned"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    (label_frontal if arguments.faces == "frontal" else label_turned)(arguments.folder)
