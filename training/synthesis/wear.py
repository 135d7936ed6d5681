"""Things that people wear on their heads. Sizes are in mm, and places are in the head's frame."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from .covers import CIRCLE, Covering, whole_pixels
from .degrading import log_uniform, smooth_field
from .painting import Placed
from .turning import grid_triangles, rasterise

_MASK_KNOTS = 9  # a side
_ACROSS, _DOWN = np.meshgrid(np.linspace(-1, 1, _MASK_KNOTS), np.linspace(0, 1, _MASK_KNOTS))
_MASK_TRIANGLES = grid_triangles(_MASK_KNOTS)
_PROFILE_AT = (0, 0.3, 0.6, 0.85, 1)  # shares of the way down a mask
_TURNED_AWAY = 0.15  # the sine of the yaw at which the head hides its far side


def mask(covering: Covering) -> None:
    """Shaded cloth from the bridge of the nose to under the chin, on straps."""
    rng, placed = covering.rng, _askew(covering, 4)
    surface_mm = _mask_surface_mm(rng)
    normals = np.cross(np.gradient(surface_mm, axis=0), np.gradient(surface_mm, axis=1)).reshape(-1, 3)
    towards_lamp = placed.rotation.T @ rng.normal((0, -0.6, -0.7), (0.6, 0.3, 0.2))
    lit = normals @ towards_lamp / np.linalg.norm(normals, axis=1) / np.linalg.norm(towards_lamp)
    shades = 1 + rng.uniform(0.1, 0.6) * (np.maximum(lit, 0) - 0.8)
    seen = np.zeros((*covering.canvas.shape, 3), np.float32)
    values = np.column_stack([shades, _ACROSS.ravel(), _DOWN.ravel()])
    rasterise(placed.pixels_and_depths(surface_mm.reshape(-1, 3)), _MASK_TRIANGLES, values, seen)
    shade, across, down = cv2.split(seen)

    skin = covering.skin_tone()
    tone = min(skin * rng.uniform(1, 1.7) + 25, 260) if rng.random() < 0.7 else skin * log_uniform(rng, 0.08, 1)
    for side in _shown_sides(covering):
        upper_mm, lower_mm = surface_mm[[0, -1], 0 if side < 0 else -1]
        strap_mm = np.array([upper_mm, [76 * side, 8, 82], [72 * side, 52, 78], lower_mm])
        cv2.polylines(covering.canvas, [whole_pixels(placed.pixels(strap_mm))], False, (tone + skin) / 2)
    covering.lay(shade > 0, shade * _mask_cloth(covering, tone, across, down))


def _mask_surface_mm(rng: np.random.Generator) -> np.ndarray:
    """A grid of points, (down, across, 3): anything from a flat surgical mask to a respirator's beak."""
    top_mm = rng.uniform(0, 22) if rng.random() < 0.92 else rng.uniform(38, 52)  # some wear it under the nose
    outwards = np.abs(_ACROSS)
    upper_mm = top_mm + outwards**1.2 * rng.uniform(6, 28)
    lower_mm = rng.uniform(112, 134) - outwards**1.8 * rng.uniform(30, 55)
    bulge_mm = rng.uniform(0, 22)
    fronts_mm = (-25 - 0.5 * top_mm, -46 - 0.6 * bulge_mm, -36 - bulge_mm, -22 - 0.5 * bulge_mm, 2)
    front_mm, side_mm = np.interp(_DOWN, _PROFILE_AT, fronts_mm), rng.uniform(12, 55)
    half_width_mm = (
        np.interp(_DOWN, _PROFILE_AT, (62, 64, 62, 57, 48)) * (0.9 + side_mm / 250) * rng.uniform(0.96, 1.08)
    )
    depth_mm = front_mm + (side_mm - front_mm) * outwards ** rng.uniform(1.3, 2.4)
    return np.dstack([_ACROSS * half_width_mm, upper_mm + (lower_mm - upper_mm) * _DOWN, depth_mm])


def _mask_cloth(covering: Covering, tone: float, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Wrinkles, and perhaps pleats, a print or a valve, by each pixel's place on the mask."""
    rng = covering.rng
    wrinkles = smooth_field(rng, down.shape, 16)
    cloth = tone * (1 + wrinkles * rng.uniform(0.01, 0.08))
    if rng.random() < 0.55:
        pleats = (down * rng.uniform(3, 6.5) + 0.1 * wrinkles) % 1
        cloth *= 1 + (pleats - 0.5) * rng.uniform(-0.35, 0.35)
    if rng.random() < 0.22:
        cloth += (covering.any_surface(1.0) - cloth) * rng.uniform(0.3, 1)
    if rng.random() < 0.2:
        is_valve = np.hypot((across - rng.uniform(-0.5, 0.5)) / 1.7, down - 0.55) < rng.uniform(0.06, 0.15)
        cloth[is_valve] = rng.uniform(0.2, 1) * covering.skin_tone()
    return cloth


def sunglasses(covering: Covering) -> None:
    rng, placed = covering.rng, _askew(covering, 3)
    lens_mm, tone = CIRCLE * rng.uniform((22, 14), (31, 25)), log_uniform(rng, 0.05, 0.45)
    outlines = []
    for x_mm in (-33, 33):
        xs_mm = lens_mm[:, 0] + x_mm
        outlines.append(placed.pixels(np.column_stack([xs_mm, lens_mm[:, 1] + 3, np.abs(xs_mm) * 0.2 - 22])))
    for side in _shown_sides(covering):
        outlines.append(placed.pixels(np.array([[60, -9, -10], [60, -2, -10], [76, 4, 80]]) * (side, 1, 1)))
    covering.fill(outlines, covering.plain_surface() * tone)


def hat(covering: Covering) -> None:
    """A crown over the forehead, with a peak, a brim or neither, and the shadow that it casts."""
    rng, placed = covering.rng, _askew(covering, 9)
    rim_mm, reach_mm = rng.uniform(-45, -16), rng.uniform(0, 70)
    crown_mm = [np.insert(CIRCLE * radii + (0, 70), 1, y, 1) for radii, y in (((82, 95), rim_mm), ((55, 65), -115))]
    if rng.random() < 0.7:
        peak_mm = np.insert(CIRCLE * (75, 15 + reach_mm) + (0, -15), 1, rim_mm, 1)
        peak_mm[:, 1] += (peak_mm[:, 0] / 75) ** 2 * rng.uniform(0, 18)
    else:
        peak_mm = np.insert(CIRCLE * (85 + reach_mm, 98 + reach_mm) + (0, 70), 1, rim_mm, 1)
    # The far side of a rim is behind the head, so it is raised out of the way.
    for ring_mm in crown_mm[0], peak_mm:
        ring_mm[:, 1] -= np.maximum(ring_mm @ placed.rotation[2] - 70 * placed.rotation[2, 2] + 50, 0) * 0.25

    shadow: np.ndarray = np.zeros(covering.canvas.shape, np.float32)
    shaded_mm = np.vstack([crown_mm[0], crown_mm[0] + (0, 10 + reach_mm * rng.uniform(0, 0.9), 0)])
    cv2.fillConvexPoly(shadow, cv2.convexHull(whole_pixels(placed.pixels(shaded_mm))), rng.uniform(0, 0.7))
    covering.canvas *= 1 - cv2.blur(shadow, (9, 9))
    covering.fill([placed.pixels(np.vstack(crown_mm)), placed.pixels(peak_mm)], covering.plain_surface())


def hair(covering: Covering) -> None:
    """A fringe down to the eyes, or long hair that hangs over the cheeks and ears, or both."""
    rng, placed = covering.rng, _askew(covering, 9)
    has_fringe = rng.random() < 0.6
    hairline_mm = rng.uniform(-26, -6) if has_fringe else rng.uniform(-65, -45)
    lower_mm = np.insert(CIRCLE * (76, 92) + (0, 68), 1, hairline_mm, 1)
    lower_mm[:, 1] -= np.maximum(lower_mm @ placed.rotation[2] - 68 * placed.rotation[2, 2] + 30, 0) * 0.3
    lower_mm[:, 1] += lower_mm[:, 0] * rng.normal(0, 0.1)
    domes_mm = [np.insert(CIRCLE * radii + (0, 75), 1, y, 1) for radii, y in (((82, 98), -70), ((48, 58), -118))]
    outlines = [placed.pixels(np.vstack([lower_mm, *domes_mm]))]
    if not has_fringe or rng.random() < 0.5:
        end_mm = rng.uniform(80, 200)
        for side in _shown_sides(covering):
            edge_mm = rng.uniform(46, 66)
            front_mm = 1.5 * (edge_mm - 46)
            upper = [[edge_mm - 15, -65, -8], [edge_mm, 0, front_mm], [80, -70, 60], [60, -70, 165], [92, 20, 90]]
            lower = [[edge_mm + rng.uniform(-8, 15), end_mm, front_mm + 20], [100, end_mm, 90], [55, end_mm, 165]]
            outlines.append(placed.pixels(np.array(upper + lower) * (side, 1, 1)))
    strands = cv2.resize(rng.standard_normal((4, 70), np.float32), covering.canvas.shape[::-1])
    sheen = 0.2 * smooth_field(rng, strands.shape, 8) + rng.uniform(0.03, 0.2) * strands
    tone = covering.skin_tone() * (log_uniform(rng, 0.08, 0.45) if rng.random() < 0.85 else rng.uniform(0.45, 1.2))
    covering.fill(outlines, tone * (1 + sheen))


def headset(covering: Covering) -> None:
    """Cups over the ears that show, and a microphone by the mouth."""
    rng, placed = covering.rng, _askew(covering, 5)
    microphone_px = CIRCLE * log_uniform(rng, 10, 30) * placed.px_per_mm
    outlines = [placed.pixels(np.array([[rng.uniform(-45, 45), 72, -55]])) + microphone_px]
    for side in _shown_sides(covering):
        rings_mm = [np.insert(CIRCLE * (48, 38) + (18, 85), 0, side * x_mm, 1) for x_mm in (76, 108)]
        outlines.append(placed.pixels(np.vstack(rings_mm)))
    covering.fill(outlines, covering.plain_surface() * 0.4)


def hood(covering: Covering) -> None:
    """Cloth, hair or darkness all round, which leaves the face without an outline."""
    rng, pixels = covering.rng, covering.placed.pixels(covering.data.mesh.mean_mm)
    low_px, high_px = pixels.min(0), pixels.max(0)
    centre_px, size_px = (low_px + high_px) / 2 + rng.normal(0, 2, 2), (high_px - low_px) * rng.uniform(0.8, 1.05, 2)
    roll_deg = math.degrees(covering.placed.roll_rad)
    opening: np.ndarray = np.zeros(covering.canvas.shape, np.float32)
    if rng.random() < 0.5:
        cv2.ellipse(opening, (centre_px.tolist(), (1.1 * size_px).tolist(), roll_deg), 1, cv2.FILLED)
    else:
        cv2.fillConvexPoly(opening, whole_pixels(cv2.boxPoints((centre_px.tolist(), size_px.tolist(), roll_deg))), 1)
    opening = cv2.blur(opening, (int(rng.integers(1, 10)),) * 2)
    surround = np.maximum(covering.plain_surface(), 0) * log_uniform(rng, 0.04, 0.8)
    covering.canvas += (surround - covering.canvas) * (1 - opening)
    np.copyto(covering.hidden, 255, where=opening < 0.5)


def _askew(covering: Covering, spread_deg: float) -> Placed:
    """Nothing is worn quite straight. If it were, a model would read the pose from it."""
    slip = cv2.Rodrigues(np.radians(covering.rng.normal(0, spread_deg, 3)))[0]
    return covering.placed._replace(rotation=covering.placed.rotation @ slip)


def _shown_sides(covering: Covering) -> list[int]:
    return [side for side in (-1, 1) if covering.placed.rotation[2, 0] * side < _TURNED_AWAY]


Garment = Callable[[Covering], None]
# In the order in which they are put on: how often each is worn without a mask, and with one.
_SHARES: dict[Garment, tuple[float, float]] = {
    hair: (0.06, 0.3),
    sunglasses: (0.035, 0.07),
    hat: (0.06, 0.16),
    headset: (0.015, 0.01),
}


def draw_outfit(rng: np.random.Generator, has_mask: bool) -> list[Garment]:
    """A mask leaves only the eyes, so what else is worn with it matters most, and is drawn more often."""
    others = [garment for garment, shares in _SHARES.items() if rng.random() < shares[has_mask]]
    return [mask, *others] if has_mask else others
