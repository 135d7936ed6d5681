"""The FastAPI application."""

import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from typing_extensions import TypedDict

from firstpose.media.reading.decoding import SAMPLE_PHOTO, TooLargeError
from firstpose.media.sources import open_source
from firstpose.server.streaming.own_source import tracking_own_source

from .access import AccessMiddleware
from .routes import calibration as calibration_routes
from .routes import photos as photo_routes
from .routes import streams as stream_routes
from .schema import Problem, described
from .service import Service
from .settings import Settings
from .uploads import BusyError

_PAGE = Path(__file__).with_name("page")


class Health(TypedDict):
    status: Literal["ok"]


class Mesh(TypedDict):
    """The mean face in the head frame. `landmarks_px` follows the order of its vertices."""

    vertices_mm: list[list[float]]
    triangles: list[list[int]]


def create_app(settings: Settings | None = None) -> FastAPI:
    """The kernels are warm by the time this returns, because the settings hold an estimator."""
    settings = settings or Settings()
    service, stop = Service(settings), threading.Event()
    source = None if settings.source is None else open_source(settings.source, stop=stop)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(service.close)
            if source:
                await stack.enter_async_context(tracking_own_source(service, source, stop))
            yield

    # FastAPI's own /docs would load its scripts from a CDN.
    app = FastAPIOffline(
        title="firstpose",
        version=version("firstpose"),
        description="Metric 6-DoF head pose. Video goes to the websocket /v1/stream, which OpenAPI cannot describe.",
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = service
    for routes in (photo_routes, stream_routes, calibration_routes):
        app.include_router(routes.router)

    @app.get("/healthz", responses={503: {"model": Problem}})
    async def health() -> Health:
        if service.failure:
            raise HTTPException(503, "the video source failed; the server's log says why")
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/mesh")
    async def mesh() -> Mesh:
        body = settings.estimator.loaded_model.body
        return {"vertices_mm": (body.mesh_mm * body.scale).round(2).tolist(), "triangles": body.triangles.tolist()}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/page/sample.jpg", include_in_schema=False)
    async def sample() -> Response:
        return FileResponse(SAMPLE_PHOTO)

    app.mount("/page", StaticFiles(directory=_PAGE))
    return guarded(app, settings)


def guarded(app: FastAPI, settings: Settings) -> FastAPI:
    """The app with the access checks, and with bad input answered as such."""
    app.add_middleware(AccessMiddleware, settings=settings)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=settings.allowed_origins, allow_methods=["*"], allow_headers=["*"]
        )
    for error_type in (ValueError, RequestValidationError):
        app.add_exception_handler(error_type, _bad_input)
    return app


async def _bad_input(_: Request, error: Exception) -> Response:
    if isinstance(error, BusyError):
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})
    return JSONResponse({"detail": described(error)}, 413 if isinstance(error, TooLargeError) else 400)
