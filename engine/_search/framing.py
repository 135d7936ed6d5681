"""A frame as the caller gave it, whole or as a window, and the estimates that its fits become."""

from typing import NamedTuple

import numpy as np

from firstpose._geometry.lens_layout import FY
from firstpose._locating.proposer import EYE_DISTANCE_MM
from firstpose.estimate import Estimate, unchecked_estimate
from firstpose.window import Window

from .fitting import Fit, Scene
from .imaging import Imaging, placement_from_head


class Framing(NamedTuple):
    scene: Scene  # the image that was given
    min_eye_distance_px: float  # in that image
    imaging: Imaging  # of the whole frame
    window: Window | None

    @property
    def is_whole(self) -> bool:
        """Whether the image shows all of the frame, but for what shrinking it by a whole number leaves over."""
        window = self.window
        if window is None:
            return True
        return window.width > 0.95 * window.frame_width and window.height > 0.95 * window.frame_height

    @property
    def farthest_mm(self) -> float:
        """The distance of the smallest face that is looked for."""
        return self.scene.lens[FY] * EYE_DISTANCE_MM / self.min_eye_distance_px


def estimate_of(
    fit: Fit,
    imaging: Imaging,
    placement: tuple[np.ndarray, np.ndarray] | None = None,
    face_id: int | None = None,
    raw: Estimate | None = None,
) -> Estimate:
    """The estimate takes over the rotation and translation of a placement, and makes them read-only."""
    rotation, translation_mm = placement or placement_from_head(fit.head, imaging)
    return unchecked_estimate(
        rotation=rotation,
        translation_mm=translation_mm,
        confidence=fit.verdict.confidence,
        error_mm=fit.verdict.error_mm,
        face_id=face_id,
        raw=raw,
        imaging=imaging,
        sampled=fit.sampled,
    )
