"""`firstpose rebuild-model`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from firstpose.media.files import check_writable

from .shared import Force, stdout


def rebuild_model(
    data: Annotated[Path, Argument(help="The training folder; see the model card.", exists=True, file_okay=False)],
    output: Annotated[Path, Option("--output", "-o", help="The model file.")] = Path("face.npz"),
    work: Annotated[Path, Option(help="Finished steps are kept here, and a rerun resumes.")] = Path(
        "firstpose-training"
    ),
    seed: Annotated[int, Option(min=0)] = 0,
    effort: Annotated[float, Option(min=0.001, max=1, help="Scales every sample and step count down.")] = 1.0,
    force: Force = False,
) -> None:
    """Train the shipped model again from its data. Needs the `train` extra."""
    check_writable(output, force)
    try:
        from firstpose.training.pipeline import rebuild
    except ModuleNotFoundError as error:
        raise ValueError(f"training needs {error.name}: install firstpose with its extra, as '.[train]'") from error
    rebuild(data, work, output, seed, effort, force)
    stdout.print(f"Wrote {output}.")
