"""Accuracy on fresh frames of the tuning set's people, and the plots in docs/. Needs scipy and matplotlib.

python benchmarks/tuning_set.py [slices] [overall] [shapes] [basin] [by_group]
"""

import sys
from pathlib import Path

import cv2
import frames
import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import chi2

from firstpose import Pose, PoseEstimator
from firstpose._geometry.rotations import angle_between_deg, rotation_from_rvec, rvec_from_rotation
from firstpose.training.data.public_sets import load_datasets
from firstpose.training.synthesis.lighting import painted
from firstpose.training.synthesis.tuning import CAMERA, CONDITIONS, empty_frame, face_frame
from firstpose.training.workers import collect

IMAGES = Path(__file__).parent.parent / "docs/images"
SEED = 77  # not the seed of the frames that the judge was fitted on
EYE_CORNERS = [[33, 133], [362, 263]]
EYES_NOSE_MOUTH = [33, 133, 362, 263, 159, 145, 386, 374, 168, 1, 2, 98, 327, 61, 291, 0, 13, 14, 17]
estimator = PoseEstimator(CAMERA)


def displaced(rng, pose, degrees, mm):
    axis, direction = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    return Pose(rotation_from_rvec(axis * np.radians(degrees)) @ pose.rotation, pose.translation_mm + direction * mm)


def error_deg(pose, truth):
    return angle_between_deg(pose.rotation, truth.rotation) if pose else np.inf


def refines(rng, image, pose, degrees, mm):
    return error_deg(estimator.refine(image, displaced(rng, pose, degrees, mm)), pose) < 3


def slices(tuning, n_frames=600):
    """A table of each condition, of the avatars with their exact poses, and of frames without a face."""
    avatars = [face for face in tuning.faces if face.is_rendered]
    drawn = {name: (None, name) for name in CONDITIONS}
    for low, high in (0, 45), (45, 75), (75, 120):
        faces = [face for face in avatars if low <= abs(face.yaw_deg) < high]
        drawn[f"avatars, yaw {low} to {high}"] = faces, "plain"
    print("| Slice | Found | Within 10 degrees | Over 20 degrees off | Median degrees | Within 10, of the confident |")
    for number, (name, (faces, condition)) in enumerate(drawn.items()):

        def measure(rng, index, faces=faces, condition=condition):
            image, truth, *_ = face_frame(rng, tuning, faces[index % len(faces)] if faces else None, condition)
            pose = estimator.estimate(image)
            return [(error_deg(pose, truth), pose.confidence if pose else 0.0)]

        errors, confidences = collect(name, (SEED, 4, number), n_frames, measure)
        found = np.isfinite(errors)
        shares = " | ".join(f"{np.mean(part):.1%}" for part in (found, errors < 10, found & (errors > 20)))
        print(f"| {name} | {shares} | {np.median(errors[found]):.1f} | {np.mean(errors[confidences > 0.9] < 10):.1%} |")

    def is_posed(rng, _):
        return [(estimator.estimate(empty_frame(rng, tuning)) is not None,)]

    [are_posed] = collect("Empty frames", (SEED, 5), 5 * n_frames, is_posed)
    print(f"frames without an upright face that get a pose: {are_posed.mean():.2%}")


def overall(tuning):
    def measure(rng, _):
        image, truth, placed, face = face_frame(rng, tuning)
        view_deg = (
            abs(np.degrees(np.arctan2(-placed.rotation[2, 0], placed.rotation[2, 2]))),
            -np.degrees(np.arcsin(placed.rotation[2, 1])),
        )
        if not (pose := estimator.estimate(image)):
            return [(view_deg, np.inf, np.nan, False, [False] * 3, False, np.nan)]
        gap = np.append(
            truth.translation_mm - pose.translation_mm, rvec_from_rotation(truth.rotation @ pose.rotation.T)
        )
        is_covered = gap @ np.linalg.solve(pose.covariance, gap) < chi2.ppf(0.95, 6)
        at_fit = estimator.objective(image, pose)
        rises = [estimator.objective(image, displaced(rng, pose, *by)) > at_fit for by in ((5, 0), (15, 0), (0, 10))]
        eyes_px = placed.pixels(tuning.mesh.points_mm(face.shape)[EYE_CORNERS].mean(1))
        eye_error = np.linalg.norm(pose.eyes_px - eyes_px, axis=1).mean() / (63 * placed.px_per_mm)
        return [
            (
                view_deg,
                error_deg(pose, truth),
                pose.confidence,
                is_covered,
                rises,
                refines(rng, image, pose, 25, 30),
                eye_error,
            )
        ]

    views, errors, confidences, covered, rises, refined, eye_errors = collect("Frames", (SEED, 0), 6000, measure)
    found = np.isfinite(errors)
    print(f"found {found.mean():.1%}, within 10 {np.mean(errors < 10):.1%}, median {np.median(errors):.2f} degrees")
    print(f"over 20 degrees off {np.mean(errors[found] > 20):.2%}, in the 95% region {covered[found].mean():.1%}")
    print("objective higher at 5 degrees, 15 degrees, 10 mm:", *(f"{share:.1%}" for share in rises[found].mean(0)))
    print(f"refine from 25 degrees and 30 mm: {refined[found].mean():.1%}; eyes {np.median(eye_errors[found]):.1%}")

    figure, plots = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
    for plot, name, values, edges in zip(
        plots, ("yaw", "pitch"), views.T, (np.r_[:91:15], np.r_[-45:61:15]), strict=False
    ):
        bins = [errors[(low <= values) & (values < low + 15)] for low in edges[:-1]]
        plot.plot(edges[:-1] + 7.5, [100 * np.isfinite(part).mean() for part in bins], "o-", label="found")
        plot.plot(edges[:-1] + 7.5, [100 * np.mean(part < 10) for part in bins], "o-", label="within 10°")
        for low, part in zip(edges, bins, strict=False):
            plot.annotate(f"{np.median(part):.1f}°", (low + 7.5, 52), ha="center")
        plot.set(xlabel=f"{name} to the line of sight (°); figures: median error", ylabel="% of faces", ylim=(50, 101))
    plots[0].legend(loc="center left")
    groups = np.digitize(confidences[found], (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99))
    means = [
        (confidences[found][groups == g].mean(), np.mean(errors[found][groups == g] < 10)) for g in np.unique(groups)
    ]
    plots[2].plot((0, 1), (0, 1), ":", *np.transpose(means), "o-")
    plots[2].set(xlabel="confidence", ylabel="share within 10°")
    figure.savefig(IMAGES / "accuracy.png", dpi=90)


def shapes(tuning):
    """The landmarks' error, and how far the pose moves when a mouth is warped 10 mm more open, or 10 mm wider."""
    faces, mesh = [face for face in tuning.faces if face.groups and face.shape is not None], tuning.mesh
    amounts, modes = np.array([face.shape for face in faces]), mesh.modes.astype(float)
    gaps = [
        amounts @ (modes[:, a, axis] - modes[:, b, axis]) for a, b, axis in ((14, 13, 1), (291, 61, 0), (263, 33, 0))
    ]
    expressions = 10 * np.linalg.lstsq(np.column_stack([*gaps, np.ones(len(faces))]), amounts)[0][:2]

    def measure(rng, index):
        image, _, placed, face = face_frame(rng, tuning, faces[index], condition="plain")
        if not (pose := estimator.estimate(image)):
            return []
        true = placed.pixels_and_depths(mesh.points_mm(face.shape))
        misses = [np.linalg.norm(px - true[:, :2], axis=1) for px in (pose.landmarks, pose.project(mesh.mean_mm))]
        moves = []
        for expression in expressions:
            moved = placed.pixels_and_depths(mesh.points_mm(face.shape + expression))
            shifts = painted(image.shape, mesh, moved, (true - moved)[:, :2])
            other = estimator.estimate(cv2.remap(image, shifts, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP))
            moves.append(error_deg(other, pose))
        return [(np.array(misses) / (63 * placed.px_per_mm), moves)]

    misses, moves = collect("Shapes", (SEED, 3), len(faces), measure)
    for name, part in ("eyes, nose and mouth", misses[..., EYES_NOSE_MOUTH]), ("every vertex", misses):
        print("{}: landmarks {:.1%}, the rigid mean {:.1%}".format(name, *np.median(part.mean(2), 0)))
    print(
        "an opened mouth and a smile turn the pose by", np.median(moves, 0).round(2), f"degrees, on {len(moves)} faces"
    )


def basin(tuning):
    degrees, millimetres = (0, 15, 25, 40, 60), (0, 15, 30, 45, 60, 80)

    def measure(rng, _):
        image = face_frame(rng, tuning).image
        pose = estimator.estimate(image)
        return [([[refines(rng, image, pose, d, mm) for mm in millimetres] for d in degrees],)] if pose else []

    shares = 100 * collect("Basin", (SEED, 1), 750, measure)[0].mean(0)
    figure, plot = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
    plot.imshow(shares, cmap="Blues", vmin=30, vmax=130, origin="lower")
    for (row, column), share in np.ndenumerate(shares):
        plot.text(column, row, f"{share:.0f}", ha="center", va="center")
    plot.set_xticks(range(len(millimetres)), millimetres)
    plot.set_yticks(range(len(degrees)), degrees)
    plot.set(xlabel="guess is off by (mm)", ylabel="and by (°)", title="% of refine() within 3° of estimate()")
    figure.savefig(IMAGES / "basin.png", dpi=90)


def by_group(tuning):
    faces = [face for face in tuning.faces if face.groups]

    def measure(rng, index):
        image, truth = face_frame(rng, tuning, faces[index], condition="plain")[:2]
        return [(error_deg(estimator.estimate(image), truth),)]

    [errors] = collect("Groups", (SEED, 2), len(faces), measure)
    for kind in ("age", "gender", "race"):
        labels = np.array([face.groups[kind] for face in faces])
        for label in np.unique(labels):
            part = errors[labels == label]
            shares = f"{np.isfinite(part).mean():.1%} | {np.mean(part < 10):.1%}"
            print(f"| {label} | {len(part)} | {shares} | {np.median(part):.1f} |")


if __name__ == "__main__":
    _, tuning_set = load_datasets(frames.data_folder() / "train")
    cv2.setNumThreads(1)
    parts = {part.__name__: part for part in (slices, overall, shapes, basin, by_group)}
    for name in sys.argv[1:] or parts:
        parts[name](tuning_set)
