"""Model files of earlier releases give what those releases gave, on the sample photo.

The files in saved_models/ are the released models thinned to two points and sixteen channels, so that they are small.
Each release opened its own, and printed the values here. The whole files come from the repository's history.
"""

import io
import subprocess
from pathlib import Path

import pytest

from firstpose import Pose, PoseEstimator
from firstpose._model.file import load_model, model_bytes

HERE = Path(__file__).parent


@pytest.mark.parametrize(("version", "objectives_mm"), [(1, [1.011, 0.973, 0.999]), (2, [1.044, 0.983, 1.022])])
def test_a_thinned_file_gives_its_objective_and_survives_saving(sample, version, objectives_mm):
    model = load_model(HERE / f"saved_models/format-{version}.npz")
    for own in model, load_model(io.BytesIO(model_bytes(model))):
        estimator = PoseEstimator(fov_deg=40, model=own)
        poses = [Pose.from_angles(yaw_deg, -20, 0, (-45, -230, 1400)) for yaw_deg in (-40, 3, 25)]
        assert [estimator.objective(sample, pose) for pose in poses] == pytest.approx(objectives_mm, abs=0.003)


@pytest.mark.parametrize(
    ("commit", "angles_deg", "translation_mm", "confidence", "chin_mm"),
    [
        ("ad4f456", [-1.17, -14.283, 3.286], [-45.83, -230.97, 1505.91], 0.9999, [0.0, 110.58, -8.4]),
        ("d025543", [-1.377, -14.606, 2.534], [-45.77, -229.7, 1501.34], 0.9998, [-0.03, 113.88, -1.94]),
        ("380b242", [-1.536, -13.957, 2.928], [-45.81, -229.33, 1498.71], 0.9992, [0.5, 113.01, -3.43]),
    ],
)
def test_a_released_model_gives_its_pose(sample, commit, angles_deg, translation_mm, confidence, chin_mm):
    try:
        shown = subprocess.run(["git", "show", f"{commit}:models/face.npz"], cwd=HERE, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs git, and a clone with its history")
    pose = PoseEstimator(fov_deg=40, model=load_model(io.BytesIO(shown.stdout))).estimate(sample)
    assert pose.angles_deg == pytest.approx(angles_deg, abs=0.1)
    assert pose.translation_mm == pytest.approx(translation_mm, abs=1)
    assert pose.confidence == pytest.approx(confidence, abs=0.0002)
    assert pose.mesh_mm[152] == pytest.approx(chin_mm, abs=0.2)
