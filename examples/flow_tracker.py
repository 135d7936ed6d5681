"""An optical-flow and solvePnP tracker that firstpose starts, checks and rescues.

python examples/flow_tracker.py VIDEO_OR_WEBCAM_INDEX
"""

import sys

import cv2
import numpy as np

from firstpose import Estimate, Pose, PoseEstimator
from firstpose.frame import grey_of
from firstpose.media.sources import open_source

DRIFT_MM = 3.0  # how far the objective may rise above its value at the last fit


class FlowTracker:
    def __init__(self, estimator: PoseEstimator, rescues: bool = True) -> None:
        self.estimator, self.rescues = estimator, rescues
        self.fit: Estimate | None = None
        self.event = "searching"

    def update(self, frame: np.ndarray) -> Pose | None:
        grey = grey_of(frame)
        if self.fit is None:
            return self._restart(grey, self.estimator.estimate(grey), "started")
        pose = self._follow(grey, self.fit)
        if pose is None or (self.rescues and self.estimator.objective(grey, pose) > self.fit.error_mm + DRIFT_MM):
            return self._restart(grey, self.estimator.refine(grey, self.last) if self.rescues else None, "rescued")
        self.event = "followed"
        return pose

    def _restart(self, grey: np.ndarray, fit: Estimate | None, event: str) -> Pose | None:
        self.fit, self.event = fit, event if fit else "searching"
        if fit:
            # Keep to the side of the face that the camera sees.
            outwards = (fit.mesh_mm - (0, 25, 70)) @ fit.rotation.T
            facing = outwards @ fit.translation_mm / np.linalg.norm(outwards, axis=1) < -0.55 * np.linalg.norm(fit.tvec)
            self.points_mm, self.pixels = fit.mesh_mm[facing][::3], fit.landmarks[facing][::3].astype(np.float32)
            self.previous, self.last = grey, fit
        return fit

    def _follow(self, grey: np.ndarray, fit: Estimate) -> Pose | None:
        if len(self.pixels) < 8:
            return None
        pixels, is_found, _ = cv2.calcOpticalFlowPyrLK(self.previous, grey, self.pixels, None, winSize=(15, 15))
        kept = is_found.ravel() == 1
        self.previous, self.pixels, self.points_mm = grey, pixels[kept], self.points_mm[kept]
        if len(self.pixels) < 8:
            return None
        camera, start = fit.camera, (self.last.rvec.reshape(3, 1), self.last.tvec.reshape(3, 1).copy())
        _, rvec, tvec = cv2.solvePnP(
            self.points_mm, self.pixels, camera.matrix, np.array(camera.distortion), *start, True
        )
        self.last = Pose.from_rvec_tvec(rvec, tvec)
        return self.last


if __name__ == "__main__":
    tracker = FlowTracker(PoseEstimator())
    for number, _, image in open_source(sys.argv[1]).frames:
        pose = tracker.update(image)
        print(number, tracker.event, *(f"{angle:.1f}" for angle in (pose.angles_deg if pose else ())))
