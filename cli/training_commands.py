"""`firstpose annotate`, `import`, `train`, `evaluate`, `inspect` and `rebuild-model`."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer
from rich import box
from rich.table import Table
from typer import Argument, Option

from firstpose import PoseEstimator
from firstpose._model.file import SHIPPED_FILE, load_model
from firstpose.errors import InputError
from firstpose.media import SAMPLE_PHOTO
from firstpose.media.files import check_writable, write_file
from firstpose.models.recipe import PRESETS

from .shared import Force, Port, report, stderr, stdout, with_estimator

Folder = Annotated[Path, Argument(help="A folder of images, with faces.csv.", exists=True, file_okay=False)]
ObjectMesh = Annotated[
    Path | None, Option(metavar="OBJ", help="A rigid object's mesh in mm, in place of the face.", exists=True)
]
Seed = Annotated[int, Option(min=0)]
_HEADINGS = ("images", "found %", "within 10° %", "over 20° %", "median °", "median point mm")


@contextmanager
def _train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: install firstpose with its extra, as '.[train]'") from error


@with_estimator
def annotate(estimator: PoseEstimator, folder: Folder, mesh: ObjectMesh = None, port: Port = 8001) -> None:
    """Annotate a folder's images in the browser, starting from the model's own poses."""
    from firstpose.server.annotation.editor import create_editor
    from firstpose.server.app import guarded
    from firstpose.server.running import run_app
    from firstpose.server.settings import Settings
    from firstpose.training.data.folders import AnnotatedFolder
    from firstpose.training.data.meshes import read_object

    with AnnotatedFolder(folder, estimator) as annotated:
        app = guarded(create_editor(annotated, read_object(mesh) if mesh else None), Settings(estimator))
        run_app(
            lambda: app, "127.0.0.1", port, lambda at: stderr.print(f"firstpose is ready at http://127.0.0.1:{at}/")
        )


def import_labels(
    folder: Folder, force: Annotated[bool, Option("--force", help="Replace rows that exist.")] = False
) -> None:
    """Add to faces.csv the 300-W .pts, 300W-LP or AFLW2000 .mat, and BIWI pose files beside a folder's images."""
    with _train_extra():
        from firstpose.training.data import folders, importers

    faults = []

    def on_fault(path: Path, error: ValueError) -> None:
        faults.append(path)
        report(error, path)

    annotated = folders.AnnotatedFolder(folder)
    stdout.print(f"Imported {importers.import_labels(annotated, force, on_fault)} labels into {annotated.table_path}.")
    if faults:
        raise typer.Exit(1)


def train(
    folder: Folder,
    output: Annotated[Path, Option("--output", "-o", help="The model file.")],
    preset: Annotated[Literal["quick", "standard"], Option(help="How long to train.")] = "standard",
    method: Annotated[Literal["cascade", "classic"], Option(help="Classic is the papers' own.")] = "cascade",
    adapt: Annotated[Path | None, Option(metavar="FILE", help="Adapt this model, not the shipped one.")] = None,
    scratch: Annotated[bool, Option("--scratch", help="Adapt no model.")] = False,
    mesh: ObjectMesh = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Learn a model from an annotated folder, and report its error on held-out images."""
    if adapt and (scratch or mesh):
        raise InputError("--adapt goes with neither --scratch nor --mesh: that model has its own mesh")
    check_writable(output, force)
    with _train_extra():
        from firstpose.training import custom, pipeline
        from firstpose.training.data import folders, meshes

        base = None if scratch or mesh else load_model(adapt or str(SHIPPED_FILE))
        with folders.AnnotatedFolder(folder) as annotated:
            body = meshes.read_object(mesh) if mesh else None
            trained = custom.train(annotated, PRESETS[preset], method, base, body, seed)
    pipeline.save_model(trained.model, output, force)
    stdout.print(f"Wrote {output}, learned from {trained.n_training} images. On the held-out ones:")
    results = {"before": trained.base_held_out, "this model": trained.held_out}
    _print_summaries({name: result.summary() for name, result in results.items() if result})


@with_estimator
def evaluate(
    estimator: PoseEstimator,
    folder: Folder,
    output: Annotated[Path, Option("--output", "-o", help="A folder for the pictures.")] = Path("evaluation"),
    held_out: Annotated[bool, Option("--held-out", help="Only the images that training holds out.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the errors as JSON.")] = False,
    force: Force = False,
) -> None:
    """Measure a model on an annotated folder, and draw its error curve and worst cases."""
    with _train_extra():
        from firstpose.training import custom
        from firstpose.training.data import folders
        from firstpose.training.reports import evaluation, figures

    pictures = output / "curve.png", output / "worst.png"
    for path in filter(Path.exists, pictures):
        check_writable(path, force)
    with folders.AnnotatedFolder(folder, estimator) as annotated:
        rows = annotated.usable_annotations()
        result = evaluation.evaluate(annotated, custom.split_annotations(rows)[1] if held_out else rows)
        output.mkdir(parents=True, exist_ok=True)
        for path, figure in zip(
            pictures, (figures.error_curve(result), figures.worst_cases(annotated, result)), strict=True
        ):
            write_file(path, figures.png_of(figure), force)
    if as_json:
        print(json.dumps({name: None if math.isnan(value) else value for name, value in result.summary().items()}))
    else:
        _print_summaries({"": result.summary()})
    if n_own := sum(row.more.get("labelled_by") == "model" for row in result.rows):
        stderr.print(f"{n_own} of these poses are model-labelled, which flatters the model that labelled them.")
    stderr.print(f"Wrote {pictures[0]} and {pictures[1]}.")


@with_estimator
def inspect(
    estimator: PoseEstimator,
    image: Annotated[Path | None, Argument(help="A photo; the bundled one by default.", exists=True)] = None,
    output: Annotated[Path, Option("--output", "-o", help="The PNG file.")] = Path("inspection.png"),
    point: Annotated[int, Option(min=0, help="The model point, as the picture numbers them.")] = 0,
    stage: Annotated[int | None, Option(min=1, help="The stage; the last by default.")] = None,
    force: Force = False,
) -> None:
    """Draw the features that one point's tree uses, and the objective's landscape round a fit."""
    with _train_extra():
        from firstpose.training.data import annotations, folders
        from firstpose.training.reports import evaluation, figures, inspection

    check_writable(output, force)
    path = (image or SAMPLE_PHOTO).absolute()
    if estimator.loaded_model.body.is_face:
        frame, estimator = folders.AnnotatedFolder(path.parent, estimator).frame(annotations.Annotation(path.name))
        pose = estimator.estimate(frame)
    else:
        annotated, row = folders.annotation_of(path, estimator)
        frame, estimator = annotated.frame(row)
        pose = row.label and evaluation.fitted_pose(estimator, frame, row.label, np.random.default_rng(0))
    if not pose:
        raise InputError(f"the model finds nothing in {path}")
    write_file(output, figures.png_of(inspection.inspection(estimator, frame, pose, point, (stage or 0) - 1)), force)
    stdout.print(f"Wrote {output}.")


def rebuild_model(
    data: Annotated[Path, Argument(help="The training folder; see the model card.", exists=True, file_okay=False)],
    output: Annotated[Path, Option("--output", "-o", help="The model file.")] = Path("face.npz"),
    work: Annotated[Path, Option(help="Finished steps are kept here, and a rerun resumes.")] = Path(
        "firstpose-training"
    ),
    seed: Seed = 0,
    effort: Annotated[float, Option(min=0.001, max=1, help="Scales every sample and step count down.")] = 1.0,
    force: Force = False,
) -> None:
    """Train the shipped model again from its data."""
    check_writable(output, force)
    with _train_extra():
        from firstpose.training.pipeline import rebuild

        rebuild(data, work, output, seed, effort, force)
    stdout.print(f"Wrote {output}.")


def _print_summaries(summaries: dict[str, dict[str, float]]) -> None:
    table = Table("", *_HEADINGS, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, summary in summaries.items():
        count, *figures = summary.values()
        table.add_row(name, str(count), *("-" if math.isnan(figure) else f"{figure:.1f}" for figure in figures))
    stdout.print(table, soft_wrap=False)
