"""What clients may send. What they get back is in `wire` and `firstpose.media.exports.results`."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic_core import from_json
from typing_extensions import TypedDict

from firstpose import Camera, InputError, Pose, PoseEstimator

_MAX_CONTROL_CHARACTERS = 2**14  # validation spends about a microsecond on each, on the event loop

OPTICS = ("camera", "fov_deg", "eye_distance_mm", "mirrored", "rotate")  # the options that are the estimator's

Triple = tuple[float, float, float]
Side = Annotated[int, Field(ge=1)]


def check_stream_name(name: str, subject: str = "a stream's name") -> None:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
        raise InputError(f"{subject} is 1 to 64 letters, digits, dots, dashes or underscores")


def from_text(value: Any) -> Any:
    """Queries and forms carry nested values as JSON text."""
    return from_json(value) if isinstance(value, str) else value


def _camera_fields(value: Any) -> Any:
    """The `camera` of any result is accepted as it is, although its field of view only follows from the rest."""
    fields = from_text(value)
    return {name: fields[name] for name in fields if name != "fov_deg"} if isinstance(fields, dict) else fields


FromText = BeforeValidator(from_text)
GivenCamera = Annotated[Camera | None, BeforeValidator(_camera_fields)]


class Problem(TypedDict):
    detail: str


class Strict(BaseModel):
    """A misspelt option is an error, since ignoring it would give a wrong pose."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class GivenPose(BaseModel):
    """Other fields are ignored, so a face from any result is accepted as it is."""

    rotation: tuple[Triple, Triple, Triple]
    translation_mm: Triple

    def as_pose(self) -> Pose:
        return Pose(np.array(self.rotation), np.array(self.translation_mm))


class Options(Strict):
    """Those of photos and streams alike. None stands for the server's own."""

    camera: GivenCamera = Field(None, description="Intrinsics, as JSON")
    fov_deg: float | None = Field(None, description="The diagonal field of view, if there is no camera")
    eye_distance_mm: float | None = Field(None, description="The person's own, for true scale")
    mirrored: bool | None = Field(None, description="The image is a mirror image; poses are of the real scene")
    rotate: int | None = Field(None, description="The clockwise degrees that make the image upright: 90, 180 or 270")
    landmarks: bool = Field(False, description="Add landmarks_px and axes_px")
    covariance: bool = Field(False, description="Add covariance")

    def applied_to(self, estimator: PoseEstimator) -> PoseEstimator:
        changes = {name: getattr(self, name) for name in OPTICS if getattr(self, name) is not None}
        if self.camera is not None or self.fov_deg is not None:  # either replaces both of the server's
            changes |= {"camera": self.camera, "fov_deg": self.fov_deg}
        return replace(estimator, **changes) if changes else estimator


class PhotoOptions(Options):
    max_faces: int | None = Field(None, ge=1, description="Stop at this many of the nearest faces")
    guess: Annotated[GivenPose | None, FromText] = Field(None, description="A pose to refine, as JSON")
    box_px: Annotated[tuple[float, float, float, float] | None, FromText] = Field(
        None, description="Another detector's box round one face, as JSON: [left, top, right, bottom]"
    )
    preview: bool = Field(False, description="Add a JPEG of the picture as it was measured")


class FrameOptions(Options):
    """A stream's options, beside those of `firstpose.StreamOptions`."""

    raw_size: Annotated[tuple[Side, Side] | None, FromText] = None
    windows: bool = False


class Configure(BaseModel):
    """Changes the options that it names, for the frames sent after it."""

    model_config = ConfigDict(extra="allow", frozen=True)
    type: Literal["configure"]


class Label(Strict):
    """The client's own id and capture time for the next frame."""

    type: Literal["frame"] = "frame"
    id: Annotated[int, Field(ge=-(2**63), lt=2**64)] | Annotated[str, Field(max_length=256)] | None = None
    timestamp_s: float | None = None


class Follow(Strict):
    """Follow the face at a pixel, or with null return to the default rules."""

    type: Literal["follow"]
    point_px: tuple[Annotated[float, Field(gt=-1e6, lt=1e6)], Annotated[float, Field(gt=-1e6, lt=1e6)]] | None


class Command(Strict):
    type: Literal["recentre", "clear_centre", "reset"]


Control = Configure | Label | Follow | Command
_CONTROL: TypeAdapter[Control] = TypeAdapter(Annotated[Control, Field(discriminator="type")])


def parse_control(text: str) -> Control:
    if len(text) > _MAX_CONTROL_CHARACTERS:
        raise InputError("a text message is a short JSON control message; send frames as binary")
    return _CONTROL.validate_json(text)
