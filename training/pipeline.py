"""The whole recipe, from faces to a model's arrays: localiser, fitter, shape, perspective and judge."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from firstpose._cascade.descent import Cascade
from firstpose._cascade.trees import Trees
from firstpose._geometry.body import N_TERMS, Body
from firstpose._geometry.view import PIVOT_MM
from firstpose._locating.network import pack_network
from firstpose._model.file import (
    Arrays,
    Localiser,
    body_to_arrays,
    layers_from_arrays,
    layers_to_arrays,
    localiser_from_arrays,
    model_from_arrays,
)
from firstpose.errors import InputError
from firstpose.media.files import write_file
from firstpose.models.recipe import N_POINTS, SHIPPED, Recipe, Stage
from firstpose.training.cascade.forests import Forest
from firstpose.training.cascade.perspective import learn_perspective
from firstpose.training.cascade.samples import Sampler, find_decoys
from firstpose.training.cascade.shapes import learn_shapes
from firstpose.training.cascade.stages import forest_of, joined, learn_stage
from firstpose.training.classic.learning import classic_to_arrays, learn_classic
from firstpose.training.data.dataset import Dataset, load_datasets
from firstpose.training.synthesis.scenes import Portraits, paint_portraits

from .judging import learn_judge
from .points import spread_points_mm

Method = Literal["cascade", "classic"]
_VIEW_LEVELS, _OBJECT_VIEW_LEVELS = 4, 5  # an object may be seen from all round


class Checkpoints:
    """A checkpoint's name depends on every setting up to it, so a changed recipe never resumes from a stale one."""

    def __init__(self, folder: Path | None = None, identity: bytes = b"") -> None:
        self._folder, self._history = folder, hashlib.sha256(identity)

    def step(self, name: str, settings: object, make: Callable[[], Arrays]) -> Arrays:
        if self._folder is None:
            return make()
        self._history.update(repr(settings).encode())
        path = self._folder / f"{name}-{self._history.hexdigest()[:10]}.npz"
        if not path.exists():
            save_arrays(path, make(), overwrite=False)
        with np.load(path) as arrays:
            return dict(arrays)


@dataclass
class Training:
    """`base` is a model to adapt. If it already finds these faces, only its trees change."""

    data: Dataset
    tuning: Dataset
    body: Body
    recipe: Recipe
    seed: int = 0
    method: Method = "cascade"
    base: Arrays = field(default_factory=dict)
    base_finds_faces: bool = False
    is_wary: bool = True
    checkpoints: Checkpoints = field(default_factory=Checkpoints)

    def run(self) -> Arrays:
        cv2.setNumThreads(1)  # the work is spread over processes
        arrays, recipe, seed = body_to_arrays(self.body), self.recipe, self.seed
        arrays |= self._networks() if self.body.is_face else {}
        localiser = localiser_from_arrays(arrays) if self.body.is_face else None
        if self.method == "classic":
            chosen = np.random.default_rng(seed).permutation(len(self.data.faces))[: recipe.n_classic_images]
            classic = learn_classic([self.data.faces[index] for index in chosen], self.data.mesh)
            arrays |= classic_to_arrays(classic)
            n_frames = recipe.n_tuning_frames // 3  # a classic fit takes a hundred times as long
            return arrays | learn_judge(self.tuning, localiser, classic, n_frames, self.is_wary, (seed, 6))._asdict()

        fitter = self.cascade(localiser)
        arrays |= fitter.trees._asdict()
        if self.base_finds_faces and "weights" in self.base:
            return self.base | arrays  # its judge has seen far more rooms than any small set holds
        if count := recipe.n_shape_scenes:
            arrays |= self.checkpoints.step(
                "shape", count, lambda: learn_shapes(self.data, self._portraits, fitter, count, (seed, 7))
            )
        if recipe.n_perspective_pairs:
            arrays["perspective"] = learn_perspective(self.data, fitter, recipe.n_perspective_pairs, (seed, 8))
        return (
            arrays
            | learn_judge(self.tuning, localiser, fitter, recipe.n_tuning_frames, self.is_wary, (seed, 6))._asdict()
        )

    def cascade(self, localiser: Localiser | None) -> Cascade:
        """Without a localiser, it learns to start from a tracker's guess."""
        recipe, seed, mesh = self.recipe, self.seed, self.data.mesh
        starts: list[Forest | int] = [_VIEW_LEVELS if mesh.is_face else _OBJECT_VIEW_LEVELS] * len(recipe.stages)
        points_mm, plans = spread_points_mm(mesh, N_POINTS), recipe.stages
        if "weights" in self.base:
            old = Trees(*(self.base[name] for name in Trees._fields))
            if [stage[:2] for stage in plans] != list(zip(old.patch_px, old.cell_mm, strict=True)):
                raise InputError("the model to adapt has other stages than firstpose trains; use --scratch")
            points_mm, starts = old.points_mm, [forest_of(old, index) for index in range(len(plans))]
        stages: list[Trees] = []

        @cache  # not needed at all when every stage has a checkpoint
        def sampler() -> Sampler:
            decoys = find_decoys(self.data, localiser, recipe.n_decoy_pictures, (seed, 3))
            return Sampler(self.data, self._portraits, decoys, localiser, points_mm)

        def learn(index: int, stage: Stage) -> Arrays:
            label, rng = f"Stage {index + 1}", np.random.default_rng((seed, 5, index))
            draw = partial(sampler().samples, label, joined(stages) if stages else None, stage, (seed, 4, index))
            return learn_stage(label, rng, draw, points_mm, stage, starts[index])._asdict()

        for index, stage in enumerate(plans):
            settings = (N_POINTS, recipe.n_decoy_pictures, stage)
            stages.append(Trees(**self.checkpoints.step(f"stage-{index + 1}", settings, partial(learn, index, stage))))
        return Cascade(joined(stages), mesh.is_face)

    @cached_property
    def _portraits(self) -> Portraits:
        return paint_portraits(self.data, self.recipe.n_portraits, (self.seed, 0))

    def _networks(self) -> Arrays:
        old = {name: layers_from_arrays(name, self.base) if self.base else [] for name in Localiser._fields}
        if self.base_finds_faces:
            return layers_to_arrays("proposer", old["proposer"]) | layers_to_arrays("eye_finder", old["eye_finder"])
        from firstpose.training.localiser.learning import learn_eye_finder, learn_proposer  # only they need PyTorch

        def proposer() -> Arrays:
            steps, seed = self.recipe.proposer_steps, (self.seed, 1)
            return layers_to_arrays(
                "proposer", learn_proposer(self.data, self._portraits, old["proposer"], steps, seed)
            )

        def eye_finder() -> Arrays:
            proposing, steps = pack_network(layers_from_arrays("proposer", arrays)), self.recipe.eye_finder_steps
            layers = learn_eye_finder(self.data, self._portraits, proposing, old["eye_finder"], steps, (self.seed, 2))
            return layers_to_arrays("eye_finder", layers)

        arrays = self.checkpoints.step("proposer", (self.recipe.n_portraits, self.recipe.proposer_steps), proposer)
        return arrays | self.checkpoints.step("eye-finder", self.recipe.eye_finder_steps, eye_finder)


def rebuild(data_folder: Path, work_folder: Path, output: Path, seed: int, effort: float, overwrite: bool) -> None:
    """The shipped model, with a checkpoint after each long step."""
    work_folder.mkdir(parents=True, exist_ok=True)
    data, tuning = load_datasets(data_folder)
    checkpoints = Checkpoints(work_folder, repr((seed, effort)).encode() + (data_folder / "faces.csv").read_bytes())
    body = Body(data.mesh.mean_mm, data.mesh.triangles, np.array(PIVOT_MM), np.zeros((6, N_TERMS)), 1.0, True)
    arrays = Training(data, tuning, body, SHIPPED.scaled(effort), seed, is_wary=False, checkpoints=checkpoints).run()
    model_from_arrays(arrays)
    save_arrays(output, arrays, overwrite)


def save_arrays(path: Path, arrays: Arrays, overwrite: bool) -> None:
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **arrays)
    write_file(path, packed.getvalue(), overwrite)
