"""Options and error reporting that the commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from glob import glob
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from typer import Option

from firstpose import PoseEstimator
from firstpose._locating.proposer import EYE_DISTANCE_MM
from firstpose.calibration import load_camera
from firstpose.calibration.boards import parse_size
from firstpose.calibration.files.distortion import Lens
from firstpose.errors import InputError
from firstpose.media.reading.decoding import images_in

# Users' file names pass through these, so brackets must not be read as markup.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def env_option(name: str, description: str, **more: Any) -> Any:
    """An option that is also read from FIRSTPOSE_NAME."""
    return Option(f"--{name}", help=description, envvar="FIRSTPOSE_" + name.upper().replace("-", "_"), **more)


def _engine_option(name: str, description: str, metavar: str | None = None) -> Any:
    return env_option(name, description, metavar=metavar, rich_help_panel="Camera and person")


Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
Port = Annotated[int, env_option("port", "0 picks a free one.", min=0, max=65535)]
Opentrack = Annotated[str | None, env_option("opentrack", "Send poses to opentrack's UDP input.", metavar="HOST:PORT")]
CameraName = Annotated[str | None, _engine_option("camera-name", "One of the file's several cameras.", "NAME")]
Mirrored = Annotated[bool, _engine_option("mirrored", "The images are mirror images.")]
CameraLens = Annotated[Lens | None, _engine_option("camera-lens", "The lens model, if the file does not name it.")]
CameraSize = Annotated[str | None, _engine_option("camera-size", "The image size, if the file lacks it.", "WxH")]


def _estimator(
    camera: Annotated[
        Path | None, _engine_option("camera", "A camera file: ours, ROS's, OpenCV's and others.", "FILE")
    ] = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    camera_lens: CameraLens = None,
    fov: Annotated[
        float | None, _engine_option("fov", "The diagonal field of view, without a camera file.", "DEG")
    ] = None,
    eye_distance_mm: Annotated[
        float, _engine_option("eye-distance-mm", "The person's own, for true scale.")
    ] = EYE_DISTANCE_MM,
    mirrored: Mirrored = False,
    min_eye_distance_px: Annotated[
        float | None, _engine_option("min-eye-distance-px", "The smallest face to find.")
    ] = None,
    model: Annotated[Path | None, _engine_option("model", "A model file in place of the shipped one.", "FILE")] = None,
) -> PoseEstimator:
    if camera is None and (camera_name or camera_size or camera_lens):
        raise InputError("--camera-name, --camera-size and --camera-lens need --camera")
    return PoseEstimator(
        load_camera(camera, camera_name, parse_size(camera_size) if camera_size else None, camera_lens)
        if camera
        else None,
        fov_deg=fov,
        eye_distance_mm=eye_distance_mm,
        mirrored=mirrored,
        min_eye_distance_px=min_eye_distance_px,
        model=model,
    )


def options_of(factory: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the factory's options in place of its first parameter, which gets what the factory makes."""
    shared = inspect.signature(factory).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**options: Any) -> None:
            command(factory(**{name: options.pop(name) for name in shared}), **options)

        parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


with_estimator = options_of(_estimator)


def image_paths(arguments: Iterable[Path]) -> list[Path]:
    """Folders stand for their images. Patterns are expanded here because Windows' shells do not."""
    paths = []
    for argument in arguments:
        matches = [argument] if argument.exists() else sorted(map(Path, glob(str(argument)))) or [argument]  # noqa: PTH207
        paths += [path for match in matches for path in (images_in(match) if match.is_dir() else [match])]
    return paths


def report(error: ValueError | OSError, subject: object = None) -> None:
    text = str(error)
    if isinstance(error, OSError):
        subject, text = error.filename or subject, error.strerror or text
    stderr.print(f"error: {subject}: {text}" if subject else f"error: {text}", style="red")


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
        except BrokenPipeError:
            raise
        except (ValueError, OSError) as error:
            report(error)
            raise typer.Exit(1) from None

    return run


def _print_version(wanted: bool) -> None:
    if wanted:
        stdout.print(f"firstpose {version('firstpose')}")
        raise typer.Exit


def version_option(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    pass
