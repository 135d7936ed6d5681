"""What an alignment to the memory says: whose face it is, how far it can be trusted, and how to join it to the trees'.

Every figure here was set on the footage of benchmarks/following, which is made from training data.
"""

import math

import numpy as np

from firstpose._geometry.rotations import angle_between_deg, rotation_from_rvec, rvec_from_rotation
from firstpose._geometry.view import AXES, LEVER_MM, PIVOT, Head
from firstpose._search.fitting import Fit
from firstpose._search.judge import Verdict

from .memory import Alignment

NOTICED_COVER_SHARE = 0.1  # trees that report this much hidden have allowed for a cover in their verdict
_MM_PER_DEG = math.radians(LEVER_MM)
_LEAST_VISIBLE_SHARE = 0.15  # no room matched a tenth of a remembered face
_MOST_ERROR_DEG = 8.0  # beyond this, the share of alignments that are over 20 degrees off climbs steeply
_DISPUTED_RATIO = 1.5  # an alignment errs this much more where the trees are sure of another pose
_COVERED_TREES_RATIO = 1.3  # under a cover that they did not notice, the trees err by this much more than they expect
_SHAPE_VISIBLE_SHARE = 0.6  # with less of the face in sight, the trees would read a shape from the cover
_SLIP_CHANCE = 0.16  # with two thirds hidden, 7% of alignments were over 10 degrees off though they matched well
_AGREEING_DEG = 12.0  # further apart than this, one of the two has slipped, and their mean is no better
_COVER_ERROR_RATIO = 1.6  # 19 in 20 uncovered faces get less than this times another's expected error from the trees


def is_surely_same(alignment: Alignment) -> bool:
    """Whether the face is so like the remembered one that it is that person, wherever it is."""
    return alignment.view_gap_deg < 30 and alignment.difference < 0.10 + 0.004 * alignment.view_gap_deg


def is_someone_else(alignment: Alignment, fit: Fit) -> bool:
    """Whether no part of the face is the remembered one. Under a cover, some part still is."""
    is_harder = fit.verdict.error_mm > _COVER_ERROR_RATIO * alignment.keyframe.verdict.error_mm
    allowance = 1.5 if is_harder or fit.hidden_share > NOTICED_COVER_SHARE else 1.0
    # Each limit lies between the same person's values and other people's, and both grow with the change of view.
    most_difference = min(allowance * (0.11 + 0.006 * alignment.view_gap_deg), 0.42)
    most_best_difference = min(allowance * (0.045 + 0.002 * alignment.view_gap_deg), 0.2)
    return alignment.difference > most_difference and alignment.best_difference > most_best_difference


def alignment_error_deg(alignment: Alignment) -> float:
    """The typical error of such alignments. The powers lie between those of still heads and of turning ones."""
    from_mismatch_deg = 9 * (alignment.best_difference + 0.003) ** 0.45
    return (
        from_mismatch_deg * math.exp(alignment.view_gap_deg / 45) * math.sqrt(0.45 / (alignment.visible_share + 0.01))
    )


def angle_between_heads_deg(head: Head, other: Head) -> float:
    return angle_between_deg(head[AXES], other[AXES])


def covered_fit(alignment: Alignment, fit: Fit | None) -> Fit | None:
    """The alignment and the trees' own fit, each weighted by its precision. None if they leave the pose in doubt."""
    error_deg = alignment_error_deg(alignment)
    is_seen = alignment.visible_share >= _LEAST_VISIBLE_SHARE
    if fit is None:
        return _aligned_fit(alignment, alignment.head, error_deg) if is_seen and error_deg < _MOST_ERROR_DEG else None

    is_cover_noticed = fit.hidden_share > NOTICED_COVER_SHARE
    trees_deg = fit.verdict.error_mm / _MM_PER_DEG * (1.0 if is_cover_noticed else _COVERED_TREES_RATIO)
    if angle_between_heads_deg(alignment.head, fit.head) < _AGREEING_DEG:
        best_deg = min(error_deg, trees_deg)  # and no less, since a cover misleads both alike
        if best_deg < _MOST_ERROR_DEG:
            head = _between(alignment.head, fit.head, error_deg**2 / (error_deg**2 + trees_deg**2))
            joint = _aligned_fit(alignment, head, best_deg)
            return joint._replace(sampled=fit.sampled) if alignment.visible_share > _SHAPE_VISIBLE_SHARE else joint
    else:
        error_deg *= _DISPUTED_RATIO if fit.is_sure else 1.0
        if is_seen and error_deg < _MOST_ERROR_DEG:
            return _aligned_fit(alignment, alignment.head, error_deg)
    return fit if is_cover_noticed and fit.is_likely else None


def _aligned_fit(alignment: Alignment, head: Head, error_deg: float) -> Fit:
    """It has the keyframe's shape, and that keyframe's own error besides the alignment's."""
    keyframe = alignment.keyframe
    chance_of_slip = _SLIP_CHANCE * (1 - alignment.visible_share) ** 2
    confidence = keyframe.verdict.confidence * _chance_within_10_deg(error_deg) * (1 - chance_of_slip)
    # Fewer points hold the pose, however well they match.
    kept_mm = keyframe.verdict.error_mm / math.sqrt(max(alignment.visible_share, _LEAST_VISIBLE_SHARE))
    verdict = Verdict(math.hypot(kept_mm, error_deg * _MM_PER_DEG), confidence)
    return Fit(head, verdict, keyframe.sampled)


def _chance_within_10_deg(error_deg: float) -> float:
    """A log-logistic curve through the shares that were counted."""
    return 1 / (1 + (error_deg / 12) ** 3)


def _between(head: Head, other: Head, share: float) -> Head:
    turn = rotation_from_rvec(share * rvec_from_rotation(other[AXES].T @ head[AXES]))
    between = np.empty_like(head)
    between[AXES] = head[AXES] @ turn.T
    between[PIVOT] = head[PIVOT] + share * (other[PIVOT] - head[PIVOT])
    return between
