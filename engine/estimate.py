"""A pose that was found in a frame, with its confidence and its pixels."""

from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._cascade.descent import SampledFeatures
from ._cascade.shape import deformed_mesh
from ._geometry.lens import project_points
from ._search.imaging import Imaging, covariance_of
from .camera import Camera
from .pose import Pose

_EYE_CORNERS = np.array([33, 133, 362, 263])  # in MediaPipe's numbering
_EYE_CENTRES_FROM_CORNERS = np.array([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])


@dataclass(frozen=True, eq=False)
class Estimate(Pose):
    """What estimators and streams return: a `Pose`, and what the frame says about it.

    Pixels are those of the frame as it was given. Every array but `rotation` and `translation_mm`, which are
    read-only, is the caller's own copy.

    Attributes
    ----------
    confidence : float
        The probability that the rotation is within 10 degrees.
    error_mm : float
        The expected error of the face's points, which is the objective's value.
    face_id : int or None
        From a stream, a number that stays with the person.
    raw : Estimate or None
        From a stream that smooths, the estimate before smoothing.

    Examples
    --------
    >>> import cv2
    >>> from firstpose import PoseEstimator
    >>> from firstpose.media import SAMPLE_PHOTO
    >>> face = PoseEstimator().estimate(cv2.imread(str(SAMPLE_PHOTO)))
    >>> face.confidence > 0.8, face.landmarks.shape, face.camera.source
    (True, (468, 2), 'assumed')
    """

    confidence: float
    error_mm: float
    face_id: int | None = None
    raw: "Estimate | None" = field(default=None, repr=False)
    _: KW_ONLY
    # These two are the engine's own. The shape is read from the features only when it is asked for.
    imaging: Imaging = field(repr=False)
    sampled: SampledFeatures | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds this face's mesh, and neither its features nor the megabyte of trees that read them."""
        state = {own.name: getattr(self, own.name) for own in fields(self)}
        mesh_mm = self._unscaled_mesh_mm
        return state | {"imaging": self.imaging._replace(shape=None), "sampled": None, "_unscaled_mesh_mm": mesh_mm}

    @property
    def camera(self) -> Camera:
        """The camera that was used, at the frame's size. Its `source` says whether it was only assumed."""
        return self.imaging.camera

    @property
    def covariance(self) -> np.ndarray:
        """6x6, of the translation in mm and then a rotation vector in radians applied on the left, in camera axes.

        It includes the doubt about an assumed camera's focal length, but none about the person's size.
        """
        return covariance_of(self, self.error_mm, self.imaging)

    @property
    def mesh_mm(self) -> np.ndarray:
        """The 468 vertices of this face, with its expression, in the head frame."""
        return self._unscaled_mesh_mm * self.imaging.head_scale

    @property
    def landmarks(self) -> np.ndarray:
        """The pixels of `mesh_mm`, hidden vertices included."""
        return self._landmarks_px.copy()

    @property
    def eyes_px(self) -> np.ndarray:
        """The centres of the mean face's right eye, then its left. An object has none."""
        if not self.imaging.body.is_face:
            return np.empty((0, 2))
        pixels, _ = self._projected_mean_face
        return _EYE_CENTRES_FROM_CORNERS.dot(pixels.take(_EYE_CORNERS, 0))

    @property
    def box_px(self) -> np.ndarray:
        """The left, top, right and bottom of the mean face, so talking leaves it still. It may leave the frame."""
        _, box_px = self._projected_mean_face
        return box_px.copy()

    def project(self, points_mm: ArrayLike) -> np.ndarray:
        """The pixels, as rows, of points in the head frame."""
        points_mm = np.array(points_mm, float, order="C").reshape(-1, 3)
        return self._projected(points_mm, 1.0)[0]

    def _projected(self, points_mm: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        return project_points(self.imaging.lens, self.rotation * scale, self.tvec, points_mm)

    @cached_property
    def _unscaled_mesh_mm(self) -> np.ndarray:
        if self.imaging.shape is None or self.sampled is None:
            return self.imaging.body.mesh_mm
        return deformed_mesh(self.imaging.shape, self.imaging.body.mesh_mm, self.sampled)

    @cached_property
    def _landmarks_px(self) -> np.ndarray:
        return self.project(self.mesh_mm)

    @cached_property
    def _projected_mean_face(self) -> tuple[np.ndarray, np.ndarray]:
        return self._projected(self.imaging.body.mesh_mm, self.imaging.head_scale)


def unchecked_estimate(**values: Any) -> Estimate:
    """An estimate that takes over the arrays that a kernel made. Checking them would cost a tenth of a frame."""
    estimate = object.__new__(Estimate)
    estimate.__setstate__(values)
    return estimate
