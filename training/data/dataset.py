"""What training draws from: faces with scaled orthographic pose labels, their mesh, and pictures without faces."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

# Against the labelled photos. Renders show few people, and the faces without a pose are a few hundred.
_RENDER_ODDS, _UNPOSED_ODDS = 0.15, 0.025
_LOOKALIKE_SHARE = 0.3
_N_BODIES_TRIED = 120


@dataclass(frozen=True)
class Mesh:
    """An object's is moved and scaled so that it turns round `PIVOT_MM` and has a face's size."""

    mean_mm: np.ndarray
    triangles: np.ndarray
    modes: np.ndarray = field(default_factory=lambda: np.empty(0))
    mirror: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # each vertex's twin
    is_face: bool = True

    @cached_property
    def normals(self) -> np.ndarray:
        """Of the mean's vertices, outwards."""
        corners, sums = self.mean_mm[self.triangles], np.zeros_like(self.mean_mm)
        np.add.at(sums, self.triangles, np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None])
        return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)

    def points_mm(self, shape: np.ndarray | None) -> np.ndarray:
        """The vertices of a face with these amounts of the modes."""
        if shape is None or not len(shape):
            return self.mean_mm
        return self.mean_mm + (shape @ self.modes.reshape(len(self.modes), -1)).reshape(-1, 3)


@dataclass(frozen=True)
class Face:
    image: np.ndarray  # grey
    rotation: np.ndarray  # relative to the line of sight
    pivot_px: np.ndarray
    px_per_mm: float
    shape: np.ndarray | None = None  # coefficients of the mesh's modes
    groups: dict[str, str] = field(default_factory=dict)  # age, gender and race, where known
    is_posed: bool = True  # otherwise only its place and size are known, and roughly
    is_rendered: bool = False  # then its pose is exact

    @property
    def yaw_deg(self) -> float:
        """The angle of the line of sight round the head's own vertical axis."""
        return float(np.degrees(np.arctan2(-self.rotation[2, 0], self.rotation[2, 2])))

    @property
    def pitch_deg(self) -> float:
        return float(-np.degrees(np.arcsin(np.clip(self.rotation[2, 1], -1, 1))))

    @property
    def shows_shoulders(self) -> bool:
        return bool(self.image.shape[1] / self.px_per_mm > 265)

    @property
    def skin_tone(self) -> float:
        side_px = round(45 * self.px_per_mm) + 1
        return float(cv2.getRectSubPix(self.image, (side_px, side_px), self.pivot_px.tolist()).mean())


@dataclass(frozen=True)
class Dataset:
    faces: list[Face]
    rooms: list[np.ndarray]
    mesh: Mesh
    lookalikes: list[np.ndarray] = field(default_factory=list)  # pictures of animals, hands and backs of heads
    hands: list[np.ndarray] = field(default_factory=list)  # cut-outs: grey, and opacity

    @cached_property
    def cumulative_odds(self) -> np.ndarray:
        is_rendered = np.array([face.is_rendered for face in self.faces])
        is_unposed = np.array([not face.is_posed for face in self.faces])
        is_labelled = ~is_rendered & ~is_unposed
        views = np.array([(abs(face.yaw_deg) // 15, (face.pitch_deg + 7.5) // 15) for face in self.faces])
        _, bins = np.unique(views, axis=0, return_inverse=True)
        bins = bins.ravel()
        odds = is_labelled * (np.bincount(bins, is_labelled)[bins] + is_labelled.sum() / 130) ** -0.6
        odds /= odds.sum()
        for is_member, share in ((is_rendered, _RENDER_ODDS), (is_unposed, _UNPOSED_ODDS)):
            odds += is_member * share / max(is_member.sum(), 1)
        return np.cumsum(odds)

    def draw_face(self, rng: np.random.Generator) -> Face:
        """Rare views come up more often than their share."""
        return self.faces[int(np.searchsorted(self.cumulative_odds, rng.random() * self.cumulative_odds[-1]))]

    @cached_property
    def bodies(self) -> list[Face]:
        """The faces whose pictures show the whole head and some of the shoulders."""
        return [face for face in self.faces if face.shows_shoulders and self.mesh.is_face]

    @cached_property
    def _body_sights(self) -> np.ndarray:
        return np.array([body.rotation[2] for body in self.bodies])

    def draw_body(self, rng: np.random.Generator, rotation: np.ndarray) -> Face:
        """One that is seen from about the same side as a head with this rotation."""
        some = rng.integers(len(self.bodies), size=_N_BODIES_TRIED)
        return self.bodies[some[np.argmax(self._body_sights[some] @ rotation[2])]]

    def draw_room(self, rng: np.random.Generator) -> np.ndarray:
        return self.rooms[rng.integers(len(self.rooms))]

    def draw_faceless(self, rng: np.random.Generator) -> np.ndarray:
        """A room, or something that could be taken for a face."""
        if self.lookalikes and rng.random() < _LOOKALIKE_SHARE:
            return self.lookalikes[rng.integers(len(self.lookalikes))]
        return self.draw_room(rng)
