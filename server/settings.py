"""How a server is set up, and its limits."""

from dataclasses import dataclass, field

from firstpose import PoseEstimator, StreamOptions
from firstpose.media.exports.senders import SenderOptions
from firstpose.media.sources import WebcamOptions


@dataclass(frozen=True)
class Settings:
    """`estimator` and `stream_options` hold the defaults that a client may override."""

    estimator: PoseEstimator = field(default_factory=PoseEstimator)
    token: str | None = field(default=None, repr=False)
    allowed_origins: tuple[str, ...] = ()
    stream_options: StreamOptions = field(default_factory=StreamOptions)
    source: str | None = field(default=None, repr=False)  # a video source that the server itself tracks
    source_name: str = "default"
    webcam: WebcamOptions = field(default_factory=WebcamOptions)
    follow_px: tuple[float, float] | None = None  # in the source
    senders: SenderOptions = field(default_factory=SenderOptions)
    named_streams: bool = True
    max_streams: int = 64
    max_listeners: int = 256
    max_requests: int = 64  # uploads being received, queued or worked on
    max_buffered_bytes: int = 256 * 2**20  # of those uploads together, and as much of the streams' large frames
    upload_timeout_s: float = 60.0
