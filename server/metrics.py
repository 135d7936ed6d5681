"""Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS_S = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1.0)


class Metrics:
    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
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
        self.count(kind, n_faces)
        decoding, engine = self._times[kind]
        decoding.observe(decode_s)
        engine.observe(engine_s)
