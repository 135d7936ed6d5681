"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from firstpose.media.reading.decoding import SAMPLE_PHOTO

from .access import AccessMiddleware
from .errors import EXPECTED_ERRORS, INTERNAL_ERROR, refusal_for
from .routes import about, calibration, photos, source, streams
from .service import Service
from .settings import Settings
from .streaming.own_source import OwnSource

_PAGE = Path(__file__).with_name("page")


def create_app(settings: Settings | None = None) -> FastAPI:
    """The kernels are warm by the time this returns, because the settings hold an estimator."""
    settings = settings or Settings()
    service = Service(settings)
    own_source = None if settings.source is None else OwnSource(service, settings.source)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(service):
            async with nullcontext() if own_source is None else own_source.running():
                yield

    # FastAPI's own /docs would load its scripts from a CDN.
    app = FastAPIOffline(
        title="firstpose",
        version=about.VERSION,
        description="Metric 6-DoF head pose. Video goes to the websocket /v1/stream, which OpenAPI cannot describe.",
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = service
    app.state.source = own_source
    for routes in (photos, streams, source, calibration, about):
        app.include_router(routes.router)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/page/sample.jpg", include_in_schema=False)
    async def sample() -> Response:
        return FileResponse(SAMPLE_PHOTO)

    app.mount("/page", StaticFiles(directory=_PAGE))
    return guarded(app, settings)


def guarded(app: FastAPI, settings: Settings) -> FastAPI:
    """The app with the access checks, and with errors answered as JSON."""
    app.add_middleware(AccessMiddleware, settings=settings)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=settings.allowed_origins, allow_methods=["*"], allow_headers=["*"]
        )
    for error_type in EXPECTED_ERRORS:
        app.add_exception_handler(error_type, _refused)
    app.add_exception_handler(Exception, _failed)
    return app


async def _refused(_: Request, error: Exception) -> Response:
    status, detail = refusal_for(error)
    return JSONResponse({"detail": detail}, status, {"Retry-After": "1"} if status == 503 else None)


async def _failed(_: Request, __: Exception) -> Response:
    """Starlette raises the error again after this answer, and uvicorn logs it."""
    return JSONResponse({"detail": INTERNAL_ERROR.detail}, INTERNAL_ERROR.status)
