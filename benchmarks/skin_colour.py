"""Whether an adaptive skin-colour model (the thesis's section 2.3.2) would improve a fit, by skin tone.

python benchmarks/skin_colour.py

The colour of this face's own cheeks classifies the pixels round it. A ridge regression from that map, pooled in the
fit's view, then corrects the rotation, and another flags the fits that are over 10 degrees off. Both are
cross-validated, on FairFace's `val` faces pasted in colour into the tuning set's rooms.
"""

from zipfile import ZipFile

import cv2
import frames
import numpy as np
from scipy.stats import rankdata

from firstpose import PoseEstimator
from firstpose._cascade.descent import region_for
from firstpose._cascade.features import PATCH_MM
from firstpose._geometry.view import LEVER_MM, MIRROR_SIGNS, PIVOT_MM, mirrored_view, view_of
from firstpose._sampling.patch import sample_patch
from firstpose._search.imaging import head_from_pose
from firstpose.media import Photo
from firstpose.training.cascade.samples import step_between
from firstpose.training.data.dataset import Dataset, Face, load_datasets
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.synthesis.tuning import CAMERA, face_frame
from firstpose.training.workers import collect

CHEEKS = [50, 101, 118, 205, 36, 280, 330, 347, 425, 266, 5, 195, 197, 151, 9]
TONES = {"light (over 41)": 41, "medium (10 to 41)": 10, "brown (-30 to 10)": -30, "dark (under -30)": -np.inf}
estimator = PoseEstimator(CAMERA)


def skin_map(image, pose):
    """Pixels within 2.5 deviations of the cheeks' red and green shares, and not much darker."""
    bgr = image.astype(np.float32) + 1
    colours = np.dstack([bgr[..., 1:] / bgr.sum(2, keepdims=True), np.log(bgr.sum(2))])
    xs, ys = np.rint(pose.landmarks[CHEEKS]).astype(int).clip(0, (639, 479)).T
    middle = np.median(colours[ys, xs], 0)
    spread = 1.48 * np.median(np.abs(colours[ys, xs] - middle), 0) + (0.006, 0.008, 0.15)
    return 255 * (np.abs(colours - middle) < 2.5 * spread).all(2, keepdims=True).astype(np.uint8)


def typology_angle_deg(photo, label, mesh):
    """The usual measure of skin tone, though here it depends on the light too."""
    xs, ys = np.rint(label.pixels(mesh.mean_mm[CHEEKS])).astype(int).clip(0, 143).T
    lightness, _, yellowness = np.median(cv2.cvtColor(photo.astype(np.float32) / 255, cv2.COLOR_BGR2Lab)[ys, xs], 0)
    return np.degrees(np.arctan2(lightness - 50, max(yellowness, 1)))


def cross_validated(inputs, targets):
    inputs, folds = np.column_stack([inputs - inputs.mean(0), np.ones(len(inputs))]), np.arange(len(inputs)) % 5
    predicted = np.zeros_like(targets)
    for fold in range(5):
        known = inputs[folds != fold]
        weights = np.linalg.solve(known.T @ known + 30 * np.eye(known.shape[1]), known.T @ targets[folds != fold])
        predicted[folds == fold] = inputs[folds == fold] @ weights
    return predicted


def area_under_curve(scores, is_bad):
    return (rankdata(scores)[is_bad].mean() - (is_bad.sum() + 1) / 2) / (~is_bad).sum()


def main():
    path = frames.data_folder() / "train"
    mesh = load_datasets(path)[1].mesh
    with AnnotatedFolder(path) as folder, ZipFile(path / "rooms.zip") as archive:
        rows = [row for row in folder.annotations() if row.split == "val"]
        photos = [folder.photo(row).decode(colour=True) for row in rows]
        rooms = [
            Photo(archive.read(n)).decode(colour=True) for n in archive.namelist() if int(n.split("_")[0]) % 8 == 0
        ]
    by_channel = [Dataset([], [room[..., channel].copy() for room in rooms], mesh) for channel in range(3)]

    def measure(_, index):
        label, painted = rows[index].label, []
        for channel, data in enumerate(by_channel):
            face = Face(
                photos[index][..., channel].copy(), label.rotation, label.pixels(np.array(PIVOT_MM)), label.px_per_mm
            )
            painted.append(face_frame(np.random.default_rng(index), data, face, hard=False))
        image = np.dstack([frame.image for frame in painted])
        if not (pose := estimator.estimate(image)):
            return []
        head = head_from_pose(pose, pose.imaging)
        side = 1.0 if view_of(head).yaw_rad >= 0 else -1.0
        patch = sample_patch(
            region_for(skin_map(image, pose), CAMERA.lens(), head),
            view_of(head) if side > 0 else mirrored_view(view_of(head)),
            64,
            PATCH_MM,
        )
        pooled, view = (
            patch.reshape(8, 8, 8, 8).mean((1, 3)).ravel() / 255,
            view_of(head) if side > 0 else mirrored_view(view_of(head)),
        )
        missed_deg = np.degrees(
            (step_between(head, painted[0].head) * (MIRROR_SIGNS if side < 0 else 1))[:3] / LEVER_MM
        )
        known = view.yaw_rad, view.pitch_rad, 10 * pose.confidence
        return [
            (
                known,
                np.append(pooled, pooled * view.yaw_rad),
                missed_deg,
                typology_angle_deg(photos[index], label, mesh),
            )
        ]

    known, skin, missed_deg, tones_deg = collect("Faces", (0,), len(rows), measure)
    is_bad, inputs = np.linalg.norm(missed_deg, axis=1) > 10, (known, np.hstack([known, skin]))
    errors = [np.linalg.norm(missed_deg - cross_validated(x, missed_deg.clip(-10, 10)), axis=1) for x in inputs]
    doubts = [cross_validated(x, is_bad.astype(float)) for x in inputs]
    print("| Tone | Faces | Mean degrees, without; with | Flagging bad fits (AUC), without; with |")
    groups = np.argmax(tones_deg[:, None] > list(TONES.values()), 1)
    for name, chosen in [*((name, groups == group) for group, name in enumerate(TONES)), ("all", groups >= 0)]:
        means = "; ".join(f"{np.minimum(error[chosen], 20).mean():.2f}" for error in errors)
        areas = "; ".join(f"{area_under_curve(doubt[chosen], is_bad[chosen]):.2f}" for doubt in doubts)
        print(f"| {name} | {chosen.sum()} | {means} | {areas} |")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    main()
