"""Prometheus metrics."""

from collections import deque

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

_BUCKETS_S = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1.0)
_BATCH = 64


class Metrics:
    def __init__(self) -> None:
        registry = CollectorRegistry()
        self._registry = registry
        self._unrecorded: deque[tuple[str, int, float, float]] = deque()
        ProcessCollector(registry=registry)
        self.dropped = Counter("firstpose_dropped_frames", "Frames replaced by a newer one", registry=registry)
        self.streams = Gauge("firstpose_streams", "Open frame streams", registry=registry)
        self.listeners = Gauge("firstpose_listeners", "Open listeners", registry=registry)
        frames = Counter("firstpose_frames", "Images processed", ["kind"], registry=registry)
        faces = Counter("firstpose_faces", "Poses returned", ["kind"], registry=registry)
        seconds = Histogram(
            "firstpose_stage_seconds", "Time an image", ["kind", "stage"], registry=registry, buckets=_BUCKETS_S
        )
        # Looking a label up costs more than counting, so it is done once.
        self._counts = {kind: (frames.labels(kind), faces.labels(kind)) for kind in ("photo", "stream", "source")}
        self._times = {
            kind: (seconds.labels(kind, "decode"), seconds.labels(kind, "engine")) for kind in ("photo", "stream")
        }

    def count(self, kind: str, n_faces: int) -> None:
        frames, faces = self._counts[kind]
        frames.inc()
        faces.inc(n_faces)

    def record(self, kind: str, n_faces: int, decode_s: float, engine_s: float) -> None:
        """Any thread may call this. Recording in batches keeps that code from evicting the engine's at each frame."""
        self._unrecorded.append((kind, n_faces, decode_s, engine_s))
        if len(self._unrecorded) >= _BATCH:
            self._catch_up()

    def exposition(self) -> bytes:
        self._catch_up()
        return generate_latest(self._registry)

    def _catch_up(self) -> None:
        while True:
            try:
                kind, n_faces, decode_s, engine_s = self._unrecorded.popleft()
            except IndexError:
                return
            self.count(kind, n_faces)
            decoding, engine = self._times[kind]
            decoding.observe(decode_s)
            engine.observe(engine_s)
