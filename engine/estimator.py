"""The library's front door."""

import logging
import math
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cache, lru_cache, partial
from os import PathLike
from typing import Any

import numpy as np
from numba.core import event

from ._cascade.descent import step_size_mm
from ._cascade.shape import deformed_mesh
from ._geometry.body import apparent_head, true_placement
from ._geometry.lens import project, ray_through
from ._geometry.view import facing_head, take_step, view_of
from ._locating.eye_finder import find_eyes
from ._locating.proposer import EYE_DISTANCE_MM, propose
from ._model.file import load_model, shipped_model
from ._model.model import Model
from ._search.judge import NO_FACE_MM, expected_error_mm, judge_fit
from ._search.search import Search
from ._tracking.smoothing import filtered
from .camera import ASSUMED_FOV_DEG, Camera, checked_fov_deg
from .errors import InputError
from .frame import checked_frame, grey_of
from .pose import Imaging, Pose, head_from_pose
from .stream import Stream

_LEAST_EYE_DISTANCE_PX = 14.0


@dataclass(frozen=True, eq=False)
class PoseEstimator:
    """Finds head poses in uint8 frames: BGR, BGRA or grey. Immutable, picklable and safe to share between threads.

    Give a `camera`, or the diagonal `fov_deg`; with neither, a typical webcam is assumed and `pose.camera` says so.
    `eye_distance_mm` sets the person's true size. With `mirrored`, frames are mirror images and poses are those of
    the real scene. `min_eye_distance_px` is the smallest face to look for: by default 20 at 640x480, growing with
    the square root of the frame's side. `model` is a model file.
    """

    camera: Camera | None = None
    _: KW_ONLY
    fov_deg: float | None = None
    eye_distance_mm: float = EYE_DISTANCE_MM
    mirrored: bool = False
    min_eye_distance_px: float | None = None
    model: Model | str | PathLike[str] | None = None
    loaded_model: Model = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.camera, Camera | None):
            raise InputError(f"camera must be a Camera, not {type(self.camera).__name__}; see calibration.load_camera")
        if self.fov_deg is not None and checked_fov_deg(self.fov_deg) and self.camera is not None:
            raise InputError("give a camera or a field of view, not both")
        if not 20 <= self.eye_distance_mm <= 120:
            raise InputError(f"eye_distance_mm must be from 20 to 120 millimetres, not {self.eye_distance_mm}")
        if self.min_eye_distance_px is not None and not _LEAST_EYE_DISTANCE_PX <= self.min_eye_distance_px < math.inf:
            raise InputError(f"min_eye_distance_px must be at least {_LEAST_EYE_DISTANCE_PX:g}")
        if isinstance(self.model, str | PathLike):
            object.__setattr__(self, "model", load_model(self.model))
        object.__setattr__(self, "loaded_model", self.model or shipped_model())
        _warm_up(self.loaded_model)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(PoseEstimator, **{f.name: getattr(self, f.name) for f in fields(self) if f.init}), ()

    def estimate(self, frame: np.ndarray) -> Pose | None:
        """The nearest face, or None."""
        return next(iter(self.estimate_all(frame, max_faces=1)), None)

    def estimate_all(self, frame: np.ndarray, max_faces: int | None = None) -> list[Pose]:
        """Every face, nearest first."""
        if max_faces is not None and max_faces < 1:
            raise InputError(f"max_faces must be at least 1, not {max_faces}")
        search = self._search(frame)
        return [search.pose_of(fit) for fit in search.faces(max_faces)]

    def refine(self, frame: np.ndarray, guess: Pose) -> Pose | None:
        """The face near a tracker's own pose, or None if there is none."""
        search = self._search(frame)
        fit = search.refined(head_from_pose(guess, search.imaging))
        return fit and search.pose_of(fit)

    def objective(self, frame: np.ndarray, pose: Pose) -> float:
        """The learned objective f(I, p): the expected error of the pose's points in mm. Lower is better."""
        search = self._search(frame)
        head = head_from_pose(pose, search.imaging)
        if not search.can_see(head):
            return NO_FACE_MM
        outputs = search.model.fitter.outputs_at(search.frame, search.imaging.lens, head)
        return expected_error_mm(search.model.judge.error_weights, outputs)

    def stream(self, smooth: bool = True, max_faces: int = 1) -> Stream:
        """A tracker for one video. Unlike the estimator it has state, so give each thread its own."""
        return Stream(self._search, smooth, max_faces)

    @property
    def mean_mesh_mm(self) -> np.ndarray:
        """The rigid mean face at this person's size, or the model's object."""
        return self.loaded_model.body.mesh_mm * self._head_scale

    @property
    def _head_scale(self) -> float:
        body = self.loaded_model.body
        return self.eye_distance_mm / EYE_DISTANCE_MM if body.is_face else body.scale

    def camera_for(self, width: int, height: int) -> Camera:
        """The camera that is used for frames of this size."""
        return _optics(self.camera, self.fov_deg, self.mirrored, width, height)[0]

    def imaging_for(self, width: int, height: int) -> Imaging:
        model, optics = self.loaded_model, _optics(self.camera, self.fov_deg, self.mirrored, width, height)
        return Imaging(
            *optics, self._head_scale, model.body, model.shape, model.judge.covariance, model.fitter.is_symmetric
        )

    def _search(self, frame: np.ndarray) -> Search:
        frame = checked_frame(frame)
        height, width, _ = frame.shape
        usual_px = max(_LEAST_EYE_DISTANCE_PX, 20 * (width * height / (640 * 480)) ** 0.25)
        return Search(self.loaded_model, frame, self.imaging_for(width, height), self.min_eye_distance_px or usual_px)


@lru_cache(256)
def _optics(
    camera: Camera | None, fov_deg: float | None, mirrored: bool, width: int, height: int
) -> tuple[Camera, np.ndarray]:
    if camera is not None:
        sized = camera.for_size(width, height)
    else:
        sized = Camera.from_fov(width, height, fov_deg or ASSUMED_FOV_DEG, "fov" if fov_deg else "assumed")
    return sized, sized.lens(mirrored)


class _CompileNotice(event.Listener):
    def on_start(self, _: Any) -> None:
        _say_compiling()

    def on_end(self, _: Any) -> None:
        pass


@cache
def _say_compiling() -> None:
    logging.getLogger("firstpose").warning("firstpose: compiling its kernels for this processor (about 15 s, once)")


@lru_cache(1)
def _warm_up(model: Model) -> None:
    """Compile or load every kernel now, so that no frame waits for one."""
    with event.install_listener("numba:compile", _CompileNotice()):
        camera, frame = Camera.from_fov(16, 16, ASSUMED_FOV_DEG), np.zeros((16, 16, 1), np.uint8)
        lens = camera.lens()
        ray_through(lens, 0.0, 0.0)
        head = facing_head(lens, 8.0, 8.0, 0.1, 0.0)
        body = model.body
        placed = true_placement(body.perspective, body.pivot_mm, 1.0, head)
        apparent_head(body, 1.0, *filtered(*placed, *placed, np.zeros((2, 3)), 1.0))
        if model.localiser:
            propose(model.localiser.proposer, grey_of(frame.repeat(3, 2)), 0.0, 16, 16)
            find_eyes(model.localiser.eye_finder, frame, lens, head.copy())
        outputs = model.fitter.outputs_at(frame, lens, head)
        step_size_mm(outputs)
        expected_error_mm(model.judge.error_weights, outputs)
        judge_fit(model.judge, outputs, head, camera.fy, None)
        _, sampled = model.fitter.fit(frame, lens, head, False)
        if model.shape and sampled:
            deformed_mesh(model.shape, body.mesh_mm, sampled)
        take_step(head, view_of(head), outputs)
        pivot_mm = view_of(head).pivot_mm
        project(lens, pivot_mm)
        camera.project(pivot_mm)
