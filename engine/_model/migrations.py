"""Bringing the arrays of an older model file to today's format, one format at a time."""

import numpy as np

from firstpose._cascade.trees import ON_FEATURES, ON_PITCH, ON_YAW
from firstpose._geometry.body import N_TERMS
from firstpose._geometry.view import PIVOT_MM
from firstpose._search.judge import N_EVIDENCE
from firstpose.errors import InputError

from .layout import Arrays


def _format_1_to_2(arrays: Arrays) -> Arrays:
    """Format 1 always held a face, and no correction for perspective."""
    return arrays | {
        "pivot_mm": np.array(PIVOT_MM),
        "perspective": np.zeros((6, N_TERMS)),
        "scale": np.array(1.0),
        "is_face": np.array(True),
    }


def _format_2_to_3(arrays: Arrays) -> Arrays:
    """Format 2 split on yaw and pitch in turn and then on features, and its judge knew eleven pieces of evidence."""
    added = {}
    for prefix in ("", "shape_"):
        if f"{prefix}directions" in arrays:
            n_nodes, n_last_nodes = arrays[f"{prefix}thresholds"].shape[-1], arrays[f"{prefix}directions"].shape[-2]
            levels = np.log2(np.arange(n_nodes) + 1).astype(int)
            kinds = np.where(levels % 2, ON_PITCH, ON_YAW).astype(np.int8)
            kinds[n_nodes - n_last_nodes :] = ON_FEATURES
            added[f"{prefix}split_kinds"] = kinds

    # Its one question of trust stands for both the face and a sound pose, so the new gate lets everything through.
    confidence, trust_alone, trust = arrays["odds_weights"]
    odds = np.array([[trust_alone, 0 * trust, confidence], [trust, 0 * trust, confidence]])
    added["odds_weights"] = np.pad(odds, ((0, 0), (0, 0), (0, N_EVIDENCE - len(trust))))
    added["gates"] = np.append(arrays["gates"], -1.0)
    return arrays | added


def _format_3_to_4(arrays: Arrays) -> Arrays:
    """Every layer of format 3's networks multiplied int16s."""
    layers = [name.removesuffix("_stride") for name in arrays if name.endswith("_stride")]
    return arrays | {f"{layer}_n_bytes": np.array(2) for layer in layers}


_MIGRATIONS = (_format_1_to_2, _format_2_to_3, _format_3_to_4)
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrated(arrays: Arrays) -> Arrays:
    version = arrays["format_version"].tolist()
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"its format is {version}, and this release reads up to {FORMAT_VERSION}")
    for migration in _MIGRATIONS[version - 1 :]:
        arrays = migration(arrays)
    return arrays
