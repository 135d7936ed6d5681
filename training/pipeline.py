"""The whole recipe, from the training folder to a model file, with a checkpoint after each step."""

import hashlib
import io
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from firstpose.media.files import write_file
from firstpose.model import FORMAT_VERSION, layers_from_arrays, layers_to_arrays, model_from_arrays
from firstpose.models import recipe
from firstpose.network import pack_network
from firstpose.trees import Trees

from .dataset import load_datasets
from .judging import learn_judge
from .localiser import learn_eye_finder, learn_proposer
from .samples import Sampler, find_decoys
from .scenes import paint_portraits
from .stages import joined, learn_stage, spread_points_mm

Arrays = dict[str, np.ndarray]


def rebuild(data_folder: Path, work_folder: Path, output: Path, seed: int, effort: float, overwrite: bool) -> None:
    cv2.setNumThreads(1)  # the work is spread over processes
    work_folder.mkdir(parents=True, exist_ok=True)
    data, tuning = load_datasets(data_folder)
    history = hashlib.sha256(repr((seed, effort)).encode() + (data_folder / "faces.csv").read_bytes())

    def checkpointed(name: str, settings: object, make: Callable[[], Arrays]) -> Arrays:
        """A checkpoint's name depends on every setting up to it, so a changed recipe never resumes from a stale one."""
        history.update(repr(settings).encode())
        path = work_folder / f"{name}-{history.hexdigest()[:10]}.npz"
        if not path.exists():
            _save(path, make(), overwrite=False)
        with np.load(path) as arrays:
            return dict(arrays)

    def scaled(count: int) -> int:
        return max(200, round(count * effort))

    portraits = cache(lambda: paint_portraits(data, scaled(recipe.N_PORTRAITS), (seed, 0)))
    arrays = checkpointed(
        "proposer",
        (recipe.N_PORTRAITS, recipe.PROPOSER_STEPS),
        lambda: layers_to_arrays(
            "proposer", learn_proposer(data, portraits(), scaled(recipe.PROPOSER_STEPS), (seed, 1))
        ),
    )
    proposer = pack_network(layers_from_arrays("proposer", arrays))
    n_steps = scaled(recipe.EYE_FINDER_STEPS)
    arrays |= checkpointed(
        "eye-finder",
        n_steps,
        lambda: layers_to_arrays("eye_finder", learn_eye_finder(data, portraits(), proposer, n_steps, (seed, 2))),
    )
    eye_finder = pack_network(layers_from_arrays("eye_finder", arrays))

    points_mm = spread_points_mm(data.mesh.mean_mm, recipe.N_POINTS)
    decoys = cache(lambda: find_decoys(data, proposer, eye_finder, scaled(recipe.N_DECOY_PICTURES), (seed, 3)))
    stages: list[Trees] = []

    def learn(index: int, stage: recipe.Stage) -> Arrays:
        sampler, label = Sampler(data, portraits(), decoys(), proposer, eye_finder, points_mm), f"Stage {index + 1}"
        earlier, count = joined(stages) if stages else None, scaled(stage.n_scenes)
        samples = sampler.samples(
            label, earlier, stage.patch_px, stage.cell_mm, stage.noise_mm, count, (seed, 4, index)
        )
        rng = np.random.default_rng((seed, 5, index))
        return learn_stage(label, rng, samples, points_mm, stage.patch_px, stage.cell_mm)._asdict()

    for index, stage in enumerate(recipe.STAGES):
        settings = (recipe.N_POINTS, recipe.N_DECOY_PICTURES, stage)
        stages.append(Trees(**checkpointed(f"stage-{index + 1}", settings, partial(learn, index, stage))))
    trees = joined(stages)
    judge = learn_judge(tuning, proposer, eye_finder, trees, scaled(recipe.N_TUNING_FRAMES), (seed, 6))

    arrays |= trees._asdict() | judge._asdict()
    arrays |= {
        "format_version": np.array(FORMAT_VERSION),
        "mesh_mm": data.mesh.mean_mm,
        "triangles": data.mesh.triangles,
    }
    model_from_arrays(arrays)
    _save(output, arrays, overwrite)


def _save(path: Path, arrays: Arrays, overwrite: bool) -> None:
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **arrays)
    write_file(path, packed.getvalue(), overwrite)
