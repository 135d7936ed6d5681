"""A frame as the caller gave it, whole or as a window, with what turns its fits into estimates."""

from typing import NamedTuple

import numpy as np

from firstpose._geometry.lens import project
from firstpose._geometry.view import PIVOT, Head
from firstpose.estimate import Estimate, unchecked_estimate
from firstpose.window import Window

from .fitting import Fit, Scene
from .imaging import Imaging, placement_from_head


class Framing(NamedTuple):
    scene: Scene  # the image that was given
    min_eye_distance_px: float  # in that image
    imaging: Imaging  # of the whole frame
    window: Window | None

    def pixel_of(self, head: Head) -> tuple[float, float]:
        """Where the middle of the face appears in the whole frame."""
        return project(self.imaging.lens, tuple(head[PIVOT].tolist()))

    def estimate_of(self, fit: Fit) -> Estimate:
        return self.estimate_at(placement_from_head(fit.head, self.imaging), fit, face_id=None, raw=None)

    def estimate_at(
        self, placement: tuple[np.ndarray, np.ndarray], fit: Fit, face_id: int | None, raw: Estimate | None
    ) -> Estimate:
        """The estimate takes over the placement's rotation and translation, and makes them read-only."""
        rotation, translation_mm = placement
        return unchecked_estimate(
            rotation=rotation,
            translation_mm=translation_mm,
            confidence=fit.verdict.confidence,
            error_mm=fit.verdict.error_mm,
            face_id=face_id,
            raw=raw,
            imaging=self.imaging,
            sampled=fit.sampled,
        )
