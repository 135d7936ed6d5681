"""Images and videos in; drawings and exports out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .exports.drawing import draw_pose
    from .reading.decoding import SAMPLE_PHOTO, Photo, read_photo

__all__ = ["SAMPLE_PHOTO", "Photo", "draw_pose", "read_photo"]


def __getattr__(name: str) -> Any:
    """Load on first use, so that a client of the server, which needs only the results' types, loads no decoder."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".exports.drawing" if name == "draw_pose" else ".reading.decoding"
    return getattr(import_module(module, __name__), name)
