"""What clients may send. What they get back is in `firstpose.media.results`."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic_core import from_json
from typing_extensions import TypedDict

from firstpose import Camera, Pose, PoseEstimator
from firstpose.camera import CameraSource
from firstpose.errors import InputError

Triple = tuple[float, float, float]


def check_stream_name(name: str, subject: str = "a stream's name") -> None:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
        raise InputError(f"{subject} is 1 to 64 letters, digits, dots, dashes or underscores")


def _from_text(value: Any) -> Any:
    """Queries and forms carry nested values as JSON text."""
    return from_json(value) if isinstance(value, str) else value


FromText = BeforeValidator(_from_text)


class Problem(TypedDict):
    detail: str


class Strict(BaseModel):
    """A misspelt option is an error, since ignoring it would give a wrong pose."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class CameraGiven(Strict):
    """The `camera` of any result is accepted as it is."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    source: CameraSource = "calibrated"
    rescaled: bool = False
    fov_deg: float | None = Field(None, exclude=True, description="Ignored")


class Guess(BaseModel):
    """Other fields are ignored, so a face from any result is accepted as it is."""

    rotation: tuple[Triple, Triple, Triple]
    translation_mm: Triple

    def as_pose(self) -> Pose:
        return Pose(**self.model_dump())


class Options(Strict):
    camera: Annotated[CameraGiven | None, FromText] = Field(None, description="Intrinsics, as JSON")
    fov_deg: float | None = Field(None, description="The diagonal field of view, if there is no camera")
    eye_distance_mm: float | None = Field(None, description="The person's own, for true scale")
    mirrored: bool | None = Field(None, description="The image is a mirror image; poses are of the real scene")
    landmarks: bool = Field(False, description="Add landmarks_px and axes_px")
    covariance: bool = Field(False, description="Add covariance")

    def applied_to(self, estimator: PoseEstimator) -> PoseEstimator:
        changes = self.model_dump(include={"eye_distance_mm", "mirrored"}, exclude_none=True)
        if self.camera is not None or self.fov_deg is not None:
            changes |= {"camera": self.camera and Camera(**self.camera.model_dump()), "fov_deg": self.fov_deg}
        return replace(estimator, **changes) if changes else estimator


class PhotoOptions(Options):
    max_faces: int | None = Field(None, ge=1, description="Stop at this many of the nearest faces")
    guess: Annotated[Guess | None, FromText] = Field(None, description="A pose to refine, as JSON")


class StreamOptions(Options):
    max_faces: int = Field(1, ge=1, le=16)
    smooth: bool = True
    raw_size: Annotated[tuple[Annotated[int, Field(ge=1)], Annotated[int, Field(ge=1)]] | None, FromText] = None


class Configure(StreamOptions):
    """Changes the options that it names, for the frames sent after it."""

    type: Literal["configure"]

    def over(self, options: StreamOptions) -> StreamOptions:
        changes = {name: getattr(self, name) for name in self.model_fields_set - {"type"}}
        if self.camera is not None or self.fov_deg is not None:
            changes |= {"camera": self.camera, "fov_deg": self.fov_deg}
        return options.model_copy(update=changes)


class Label(Strict):
    """The client's own id and capture time for the next frame."""

    type: Literal["frame"] = "frame"
    id: Annotated[int, Field(ge=-(2**63), lt=2**64)] | Annotated[str, Field(max_length=256)] | None = None
    timestamp_s: float | None = None


class Command(Strict):
    type: Literal["recentre", "reset"]


CONTROL: TypeAdapter[Configure | Label | Command] = TypeAdapter(
    Annotated[Configure | Label | Command, Field(discriminator="type")]
)


def described(error: Exception) -> str:
    """One line for a client, without echoing its input."""
    if not hasattr(error, "errors"):  # pydantic's and FastAPI's validation errors have it
        return str(error)
    problems = [(".".join(map(str, problem["loc"])), problem["msg"]) for problem in error.errors()[:5]]
    return "; ".join(f"{place[:80]}: {text[:200]}" if place else text[:200] for place, text in problems)
