"""Things in front of a face: held, or in the way. Sizes are in mm, and places are from the head's pivot."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from firstpose.training.data.dataset import Dataset

from .degrading import log_uniform, smooth_field
from .painting import Placed, paint_face, picture_crop, room_crop

CIRCLE = np.column_stack([np.cos(np.linspace(0, 2 * np.pi, 16)), np.sin(np.linspace(0, 2 * np.pi, 16))])
_SQUARE = np.array([[1.0, 1], [1, -1], [-1, -1], [-1, 1]])


@dataclass
class Covering:
    """Paints covers onto a float32 canvas, and keeps in `hidden` (255) what they cover."""

    rng: np.random.Generator
    data: Dataset
    canvas: np.ndarray
    placed: Placed
    hidden: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.hidden = np.zeros(self.canvas.shape, np.uint8)

    def at_random(self) -> None:
        odds = {self.patch: 14.0, self.hand: 6.0}
        if self.data.mesh.is_face:
            odds |= {self.book: 19, self.neighbour: 3}
        totals = np.cumsum(list(odds.values()))
        list(odds)[np.searchsorted(totals, self.rng.random() * totals[-1])]()

    def book(self) -> None:
        """A large picture whose straight edge, easily taken for a profile's outline, hides up to 60% of the face."""
        rng = self.rng
        if rng.random() < 0.75:  # from a side or from below, as people hold things
            towards_rad = int(rng.integers(3)) * math.pi / 2 + rng.normal(0, 0.15) + self.placed.roll_rad
        else:
            towards_rad = rng.uniform(0, 2 * math.pi)
        half_mm = rng.uniform(80, 150, 2)
        edge_mm = rng.uniform(-14, 50)
        corners_mm = _SQUARE * half_mm + (edge_mm + half_mm[0], rng.normal(0, 22))
        self.fill([self._in_picture(corners_mm, towards_rad)], self.any_surface(0.8))

    def patch(self) -> None:
        """A cup, a phone, or anything of that size."""
        rng = self.rng
        outline_mm = (CIRCLE if rng.random() < 0.5 else _SQUARE) * rng.uniform((15, 22), (45, 50))
        outline_px = self._in_picture(outline_mm, rng.normal(0, 0.6)) + rng.uniform(-62, 62, 2) * self.placed.px_per_mm
        self.fill([outline_px], self.any_surface(0.6))

    def hand(self) -> None:
        if not self.data.hands:
            self.patch()
            return
        rng, placed = self.rng, self.placed
        cut_out = self.data.hands[rng.integers(len(self.data.hands))]
        zoom = rng.uniform(190, 290) * placed.px_per_mm / len(cut_out)
        affine = cv2.getRotationMatrix2D((len(cut_out) / 2, len(cut_out) / 2), rng.normal(0, 45), zoom)
        affine[:, 2] += placed.pivot_px - len(cut_out) / 2 + rng.uniform((-75, -15), (75, 95)) * placed.px_per_mm
        grey, opacity = cv2.split(cv2.warpAffine(cut_out, affine, self.canvas.shape[::-1]))
        is_hand = opacity > 127
        if is_hand.any():  # it takes about the face's own tone
            gain = rng.uniform(0.7, 1.3) * self.skin_tone() / (grey[is_hand].mean() + 1)
            self.lay(is_hand, grey * np.float32(gain))

    def neighbour(self) -> None:
        """Another head, touching this one."""
        rng, placed, other = self.rng, self.placed, self.canvas.copy()
        offset_mm = np.array([rng.choice((-1, 1)) * rng.uniform(115, 160), rng.normal(0, 35)])
        pivot_px = placed.pivot_px + offset_mm * placed.px_per_mm
        paint_face(rng, self.data, self.data.draw_face(rng), other, pivot_px, placed.px_per_mm, rng.normal(0, 12), None)
        self.fill([CIRCLE * (85, 125) * placed.px_per_mm + pivot_px], other)

    def skin_tone(self) -> float:
        """How bright the middle of the face is."""
        side_px = round(45 * self.placed.px_per_mm) + 1
        return float(cv2.getRectSubPix(self.canvas, (side_px, side_px), self.placed.pivot_px.tolist()).mean())

    def _in_picture(self, points_mm: np.ndarray, angle_rad: float) -> np.ndarray:
        cos, sin = math.cos(angle_rad), math.sin(angle_rad)
        return points_mm @ np.array([[cos, sin], [-sin, cos]]) * self.placed.px_per_mm + self.placed.pivot_px

    def plain_surface(self) -> np.ndarray:
        return smooth_field(self.rng, self.canvas.shape, 12) * self.rng.uniform(2, 25) + self.rng.uniform(30, 230)

    def any_surface(self, picture_share: float) -> np.ndarray:
        rng, size = self.rng, (self.canvas.shape[1], self.canvas.shape[0])
        if rng.random() > picture_share:
            return self.plain_surface()
        zoom = log_uniform(rng, 0.7, 4) * self.placed.px_per_mm
        if rng.random() < 0.5:
            return room_crop(rng, self.data, size, zoom)
        return picture_crop(rng, self.data.draw_faceless(rng), size, zoom)

    def fill(self, outlines_px: list[np.ndarray], surface: np.ndarray) -> None:
        inside = np.zeros(self.canvas.shape, np.uint8)
        for outline in outlines_px:
            cv2.fillConvexPoly(inside, cv2.convexHull(whole_pixels(outline)), 1)
        self.lay(inside.view(bool), surface)

    def lay(self, is_covered: np.ndarray, surface: np.ndarray) -> None:
        """With a soft edge, since a jagged one would tell a painted cover from a real one."""
        opacity = cv2.GaussianBlur(is_covered.astype(np.float32), (3, 3), self.rng.uniform(0.3, 0.8))
        self.canvas += (cv2.max(surface, 0.0) - self.canvas) * opacity
        np.copyto(self.hidden, 255, where=is_covered)


def whole_pixels(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels).astype(np.int32)
