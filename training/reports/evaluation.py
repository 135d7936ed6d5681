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
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import Label, label_of_pose

GUESS_DEG, GUESS_MM = 15.0, 15.0  # how far from its label an object's fit starts, at a face's size
_SAME_FACE_MM = 70.0


class Evaluation(NamedTuple):
    """A face that was not found has infinite errors."""

    rows: Sequence[Annotation]
    fits: list[Label | None]
    rotation_deg: np.ndarray
    points_mm: np.ndarray  # the mesh's mean distance from where the label puts it, across the line of sight

    def summary(self) -> dict[str, float]:
        """The medians are of the faces that were found, and the shares of all."""
        found = np.isfinite(self.rotation_deg)
        return {
            "images": len(found),
            "found_pct": 100 * float(found.mean()),
            "within_10_deg_pct": 100 * float(np.mean(self.rotation_deg < 10)),
            "over_20_deg_pct": 100 * float(np.mean(found & (self.rotation_deg > 20))),
            "median_deg": float(np.median(self.rotation_deg[found])) if found.any() else math.nan,
            "median_point_mm": float(np.median(self.points_mm[found])) if found.any() else math.nan,
        }


def evaluate(folder: AnnotatedFolder, rows: Sequence[Annotation]) -> Evaluation:
    body, rng, fits, errors = folder.estimator.loaded_model.body, np.random.default_rng(0), [], []
    for row in track(rows, "Evaluating", transient=True):
        frame, estimator = folder.frame(row)
        assert row.label is not None
        try:
            pose = fitted_pose(estimator, frame, row.label, rng)
        except ValueError as error:
            raise folder.fault(row, error) from error
        fits.append(fit := label_of_pose(pose, estimator.imaging_for(*frame.shape[1::-1])) if pose else None)
        errors.append(
            (angle_between_deg(fit.rotation, row.label.rotation), gap_mm(fit, row.label, body))
            if fit
            else (np.inf,) * 2
        )
    return Evaluation(rows, fits, *np.transpose(errors))


def fitted_pose(estimator: PoseEstimator, frame: np.ndarray, label: Label, rng: np.random.Generator) -> Pose | None:
    """What a search finds on the labelled face; for an object, what a guess near the label is refined to."""
    imaging = estimator.imaging_for(*frame.shape[1::-1])
    if imaging.body.is_face:
        gaps = [
            (gap_mm(label_of_pose(pose, imaging), label, imaging.body), pose) for pose in estimator.estimate_all(frame)
        ]
        gap, pose = min(gaps, key=lambda pair: pair[0], default=(np.inf, None))
        return pose if gap < _SAME_FACE_MM else None
    head, (turn, shift) = label.head(imaging.lens, imaging.body), rng.normal(size=(2, 3))
    step = (
        turn * math.radians(GUESS_DEG) * LEVER_MM / math.hypot(*turn),
        shift * (1, 1, 0.3) * GUESS_MM / math.hypot(*shift),
    )
    take_step(head, view_of(head), np.concatenate(step))
    return estimator.refine(frame, pose_from_head(head, imaging))


def gap_mm(fit: Label, label: Label, body: Body) -> float:
    mesh_mm = body.mesh_mm * body.scale
    return float(np.linalg.norm(fit.pixels(mesh_mm) - label.pixels(mesh_mm), axis=1).mean() / label.px_per_mm)
