"""Bringing the arrays of an older model file to today's format, one format at a time."""

import numpy as np

from firstpose._geometry.body import N_TERMS
from firstpose._geometry.view import PIVOT_MM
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


_MIGRATIONS = (_format_1_to_2,)
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrated(arrays: Arrays) -> Arrays:
    version = arrays["format_version"].tolist()
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"its format is {version}, and this release reads up to {FORMAT_VERSION}")
    for migration in _MIGRATIONS[version - 1 :]:
        arrays = migration(arrays)
    return arrays
