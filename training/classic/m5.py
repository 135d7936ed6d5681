"""M5' model trees (Quinlan 1992; Wang and Witten 1997): grown by standard-deviation reduction, pruned and smoothed."""

import math
from dataclasses import dataclass

import numpy as np

from firstpose._classic.fitter import LocalTrees
from firstpose._compiling.jit import kernel

MIN_PARTITION = 0.1  # a node with a smaller share of the samples is not split
_MIN_SPREAD = 0.05  # nor is one with a smaller share of the targets' standard deviation
_SMOOTHING = 15.0


@dataclass
class _Node:
    members: np.ndarray
    feature: int = -1
    threshold: float = 0.0
    children: tuple["_Node", ...] = ()
    tested: frozenset[int] = frozenset()  # in the grown subtree, pruned parts included
    model: np.ndarray | float = 0.0  # a slope for every feature, then the intercept


def learn_m5(features: np.ndarray, targets: np.ndarray) -> LocalTrees:
    """One tree, from float32 features of the shape (samples, features)."""
    columns, targets = np.ascontiguousarray(features.T), np.asarray(targets, float)
    orders = np.argsort(columns, axis=1).astype(np.int32)
    root = _grow(columns, targets - targets.mean(), orders, 0, len(targets))
    _prune(root, columns, targets)
    return _flattened(root, len(columns))


def _grow(columns: np.ndarray, targets: np.ndarray, orders: np.ndarray, start: int, end: int) -> _Node:
    node = _Node(orders[0, start:end].copy())
    if (
        end - start >= max(4, MIN_PARTITION * len(targets))
        and targets[node.members].std() > _MIN_SPREAD * targets.std()
    ):
        node.feature, middle, node.threshold = _split(columns, targets, orders, start, end)
        if node.feature >= 0:
            node.children = _grow(columns, targets, orders, start, middle), _grow(columns, targets, orders, middle, end)
            node.tested = frozenset({node.feature}).union(*(child.tested for child in node.children))
    return node


@kernel
def _split(
    columns: np.ndarray, targets: np.ndarray, orders: np.ndarray, start: int, end: int
) -> tuple[int, int, float]:
    """Find a node's best split, and part each feature's sorted samples by it. Each side keeps at least a fifth."""
    count, best_feature, best_count = end - start, -1, 0
    first = max(1, count // 5)
    sums, squares, spreads = np.empty(count), np.empty(count), np.empty(count)
    least = math.inf
    for feature in range(len(columns)):
        order, values, total, total_squares = orders[feature, start:end], columns[feature], 0.0, 0.0
        for rank in range(count):
            target = targets[np.uint32(order[rank])]
            total, total_squares = total + target, total_squares + target * target
            sums[rank], squares[rank] = total, total_squares
        for rank in range(count - first):  # n * sd of both sides; its least is the greatest reduction
            below = (rank + 1) * squares[rank] - sums[rank] ** 2
            above = (count - rank - 1) * (total_squares - squares[rank]) - (total - sums[rank]) ** 2
            spreads[rank] = math.sqrt(abs(below)) + math.sqrt(abs(above))
        for rank in range(first - 1, count - first):
            if spreads[rank] < least and values[order[rank]] < values[order[rank + 1]]:
                least, best_feature, best_count = spreads[rank], feature, rank + 1
    if best_feature < 0:
        return -1, 0, 0.0

    values, at = columns[best_feature], start + best_count
    low, high = values[orders[best_feature, at - 1]], values[orders[best_feature, at]]
    moved = np.empty(count, np.int32)
    for order in orders:
        n_low = n_high = 0
        for rank in range(start, end):
            sample = order[rank]
            order[start + n_low] = moved[n_high] = sample
            is_low = values[np.uint32(sample)] <= low
            n_low, n_high = n_low + is_low, n_high + (not is_low)
        for rank in range(n_high):
            order[at + rank] = moved[rank]
    return best_feature, at, (float(low) + float(high)) / 2


def _prune(node: _Node, columns: np.ndarray, targets: np.ndarray) -> tuple[float, int]:
    """Fit every node's model, and cut subtrees that promise no better. Returns squared error and parameter count."""
    count, tested = len(node.members), np.array(sorted(node.tested), int)
    slopes, intercept, squares = _linear_model(
        columns[np.ix_(tested, node.members)].astype(float), targets[node.members]
    )
    node.model = model = np.zeros(len(columns) + 1)
    model[tested], model[-1] = slopes, intercept
    own = squares, int(np.count_nonzero(slopes)) + 1
    if not node.children:
        return own

    def expected_error(squares: float, n_parameters: int) -> float:
        penalty = (count + 2 * n_parameters) / (count - n_parameters) if count > n_parameters else 10.0
        return math.sqrt(squares / count) * penalty

    low, high = (_prune(child, columns, targets) for child in node.children)
    subtree = low[0] + high[0], low[1] + high[1] + 1
    if expected_error(*own) > expected_error(*subtree) + 1e-5 * targets.std():
        return subtree
    node.children = ()
    return own


def _linear_model(inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Least squares, dropping the weakest input for as long as Akaike's criterion falls."""
    means, spreads, deviations = inputs.mean(1), inputs.std(1) + 1e-9, targets - targets.mean()
    standard = (inputs - means[:, None]) / spreads[:, None]
    gram, products = standard @ standard.T + 1e-6 * np.eye(len(inputs)), standard @ deviations

    def solved(kept: np.ndarray) -> tuple[np.ndarray, float]:
        slopes = np.linalg.solve(gram[np.ix_(kept, kept)], products[kept])
        return slopes, max(float(deviations @ deviations - slopes @ products[kept]), 0.0)

    kept = np.arange(len(inputs))
    slopes, squares = solved(kept)
    noise = squares / max(len(targets) - len(inputs) - 1, 1)
    while len(kept):
        fewer = np.delete(kept, np.abs(slopes).argmin())
        fewer_slopes, fewer_squares = solved(fewer)
        if fewer_squares - squares > 2 * noise + 1e-9:
            break
        kept, slopes, squares = fewer, fewer_slopes, fewer_squares
    all_slopes = np.zeros(len(inputs))
    all_slopes[kept] = slopes / spreads[kept]
    return all_slopes, float(targets.mean() - all_slopes @ means), squares


def _flattened(root: _Node, n_features: int) -> LocalTrees:
    """Smoothing blends a leaf's prediction with its ancestors', and that blend is itself a linear model."""
    paths, children, models = [[root]], [], []
    for path in paths:  # it grows, level by level
        node, model = path[-1], np.zeros(n_features + 1)
        children.append(len(paths) if node.children else 0)
        paths += [[*path, child] for child in node.children]
        if not node.children:
            model += node.model
            for above, below in zip(path[-2::-1], path[:0:-1], strict=True):
                model = (len(below.members) * model + _SMOOTHING * above.model) / (len(below.members) + _SMOOTHING)
        models.append(model)
    nodes, table = [path[-1] for path in paths], np.array(models, np.float32)
    used = np.union1d(np.flatnonzero(table[:, :-1].any(0)), [n.feature for n in nodes if n.children]).astype(np.int64)
    slots = np.searchsorted(used, [node.feature if node.children else 0 for node in nodes]).astype(np.int64)
    thresholds = np.array([node.threshold for node in nodes], np.float32)
    fields = np.int64(len(used)), used, np.array(children, np.int64), slots, thresholds, table[:, used], table[:, -1]
    return LocalTrees(*(np.ascontiguousarray(np.array(field)[None]) for field in fields))


def stacked(trees: list[LocalTrees]) -> LocalTrees:
    """Many trees in one, each padded to the largest."""

    def padded(parts: tuple[np.ndarray, ...]) -> np.ndarray:
        whole = np.zeros((len(parts), *np.max([part.shape for part in parts], 0).clip(1)[1:]), parts[0].dtype)
        for index, part in enumerate(parts):
            whole[index : index + 1][tuple(slice(size) for size in part.shape)] = part
        return whole

    return LocalTrees(*map(padded, zip(*trees, strict=True)))
