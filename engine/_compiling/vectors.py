"""3-vectors as tuples, which kernels keep in registers."""

import math

import numpy as np

from .jit import helper

Vector = tuple[float, float, float]


@helper
def row(matrix: np.ndarray, index: int) -> Vector:
    return float(matrix[index, 0]), float(matrix[index, 1]), float(matrix[index, 2])


@helper
def set_row(matrix: np.ndarray, index: int, vector: Vector) -> None:
    matrix[index, 0], matrix[index, 1], matrix[index, 2] = vector


@helper
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def added(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@helper
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@helper
def combined(weights: Vector, a: Vector, b: Vector, c: Vector) -> Vector:
    """The weighted sum of three vectors."""
    return dot(weights, (a[0], b[0], c[0])), dot(weights, (a[1], b[1], c[1])), dot(weights, (a[2], b[2], c[2]))


@helper
def length(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@helper
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / (length(a) + 1e-300))


@helper
def rotated(a: Vector, rvec: Vector) -> Vector:
    """Rodrigues' formula."""
    angle, axis = length(rvec), unit(rvec)
    cos = math.cos(angle)
    return combined((cos, math.sin(angle), (1 - cos) * dot(axis, a)), a, cross(axis, a), axis)
