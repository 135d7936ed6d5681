"""Results as plain data: the JSON of the service and the command.

The server's client imports this module, so it loads neither numba nor a decoder.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from firstpose import Camera, Pose
from firstpose.camera import CameraSource
from firstpose.options import State

if TYPE_CHECKING:
    from firstpose import Estimate, Stream

# The origin, the tips of the head's x and y axes, then the nose's direction, which is -z.
AXES_MM = np.array([[0, 0, 0], [70, 0, 0], [0, 70, 0], [0, 0, -105.0]])

# What is wrong with a source's frame. Only one "after_damage" has a picture, which may show traces of earlier frames.
Fault = Literal["damaged", "after_damage", "disconnected"]


class Placement(TypedDict):
    """X_camera = rotation @ X_head + translation_mm, with rotation = Ry(yaw) Rx(-pitch) Rz(roll)."""

    rotation: list[list[float]]
    translation_mm: list[float]
    quaternion_xyzw: list[float]
    yaw_deg: float
    pitch_deg: float
    roll_deg: float


class Face(Placement):
    """`confidence` is the probability that the rotation is within 10 degrees.

    `line_of_sight_angles_deg` are yaw, pitch and roll from the line to the lens, which hardly depend on the camera.
    """

    line_of_sight_angles_deg: list[float]
    confidence: float
    box_px: list[float]
    eyes_px: list[list[float]]
    landmarks_px: NotRequired[list[list[float]]]
    axes_px: NotRequired[list[list[float]]]
    covariance: NotRequired[list[list[float]]]
    id: NotRequired[int]
    state: NotRequired[State]
    raw: NotRequired[Placement]
    recentred: NotRequired[Placement]


class CameraUsed(TypedDict):
    """The intrinsics behind a result, at the size of the upright image."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: list[float]
    fisheye: bool
    fov_deg: float
    source: CameraSource
    rescaled: bool


class PhotoResult(TypedDict):
    """Faces are nearest first."""

    faces: list[Face]
    camera: CameraUsed


class FrameResult(PhotoResult):
    """Faces are in order of id."""

    type: Literal["result"]
    frame: int
    dropped: int
    timestamp_s: float
    state: State
    fault: NotRequired[Fault]
    pinned_id: NotRequired[int | None]
    id: NotRequired[int | str]
    processing_ms: NotRequired[float]


def placement_of(pose: Pose) -> Placement:
    yaw_deg, pitch_deg, roll_deg = pose.angles_deg
    return {
        "rotation": pose.rotation.tolist(),
        "translation_mm": pose.translation_mm.tolist(),
        "quaternion_xyzw": pose.quaternion_xyzw.tolist(),
        "yaw_deg": yaw_deg,
        "pitch_deg": pitch_deg,
        "roll_deg": roll_deg,
    }


def joint_mm(placement: Placement, behind_mm: float) -> np.ndarray:
    """Where a point straight behind the eyes is. A head turns about such a point, and so leaves it still."""
    return np.array(placement["rotation"])[:, 2] * behind_mm + placement["translation_mm"]


def face_of(pose: "Estimate", landmarks: bool = False, covariance: bool = False) -> Face:
    face: Face = {
        **placement_of(pose),  # type: ignore[typeddict-item]
        "line_of_sight_angles_deg": list(pose.line_of_sight_angles_deg),
        "confidence": pose.confidence,
        "box_px": pose.box_px.tolist(),
        "eyes_px": pose.eyes_px.tolist(),
    }
    if landmarks:
        face["landmarks_px"] = pose.landmarks.round(2).tolist()
        face["axes_px"] = pose.project(AXES_MM).round(2).tolist()
    if covariance:
        face["covariance"] = pose.covariance.tolist()
    if pose.raw is not None:
        face["raw"] = placement_of(pose.raw)
    return face


def camera_used(camera: Camera) -> CameraUsed:
    return {**_described(camera), "distortion": list(camera.distortion)}


def photo_result(
    poses: Sequence["Estimate"], camera: Camera, landmarks: bool = False, covariance: bool = False
) -> PhotoResult:
    return {"faces": [face_of(pose, landmarks, covariance) for pose in poses], "camera": camera_used(camera)}


def frame_result(
    poses: Sequence["Estimate"],
    stream: "Stream | Mapping[int, State]",
    camera: Camera,
    frame: int,
    dropped: int,
    timestamp_s: float,
    *,
    landmarks: bool = False,
    covariance: bool = False,
    centre: Pose | None = None,
) -> FrameResult:
    """The result for the poses of a stream's frame.

    `stream` is the one that has just returned them, or the `states` that it had then. With a `centre`, each face also
    has its pose relative to that.
    """
    states = stream if isinstance(stream, Mapping) else stream.states
    faces = []
    for pose, (face_id, state) in zip(poses, states.items(), strict=True):
        face = face_of(pose, landmarks, covariance)
        face["id"] = face_id
        face["state"] = state
        if centre is not None:
            face["recentred"] = placement_of(pose.relative_to(centre))
        faces.append(face)
    return {
        "type": "result",
        "frame": frame,
        "dropped": dropped,
        "timestamp_s": timestamp_s,
        "state": "acquired" if "acquired" in states.values() else "tracking" if faces else "lost",
        "faces": faces,
        "camera": camera_used(camera),
    }


@lru_cache(256)
def _described(camera: Camera) -> CameraUsed:
    return cast(CameraUsed, asdict(camera) | {"fov_deg": camera.fov_deg})
