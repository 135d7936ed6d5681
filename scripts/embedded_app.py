"""Stands for a user's program in scripts/embedding: it has its own cv2, and uses the library alone.

python embedded_app.py PHOTO
"""

import sys

import cv2

from firstpose import PoseEstimator

frame = cv2.imread(sys.argv[1])
estimator = PoseEstimator()
stream = estimator.stream()
poses = [estimator.estimate(frame), *(stream.update(frame, index / 30) for index in range(3))]
for pose in poses:
    assert pose.confidence > 0.5
    assert pose.landmarks.shape == (468, 2)
    assert pose.covariance.shape == (6, 6)
assert estimator.refine(frame, poses[0]) is not None
