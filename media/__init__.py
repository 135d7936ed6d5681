"""Images and videos in; drawings and exports out."""

from firstpose.media.exports.drawing import draw_pose
from firstpose.media.reading.decoding import SAMPLE_PHOTO, Photo, read_photo

__all__ = ["SAMPLE_PHOTO", "Photo", "draw_pose", "read_photo"]
