"""The whole recipe, from faces to a model: localiser, fitter, shape, perspective and judge."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from firstpose._cascade.descent import Cascade
from firstpose._cascade.trees import Trees
from firstpose._geometry.body import N_TERMS, Body
from firstpose._geometry.view import PIVOT_MM
from firstpose._locating.layers import Network, pack_network, unpack_network
from firstpose._model.file import model_bytes
from firstpose._model.model import Fitter, Localiser, Model
from firstpose._search.judge import Judge
from firstpose.errors import InputError
from firstpose.media.files import write_file
from firstpose.models.recipe import N_POINTS, SHIPPED, Recipe, Stage
from firstpose.training.cascade.perspective import learn_perspective
from firstpose.training.cascade.samples import Sampler, find_decoys
from firstpose.training.cascade.shapes import learn_shapes
from firstpose.training.cascade.stages import joined, learn_stage, stage_of
from firstpose.training.classic.learning import learn_classic
from firstpose.training.data.dataset import Dataset
from firstpose.training.data.public_sets import load_datasets
from firstpose.training.judge.learning import learn_judge
from firstpose.training.judge.trials import run_trials
from firstpose.training.synthesis.scenes import Portraits, paint_portraits

from .checkpoints import Checkpoints
from .points import spread_points_mm

Method = Literal["cascade", "classic"]
_VIEW_LEVELS, _OBJECT_VIEW_LEVELS = 4, 5  # an object may be seen from all round


@dataclass
class Training:
    """`base` is a model to adapt. If it already finds these faces, only its trees change."""

    data: Dataset
    tuning: Dataset
    body: Body
    recipe: Recipe
    seed: int = 0
    method: Method = "cascade"
    base: Model | None = None
    base_finds_faces: bool = False
    is_wary: bool = True
    checkpoints: Checkpoints = field(default_factory=Checkpoints)

    def run(self) -> Model:
        cv2.setNumThreads(1)  # the work is spread over processes
        localiser = self._localiser() if self.body.is_face else None
        if self.method == "classic":
            return self._classic_model(localiser)
        return self._cascade_model(localiser)

    def _classic_model(self, localiser: Localiser | None) -> Model:
        order = np.random.default_rng(self.seed).permutation(len(self.data.faces))
        faces = [self.data.faces[index] for index in order[: self.recipe.n_classic_images]]
        classic = learn_classic(faces, self.data.mesh)
        n_frames = self.recipe.n_tuning_frames // 3  # a classic fit takes a hundred times as long
        return Model(self.body, localiser, classic, None, self._judge(localiser, classic, n_frames))

    def _cascade_model(self, localiser: Localiser | None) -> Model:
        recipe, body, shape = self.recipe, self.body, None
        cascade = self.cascade(localiser)
        if self.base and self.base_finds_faces and isinstance(self.base.fitter, Cascade):
            return replace(self.base, fitter=cascade, notes={})  # its judge has seen more rooms than a small set holds
        if recipe.n_shape_scenes:
            shape = self.checkpoints.step(
                "shape",
                recipe.n_shape_scenes,
                lambda: learn_shapes(self.data, self._portraits, cascade, recipe.n_shape_scenes, (self.seed, 7)),
            )
        if recipe.n_perspective_pairs:
            perspective = learn_perspective(self.data, cascade, recipe.n_perspective_pairs, (self.seed, 8))
            body = body._replace(perspective=perspective)
        return Model(body, localiser, cascade, shape, self._judge(localiser, cascade, recipe.n_tuning_frames))

    def _judge(self, localiser: Localiser | None, fitter: Fitter, n_frames: int) -> Judge:
        return learn_judge(run_trials(self.tuning, localiser, fitter, n_frames, (self.seed, 6)), self.is_wary)

    def cascade(self, localiser: Localiser | None) -> Cascade:
        """Without a localiser, it learns to start from a tracker's guess."""
        recipe, seed, mesh = self.recipe, self.seed, self.data.mesh
        n_view_levels = _VIEW_LEVELS if mesh.is_face else _OBJECT_VIEW_LEVELS
        old = self.base.fitter.trees if self.base and isinstance(self.base.fitter, Cascade) else None
        if old and [stage[:2] for stage in recipe.stages] != list(zip(old.patch_px, old.cell_mm, strict=True)):
            raise InputError("the model to adapt has other stages than firstpose trains; use --scratch")
        points_mm = old.points_mm if old else spread_points_mm(mesh, N_POINTS)
        stages: list[Trees] = []

        @cache  # not needed at all when every stage has a checkpoint
        def sampler() -> Sampler:
            decoys = find_decoys(self.data, localiser, recipe.n_decoy_pictures, (seed, 3))
            return Sampler(self.data, self._portraits, decoys, localiser, points_mm)

        def learn(index: int, stage: Stage) -> Trees:
            label, rng = f"Stage {index + 1}", np.random.default_rng((seed, 5, index))
            earlier = joined(stages) if stages else None
            samples = sampler().samples(label, earlier, stage, (seed, 4, index))
            return learn_stage(
                label, rng, samples, points_mm, stage, n_view_levels, earlier, stage_of(old, index) if old else None
            )

        for index, stage in enumerate(recipe.stages):
            settings = (N_POINTS, recipe.n_decoy_pictures, stage)
            stages.append(self.checkpoints.step(f"stage-{index + 1}", settings, partial(learn, index, stage)))
        return Cascade(joined(stages), mesh.is_face)

    @cached_property
    def _portraits(self) -> Portraits:
        return paint_portraits(self.data, self.recipe.n_portraits, (self.seed, 0))

    def _localiser(self) -> Localiser:
        old = self.base.localiser if self.base else None
        if old and self.base_finds_faces:
            return old
        # Imported here, since adapting the trees alone needs no PyTorch.
        from firstpose.training.localiser.eye_finder import learn_eye_finder
        from firstpose.training.localiser.proposer import learn_proposer

        def new_proposer() -> Network:
            start = unpack_network(old.proposer) if old else []
            return pack_network(learn_proposer(self.data, self._portraits, start, recipe.proposer_steps, (seed, 1)))

        def new_eye_finder() -> Network:
            start = unpack_network(old.eye_finder) if old else []
            steps = recipe.eye_finder_steps
            return pack_network(learn_eye_finder(self.data, self._portraits, proposer, start, steps, (seed, 2)))

        recipe, seed = self.recipe, self.seed
        proposer = self.checkpoints.step("proposer", (recipe.n_portraits, recipe.proposer_steps), new_proposer)
        return Localiser(proposer, self.checkpoints.step("eye-finder", recipe.eye_finder_steps, new_eye_finder))


def rebuild(data_folder: Path, work_folder: Path, output: Path, seed: int, effort: float, overwrite: bool) -> None:
    """The shipped model, with a checkpoint after each long step."""
    work_folder.mkdir(parents=True, exist_ok=True)
    data, tuning = load_datasets(data_folder)
    checkpoints = Checkpoints(work_folder, repr((seed, effort)).encode() + (data_folder / "faces.csv").read_bytes())
    body = Body(data.mesh.mean_mm, data.mesh.triangles, np.array(PIVOT_MM), np.zeros((6, N_TERMS)), 1.0, True)
    training = Training(data, tuning, body, SHIPPED.scaled(effort), seed, is_wary=False, checkpoints=checkpoints)
    save_model(training.run(), output, overwrite)


def save_model(model: Model, path: Path, overwrite: bool) -> None:
    write_file(path, model_bytes(model), overwrite)
