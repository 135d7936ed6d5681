"""A network's non-faces: drawn by how much they fool it, and renewed by searching photos with the network so far."""

from collections.abc import Callable
from typing import Any

import numpy as np

from firstpose._locating.layers import Network, pack_network

_SEARCHES_AT = (0.15, 0.35, 0.55, 0.75)  # shares of the way through training
_LEAST_STEPS_TO_SEARCH = 1000  # a shorter run does not exhaust its first stock
_LEAST_ODDS = 0.02  # so that an easy one is looked at again now and then
_N_CANDIDATES_EACH = 20


class Negatives:
    def __init__(self, images: np.ndarray, search: Callable[[Network, int], np.ndarray], n_steps: int) -> None:
        """`search` takes the network and the step, and returns images that it takes for faces."""
        self._images, self._search = images, search
        self._odds = np.ones(len(images))
        self._drawn = np.empty(0, int)
        self._step = 0
        self._search_steps = [round(share * n_steps) for share in _SEARCHES_AT if n_steps >= _LEAST_STEPS_TO_SEARCH]

    def draw(self, rng: np.random.Generator, network: Any, count: int) -> np.ndarray:
        self._step += 1
        if self._step in self._search_steps:
            self._replace_easiest(self._search(pack_network(network.layers()), self._step))
        some = rng.integers(len(self._odds), size=_N_CANDIDATES_EACH * count)
        self._drawn = rng.choice(some, count, replace=False, p=self._odds[some] / self._odds[some].sum())
        return self._images[self._drawn]

    def record(self, logits: Any) -> None:
        """Of the images last drawn."""
        self._odds[self._drawn] = logits.detach().sigmoid().numpy() + _LEAST_ODDS

    def _replace_easiest(self, found: np.ndarray) -> None:
        easiest = np.argsort(self._odds, kind="stable")[: min(len(found), len(self._odds) // 2)]
        self._images[easiest] = found[: len(easiest)]
        self._odds[easiest] = 0.5
