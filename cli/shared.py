"""Options and error reporting that the commands share."""

import functools
import inspect
import io
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from glob import glob
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from natsort import natsorted
from rich.console import Console
from typer import Option

from firstpose import PoseEstimator, StreamOptions
from firstpose._locating.proposer import EYE_DISTANCE_MM
from firstpose.calibration import load_camera
from firstpose.calibration.boards import parse_size
from firstpose.calibration.files.distortion import Lens
from firstpose.errors import InputError
from firstpose.media.exports.senders import NECK_PIVOT_MM, SenderOptions
from firstpose.media.files import describe
from firstpose.media.reading.decoding import images_in
from firstpose.media.sources import WebcamOptions

from .compiling import assisted_compiling

# Users' file names pass through these, so brackets must not be read as markup.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def env_option(name: str, description: str, **more: Any) -> Any:
    """An option that is also read from FIRSTPOSE_NAME."""
    return Option(f"--{name}", help=description, envvar="FIRSTPOSE_" + name.upper().replace("-", "_"), **more)


def _panel_option(panel: str, name: str, description: str, metavar: str | None = None) -> Any:
    return env_option(name, description, metavar=metavar, rich_help_panel=panel)


_FOLLOWING = "Whom to follow, and how"
_engine_option = functools.partial(_panel_option, "Camera and person")
_following_option = functools.partial(_panel_option, _FOLLOWING)
_webcam_option = functools.partial(_panel_option, "Webcam")
_sending_option = functools.partial(_panel_option, "Games and avatars")


Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
Port = Annotated[int, env_option("port", "0 picks a free one.", min=0, max=65535)]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="How many cores to use; by default all.")]
Boxes = Annotated[bool, Option("--boxes", help="Add each face's box to a CSV.")]
Landmarks = Annotated[bool, Option("--landmarks", help="Add the landmarks' pixels.")]
Covariance = Annotated[bool, Option("--covariance", help="Add the covariance.")]
Follow = Annotated[str | None, _following_option("follow", "Follow the face at this pixel, and no other.", "X,Y")]
CameraName = Annotated[str | None, _engine_option("camera-name", "One of the file's several cameras.", "NAME")]
Mirrored = Annotated[bool, _engine_option("mirrored", "The images are mirror images.")]
CameraLens = Annotated[Lens | None, _engine_option("camera-lens", "The lens model, if the file does not name it.")]
CameraSize = Annotated[str | None, _engine_option("camera-size", "The image size, if the file lacks it.", "WxH")]


def estimator_options(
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
    rotate: Annotated[int, _engine_option("rotate", "Clockwise degrees that make the images upright.", "DEG")] = 0,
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
        rotate=rotate,
        min_eye_distance_px=min_eye_distance_px,
        model=model,
    )


def stream_options(
    smooth: Annotated[bool, Option(help="Filter the poses over time.", rich_help_panel=_FOLLOWING)] = True,
    smoothing: Annotated[
        float, _following_option("smoothing", "The filter's strength: more is steadier, and follows less.", "N")
    ] = 1.0,
    max_faces: Annotated[int, _following_option("max-faces", "How many people to follow.", "N")] = 1,
    region: Annotated[
        str | None, _following_option("region", "Follow only faces in this part of the frame, in pixels.", "L,T,R,B")
    ] = None,
    max_distance_mm: Annotated[
        float | None, _following_option("max-distance-mm", "Follow only faces within this distance.", "MM")
    ] = None,
    min_confidence: Annotated[
        float, _following_option("min-confidence", "Report no pose whose confidence is lower.", "0..1")
    ] = 0.0,
) -> StreamOptions:
    region_px = None
    if region is not None:
        left, top, right, bottom = _numbers("--region", region, "LEFT,TOP,RIGHT,BOTTOM")
        region_px = left, top, right, bottom
    return StreamOptions(
        smooth=smoothing if smooth else False,
        max_faces=max_faces,
        region_px=region_px,
        max_distance_mm=max_distance_mm,
        min_confidence=min_confidence,
    )


def follow_pixel(text: str | None) -> tuple[float, float] | None:
    """The value of a `Follow` option."""
    if text is None:
        return None
    x, y = _numbers("--follow", text, "X,Y")
    return x, y


def webcam_options(
    size: Annotated[
        str | None, _webcam_option("size", "By default a calibration's own, or else the driver's.", "WxH")
    ] = None,
    fps: Annotated[float | None, _webcam_option("fps", "The frame rate; also that of a folder of frames.", "N")] = None,
    pixel_format: Annotated[str | None, _webcam_option("pixel-format", "Such as MJPG or YUYV.", "CODE")] = None,
    exposure_ms: Annotated[
        float | None, _webcam_option("exposure-ms", "A fixed exposure, which holds the rate in dim light.", "MS")
    ] = None,
) -> WebcamOptions:
    return WebcamOptions(parse_size(size) if size else None, fps, pixel_format, exposure_ms)


def sender_options(
    opentrack: Annotated[
        str | None, _sending_option("opentrack", "Send poses to opentrack's UDP input.", "HOST[:PORT]")
    ] = None,
    vmc: Annotated[
        str | None, _sending_option("vmc", "Send poses to an avatar program's VMC receiver.", "HOST[:PORT]")
    ] = None,
    pivot_mm: Annotated[
        float, _sending_option("pivot-mm", "Send the position of the point this far behind the eyes.", "MM")
    ] = NECK_PIVOT_MM,
) -> SenderOptions:
    return SenderOptions(opentrack, vmc, pivot_mm)


def options_of(*factories: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the factories' options in place of its first parameters, which get what each factory makes."""
    parameters_of = {factory: inspect.signature(factory).parameters for factory in factories}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**options: Any) -> None:
            made = [factory(**{name: options.pop(name) for name in parameters_of[factory]}) for factory in factories]
            command(*made, **options)

        parameters = list(inspect.signature(command).parameters.values())[len(factories) :]
        for factory in factories:
            parameters += parameters_of[factory].values()
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


with_estimator = options_of(estimator_options)


def _numbers(option: str, text: str, form: str) -> list[float]:
    """As people copy them: with commas or spaces between, and perhaps in brackets."""
    with suppress(ValueError):
        numbers = [float(word) for word in text.strip("()[] ").replace(",", " ").split()]
        if len(numbers) == len(form.split(",")):
            return numbers
    raise InputError(f"{option} takes {form} in pixels, not {text!r}")


def expanded(argument: str) -> list[str]:
    """The files that match a pattern, which Windows' shells leave to the program. Anything else is given back."""
    if "://" in argument or Path(argument).exists():
        return [argument]
    return natsorted(glob(argument)) or [argument]  # noqa: PTH207


def image_paths(arguments: Iterable[Path]) -> list[Path]:
    """Folders stand for their images."""
    matches = [Path(match) for argument in arguments for match in expanded(str(argument))]
    return [path for match in matches for path in (images_in(match) if match.is_dir() else [match])]


def tell(message: str, style: str | None = None) -> None:
    with suppress(OSError):  # the terminal may have been closed, which is no reason to stop finishing files
        stderr.print(message, style=style)


def report(error: Exception, subject: object = None) -> None:
    if isinstance(error, OSError):
        subject = error.filename or subject
    tell(f"error: {subject}: {describe(error)}" if subject else f"error: {describe(error)}", style="red")
    for note in getattr(error, "__notes__", []):
        tell(note)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Faults of the user's or of the machine's get a message. Any other is ours, and keeps its traceback."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may have letters that the console lacks
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            command(**options)
        except BrokenPipeError:
            raise
        except (InputError, OSError, MemoryError) as error:
            report(error)
            raise typer.Exit(1) from None

    return run


def _print_version(wanted: bool) -> None:
    if wanted:
        stdout.print(f"firstpose {version('firstpose')}")
        raise typer.Exit


def before_any_command(
    context: typer.Context,
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    context.with_resource(assisted_compiling())
