"""The ways in which a real board differs from its drawing, as smooth displacements of its corners.

Some are the same in every view: a curl, a printer's stretch. Others change from view to view: paper flexes in the
hand, and a rolling shutter shears a board that moves. Left out of the model, either kind is blamed on the lens.
"""

from typing import NamedTuple

import numpy as np

_X, _Y, _Z = range(3)


class Deformation(NamedTuple):
    """A family of displacements whose amounts share one spread, in halves of the board's longer side.

    The spread is learned from the views, starting from `usual`. It never passes `most`, so that what no board does
    is left in the residuals, where the checks see it.
    """

    modes: tuple[tuple[int, int, int], ...]  # each moves a corner along an axis by x**a * y**b: (axis, a, b)
    usual: float
    most: float


def _modes(axes: tuple[int, ...], degrees: tuple[int, ...]) -> tuple[tuple[int, int, int], ...]:
    return tuple((axis, a, degree - a) for axis in axes for degree in degrees for a in range(degree + 1))


_STRETCH_AND_SHEAR = (_Y, 0, 1), (_X, 0, 1)  # the other linear modes only turn or scale the board

# On an A4 print, 0.001 is 0.1 mm. `benchmarks/hand_held_boards.py` measures the deviations that these values give.
IN_EVERY_VIEW = (
    Deformation(_modes((_Z,), (2,)), usual=0.01, most=0.3),  # a bow or a twist
    Deformation(_modes((_Z,), (3, 4)), usual=0.002, most=0.1),  # a curled edge, a wave
    Deformation(_STRETCH_AND_SHEAR, usual=0.002, most=0.2),  # a printer's feed, a screen's wrong mode
    Deformation(_modes((_X, _Y), (2, 3)), usual=0.0003, most=0.02),  # bent paper draws its edges in
)
IN_ONE_VIEW = (
    Deformation(_modes((_Z,), (2,)), usual=0.001, most=0.1),
    Deformation(_modes((_Z,), (3,)), usual=0.0003, most=0.03),
    Deformation(_STRETCH_AND_SHEAR, usual=0.0005, most=0.1),
)


def displacements(deformations: tuple[Deformation, ...], corners: np.ndarray) -> np.ndarray:
    """(..., 3, modes): how far a unit of each mode moves each of `corners` (..., 2), which lie between -1 and 1."""
    modes = [mode for deformation in deformations for mode in deformation.modes]
    moved = np.zeros((*corners.shape[:-1], 3, len(modes)))
    for index, (axis, a, b) in enumerate(modes):
        moved[..., axis, index] = corners[..., 0] ** a * corners[..., 1] ** b
    return moved


def strains(flexes: np.ndarray) -> np.ndarray:
    """The stretch and shear of its own that each view needed. Views of one unchanging lens need next to none."""
    return np.linalg.norm(flexes[:, -len(_STRETCH_AND_SHEAR) :], axis=1)


def usual_spreads(deformations: tuple[Deformation, ...]) -> np.ndarray:
    """One for each mode."""
    return np.array([deformation.usual for deformation in deformations for _ in deformation.modes])


def learned_spreads(
    deformations: tuple[Deformation, ...], amounts: np.ndarray, variances: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """The spreads that better explain fitted `amounts` (..., modes), given their posterior `variances`.

    This is MacKay's update (Bayesian interpolation, 1992), with `usual` counted as one more observation.
    """
    measured_shares = 1 - variances / spreads**2
    learned = np.empty_like(spreads)
    start = 0
    for deformation in deformations:
        own = slice(start, start + len(deformation.modes))
        variance = ((amounts[..., own] ** 2).sum() + deformation.usual**2) / (measured_shares[..., own].sum() + 1)
        learned[own] = min(np.sqrt(variance), deformation.most)
        start = own.stop
    return learned
