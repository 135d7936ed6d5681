"""Compiling or loading every kernel before the first frame, so that no frame waits for one."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba.core import event

from firstpose._cascade.descent import region_for, step_size_mm
from firstpose._cascade.features import N_FEATURES
from firstpose._cascade.shape import deformed_mesh
from firstpose._geometry.body import apparent_head, true_placement
from firstpose._geometry.lens import project, ray_through
from firstpose._geometry.view import Head, facing_head, mirrored_step, mirrored_view, take_step, view_of
from firstpose._locating.eye_finder import find_eyes
from firstpose._locating.proposer import propose
from firstpose._model.file import shipped_model
from firstpose._model.model import Localiser, Model
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.shift import slide_head
from firstpose._search.fitting import Fit, Scene
from firstpose._search.judge import Verdict, expected_error_mm, judge_fit
from firstpose._tracking.matching import summed_up_mismatch
from firstpose._tracking.memory import FaceMemory
from firstpose._tracking.smoothing import filtered
from firstpose._tracking.snapshots import depth_map_mm, surface_of
from firstpose._tracking.watch import cell_means, changed_cells
from firstpose._tracking.windows import reach_of
from firstpose.camera import ASSUMED_FOV_DEG, Camera
from firstpose.frame import grey_of

_SIDE_PX = 16
_CAMERA = Camera.from_fov(_SIDE_PX, _SIDE_PX, ASSUMED_FOV_DEG)


class _CompileNotice(event.Listener):  # type: ignore[misc]  # numba has no types
    def on_start(self, _: Any) -> None:
        _say_compiling()

    def on_end(self, _: Any) -> None:
        pass


@cache
def _say_compiling() -> None:
    logging.getLogger("firstpose").warning("firstpose: compiling its kernels for this processor, which happens once")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes millions of objects, and Python's garbage collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@lru_cache(1)
def warm_up(model: Model) -> None:
    with event.install_listener("numba:compile", _CompileNotice()), _collector_paused():
        scene = _blank_scene(model)
        _warm_geometry(scene)
        if model.localiser:  # or no stream can start
            _warm_search(scene, model.localiser)
            _warm_streams(scene)
        _warm_fitter(scene)


def warm_shipped_fitter() -> None:
    """The last part of `warm_up`, which another process can put in the cache meanwhile."""
    with _collector_paused():
        _warm_fitter(_blank_scene(shipped_model()))


def _blank_scene(model: Model) -> Scene:
    return Scene(model, np.zeros((_SIDE_PX, _SIDE_PX, 1), np.uint8), _CAMERA.lens())


def _head_in(scene: Scene) -> Head:
    return facing_head(scene.lens, _SIDE_PX / 2, _SIDE_PX / 2, 0.1, 0.0)


def _warm_geometry(scene: Scene) -> None:
    head, body = _head_in(scene), scene.model.body
    view = view_of(head)
    ray_through(scene.lens, 0.0, 0.0)
    project(scene.lens, view.pivot_mm)
    _CAMERA.project(view.pivot_mm)
    rotation, translation_mm = true_placement(body.perspective, body.pivot_mm, 1.0, head)
    apparent_head(body, 1.0, rotation, translation_mm)
    filtered(np.zeros((6, 3)), rotation, translation_mm, 1.0, 1.0)
    take_step(head, view, np.zeros(6))


def _warm_search(scene: Scene, localiser: Localiser) -> None:
    propose(localiser.proposer, grey_of(scene.image.repeat(3, 2)), 0.0, _SIDE_PX, _SIDE_PX)
    find_eyes(localiser.eye_finder, scene.image, scene.lens, _head_in(scene))


def _warm_streams(scene: Scene) -> None:
    head, surface = _head_in(scene), surface_of(scene.model)
    cells = cell_means(scene.image, 1)
    changed_cells(cells, cells)
    region = region_for(scene.image, scene.lens, head)
    sample_patch(region, view_of(head), _SIDE_PX, 1.0)
    slide_head(region, region, head)
    reach_of(scene.lens, head, head)
    mirrored_view(view_of(head))
    depth_map_mm(surface.cloud_mm, np.eye(3))
    features = np.zeros((1, N_FEATURES), np.int16)
    summed_up_mismatch(features, features)
    memory = FaceMemory(surface)
    memory.learn(scene, Fit(head, Verdict(1.0, 1.0), None), 0.0)
    memory.align(scene, head)


def _warm_fitter(scene: Scene) -> None:
    model, head = scene.model, _head_in(scene)
    outputs = model.fitter.outputs_at(scene.image, scene.lens, head)
    _, sampled = model.fitter.fit(scene.image, scene.lens, head, False)
    if model.shape and sampled:
        deformed_mesh(model.shape, model.body.mesh_mm, sampled)
    step_size_mm(outputs)
    mirrored_step(outputs)
    expected_error_mm(model.judge.error_weights, outputs)
    judge_fit(model.judge, outputs, head, 1.0, None)
