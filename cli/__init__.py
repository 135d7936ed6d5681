"""The `firstpose` command. It only wires the other packages together."""

import typer

from .calibration_commands import board, calibrate, camera
from .cameras_command import cameras
from .pose_command import pose
from .serve_command import serve
from .shared import before_any_command, reporting_errors
from .track_command import track
from .training_commands import annotate, evaluate, import_labels, inspect, rebuild_model, train

app = typer.Typer(
    help="Metric 6-DoF head pose from a webcam, a video or a photo.",
    callback=before_any_command,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can print locals, which are images and tokens
)
for command in (
    pose,
    track,
    serve,
    cameras,
    board,
    calibrate,
    camera,
    annotate,
    import_labels,
    train,
    evaluate,
    inspect,
    rebuild_model,
):
    app.command("import" if command is import_labels else None)(reporting_errors(command))
