"""A model's error on annotated images."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.progress import track

from firstpose import Pose, PoseEstimator
from firstpose._geometry.body import Body
from firstpose._geometry.rotations import angle_between_deg
from firstpose._geometry.view import LEVER_MM, take_step, view_of
from firstpose._search.imaging import pose_from_head
from firstpose.training.data.annotations import Annotation
from firstpose.training.data.folders import AnnotatedFolder, Shot
from firstpose.training.data.labels import SAME_FACE_MM, Label, check_label, label_of_pose

GUESS_DEG, GUESS_MM = 15.0, 15.0  # how far from its label an object's fit starts, at a face's size
_GUESS_SIZE_SHARE = 0.3  # so that a guess is at most 9% too large or too small


class Evaluation(NamedTuple):
    """A face that was not found has infinite errors."""

    rows: Sequence[Annotation]
    fits: list[Label | None]
    rotation_deg: np.ndarray
    points_mm: np.ndarray  # the mesh's mean distance from where the label puts it, across the line of sight

    @property
    def is_found(self) -> np.ndarray:
        return np.isfinite(self.rotation_deg)

    def summary(self) -> dict[str, float]:
        """The medians are of the faces that were found, and the shares of all."""
        found = self.is_found
        return {
            "images": len(found),
            "found_pct": 100 * float(found.mean()),
            "within_10_deg_pct": 100 * float(np.mean(self.rotation_deg < 10)),
            "over_20_deg_pct": 100 * float(np.mean(found & (self.rotation_deg > 20))),
            "median_deg": float(np.median(self.rotation_deg[found])) if found.any() else math.nan,
            "median_point_mm": float(np.median(self.points_mm[found])) if found.any() else math.nan,
        }


def evaluate(folder: AnnotatedFolder, rows: Sequence[Annotation], estimator: PoseEstimator) -> Evaluation:
    """The rows must be labelled."""
    estimator = folder.with_camera(estimator)
    body = estimator.loaded_model.body
    rng = np.random.default_rng(0)
    fits, rotation_deg, points_mm = [], [], []
    for row in track(rows, "Evaluating", transient=True):
        assert row.label is not None
        with folder.naming(row):
            shot = folder.shot(row, estimator)
            check_label(row.label, body, shot.size_px)
            pose = fitted_pose(shot, row.label, rng)
        fit = label_of_pose(pose, shot.imaging) if pose else None
        fits.append(fit)
        rotation_deg.append(angle_between_deg(fit.rotation, row.label.rotation) if fit else math.inf)
        points_mm.append(gap_mm(fit, row.label, body) if fit else math.inf)
    return Evaluation(rows, fits, np.array(rotation_deg), np.array(points_mm))


def fitted_pose(shot: Shot, label: Label, rng: np.random.Generator) -> Pose | None:
    """What a search finds on the labelled face; for an object, what a guess near the label is refined to."""
    imaging = shot.imaging
    if not imaging.body.is_face:
        head = label.head(imaging.lens, imaging.body)
        take_step(head, view_of(head), _random_step(rng))
        return shot.estimator.refine(shot.frame, pose_from_head(head, imaging))

    def gap_to_label_mm(pose: Pose) -> float:
        return gap_mm(label_of_pose(pose, imaging), label, imaging.body)

    nearest = min(shot.estimator.estimate_all(shot.frame), key=gap_to_label_mm, default=None)
    return nearest if nearest and gap_to_label_mm(nearest) < SAME_FACE_MM else None


def gap_mm(fit: Label, label: Label, body: Body) -> float:
    mesh_mm = body.true_mesh_mm
    return float(np.linalg.norm(fit.pixels(mesh_mm) - label.pixels(mesh_mm), axis=1).mean() / label.px_per_mm)


def _random_step(rng: np.random.Generator) -> np.ndarray:
    turn, shift = rng.normal(size=(2, 3))
    turn *= math.radians(GUESS_DEG) * LEVER_MM / math.hypot(*turn)
    shift *= np.array([1, 1, _GUESS_SIZE_SHARE]) * GUESS_MM / math.hypot(*shift)
    return np.concatenate([turn, shift])
