"""Record the poses of the tests' avatars and of a short stream, or compare two platforms' records.

python poses.py record FILE
python poses.py compare FILE FILE
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np

from firstpose import PoseEstimator

AVATARS = Path(__file__).resolve().parent.parent / "tests/accuracy/avatars"
# Processors round differently, and a tree may then take another branch. That moves a pose by a part of its own error.
MOST_MEDIAN_DEG = 0.3
MOST_DEG = 3.0
MOST_MM = 15.0
MOST_FOUND_BY_ONE = 1  # a face at the threshold may fall on either side


def record(file: str) -> None:
    estimator = PoseEstimator(fov_deg=30)
    frames = [cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR) for path in sorted(AVATARS.glob("*.webp"))]
    poses = [estimator.estimate(frame) for frame in frames]
    stream = estimator.stream()
    poses += [stream.update(np.roll(frames[0], index, axis=1), index / 30) for index in range(12)]
    matrices = [None if pose is None else pose.matrix.tolist() for pose in poses]
    Path(file).write_text(json.dumps(matrices), encoding="utf-8")


def compare(*files: str) -> None:
    records = [json.loads(Path(file).read_text(encoding="utf-8")) for file in files]
    pairs = list(zip(*records, strict=True))
    n_found_by_one = sum(pair.count(None) == 1 for pair in pairs)
    both = np.array([pair for pair in pairs if None not in pair])
    if len(both) < len(pairs) / 2:
        sys.exit(f"only {len(both)} of {len(pairs)} frames have a pose on both")
    angles_deg = [np.degrees(np.linalg.norm(cv2.Rodrigues(a[:3, :3].T @ b[:3, :3])[0])) for a, b in both]
    most_mm = np.linalg.norm(both[:, 0, :3, 3] - both[:, 1, :3, 3], axis=1).max()
    print(
        f"{len(both)} poses differ by a median of {np.median(angles_deg):.2f} degrees, and at most by "
        f"{max(angles_deg):.2f} degrees and {most_mm:.1f} mm; {n_found_by_one} were found by only one"
    )
    are_angles_near = np.median(angles_deg) <= MOST_MEDIAN_DEG and max(angles_deg) <= MOST_DEG
    if not are_angles_near or most_mm > MOST_MM or n_found_by_one > MOST_FOUND_BY_ONE:
        sys.exit("the platforms disagree")


if __name__ == "__main__":
    {"record": record, "compare": compare}[sys.argv[1]](*sys.argv[2:])
