"""OpenCV's projection models, for kernels. `lens_layout` says what a lens holds."""

import math

import numpy as np

from firstpose._compiling.jit import helper, kernel
from firstpose._compiling.vectors import Vector, dot, row, unit

from .lens_layout import CX, CY, DISTORTION, FISHEYE, FX, FY, QUARTER_TURNS


@kernel
def project(lens: np.ndarray, point: Vector) -> tuple[float, float]:
    """The pixel of a point in the camera's frame."""
    for _ in range(int(lens[QUARTER_TURNS])):
        point = point[1], -point[0], point[2]
    at = DISTORTION
    if lens[FISHEYE]:
        k1, k2, k3, k4 = lens[at], lens[at + 1], lens[at + 2], lens[at + 3]
        radius = math.hypot(point[0], point[1]) + 1e-300
        angle = math.atan2(radius, point[2])
        a2 = angle * angle
        scale = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / radius
        u, v = point[0] * scale, point[1] * scale
    else:
        k1, k2, p1, p2 = lens[at], lens[at + 1], lens[at + 2], lens[at + 3]
        k3, k4, k5, k6 = lens[at + 4], lens[at + 5], lens[at + 6], lens[at + 7]
        s1, s2, s3, s4 = lens[at + 8], lens[at + 9], lens[at + 10], lens[at + 11]
        tau_x, tau_y = lens[at + 12], lens[at + 13]
        inverse_depth = 1 / max(point[2], 1e-9)
        x, y = point[0] * inverse_depth, point[1] * inverse_depth
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2)
        v = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y + r2 * (s3 + r2 * s4)
        if tau_x or tau_y:
            cos_x, sin_x, cos_y, sin_y = math.cos(tau_x), math.sin(tau_x), math.cos(tau_y), math.sin(tau_y)
            depth = sin_y * u - cos_y * sin_x * v + cos_y * cos_x
            u, v = cos_x * u / depth, (cos_y * v - sin_x * sin_y * u) / depth
    return lens[FX] * u + lens[CX], lens[FY] * v + lens[CY]


@helper
def _stereographic(a: float, b: float) -> Vector:
    """Unlike the plane z = 1, these coordinates reach rays beyond 90 degrees."""
    return a, b, 1 - (a * a + b * b) / 4


@kernel
def ray_through(lens: np.ndarray, x_px: float, y_px: float) -> Vector:
    """The unit ray that projects to a pixel, by Newton's method; NaN where the lens model has none."""
    a, b, delta = 0.0, 0.0, 1e-6
    for _ in range(30):
        x, y = project(lens, _stereographic(a, b))
        if abs(x - x_px) + abs(y - y_px) < 1e-6:
            return unit(_stereographic(a, b))
        xa, ya = project(lens, _stereographic(a + delta, b))
        xb, yb = project(lens, _stereographic(a, b + delta))
        scale = delta / ((xa - x) * (yb - y) - (xb - x) * (ya - y))
        step_a = scale * ((yb - y) * (x_px - x) - (xb - x) * (y_px - y))
        step_b = scale * ((xa - x) * (y_px - y) - (ya - y) * (x_px - x))
        damping = 0.4 / max(0.4, math.hypot(step_a, step_b))
        a, b = a + damping * step_a, b + damping * step_b
    return math.nan, math.nan, math.nan


@kernel
def project_points(
    lens: np.ndarray, linear: np.ndarray, translation: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of `linear @ point + translation`, and their left, top, right and bottom bounds."""
    pixels, box = np.empty((len(points), 2)), np.empty(4)
    to_x, to_y, to_z = row(linear, 0), row(linear, 1), row(linear, 2)
    left, top, right, bottom = math.inf, math.inf, -math.inf, -math.inf
    for index in range(len(points)):
        point = row(points, index)
        moved = dot(to_x, point) + translation[0], dot(to_y, point) + translation[1], dot(to_z, point) + translation[2]
        x, y = project(lens, moved)
        pixels[index, 0], pixels[index, 1] = x, y
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    box[0], box[1], box[2], box[3] = left, top, right, bottom
    return pixels, box
