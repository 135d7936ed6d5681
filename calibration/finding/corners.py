"""The corners where four squares meet: where they might be, whether they are, and exactly where.

A corner's `axes_px` is a 2x2 matrix whose rows are the steps in the image to the next corner along the board's two
directions. Sampling through it undoes size and foreshortening, so one set of thresholds serves every view.
"""

import cv2
import numpy as np

_MOST_CANDIDATES = 600
_RING_RADIUS_PX = 3.0  # inside the smallest squares that can be told apart
_LEAST_CONTRAST = 6.0  # grey levels; a dim webcam's noise, once smoothed, is a third of this
_REACH_SQUARES = 0.4  # clear of the next corner, and of outer squares that were cut short
_STEPS = np.linspace(-_REACH_SQUARES, _REACH_SQUARES, 21)
_WINDOW = np.dstack(np.meshgrid(_STEPS, _STEPS))
_TAPER = np.clip(1 - (_WINDOW**2).sum(2) / (1.1 * _REACH_SQUARES) ** 2, 0, None)
_SMOOTHING = np.exp(-0.5 * (np.subtract.outer(_STEPS, _STEPS) / 0.1) ** 2)  # a Gaussian of a tenth of a square
_SMOOTHING /= _SMOOTHING.sum(1, keepdims=True)
_DAMPING = 1 + np.diag([0, 0, 0.3, 0.3])  # in a blurred corner, uneven light looks like a shift; this favours the shift
_ROUGH_SQUARES = 0.005
_EXACT_SQUARES = 0.0003
_QUADRANTS = np.array([[(1, 1), (-1, -1)], [(1, -1), (-1, 1)]])  # two pairs, each of one colour
_IN_QUADRANT = np.array([(0.2, 0.2), (0.2, 0.35), (0.35, 0.2), (0.3, 0.3)])


def sample(image: np.ndarray, corners_px: np.ndarray, axes_px: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Grey levels at `offsets` (..., 2), in squares, round each of n corners: an array (n, ...)."""
    places_px = corners_px[:, None] + offsets.reshape(-1, 2) @ axes_px
    levels = cv2.remap(image, places_px.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return levels.reshape(len(corners_px), *offsets.shape[:-1])


def candidates(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels that look like a corner from close by, the strongest first, and their strengths."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1.0)
    xx, xy, yy = (cv2.Sobel(smooth, cv2.CV_32F, 2 - order, order) for order in range(3))
    saddle = xy * xy - xx * yy
    is_peak = (saddle == cv2.dilate(saddle, np.ones((5, 5), np.uint8))) & (saddle > _LEAST_CONTRAST)
    is_peak[:, 1:] &= ~is_peak[:, :-1]  # a drawn board's corners lie between pixels, which tie
    is_peak[1:] &= ~is_peak[:-1]
    ys, xs = np.nonzero(is_peak)
    # Most peaks are the outer corners of things, which the ring below rejects.
    strongest = np.argsort(-saddle[ys, xs])[: 10 * _MOST_CANDIDATES]
    peaks_px = np.column_stack([xs, ys])[strongest].astype(float)
    if not len(peaks_px):
        return peaks_px, np.empty(0)

    # Once round a corner, the grey level rises and falls twice; round an edge or a blob's tip, once.
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring = _RING_RADIUS_PX * np.column_stack([np.cos(angles), np.sin(angles)])
    harmonics = np.abs(np.fft.rfft(sample(smooth, peaks_px, np.eye(2), ring)))
    chosen = np.flatnonzero(harmonics[:, 2] > 1.2 * harmonics[:, 1])[:_MOST_CANDIDATES]
    return peaks_px[chosen], harmonics[chosen, 2]


def contrast(image: np.ndarray, corners_px: np.ndarray, axes_px: np.ndarray) -> np.ndarray:
    """By how much the two squares on the axes' diagonal are lighter than the other two; 0 where there is no corner."""
    levels = sample(image, corners_px, axes_px, _QUADRANTS[:, :, None] * _IN_QUADRANT)  # corner, pair, square, spot
    by_square = levels.mean(3)
    gap = _gap(by_square)
    # On the board's rim three of the four squares are alike, so the gap is a small share of the range.
    is_corner = np.abs(gap) > np.maximum(0.4 * np.ptp(by_square, axis=(1, 2)), _LEAST_CONTRAST)
    # With axes that are not along the board's lines, the spots of one square fall on both colours.
    is_aligned = _gap(levels.mean(2)) * np.sign(gap) > 0.25 * np.abs(gap)
    return gap * (is_corner & is_aligned)


def _gap(levels: np.ndarray) -> np.ndarray:
    """By how much all of the first pair's levels (n, 2, k) lie above (+) or below (-) all of the second's."""
    above = levels[:, 0].min(1) - levels[:, 1].max(1)
    below = levels[:, 1].min(1) - levels[:, 0].max(1)
    return np.maximum(above, 0) - np.maximum(below, 0)


def refined(image: np.ndarray, corners_px: np.ndarray, axes_px: np.ndarray, is_rough: bool) -> np.ndarray:
    """The nearby points about which the image is symmetric under a half turn.

    A corner keeps that symmetry under any perspective, blur or gamma. `cv2.cornerSubPix` assumes sharp edges
    instead, and walks away from a corner that is blurred. A rough search smooths the squares, and so reaches further.
    """
    for _ in range(12):
        patches = sample(image, corners_px, axes_px, _WINDOW)
        if is_rough:
            patches = _SMOOTHING @ patches @ _SMOOTHING.T
        turned = patches[:, ::-1, ::-1]
        symmetric = (patches + turned) / 2
        down, across = np.gradient(symmetric, _STEPS[1] - _STEPS[0], axis=(1, 2))
        # What is not symmetric is explained by a shift, or by light that falls off across the patch.
        causes = np.stack([-across, -down, symmetric * _WINDOW[..., 0], symmetric * _WINDOW[..., 1]], axis=1)
        causes = (causes * _TAPER).reshape(len(patches), 4, -1)
        asymmetry = ((patches - symmetric) * _TAPER).reshape(len(patches), -1, 1)
        amounts = np.linalg.solve(causes @ causes.swapaxes(1, 2) * _DAMPING + 1e-3 * np.eye(4), causes @ asymmetry)
        shifts = np.clip(amounts[:, :2, 0], -0.1, 0.1)
        corners_px = corners_px + (shifts[:, None] @ axes_px)[:, 0]
        if np.abs(shifts).max() < (_ROUGH_SQUARES if is_rough else _EXACT_SQUARES):
            break
    return corners_px


def blur_px(image: np.ndarray, corners_px: np.ndarray, axes_px: np.ndarray) -> tuple[float, float]:
    """The blur's standard deviations along its shortest and its longest direction. Motion lengthens only one."""
    steps = np.linspace(-0.3, 0.3, 41)
    middle = len(steps) // 2
    patches = sample(image, corners_px, axes_px, np.dstack(np.meshgrid(steps, steps))).astype(float)
    # Corners alternate in colour. The mean of one kind less the mean of the other is free of gamma and noise.
    is_light = (patches * np.sign(np.outer(steps, steps))).sum((1, 2)) > 0
    if is_light.all() or not is_light.any():
        return 0.0, 0.0
    corner = patches[is_light].mean(0) - patches[~is_light].mean(0)
    height = np.abs(corner).max()

    # A Gaussian blur gives a step from -h to h the slope h sqrt(2 / pi) / sigma, and the corner itself the level
    # h (2 / pi) asin(correlation), which tells a blur along the diagonal from a round one.
    down, across = np.gradient(corner, steps[1] - steps[0])
    slopes = np.array([np.abs(across[:, middle]).max(), np.abs(down[middle]).max()])
    sigmas = height * np.sqrt(2 / np.pi) / (slopes + 1e-9)
    correlation = np.sin(np.pi / 2 * corner[middle, middle] / height)
    covariance = np.outer(sigmas, sigmas) * [[1, correlation], [correlation, 1]]
    mean_axes_px = axes_px.mean(0)
    shortest, longest = np.sqrt(np.abs(np.linalg.eigvalsh(mean_axes_px.T @ covariance @ mean_axes_px)))
    return float(shortest), float(longest)
