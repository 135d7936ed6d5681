"""The designed objectives that the papers compare theirs with. Each gives a cost for every point and centre."""

from typing import NamedTuple

import cv2
import numpy as np

from firstpose._classic.haar import haar_features
from firstpose._compiling.jit import kernel
from firstpose.training.classic.learning import Example


def edge_costs(patch: np.ndarray, centres_px: np.ndarray) -> np.ndarray:
    """One less the edge's strength, which runs from 0 to 1."""
    strength = np.hypot(cv2.Sobel(patch, cv2.CV_32F, 1, 0), cv2.Sobel(patch, cv2.CV_32F, 0, 1))
    places = (centres_px - 0.5).astype(np.float32)
    return 1 - cv2.remap(strength / (strength.max() or 1), places[..., 0], places[..., 1], cv2.INTER_LINEAR)


class Mahalanobis(NamedTuple):
    """For each point, a Gaussian of the features at its true place."""

    offered: np.ndarray
    means: np.ndarray
    precisions: np.ndarray

    def costs(self, integrals: np.ndarray, centres_px: np.ndarray, places_px: np.ndarray) -> np.ndarray:
        return _mahalanobis_costs(self, integrals, centres_px, places_px)


def learn_mahalanobis(examples: list[Example], offered: np.ndarray) -> Mahalanobis:
    middle = len(examples[0].offsets_mm) // 2
    features = np.stack(
        [haar_features(e.integrals, e.centres_px[:, middle].copy(), e.places_px, offered) for e in examples], 1
    )
    covariances = np.array([np.cov(own.T) for own in features]) + 1e-3 * np.eye(len(offered))
    return Mahalanobis(offered, features.mean(1, dtype=float), np.linalg.inv(covariances))


@kernel
def mahalanobis_value(model: Mahalanobis, point: int, features: np.ndarray) -> float:
    total = 0.0
    for i in range(len(features)):
        weighted = 0.0
        for j in range(len(features)):
            weighted += model.precisions[point, i, j] * (features[j] - model.means[point, j])
        total += weighted * (features[i] - model.means[point, i])
    return total


@kernel
def _mahalanobis_costs(
    model: Mahalanobis, integrals: np.ndarray, centres_px: np.ndarray, places_px: np.ndarray
) -> np.ndarray:
    costs = np.empty(centres_px.shape[:2])
    for point in range(len(costs)):
        features = haar_features(integrals, centres_px[point], places_px, model.offered)
        for index in range(len(features)):
            costs[point, index] = mahalanobis_value(model, point, features[index])
    return costs
