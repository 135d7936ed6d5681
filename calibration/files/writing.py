"""Cameras as ROS and OpenCV files."""

from os import PathLike
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import yaml

from firstpose import Camera
from firstpose.errors import InputError
from firstpose.media.files import write_file

from .reading import check_centre

FileFormat = Literal["ros", "opencv"]


def save_camera(
    camera: Camera, path: str | PathLike[str], file_format: FileFormat | None = None, overwrite: bool = False
) -> None:
    """Write a camera file that ROS or OpenCV can read too.

    Parameters
    ----------
    camera : Camera
        One that was only assumed, or made from a field of view, is marked so, and loads as such.
    path : path
        It ends in .yaml or .yml, or for OpenCV's format also in .xml or .json.
    file_format : {"ros", "opencv"}, optional
        ROS's camera_info or OpenCV's FileStorage. By default, ROS's for YAML.
    overwrite : bool
        Replace a file that exists.

    Raises
    ------
    FileExistsError
        If the file exists, without `overwrite`.
    InputError
        If the format cannot hold this camera.

    Examples
    --------
    >>> from firstpose.calibration import load_camera
    >>> save_camera(Camera.from_fov(1280, 720, 78), "webcam.yaml")
    >>> load_camera("webcam.yaml").source
    'fov'
    """
    check_centre(camera)  # never write what could not be read
    path = Path(path)
    is_ros = file_format_for(path, file_format) == "ros"
    text = ros_yaml(camera) if is_ros else _opencv_text(camera, path.suffix.lower())
    write_file(path, text.encode(), overwrite)


def file_format_for(path: Path, wanted: FileFormat | None) -> FileFormat:
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    if wanted not in ("ros", "opencv", None):
        raise InputError(f"the file format is ros or opencv, not {wanted!r}")
    if not is_yaml and (wanted == "ros" or path.suffix.lower() not in (".xml", ".json")):
        raise InputError(f"{path}: a camera file ends in .yaml or .yml, or for OpenCV's format also in .xml or .json")
    return wanted or ("ros" if is_yaml else "opencv")


def ros_yaml(camera: Camera) -> str:
    def matrix(values: np.ndarray) -> dict[str, object]:
        return {"rows": values.shape[0], "cols": values.shape[1], "data": values.ravel().tolist()}

    distortion = _distortion(camera)
    if distortion[0, 8:].any():
        raise InputError("ROS files cannot hold thin-prism or tilt coefficients; save in OpenCV's format")
    pinhole_model = "plumb_bob" if distortion.size == 5 else "rational_polynomial"
    fields = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": "camera",
        "camera_matrix": matrix(camera.matrix),
        "distortion_model": "equidistant" if camera.fisheye else pinhole_model,
        "distortion_coefficients": matrix(distortion[:, :8]),
        "rectification_matrix": matrix(np.eye(3)),
        "projection_matrix": matrix(camera.matrix @ np.eye(3, 4)),
    }
    return yaml.safe_dump(fields | _provenance(camera), sort_keys=False, default_flow_style=None, width=200)


def _opencv_text(camera: Camera, suffix: str) -> str:
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", camera.width)
    storage.write("image_height", camera.height)
    storage.write("fisheye_model", int(camera.fisheye))
    storage.write("camera_matrix", camera.matrix)
    storage.write("distortion_coefficients", _distortion(camera).T)
    for key, value in _provenance(camera).items():
        storage.write(key, value)
    return storage.releaseAndGetString()


def _distortion(camera: Camera) -> np.ndarray:
    n_missing = max(0, (4 if camera.fisheye else 5) - len(camera.distortion))
    return np.array([[*camera.distortion, *[0.0] * n_missing]])


def _provenance(camera: Camera) -> dict[str, str | int]:
    """Keys of our own, which ROS and OpenCV pass over. A plain calibration needs none."""
    keys: dict[str, str | int] = {}
    if camera.source != "calibrated":
        keys["source"] = camera.source
    if camera.rescaled:
        keys["rescaled"] = 1
    return keys
