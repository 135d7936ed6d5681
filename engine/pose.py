"""A rigid transform from a head to a camera, in all its forms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._geometry import rotations
from .errors import InputError
from .options import checked_numbers

_FLIP_YZ = np.diag([1.0, -1, -1, 1])
_PRINTED_ROUNDING = 0.02  # how far from orthonormal a matrix with two decimals can be


@dataclass(frozen=True, eq=False)
class Pose:
    """The transform `X_camera = rotation @ X_head + translation_mm`. It is always valid, and cannot be changed.

    Parameters
    ----------
    rotation : (3, 3) array_like
        A rotation matrix. The rounding of a printed one is removed.
    translation_mm : (3,) array_like
        The point between the eyes, in the camera's frame: x right, y down and z forward.

    Raises
    ------
    InputError
        If the matrix is no rotation, or a number is not finite.

    Examples
    --------
    >>> from dataclasses import replace
    >>> pose = Pose.from_angles(20, 0, 0, (0, 0, 600))
    >>> nearer = replace(pose, translation_mm=(0, 0, 400))
    >>> round(nearer.yaw_deg), nearer.translation_mm.tolist()
    (20, [0.0, 0.0, 400.0])
    """

    rotation: np.ndarray
    translation_mm: np.ndarray

    def __post_init__(self) -> None:
        translation_mm = checked_numbers("translation_mm", self.translation_mm, 3, "three finite numbers")
        object.__setattr__(self, "rotation", _checked_rotation(self.rotation))
        object.__setattr__(self, "translation_mm", np.array(translation_mm))
        self._lock_arrays()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock_arrays()  # copies and pickles of arrays are writable

    def _lock_arrays(self) -> None:
        self.rotation.setflags(write=False)
        self.translation_mm.setflags(write=False)

    @staticmethod
    def from_rvec_tvec(rvec: ArrayLike, tvec: ArrayLike) -> "Pose":
        """From OpenCV's vectors, as `solvePnP` gives them for points in the head frame in mm.

        Examples
        --------
        >>> round(Pose.from_rvec_tvec((0, 0.5, 0), (0, 0, 600)).yaw_deg, 1)
        28.6
        """
        rotation = rotations.rotation_from_rvec(checked_numbers("rvec", rvec, 3, "three finite numbers"))
        return Pose(rotation, np.asarray(tvec))

    @staticmethod
    def from_angles(yaw_deg: float, pitch_deg: float, roll_deg: float, translation_mm: ArrayLike) -> "Pose":
        """The pose whose rotation is Ry(yaw) Rx(-pitch) Rz(roll).

        Examples
        --------
        >>> round(Pose.from_angles(0, 15, 0, (0, 0, 600)).pitch_deg)
        15
        """
        angles_deg = checked_numbers("yaw, pitch and roll", (yaw_deg, pitch_deg, roll_deg), 3, "finite numbers")
        return Pose(rotations.rotation_from_angles(*angles_deg), np.asarray(translation_mm))

    @property
    def angles_deg(self) -> tuple[float, float, float]:
        """Yaw, pitch and roll, to the camera's axes."""
        return rotations.angles_from_rotation(self.rotation)

    @property
    def yaw_deg(self) -> float:
        """Positive when the person turns to their right."""
        return self.angles_deg[0]

    @property
    def pitch_deg(self) -> float:
        """Positive when the person looks up."""
        return self.angles_deg[1]

    @property
    def roll_deg(self) -> float:
        """Positive when the head tips towards the person's left shoulder."""
        return self.angles_deg[2]

    @property
    def quaternion_xyzw(self) -> np.ndarray:
        """The rotation as a unit quaternion whose w is never negative."""
        return np.array(rotations.quaternion_from_rotation(self.rotation))

    yaw = yaw_deg
    pitch = pitch_deg
    roll = roll_deg
    quaternion = quaternion_xyzw

    @property
    def rvec(self) -> np.ndarray:
        """OpenCV's rotation vector, in radians."""
        return rotations.rvec_from_rotation(self.rotation)

    @property
    def tvec(self) -> np.ndarray:
        """A writable copy of `translation_mm`, since `solvePnP` writes into its guess."""
        return self.translation_mm.copy()

    @property
    def matrix(self) -> np.ndarray:
        """The 4x4 transform from the head's frame to the camera's."""
        return np.vstack([np.column_stack([self.rotation, self.translation_mm]), (0, 0, 0, 1)])

    @property
    def opengl_matrix(self) -> np.ndarray:
        """`matrix` for a camera that looks along -z with y up, and a model with y up that faces +z."""
        return _FLIP_YZ @ self.matrix @ _FLIP_YZ

    @property
    def rotation_to_line_of_sight(self) -> np.ndarray:
        """The rotation that a camera turned to look at this head would report: the identity when it faces the lens."""
        return rotations.turn_to_face(self.translation_mm).dot(self.rotation)

    @property
    def line_of_sight_angles_deg(self) -> tuple[float, float, float]:
        """Yaw, pitch and roll to the line of sight. Unlike `angles_deg`, they hardly depend on the camera.

        Examples
        --------
        Someone beside the camera's axis who looks into the lens:

        >>> pose = Pose.from_angles(14, 0, 0, (150, 0, 600))
        >>> [round(angle) for angle in pose.line_of_sight_angles_deg]
        [0, 0, 0]
        """
        return rotations.angles_from_rotation(self.rotation_to_line_of_sight)

    def relative_to(self, centre: "Pose") -> "Pose":
        """This transform in the head frame of another pose, such as the user's resting pose.

        Examples
        --------
        >>> centre = Pose.from_angles(10, 0, 0, (0, 0, 600))
        >>> round(Pose.from_angles(25, 0, 0, (0, 0, 600)).relative_to(centre).yaw_deg)
        15
        """
        centre_from_camera = centre.rotation.T
        offset_mm = self.translation_mm - centre.translation_mm
        return Pose(centre_from_camera @ self.rotation, centre_from_camera @ offset_mm)


def _checked_rotation(matrix: ArrayLike) -> np.ndarray:
    meaning = "a 3x3 rotation matrix; for a rotation vector use Pose.from_rvec_tvec"
    rotation = np.reshape(checked_numbers("rotation", matrix, 9, meaning), (3, 3))
    flaw = np.abs(rotation.T @ rotation - np.eye(3)).max()
    if flaw > _PRINTED_ROUNDING or np.linalg.det(rotation) < 0:
        raise InputError("rotation is not a rotation matrix: it scales, shears or mirrors")
    if flaw < 1e-12:
        return rotation
    left, _, right = np.linalg.svd(rotation)
    return left @ right
