"""What the server is and how it is doing, and the mesh that its landmarks follow."""

from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from firstpose.server.access import may_control
from firstpose.server.schema import Options, Problem
from firstpose.server.service import service_of
from firstpose.server.streaming.options import SessionOptions
from firstpose.server.streaming.own_source import SourceState

from .openapi import PROBLEMS
from .source import source_of

router = APIRouter()

VERSION = version("firstpose")
_OPENGL_SIGNS = (1, -1, -1)  # a half turn about x, so triangles keep their winding


class Health(TypedDict):
    status: Literal["ok"]


class SourceStatus(TypedDict):
    """`detail` is the cause of a failure. `can_control` says whether this client may open /v1/source."""

    name: str
    state: SourceState
    detail: str | None
    can_control: bool
    options: dict[str, Any]


class ServerStatus(TypedDict):
    """`defaults` are the options with which a new stream starts."""

    version: str
    named_streams: bool
    defaults: dict[str, Any]
    source: SourceStatus | None


class Mesh(TypedDict):
    """The mean face. `landmarks_px` follows the order of its vertices."""

    vertices_mm: list[list[float]]
    triangles: list[list[int]]


@router.get("/healthz", responses={503: {"model": Problem}})
async def health(request: Request) -> Health:
    """Ready, unless the server's own video source has failed for good."""
    source = source_of(request)
    if source is not None and source.state == "failed":
        raise HTTPException(503, "the video source failed; the server's log says why")
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(service_of(request).metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/server")
async def server(request: Request) -> ServerStatus:
    """The server's defaults, and the state of its own video source."""
    settings = service_of(request).settings
    status: ServerStatus = {
        "version": VERSION,
        "named_streams": settings.named_streams,
        "defaults": SessionOptions.parse({}, settings).described(),
        "source": None,
    }
    source = source_of(request)
    if source is not None:
        can_control = may_control(request, settings)
        status["source"] = {
            "name": settings.source_name,
            "state": source.state,
            "detail": source.failure if can_control else None,  # it may name a file
            "can_control": can_control,
            "options": source.session.choices.options.described(),
        }
    return status


@router.get("/v1/mesh", responses=PROBLEMS)
async def mesh(
    request: Request,
    axes: Annotated[
        Literal["head", "opengl"], Query(description="`opengl` has y up and faces +z, as three.js's models do")
    ] = "head",
    eye_distance_mm: Annotated[float | None, Query(description="The person's own; by default the server's")] = None,
) -> Mesh:
    """The mean face's vertices and triangles, for drawing."""
    options = Options.model_validate({"eye_distance_mm": eye_distance_mm})
    estimator = options.applied_to(service_of(request).settings.estimator)
    vertices_mm = estimator.mean_mesh_mm * (_OPENGL_SIGNS if axes == "opengl" else 1)
    return {"vertices_mm": vertices_mm.round(2).tolist(), "triangles": estimator.triangles.tolist()}
