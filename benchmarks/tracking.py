"""The example tracker with and without rescue, and the smoothing filter's jitter and lag on real faces.

python benchmarks/tracking.py
"""

import itertools
import runpy
from pathlib import Path

import cv2
import frames
import numpy as np

from firstpose import Camera, PoseEstimator
from firstpose._geometry.rotations import (
    angle_between_deg,
    rotation_from_angles,
    rotation_from_rvec,
    rvec_from_rotation,
)

FlowTracker = runpy.run_path(str(Path(__file__).parent.parent / "examples/flow_tracker.py"))["FlowTracker"]


def rescue():
    estimator = PoseEstimator(Camera(**frames.KINECT))
    for rescues in (False, True):
        errors_deg, n_rescues = [], 0
        for _, rows in itertools.groupby(frames.biwi_rows("clip"), lambda row: row["sequence"]):
            tracker = FlowTracker(estimator, rescues)
            for row in rows:
                pose, truth = tracker.update(frames.biwi_frame(row)), rotation_from_rvec([row[f"r{a}"] for a in "xyz"])
                errors_deg.append(angle_between_deg(pose.rotation, truth) if pose else np.inf)
                n_rescues += tracker.event == "rescued"
        print(
            f"rescue {rescues}: median {np.median(errors_deg):.1f} degrees, {np.mean(np.less(errors_deg, 10)):.1%} "
            f"within 10, {n_rescues} rescues in {len(errors_deg)} frames"
        )


def smoothing():
    """At 30 frames a second with sensor noise: two still seconds, then the picture turns at 100 degrees a second."""
    camera, rng, rows = Camera(640, 480, 1200, 1200, 319.5, 239.5), np.random.default_rng(0), []
    rolls_deg = np.maximum(np.arange(72) - 59, 0) * 100 / 30
    for image in frames.portraits()[::5]:
        stream, poses = PoseEstimator(camera).stream(), []
        for index, roll_deg in enumerate(rolls_deg):
            affine = cv2.getRotationMatrix2D((camera.cx, camera.cy), -roll_deg, 1)
            turned = cv2.warpAffine(image, affine, frames.SIZE, borderMode=cv2.BORDER_REPLICATE)
            poses.append(
                stream.update((turned + rng.normal(0, 3, (480, 640, 1))).clip(0, 255).astype(np.uint8), index / 30)
            )
        rest = poses[59].rotation
        still = np.degrees(
            [[rvec_from_rotation(p.rotation @ rest.T) for p in (pose.raw, pose)] for pose in poses[20:60]]
        )
        truths = [rotation_from_angles(0, 0, roll_deg) @ rest for roll_deg in rolls_deg[60:]]
        behind_rad = [rvec_from_rotation(t @ pose.rotation.T)[2] for t, pose in zip(truths, poses[60:], strict=True)]
        lags_ms = np.degrees(behind_rad) * 10
        rows.append([*np.sqrt(still.var(0).sum(1)), lags_ms.mean(), lags_ms.max()])
    names = "raw jitter (degrees)", "smoothed jitter (degrees)", "mean lag (ms)", "peak lag (ms)"
    for name, values in zip(names, np.transpose(rows), strict=True):
        print(f"{name}: median {np.median(values):.3f}, worst of {len(values)} faces {values.max():.3f}")


if __name__ == "__main__":
    rescue()
    smoothing()
