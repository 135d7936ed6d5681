"""`firstpose cameras`."""

from typing import Annotated

import typer
from typer import Option

from firstpose import InputError
from firstpose.media.reading.webcams import list_devices, modes_of

from .shared import report, stderr, stdout


def cameras(
    modes: Annotated[bool, Option("--modes", help="Turn each one on, and try its sizes and formats.")] = False,
) -> None:
    """List the webcams. `track`, `serve --source` and `calibrate` take a number, a name or a part of one."""
    devices = list_devices()
    if not devices:
        stderr.print("No webcam was found.")
        raise typer.Exit(1)
    for device in devices:
        stdout.print(f"{device.number}  {device.name}")
        try:
            for mode in modes_of(device) if modes else []:
                stdout.print(f"     {mode}")
        except InputError as error:
            report(error)
