"""The library's front door."""

import math
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import lru_cache, partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._geometry.lens_layout import lens_of_part
from ._locating.proposer import EYE_DISTANCE_MM
from ._model.file import load_model, shipped_model
from ._model.model import Model
from ._search.findings import Wanted
from ._search.fitting import Scene
from ._search.framing import Framing, estimate_of
from ._search.imaging import Imaging, head_from_pose
from ._search.judge import NO_FACE_MM, expected_error_mm
from ._search.search import find_at_guess, find_faces, find_in_box
from ._warm_up import warm_up
from .camera import ASSUMED_FOV_DEG, Camera, checked_fov_deg
from .errors import InputError
from .estimate import Estimate
from .frame import checked_frame
from .options import StreamOptions, check_max_faces, checked_box
from .pose import Pose
from .stream import Stream
from .window import Window

_LEAST_EYE_DISTANCE_PX = 14.0  # the smallest faces that the trees learned from
_VGA_EYE_DISTANCE_PX = 20.0  # a face 1.8 m from a typical 640x480 webcam


@dataclass(frozen=True, eq=False)
class PoseEstimator:
    """Finds head poses in uint8 frames: BGR, BGRA or grey. Immutable, picklable and safe to share between threads.

    Parameters
    ----------
    camera : Camera, optional
        The intrinsics. With neither this nor `fov_deg`, a typical webcam is assumed, and each result says so.
    fov_deg : float, optional
        The diagonal field of view, in place of a camera. It suits frames of any size.
    eye_distance_mm : float
        The person's own, for true scale.
    mirrored : bool
        The frames are mirror images. Poses are those of the real scene.
    rotate : {0, 90, 180, 270}
        The clockwise degrees that make the frames upright. Poses are those of the upright camera, while `camera`
        and all pixels are those of the frames as they are given.
    min_eye_distance_px : float, optional
        The smallest face to look for, at least 14. By default it is 20 at 640x480, and grows with the square root
        of the frame's side.
    model : path, optional
        A model file, in place of the shipped one.

    Raises
    ------
    InputError
        If an argument is out of range, or the file is no model.

    Examples
    --------
    >>> import cv2
    >>> from firstpose.media import SAMPLE_PHOTO
    >>> frame = cv2.imread(str(SAMPLE_PHOTO))
    >>> estimator = PoseEstimator(fov_deg=60)
    >>> face = estimator.estimate(frame)
    >>> abs(face.roll_deg) < 15
    True
    >>> estimator.estimate(np.zeros_like(frame)) is None
    True
    """

    camera: Camera | None = None
    _: KW_ONLY
    fov_deg: float | None = None
    eye_distance_mm: float = EYE_DISTANCE_MM
    mirrored: bool = False
    rotate: int = 0
    min_eye_distance_px: float | None = None
    model: Model | str | PathLike[str] | None = None
    loaded_model: Model = field(init=False, repr=False)
    _last_imaging: list[Imaging | None] = field(default_factory=lambda: [None], init=False, repr=False)  # a cache

    def __post_init__(self) -> None:
        if not isinstance(self.camera, Camera | None):
            raise InputError(f"camera must be a Camera, not {type(self.camera).__name__}; see calibration.load_camera")
        if self.fov_deg is not None:
            checked_fov_deg(self.fov_deg)
            if self.camera is not None:
                raise InputError("give a camera or a field of view, not both")
        if not 20 <= self.eye_distance_mm <= 120:
            raise InputError(f"eye_distance_mm must be from 20 to 120 millimetres, not {self.eye_distance_mm}")
        if self.rotate not in (0, 90, 180, 270):
            raise InputError(f"rotate must be 0, 90, 180 or 270 clockwise degrees, not {self.rotate!r}")
        if self.min_eye_distance_px is not None and not _LEAST_EYE_DISTANCE_PX <= self.min_eye_distance_px < math.inf:
            raise InputError(f"min_eye_distance_px must be at least {_LEAST_EYE_DISTANCE_PX:g}")
        if isinstance(self.model, str | PathLike):
            object.__setattr__(self, "model", load_model(self.model))
        object.__setattr__(self, "loaded_model", self.model or shipped_model())
        warm_up(self.loaded_model)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = {own.name: getattr(self, own.name) for own in fields(self) if own.init}
        return partial(PoseEstimator, **arguments), ()

    def estimate(self, frame: np.ndarray, box: ArrayLike | None = None) -> Estimate | None:
        """The first face of `estimate_all`, or the one in a box.

        Parameters
        ----------
        frame : ndarray
            The whole image, also when a box is given.
        box : (left, top, right, bottom), optional
            Another detector's box round a face, a head or a person, in pixels.

        Returns
        -------
        Estimate or None
            None if there is no face whose pose can be trusted.
        """
        if box is None:
            return next(iter(self.estimate_all(frame, max_faces=1)), None)
        framing = self._framing(frame)
        fit = find_in_box(framing.scene, framing.min_eye_distance_px, checked_box("box", box))
        return None if fit is None else estimate_of(fit, framing.imaging)

    def estimate_all(self, frame: np.ndarray, max_faces: int | None = None) -> list[Estimate]:
        """Every face, or the first `max_faces`: nearest first, but those with a confidence under 0.75 last."""
        if max_faces is not None:
            check_max_faces(max_faces)
        framing = self._framing(frame)
        fits = find_faces(framing.scene, framing.min_eye_distance_px, Wanted(most=max_faces))
        return [estimate_of(fit, framing.imaging) for fit in fits]

    def refine(self, frame: np.ndarray, guess: Pose) -> Estimate | None:
        """The face near a tracker's own pose, or None if there is none.

        Examples
        --------
        >>> import cv2
        >>> from firstpose.media import SAMPLE_PHOTO
        >>> frame, estimator = cv2.imread(str(SAMPLE_PHOTO)), PoseEstimator()
        >>> face = estimator.estimate(frame)
        >>> guess = Pose.from_rvec_tvec(face.rvec + 0.2, face.tvec + 15)
        >>> estimator.objective(frame, guess) > face.error_mm + 3
        True
        >>> abs(estimator.refine(frame, guess).yaw_deg - face.yaw_deg) < 3
        True
        """
        framing = self._framing(frame)
        fit = find_at_guess(framing.scene, framing.min_eye_distance_px, head_from_pose(guess, framing.imaging))
        return None if fit is None else estimate_of(fit, framing.imaging)

    def objective(self, frame: np.ndarray, pose: Pose) -> float:
        """The learned objective f(I, p): the expected error of the pose's points in mm. Lower is better."""
        framing = self._framing(frame)
        scene = framing.scene
        head = head_from_pose(pose, framing.imaging)
        if not scene.shows(head):
            return NO_FACE_MM
        outputs = scene.model.fitter.outputs_at(scene.image, scene.lens, head)
        return expected_error_mm(scene.model.judge.error_weights, outputs)

    def stream(self, options: StreamOptions | None = None, /, **changes: Any) -> Stream:
        """A tracker for one video. Unlike the estimator it has state, so give each thread its own.

        Parameters
        ----------
        options : StreamOptions, optional
        **changes
            Any fields of `StreamOptions`, such as `smooth=False` or `max_faces=4`.
        """
        if not isinstance(options, StreamOptions | None):
            raise InputError(f"give a stream's options by name or as a StreamOptions, not as {options!r}")
        return Stream(self._framing, replace(options or StreamOptions(), **changes))

    @property
    def mean_mesh_mm(self) -> np.ndarray:
        """The vertices of the rigid mean face at this person's size, or of the model's object."""
        return self.loaded_model.body.mesh_mm * self._head_scale

    @property
    def triangles(self) -> np.ndarray:
        """The mesh's triangles, as rows of three vertex numbers."""
        return self.loaded_model.body.triangles.copy()

    def camera_for(self, width: int, height: int) -> Camera:
        """The camera that is used for frames of this size."""
        return self.imaging_for(width, height).camera

    def imaging_for(self, width: int, height: int) -> Imaging:
        """What the engine and training need to know about such frames. It is no part of the public interface."""
        imaging = self._last_imaging[0]
        if imaging is None or imaging.camera.width != width or imaging.camera.height != height:
            model = self.loaded_model
            camera, lens = _optics(self.camera, self.fov_deg, self.mirrored, self.rotate, width, height)
            covariance, is_symmetric = model.judge.covariance, model.fitter.is_symmetric
            imaging = Imaging(camera, lens, self._head_scale, model.body, model.shape, covariance, is_symmetric)
            self._last_imaging[0] = imaging
        return imaging

    @property
    def _head_scale(self) -> float:
        body = self.loaded_model.body
        return self.eye_distance_mm / EYE_DISTANCE_MM if body.is_face else body.scale

    def _min_eye_distance_px_for(self, width: int, height: int) -> float:
        if self.min_eye_distance_px is not None:
            return self.min_eye_distance_px
        return max(_LEAST_EYE_DISTANCE_PX, _VGA_EYE_DISTANCE_PX * (width * height / (640 * 480)) ** 0.25)

    def _framing(self, image: np.ndarray, window: Window | None = None) -> Framing:
        image = checked_frame(image)
        height, width, _ = image.shape
        if window is None:
            imaging = self.imaging_for(width, height)
            scene = Scene(self.loaded_model, image, imaging.lens)
            return Framing(scene, self._min_eye_distance_px_for(width, height), imaging, None)

        zoom_x = width / window.width
        zoom_y = height / window.height
        if abs(window.height * zoom_x - height) > 1 + zoom_x / zoom_y + height / width:  # more than rounding explains
            raise InputError(f"an image of {width}x{height} cannot show a window of {window.width}x{window.height}")
        imaging = self.imaging_for(window.frame_width, window.frame_height)
        scene = Scene(self.loaded_model, image, lens_of_part(imaging.lens, window.left, window.top, zoom_x, zoom_y))
        smallest_px = self._min_eye_distance_px_for(window.frame_width, window.frame_height) * zoom_x
        return Framing(scene, max(smallest_px, _LEAST_EYE_DISTANCE_PX), imaging, window)


@lru_cache(256)
def _optics(
    camera: Camera | None, fov_deg: float | None, mirrored: bool, rotate: int, width: int, height: int
) -> tuple[Camera, np.ndarray]:
    if camera is not None:
        sized = camera.for_size(width, height)
    elif fov_deg is not None:
        sized = Camera.from_fov(width, height, fov_deg)
    else:
        sized = Camera.from_fov(width, height, ASSUMED_FOV_DEG, "assumed")
    return sized, sized.lens(mirrored, rotate)
