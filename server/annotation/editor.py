"""The annotation page's routes. A request names its folder and its image, so it means the same after a restart."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.base import RequestResponseEndpoint

from firstpose.training.data.annotations import TABLE_NAME
from firstpose.training.data.names import ImageKey, image_key

from .schema import Folder, Image, LabelJson, Listing, Saved, Version
from .workspace import ConflictError, Workspace

_PAGE = Path(__file__).with_name("page")
NamedImage = Annotated[ImageKey, Depends(image_key)]  # from the query's `file` and `archive`


def create_editor(workspace: Workspace) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/")
    def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/folder")
    def folder() -> Folder:
        return workspace.description()

    @app.middleware("http")
    async def never_cached(request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await call_next(request)
        response.headers["Cache-Control"] = "no-store"
        return response

    app.include_router(_folder_routes(workspace))
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_exception_handler(ConflictError, _conflict)
    app.add_exception_handler(OSError, _out_of_reach)
    return app


def _folder_routes(workspace: Workspace) -> APIRouter:
    def check_folder(folder_id: str) -> None:
        if folder_id != workspace.id:
            name = workspace.description().name
            raise HTTPException(410, f"the server now annotates another folder or object, in {name}")

    router = APIRouter(prefix="/folders/{folder_id}", dependencies=[Depends(check_folder)])

    @router.get("/revision")
    def table_revision() -> int:
        return workspace.table_revision()

    @router.get("/images")
    def images() -> Listing:
        return workspace.listing()

    @router.get("/image")
    def image(image: NamedImage) -> Image:
        return workspace.image(image)

    @router.put("/image")
    def save(image: NamedImage, change: Version) -> Saved:
        return workspace.save(image, change)

    @router.get("/picture")
    def picture(image: NamedImage) -> Response:
        return Response(workspace.jpeg(image), media_type="image/jpeg")

    @router.post("/fit")
    def fit(image: NamedImage, guess: LabelJson) -> LabelJson | None:
        label = workspace.fit(image, guess.as_label())
        return LabelJson.of(label) if label else None

    @router.post("/overwritten")
    def settle_overwritten(restore: bool) -> None:
        workspace.settle_overwritten(restore)

    return router


async def _conflict(_: Request, error: Exception) -> Response:
    assert isinstance(error, ConflictError)
    return JSONResponse({"detail": str(error), "current": error.current.model_dump()}, 409)


async def _out_of_reach(_: Request, error: Exception) -> Response:
    assert isinstance(error, OSError)
    advice = "; if a spreadsheet has it open, close it there" if isinstance(error, PermissionError) else ""
    return JSONResponse({"detail": f"{TABLE_NAME} cannot be used: {error.strerror}{advice}"}, 503)
