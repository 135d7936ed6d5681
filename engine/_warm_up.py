"""Compiling or loading every kernel before the first frame, so that no frame waits for one."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba.core import event

from firstpose._cascade.descent import step_size_mm
from firstpose._cascade.shape import deformed_mesh
from firstpose._geometry.body import apparent_head, true_placement
from firstpose._geometry.lens import project, ray_through
from firstpose._geometry.view import facing_head, mirrored_step, mirrored_view, take_step, view_of
from firstpose._locating.eye_finder import find_eyes
from firstpose._locating.proposer import propose
from firstpose._model.model import Model
from firstpose._search.fitting import Fit, Scene
from firstpose._search.judge import Verdict, expected_error_mm, judge_fit
from firstpose._tracking.memory import FaceMemory
from firstpose._tracking.smoothing import filtered
from firstpose._tracking.snapshots import depth_map_mm, surface_of
from firstpose._tracking.watch import cell_means, changed_cells
from firstpose.camera import ASSUMED_FOV_DEG, Camera
from firstpose.frame import grey_of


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
        camera = Camera.from_fov(16, 16, ASSUMED_FOV_DEG)
        frame = np.zeros((16, 16, 1), np.uint8)
        lens = camera.lens()
        ray_through(lens, 0.0, 0.0)
        head = facing_head(lens, 8.0, 8.0, 0.1, 0.0)
        pivot_mm = view_of(head).pivot_mm
        project(lens, pivot_mm)
        camera.project(pivot_mm)

        body = model.body
        rotation, translation_mm = true_placement(body.perspective, body.pivot_mm, 1.0, head)
        apparent_head(body, 1.0, rotation, translation_mm)
        filtered(np.zeros((6, 3)), rotation, translation_mm, 1.0, 1.0)

        if model.localiser:
            propose(model.localiser.proposer, grey_of(frame.repeat(3, 2)), 0.0, 16, 16)
            find_eyes(model.localiser.eye_finder, frame, lens, head)
        outputs = model.fitter.outputs_at(frame, lens, head)
        step_size_mm(outputs)
        mirrored_step(outputs)
        expected_error_mm(model.judge.error_weights, outputs)
        judge_fit(model.judge, outputs, head, camera.fy, None)
        _, sampled = model.fitter.fit(frame, lens, head, False)
        if model.shape and sampled:
            deformed_mesh(model.shape, body.mesh_mm, sampled)
        take_step(head, view_of(head), outputs)

        if model.localiser:  # or no stream can start
            cells = cell_means(frame, 1)
            changed_cells(cells, cells)
            mirrored_view(view_of(head))
            depth_map_mm(surface_of(model).cloud_mm, np.eye(3))
            scene = Scene(model, frame, lens)
            memory = FaceMemory(surface_of(model))
            memory.learn(scene, Fit(head, Verdict(1.0, 1.0), sampled), 0.0).compare(sampled)
            memory.align(scene, head)
