"""What light, lenses and sensors do to a picture."""

import math
from functools import cache

import cv2
import numpy as np

_NOISE_PX = 1024


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def smooth_field(rng: np.random.Generator, shape: tuple[int, ...], n_knots: int) -> np.ndarray:
    """A random surface of about unit spread."""
    knots = rng.standard_normal((n_knots, n_knots), np.float32)
    return _spread(shape[0], n_knots) @ knots @ _spread(shape[1], n_knots).T


@cache
def _spread(size: int, n_knots: int) -> np.ndarray:
    return cv2.resize(np.eye(n_knots, dtype=np.float32), (n_knots, size), interpolation=cv2.INTER_CUBIC)


def degraded(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """A float32 grey image as some webcam would deliver it."""
    if rng.random() < 0.5:
        image = image * np.exp(smooth_field(rng, image.shape, 4) * rng.uniform(0, 0.35))
    blur = rng.random()
    if blur < 0.3:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.1))
    elif blur < 0.36:
        image = streaked(rng, image, rng.uniform(3, 8))

    gain = log_uniform(rng, 0.2, 0.6) if rng.random() < 0.25 else rng.uniform(0.6, 1.25)
    glare = rng.uniform(0, 70) if rng.random() < 0.15 else 0
    curve = ((np.arange(256) / 255) ** log_uniform(rng, 0.6, 1.3) * 255 * gain + glare).astype(np.float32)
    image = cv2.LUT(cv2.convertScaleAbs(image), curve)
    top, left = (rng.integers(_NOISE_PX - side) for side in image.shape)
    noise = _noise()[top : top + image.shape[0], left : left + image.shape[1]]
    image = cv2.addWeighted(image, 1, noise, log_uniform(rng, 0.4, 4), 0, dtype=cv2.CV_8U)
    if rng.random() < 0.12:
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return image


def defocused(image: np.ndarray, spread_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), spread_px)


def streaked(rng: np.random.Generator, image: np.ndarray, length_px: float) -> np.ndarray:
    """Blurred by motion in any direction."""
    angle_rad = rng.uniform(0, math.pi)
    x, y = round(length_px / 2 * math.cos(angle_rad)), round(length_px / 2 * math.sin(angle_rad))
    streak = np.zeros((2 * y + 1, 2 * abs(x) + 1), np.float32)
    cv2.line(streak, (abs(x) - x, 0), (abs(x) + x, 2 * y), 1)
    return cv2.filter2D(image, -1, streak / streak.sum())


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_NOISE_PX, _NOISE_PX), np.float32)


def clutter(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Overlapping shapes of every size, which stand in for a room."""
    image = np.full(shape, rng.integers(256), np.uint8)
    for size_px in np.sort(6 / np.sqrt(rng.uniform(0.0005, 1, int(log_uniform(rng, 40, 900)))))[::-1]:
        box = rng.uniform(0, shape[::-1]).tolist(), (size_px * np.exp(rng.normal(0.5, 0.8, 2))).tolist()
        roll_deg, tone = rng.uniform(0, 180) if rng.random() < 0.5 else 0.0, int(rng.integers(256))
        if rng.random() < 0.5:
            cv2.ellipse(image, (*box, roll_deg), tone, -1)
        else:
            cv2.fillConvexPoly(image, cv2.boxPoints((*box, roll_deg)).astype(np.int32), tone)
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2.5))
    return cv2.convertScaleAbs(blurred * rng.uniform(0.3, 1) + smooth_field(rng, shape, 40) * rng.uniform(2, 18) + 30)
