"""The library's speed on one core, beside MediaPipe Face Mesh, by stage and by frame size.

python benchmarks/engine.py [PYTHON_WITH_MEDIAPIPE]
"""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import cv2
import frames
import numpy as np

STAGES = {"grey_of": "to grey", "propose": "proposer", "find_eyes": "eye finder"}
STAGES |= {"region_for": "region", "descend": "trees"}


def workloads():
    return {
        "cold, near face": frames.portraits(),
        "cold, far face": [frames.biwi_frame(row) for row in frames.biwi_rows("still")[::5]],
        "tracking": frames.biwi_clip(),
        "empty room": frames.rooms(),
    }


def mean_ms(run, images):
    """The median of three passes, after a few frames to warm up."""
    for image in images[:10]:
        run(image)
    passes = []
    for _ in range(3):
        start_s = time.perf_counter()
        for image in images:
            run(image)
        passes.append((time.perf_counter() - start_s) * 1000 / len(images))
    return float(np.median(passes))


def face_mesh_ms():
    import mediapipe

    def runner(name):
        mesh = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=name != "tracking")
        return lambda image: mesh.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))

    return {name: mean_ms(runner(name), images) for name, images in workloads().items()}


def stage_ms(run, images):
    from firstpose._cascade import descent as cascade
    from firstpose._search import fitting, search

    spent_s = Counter()

    def timed(module, name):
        function = getattr(module, name)

        def call(*arguments):
            start_s = time.perf_counter()
            result = function(*arguments)
            spent_s[STAGES[name]] += time.perf_counter() - start_s
            return result

        return call

    with ExitStack() as stack:
        for name in STAGES:
            module = next(module for module in (search, fitting, cascade) if hasattr(module, name))
            stack.enter_context(patch.object(module, name, timed(module, name)))
        for image in images:
            run(image)
    return {stage: seconds * 1000 / len(images) for stage, seconds in spent_s.items()}


def main(peer_python):
    from firstpose import Camera, PoseEstimator

    estimator, theirs = PoseEstimator(Camera(**frames.KINECT)), {}
    if peer_python:
        theirs = json.loads(subprocess.run([peer_python, __file__, "--peer"], capture_output=True, check=True).stdout)
    for name, images in workloads().items():
        run = estimator.stream(smooth=False).update if name == "tracking" else estimator.estimate
        ours = mean_ms(run, images)
        beside = f", Face Mesh {theirs[name]:.2f} ms, {theirs[name] / ours:.1f}x" if theirs else ""
        print(f"{name}: {ours:.3f} ms{beside}\n   ", *(f"{s} {ms:.3f};" for s, ms in stage_ms(run, images).items()))
    print(f"tracking, smoothed: {mean_ms(estimator.stream().update, frames.biwi_clip()):.3f} ms")

    for size in (640, 480), (1440, 1080), (2880, 2160), (4000, 3000):
        images = [cv2.resize(image, size) for image in frames.biwi_clip()[:40]]
        tracking, cold = mean_ms(estimator.stream(smooth=False).update, images), mean_ms(estimator.estimate, images)
        every = mean_ms(estimator.estimate_all, images)
        print(f"{size[0]}x{size[1]}: tracking {tracking:.3f} ms, estimate {cold:.2f} ms, estimate_all {every:.2f} ms")


if __name__ == "__main__":
    frames.use_core(-1)
    if sys.argv[1:] == ["--peer"]:
        print(json.dumps(face_mesh_ms()))
    else:
        main(sys.argv[1] if sys.argv[1:] else None)
