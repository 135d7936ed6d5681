"""Results as plain data: the JSON of the service and the command."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from firstpose import Camera, Pose, Stream
from firstpose._geometry.rotations import angles_from_rotation, quaternion_from_rotation
from firstpose.camera import CameraSource
from firstpose.stream import State

from .drawing import AXES_MM


class Placement(TypedDict):
    """X_camera = rotation @ X_head + translation_mm, with rotation = Ry(yaw) Rx(-pitch) Rz(roll)."""

    rotation: list[list[float]]
    translation_mm: list[float]
    quaternion_xyzw: list[float]
    yaw_deg: float
    pitch_deg: float
    roll_deg: float


class Face(Placement):
    """`confidence` is the probability that the rotation is within 10 degrees."""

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
    id: NotRequired[int | str]
    processing_ms: NotRequired[float]


def placement_of(pose: Pose) -> Placement:
    yaw_deg, pitch_deg, roll_deg = angles_from_rotation(pose.rotation)
    return {
        "rotation": pose.rotation.tolist(),
        "translation_mm": pose.translation_mm.tolist(),
        "quaternion_xyzw": quaternion_from_rotation(pose.rotation),
        "yaw_deg": yaw_deg,
        "pitch_deg": pitch_deg,
        "roll_deg": roll_deg,
    }


def face_of(pose: Pose, landmarks: bool = False, covariance: bool = False) -> Face:
    face: Face = {
        **placement_of(pose),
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
    return {
        "width": camera.width,
        "height": camera.height,
        "fx": camera.fx,
        "fy": camera.fy,
        "cx": camera.cx,
        "cy": camera.cy,
        "distortion": list(camera.distortion),
        "fisheye": camera.fisheye,
        "fov_deg": _fov_deg(camera),
        "source": camera.source,
        "rescaled": camera.rescaled,
    }


def photo_result(
    poses: Sequence[Pose], camera: Camera, landmarks: bool = False, covariance: bool = False
) -> PhotoResult:
    return {"faces": [face_of(pose, landmarks, covariance) for pose in poses], "camera": camera_used(camera)}


def frame_result(seen: PhotoResult, stream: Stream, frame: int, dropped: int, timestamp_s: float) -> FrameResult:
    """`seen` holds the poses that the stream has just returned."""
    for face, (face_id, state) in zip(seen["faces"], stream.states.items(), strict=True):
        face["id"], face["state"] = face_id, state
    return {
        "type": "result",
        "frame": frame,
        "dropped": dropped,
        "timestamp_s": timestamp_s,
        "state": stream.state,
        **seen,
    }


@lru_cache(256)
def _fov_deg(camera: Camera) -> float:
    return camera.fov_deg
