"""What one running server's routes share."""

import asyncio

from starlette.requests import HTTPConnection

from firstpose.media.exports.senders import Senders

from .isolation.processes import WorkerProcesses
from .isolation.threads import WorkerThreads
from .metrics import Metrics
from .settings import Settings
from .streaming.hub import Hub
from .uploads import Uploads
from .wire import StreamResult


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.hub = Hub()
        self.uploads = Uploads(settings)

        # A stream has one frame in hand at a time, so a slow one leaves the rest of a pool to the others.
        self.frames = WorkerThreads("frames", n_threads=3, yields=False)
        self.photos = WorkerThreads("photos", n_threads=1, yields=True)
        # Each limit is about twice what the dearest sound image of that size needs.
        self.frame_decoders = WorkerProcesses(3, deadline_s=3, memory_mb=200)
        self.photo_decoder = WorkerProcesses(1, deadline_s=30, memory_mb=1600)
        self.calibrations = WorkerProcesses(1, deadline_s=10, memory_mb=1000)
        self.large_photo_turn = asyncio.Lock()  # so that decoded photos cannot pile up before the engine

        self.n_streams = 0
        self.n_listeners = 0
        self.n_frame_bytes = 0  # of the streams' large frames
        self.metrics.streams.set_function(lambda: self.n_streams)
        self.metrics.listeners.set_function(lambda: self.n_listeners)

        self._outputs = Senders(settings.senders) if settings.senders else None
        self._outputs_owner: object | None = None

    def send_to_outputs(self, stream: object, result: StreamResult) -> None:
        """Pass a result to the games. One stream at a time does, or two heads would fight over the view."""
        if self._outputs is not None and self.claim_outputs(stream):
            self._outputs.send(result)

    def claim_outputs(self, stream: object) -> bool:
        if self._outputs_owner is None:
            self._outputs_owner = stream
        return self._outputs_owner is stream

    def release_outputs(self, stream: object) -> None:
        if self._outputs_owner is stream:
            self._outputs_owner = None

    def close(self) -> None:
        for workers in (self.frames, self.photos, self.frame_decoders, self.photo_decoder, self.calibrations):
            workers.close()
        if self._outputs is not None:
            self._outputs.close()


def service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.service
