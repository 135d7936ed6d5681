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
_HEADINGS = ("labels", "found %", "within 10° %", "over 20° %", "median °", "median point mm")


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
    from firstpose.server.annotation.workspace import Workspace
    from firstpose.server.app import guarded
    from firstpose.server.running import run_app
    from firstpose.server.settings import Settings
    from firstpose.training.data.folders import AnnotatedFolder
    from firstpose.training.data.meshes import read_object

    def announce(port: int) -> None:
        stderr.print(f"firstpose is ready at http://127.0.0.1:{port}/")

    with AnnotatedFolder(folder) as annotated:
        workspace = Workspace(annotated, estimator, read_object(mesh) if mesh else None)
        app = guarded(create_editor(workspace), Settings(estimator))
        run_app(lambda: app, "127.0.0.1", port, announce)


def import_labels(
    folder: Folder, force: Annotated[bool, Option("--force", help="Replace labels that exist.")] = False
) -> None:
    """Add to faces.csv the 300-W .pts, 300W-LP or AFLW2000 .mat, and BIWI pose files beside a folder's images."""
    with _train_extra():
        from firstpose.training.data import folders, importers

    faults = []

    def on_fault(path: Path, error: InputError) -> None:
        faults.append(path)
        report(error, path)

    annotated = folders.AnnotatedFolder(folder)
    n_imported = importers.import_labels(annotated, force, on_fault)
    stdout.print(f"Imported {n_imported} labels into {annotated.table_path}.")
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
            _warn_of_overwritten_labels(folder)
            trained = custom.train(annotated, PRESETS[preset], method, base, body, seed)
    pipeline.save_model(trained.model, output, force)
    split = trained.split
    tuned = f", with thresholds fitted on {len(split.tuning)} others" if split.tuning else ""
    stdout.print(f"Wrote {output}, learned from {len(split.training)} labels{tuned}. On the held-out ones:")
    results = {"before": trained.base_held_out, "this model": trained.held_out}
    _print_summaries({name: result.summary() for name, result in results.items() if result})
    if adapt and base and not base.notes:
        stderr.print(f"{adapt} does not say which images it learned from. If any were these, both errors are too low.")


@with_estimator
def evaluate(
    estimator: PoseEstimator,
    folder: Folder,
    output: Annotated[Path, Option("--output", "-o", help="A folder for the pictures.")] = Path("evaluation"),
    held_out: Annotated[bool, Option("--held-out", help="Only the images held out from the model.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the errors as JSON.")] = False,
    force: Force = False,
) -> None:
    """Measure a model on an annotated folder, and draw its error curve and worst cases."""
    with _train_extra():
        from firstpose.training.data import folders, splits
        from firstpose.training.reports import evaluation, figures

    pictures = output / "curve.png", output / "worst.png"
    for path in filter(Path.exists, pictures):
        check_writable(path, force)
    with folders.AnnotatedFolder(folder) as annotated:
        rows = annotated.usable_annotations()
        _warn_of_overwritten_labels(folder)
        digests = splits.image_digests(annotated, rows)
        notes = estimator.loaded_model.notes
        if held_out and estimator.model is None:  # the shipped model, for comparison with what `train` would print
            rows = splits.comparable_rows(rows, digests)
        elif held_out:
            rows = splits.held_out_rows(rows, digests, notes)
        elif n_seen := splits.count_seen(digests, notes):
            stderr.print(
                f"The model has learned from {n_seen} of these {len(rows)} labels; --held-out leaves them out."
            )
        result = evaluation.evaluate(annotated, rows, estimator)
        drawn = figures.error_curve(result), figures.worst_cases(annotated, result, estimator)
    output.mkdir(parents=True, exist_ok=True)
    for path, figure in zip(pictures, drawn, strict=True):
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
        from firstpose.training.data import annotations, folders, names
        from firstpose.training.reports import evaluation, figures, inspection

    check_writable(output, force)
    path = (image or SAMPLE_PHOTO).absolute()
    if estimator.loaded_model.body.is_face:
        annotated = folders.AnnotatedFolder(path.parent)
        row = annotations.Annotation(names.name_of_file(path.parent, Path(path.name)))
    else:
        annotated, row = folders.annotation_of(path)
    with annotated.naming(row):
        shot = annotated.shot(row, estimator)
        if row.label:
            pose = evaluation.fitted_pose(shot, row.label, np.random.default_rng(0))
        else:
            pose = shot.estimator.estimate(shot.frame)
    if not pose:
        raise InputError(f"the model finds nothing in {path}")
    stage_index = stage - 1 if stage else -1
    figure = inspection.inspection(shot.estimator, shot.frame, pose, point, stage_index)
    write_file(output, figures.png_of(figure), force)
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


def _warn_of_overwritten_labels(folder: Path) -> None:
    from firstpose.training.data.storage import History, TableFile

    if overwritten := History(folder).overwritten(TableFile(folder).read()):
        stderr.print(
            f"Another program has undone what was saved for {len(overwritten)} of the images. "
            "`firstpose annotate` offers to put it back."
        )


def _print_summaries(summaries: dict[str, dict[str, float]]) -> None:
    table = Table("", *_HEADINGS, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, summary in summaries.items():
        count, *figures = summary.values()
        table.add_row(name, str(count), *("-" if math.isnan(figure) else f"{figure:.1f}" for figure in figures))
    stdout.print(table, soft_wrap=False)
