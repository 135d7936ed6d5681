"""A stream's CPU time in each of its states, and a crowd's, each beside what bounds it in the same run.

python benchmarks/following/speed.py
"""

import time

import cv2
import footage
import numpy as np

from firstpose import PoseEstimator

VGA = (640, 480)


def mean_ms(run, frames):
    start_s = time.process_time()
    for number, frame in enumerate(frames):
        run(frame, number / 30)
    return 1000 * (time.process_time() - start_s) / len(frames)


def in_colour(images):
    return [cv2.cvtColor(cv2.resize(image, VGA), cv2.COLOR_GRAY2BGR) for image in images]


def compare(name, frames):
    estimator = PoseEstimator()
    stream_ms = mean_ms(estimator.stream().update, frames)
    search_ms = mean_ms(lambda frame, _: estimator.estimate(frame), frames[::5])
    print(f"{name}: {stream_ms:.3f} ms a frame, {stream_ms / search_ms:.2f} of a search of the same frames")


def crowds():
    estimator = PoseEstimator(fov_deg=40, min_eye_distance_px=18)
    tile = cv2.resize(footage.sitter((1, 1), (0, 0))[20:270, 80:300], None, fx=0.4, fy=0.4)
    for side in (6, 18, 36):
        frame = np.tile(tile, (side, side))
        stream = estimator.stream(max_faces=side**2)
        n_faces = len(stream.update_all(frame, -1 / 30))
        times_ms = {
            "estimate_all": mean_ms(lambda frame, _: estimator.estimate_all(frame), [frame]),
            "estimate": mean_ms(lambda frame, _: estimator.estimate(frame), [frame]),
            "stream": mean_ms(stream.update_all, [frame]),
        }
        print(f"{n_faces} faces, ms for each:", *(f"{name} {ms / n_faces:.3f}" for name, ms in times_ms.items()))


def main():
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    room, (portrait, _) = footage.room(rng), footage.portrait(rng)
    compare("an empty room", in_colour(footage.noisy(rng, room) for _ in range(30)) * 6)
    compare("a resting head", in_colour(footage.noisy(rng, portrait) for _ in range(30)) * 6)
    compare("a turning head", in_colour(footage.turning(rng, (1, 1), 150)))
    compare("a half-hidden head", in_colour(shot.image for shot in footage.sweep(rng, 0.5, 100)))
    crowds()


if __name__ == "__main__":
    main()
