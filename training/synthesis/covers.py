"""Things in front of a face: worn, held, or in the way. Sizes are in mm, and places are from the head's pivot."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from firstpose.training.data.dataset import Dataset

from .degrading import log_uniform, smooth_field
from .painting import Placed, paint_face, picture_crop, room_crop

_CIRCLE = np.column_stack([np.cos(np.linspace(0, 2 * np.pi, 16)), np.sin(np.linspace(0, 2 * np.pi, 16))])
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
            odds |= {
                self.book: 19,
                self.mask: 10,
                self.sunglasses: 3.5,
                self.cap: 2.5,
                self.headset: 1,
                self.neighbour: 1.5,
            }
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
        self._fill([self._in_picture(corners_mm, towards_rad)], self._any_surface(0.8))

    def patch(self) -> None:
        """A cup, a phone, or anything of that size."""
        rng = self.rng
        outline_mm = (_CIRCLE if rng.random() < 0.5 else _SQUARE) * rng.uniform((15, 22), (45, 50))
        outline_px = self._in_picture(outline_mm, rng.normal(0, 0.6)) + rng.uniform(-62, 62, 2) * self.placed.px_per_mm
        self._fill([outline_px], self._any_surface(0.6))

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
            face_tone = cv2.getRectSubPix(self.canvas, (15, 15), placed.pivot_px.tolist()).mean()
            self._lay(is_hand, grey * np.float32(rng.uniform(0.7, 1.3) * face_tone / (grey[is_hand].mean() + 1)))

    def neighbour(self) -> None:
        """Another head, touching this one."""
        rng, placed, other = self.rng, self.placed, self.canvas.copy()
        offset_mm = np.array([rng.choice((-1, 1)) * rng.uniform(115, 160), rng.normal(0, 35)])
        pivot_px = placed.pivot_px + offset_mm * placed.px_per_mm
        paint_face(rng, self.data, self.data.draw_face(rng), other, pivot_px, placed.px_per_mm, rng.normal(0, 12), None)
        self._fill([_CIRCLE * (85, 125) * placed.px_per_mm + pivot_px], other)

    def mask(self) -> None:
        """Cloth from the bridge of the nose to under the chin, with folds and straps."""
        rng, placed, mesh_mm = self.rng, self.placed, self.data.mesh.mean_mm
        top_mm = rng.uniform(3, 24) if rng.random() < 0.9 else rng.uniform(35, 50)  # some wear it under the nose
        slope = rng.uniform(0.05, 0.4)
        cloth_mm = mesh_mm[
            (mesh_mm[:, 1] > top_mm + slope * np.abs(mesh_mm[:, 0])) & (mesh_mm[:, 2] < rng.uniform(22, 50))
        ]
        bulge_mm = np.array(
            [[0, top_mm, -34], [0, 45, -rng.uniform(45, 65)], [0, 95, -35], [0, rng.uniform(112, 128), 5]]
        )
        tone = rng.uniform(150, 250) if rng.random() < 0.7 else rng.uniform(10, 150)
        cloth = tone * (1 + smooth_field(rng, self.canvas.shape, 9) * np.float32(rng.uniform(0.03, 0.16)))
        if rng.random() < 0.15:
            cloth = self._any_surface(1.0)
        for y_mm in rng.uniform(30, 100, rng.integers(5)):
            fold_mm = np.array(
                [[-52, y_mm - 6, 5], [-22, y_mm, -32], [0, y_mm + 2, -42], [22, y_mm, -32], [52, y_mm - 6, 5]]
            )
            cv2.polylines(cloth, [_whole(placed.pixels(fold_mm))], False, tone * rng.uniform(0.7, 0.95))
        for side in (-1, 1):
            strap_mm = np.array(
                [[55 * side, top_mm + 16, 15], [76 * side, 8, 80], [72 * side, 50, 80], [52 * side, 80, 30]]
            )
            if placed.rotation[2, 0] * side < 0.15:  # that side is not turned away
                cv2.polylines(self.canvas, [_whole(placed.pixels(strap_mm))], False, tone)
        # Two halves, since the cloth's upper edge is not convex.
        halves = [np.vstack([cloth_mm[cloth_mm[:, 0] * side >= 0], bulge_mm]) for side in (-1, 1)]
        self._fill([placed.pixels(half) for half in halves], cloth)

    def hood(self) -> None:
        """Cloth, hair or darkness all round, which leaves the face without an outline."""
        rng, pixels = self.rng, self.placed.pixels(self.data.mesh.mean_mm)
        low_px, high_px = pixels.min(0), pixels.max(0)
        opening: np.ndarray = np.zeros(self.canvas.shape, np.float32)
        size_px = (high_px - low_px) * rng.uniform(0.8, 1.05, 2)
        box = (
            ((low_px + high_px) / 2 + rng.normal(0, 2, 2)).tolist(),
            size_px.tolist(),
            math.degrees(self.placed.roll_rad),
        )
        if rng.random() < 0.5:
            cv2.ellipse(opening, (box[0], (1.1 * size_px).tolist(), box[2]), 1, cv2.FILLED)
        else:
            cv2.fillConvexPoly(opening, _whole(cv2.boxPoints(box)), 1)
        opening = cv2.blur(opening, (int(rng.integers(1, 10)),) * 2)
        surround = np.maximum(self._plain_surface(), 0) * log_uniform(rng, 0.04, 0.8)
        self.canvas += (surround - self.canvas) * (1 - opening)
        np.copyto(self.hidden, 255, where=opening < 0.5)

    def sunglasses(self) -> None:
        lens_mm = _CIRCLE * self.rng.uniform((22, 14), (29, 23))
        outlines = []
        for x_mm in (-33, 33):
            xs_mm = lens_mm[:, 0] + x_mm
            outlines.append(self.placed.pixels(np.column_stack([xs_mm, lens_mm[:, 1] + 3, np.abs(xs_mm) * 0.2 - 22])))
        self._fill(outlines, self._plain_surface() * 0.2)

    def cap(self) -> None:
        """A crown and a peak, over the forehead."""
        rim_mm = self.rng.uniform(-42, -18)
        crown_mm = [
            np.insert(_CIRCLE * radii + (0, 70), 1, y, 1) for radii, y in (((82, 95), rim_mm), ((55, 65), -115))
        ]
        peak_mm = np.insert(_CIRCLE * (75, self.rng.uniform(20, 70)) + (0, -15), 1, rim_mm, 1)
        # The rim's far side is behind the head, so it is raised out of the way.
        crown_mm[0][:, 1] -= np.maximum(crown_mm[0][:, 2], 0) * 0.35
        self._fill([self.placed.pixels(np.vstack(crown_mm)), self.placed.pixels(peak_mm)], self._plain_surface())

    def headset(self) -> None:
        """Cups over the ears that show, and a microphone by the mouth."""
        placed = self.placed
        outlines = [placed.pixels(np.array([[self.rng.uniform(-45, 45), 68, -50]])) + _CIRCLE * 13 * placed.px_per_mm]
        for side in (-1, 1):
            if placed.rotation[2, 0] * side < 0.15:
                rings_mm = [np.insert(_CIRCLE * (48, 38) + (18, 85), 0, side * x_mm, 1) for x_mm in (76, 108)]
                outlines.append(placed.pixels(np.vstack(rings_mm)))
        self._fill(outlines, self._plain_surface() * 0.4)

    def _in_picture(self, points_mm: np.ndarray, angle_rad: float) -> np.ndarray:
        cos, sin = math.cos(angle_rad), math.sin(angle_rad)
        return points_mm @ np.array([[cos, sin], [-sin, cos]]) * self.placed.px_per_mm + self.placed.pivot_px

    def _plain_surface(self) -> np.ndarray:
        return smooth_field(self.rng, self.canvas.shape, 12) * self.rng.uniform(2, 25) + self.rng.uniform(30, 230)

    def _any_surface(self, picture_share: float) -> np.ndarray:
        rng, size = self.rng, (self.canvas.shape[1], self.canvas.shape[0])
        if rng.random() > picture_share:
            return self._plain_surface()
        zoom = log_uniform(rng, 0.7, 4) * self.placed.px_per_mm
        if rng.random() < 0.5:
            return room_crop(rng, self.data, size, zoom)
        return picture_crop(rng, self.data.draw_faceless(rng), size, zoom)

    def _fill(self, outlines_px: list[np.ndarray], surface: np.ndarray) -> None:
        inside = np.zeros(self.canvas.shape, np.uint8)
        for outline in outlines_px:
            cv2.fillConvexPoly(inside, cv2.convexHull(_whole(outline)), 1)
        self._lay(inside.view(bool), surface)

    def _lay(self, is_covered: np.ndarray, surface: np.ndarray) -> None:
        np.copyto(self.canvas, np.maximum(surface, 0), where=is_covered)
        np.copyto(self.hidden, 255, where=is_covered)


def _whole(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels).astype(np.int32)
