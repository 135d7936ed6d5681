"""Images and videos in; drawings and exports out."""

from .decoding import SAMPLE_PHOTO, Photo, read_photo
from .drawing import draw_pose

__all__ = ["SAMPLE_PHOTO", "Photo", "draw_pose", "read_photo"]
