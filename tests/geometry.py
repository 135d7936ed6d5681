"""Cameras of every lens model, and random heads before them."""

import numpy as np
from hypothesis import strategies as st

from firstpose import Camera
from firstpose._geometry.rotations import rotation_from_angles

seeds = st.integers(0, 2**32)
DISTORTION = (-0.3, 0.1, 0.002, -0.001, -0.01, 0.02, 0.01, 0.003, 0.001, 0.002, -0.001, 0.001, 0.02, -0.03)
CAMERAS = [Camera(640, 480, 500, 510, 310, 250, DISTORTION[:count]) for count in (0, 4, 5, 8, 12, 14)]
FISHEYE = Camera(640, 480, 250, 251, 310, 250, (0.02, -0.01, 0.003, 0.001), fisheye=True)


def random_head(rng):
    rotation = rotation_from_angles(*rng.uniform(-1, 1, 3) * (75, 45, 45))
    return np.array([*rotation.T, (*rng.uniform(-60, 60, 2), rng.uniform(450, 900))])
