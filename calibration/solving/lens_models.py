"""OpenCV's two lens models, as the solver needs them. A lens is an array: fx, fy, cx, cy, then the terms."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

_ORIGIN = np.zeros(3)
_RADIAL_SPREAD = 0.5  # of the way to the image's corner, for each term: loose enough for any real lens
_TANGENTIAL_SPREAD = 0.004  # the real cameras in our tests have up to 0.003


class LensModel(ABC):
    is_fisheye: bool
    names: tuple[str, ...]

    @abstractmethod
    def project(self, lens: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pixels of points (..., 3), and their derivatives by the point (..., 2, 3) and by the lens."""

    @abstractmethod
    def rays(self, lens: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Rough directions (n, 3) through pixels, good enough to start from."""

    def planar_pose(self, lens: np.ndarray, flat: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rotation and translation of a flat board whose corners (n, 3) are seen at `pixels`."""
        rays = self.rays(lens, pixels)
        # A camera turned towards the board sees it in front, even at the rim of a fisheye.
        middle = rays.mean(0) / np.linalg.norm(rays.mean(0))
        axis = np.cross(middle, (0, 0, 1))
        turn = cv2.Rodrigues(axis * np.arccos(middle[2]) / max(float(np.linalg.norm(axis)), 1e-12))[0]
        turned = rays @ turn.T
        on_plane = turned[:, :2] / np.maximum(turned[:, 2:], 1e-3)
        is_solved, rvec, tvec = cv2.solvePnP(flat, on_plane, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
        if not is_solved:
            raise np.linalg.LinAlgError("the corners fit no pose")
        return turn.T @ cv2.Rodrigues(rvec)[0], turn.T @ tvec.ravel()

    def spreads(self, corner_radius: float) -> np.ndarray:
        """Priors about zero. `corner_radius` is half the image's diagonal over the focal length."""
        spreads = np.full(len(self.names), np.inf)
        for index, name in enumerate(self.names):
            if name.startswith("k"):
                spreads[index] = _RADIAL_SPREAD / corner_radius ** (2 * int(name[1]))
            elif name.startswith("p"):
                spreads[index] = _TANGENTIAL_SPREAD
        return spreads


class Pinhole(LensModel):
    is_fisheye = False
    names = "fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"

    def project(self, lens: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pixels, jacobian = cv2.projectPoints(points.reshape(-1, 3), _ORIGIN, _ORIGIN, _matrix(lens), lens[4:])
        jacobian = jacobian.reshape(*points.shape[:-1], 2, -1)  # by rotation, translation, lens
        return pixels.reshape(jacobian.shape[:-1]), jacobian[..., 3:6], jacobian[..., 6:]

    def rays(self, lens: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        on_plane = cv2.undistortPoints(pixels[:, None], _matrix(lens), lens[4:]).reshape(-1, 2)
        return np.column_stack([on_plane, np.ones(len(pixels))])


class Fisheye(LensModel):
    """Written out, because `cv2.fisheye` divides by depth and so ends at 90 degrees from the axis."""

    is_fisheye = True
    names = "fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"

    def project(self, lens: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        focal_px = lens[:2]
        depth = points[..., 2:]
        sideways = np.linalg.norm(points[..., :2], axis=-1, keepdims=True) + 1e-12
        outwards = points[..., :2] / sideways
        angle = np.arctan2(sideways, depth)
        exponents = np.array([3, 5, 7, 9])
        radius = angle + (angle**exponents @ lens[4:])[..., None]
        radius_by_angle = 1 + (exponents * angle ** (exponents - 1) @ lens[4:])[..., None]
        on_plane = radius * outwards

        angle_by_point = np.concatenate([depth * outwards, -sideways], axis=-1) / (sideways**2 + depth**2)
        outwards_3d = np.concatenate([outwards, np.zeros_like(depth)], axis=-1)
        outwards_by_point = (np.eye(2, 3) - outwards[..., None] * outwards_3d[..., None, :]) / sideways[..., None]
        by_point = (radius_by_angle * outwards)[..., None] * angle_by_point[..., None, :]
        by_point += radius[..., None] * outwards_by_point

        by_focal = on_plane[..., None] * np.eye(2)
        by_centre = np.broadcast_to(np.eye(2), by_focal.shape)
        by_terms = (focal_px * outwards)[..., None] * (angle**exponents)[..., None, :]
        by_lens = np.concatenate([by_focal, by_centre, by_terms], axis=-1)
        return focal_px * on_plane + lens[2:4], focal_px[:, None] * by_point, by_lens

    def rays(self, lens: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        on_plane = (pixels - lens[2:4]) / lens[:2]
        angle = np.linalg.norm(on_plane, axis=1)
        return np.column_stack([on_plane * np.sinc(angle / np.pi)[:, None], np.cos(angle)])


def _matrix(lens: np.ndarray) -> np.ndarray:
    fx, fy, cx, cy = lens[:4]
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
