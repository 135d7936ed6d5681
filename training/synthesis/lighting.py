"""New light on a portrait, shaded by its own mesh."""

import cv2
import numpy as np

from firstpose.training.data.dataset import Mesh

from .turning import rasterise

_STEP_PX = 2


def relit(
    rng: np.random.Generator, image: np.ndarray, mesh: Mesh, pixels: np.ndarray, rotation: np.ndarray
) -> np.ndarray:
    """A float32 image under one more lamp. `pixels` are the vertices' x, y and depth in the image."""
    towards_lamp, ambient = rng.normal((0, -0.5, -0.7), (0.9, 0.6, 0.3)), rng.uniform(0.15, 1.2)
    lit = np.maximum(mesh.normals @ (rotation.T @ towards_lamp) / np.linalg.norm(towards_lamp), 0)
    gains = (ambient + lit) / (ambient + 0.75)
    return image * (1 + painted(image.shape, mesh, pixels, gains[:, None] - 1))


def painted(shape: tuple[int, ...], mesh: Mesh, pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The vertices' values at each pixel. They fade slowly beyond the mesh, whose rim would give away the pose."""
    coarse = np.zeros((shape[0] // _STEP_PX, shape[1] // _STEP_PX, values.shape[1] + 1), np.float32)
    rasterise((pixels + 0.5) / _STEP_PX - 0.5, mesh.triangles, np.column_stack([values, np.ones(len(values))]), coarse)
    window = (len(coarse) // 10 | 1,) * 2
    wide = cv2.blur(cv2.blur(coarse, window), window)
    filled = coarse[..., :-1] + (1 - coarse[..., -1:]) * wide[..., :-1] / (wide[..., -1:] + 0.05)
    return cv2.resize(cv2.GaussianBlur(filled, (3, 3), 0.7), shape[::-1])
