"""How streams fare under covers, at rest and over a long time, on footage made from the training folder.

    python benchmarks/following/score.py [--more 3] [--only turning] [--sheet sheet.png]

The thresholds in engine/_tracking were set with `--more 3`. A missed face counts against "within", and is not "wrong".
"""

import argparse

import cv2
import footage
import numpy as np

from firstpose._geometry.rotations import angle_between_deg, rvec_from_rotation
from firstpose.media import draw_pose


def play(shots):
    stream = footage.estimator().stream(smooth=False)
    return [stream.update(shot.image, number / 30) for number, shot in enumerate(shots)]


def score_covers(name, videos, tiles):
    errors_deg, confidences, n_new_ids = [], [], 0
    for shots in videos:
        faces = play(shots)
        n_new_ids += max(len({face.face_id for face in faces if face}) - 1, 0)
        scored = [(shot, face) for shot, face in zip(shots, faces, strict=True) if shot.truth is not None]
        errors_deg += [angle_between_deg(face.rotation, shot.truth) if face else np.inf for shot, face in scored]
        confidences += [face.confidence for _, face in scored if face]
        tiles += [drawn(*scored[index]) for index in np.linspace(0, len(scored) - 1, 4, dtype=int)]
    errors_deg = np.array(errors_deg)
    given_deg = errors_deg[np.isfinite(errors_deg)]
    print(
        f"{name}: {np.mean(errors_deg < 5):.1%} within 5 degrees, {np.mean(errors_deg < 10):.1%} within 10, "
        f"{np.sum(given_deg > 20) / len(errors_deg):.1%} wrong, {n_new_ids} needless new ids; "
        f"mean confidence {np.mean(confidences):.2f}, where {np.mean(given_deg < 10):.2f} were within 10"
    )


def drawn(shot, face):
    image = cv2.cvtColor(shot.image, cv2.COLOR_GRAY2BGR)
    if face:
        draw_pose(image, face)
    cv2.putText(image, f"{face.confidence:.2f}" if face else "none", (8, 28), 0, 1, (0, 255, 255), 2)
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def score_rest(rng, count):
    """The spread of a still head's pose under sensor noise and a slow pan, beside that of single frames."""
    spreads = []
    for _ in range(count):
        image, _ = footage.portrait(rng)
        views = [footage.turned(image, np.radians([0, 0.2 * step - 3, 0])) for step in range(30)]
        shots = [footage.Shot(footage.noisy(rng, view, 3), None) for view, _ in views]
        singles = [footage.estimator().estimate(shot.image) for shot in shots]
        spreads.append([spread(faces[5:], [pan for _, pan in views[5:]]) for faces in (play(shots), singles)])
    for name, (degrees, depth_pct) in zip(("stream", "single frames"), np.median(spreads, 0), strict=True):
        print(f"at rest, {name}: jitter {degrees:.3f} degrees, depth wobble {depth_pct:.3f}%")


def spread(faces, pans):
    if None in faces:
        return np.inf, np.inf
    rotations = [pan.T @ face.rotation for face, pan in zip(faces, pans, strict=True)]
    turns = np.array([rvec_from_rotation(rotations[0].T @ rotation) for rotation in rotations])
    distances_mm = [np.linalg.norm(face.translation_mm) for face in faces]
    return np.degrees(np.sqrt(turns.var(0).sum())), 100 * np.std(distances_mm) / np.mean(distances_mm)


def score_drift(rng):
    """Ten minutes of one turning, often covered head, played to and fro at ten frames a second."""
    shots = footage.turning_hidden(rng, next(iter(footage.sittings())))
    shots += shots[::-1]
    stream, errors_deg = footage.estimator().stream(smooth=False), []
    for number in range(6000):
        shot = shots[number % len(shots)]
        face = stream.update(shot.image, number / 10)
        if shot.truth is not None:
            errors_deg.append(angle_between_deg(face.rotation, shot.truth) if face else np.inf)
    medians = (f"{np.median(minutes):.2f}" for minutes in np.array_split(errors_deg, 5))
    print("ten minutes: median error under cover in each fifth, in degrees:", *medians)


def score_identity(rng, count):
    """How often the id changes when the picture cuts from one face to another in the same place."""

    def changes_id(before, after):
        faces = play([footage.Shot(footage.noisy(rng, image), None) for image in [before] * 3 + [after] * 3])
        return not any(face and face.face_id == 0 for face in faces[3:])

    def front(sitting):
        return footage.sitter(sitting, (0, 0))

    sittings = [sitting for sitting, views in footage.sittings().items() if (0, 0) in views]
    pairs = {
        "two people in one studio": [(front(a), front(b)) for a, b in zip(sittings, sittings[2:], strict=False)],
        "two people anywhere": [(footage.portrait(rng)[0], footage.portrait(rng)[0]) for _ in range(count)],
        "one person, 15 degrees on": [(front(sitting), footage.sitter(sitting, (0, 15))) for sitting in sittings],
    }
    for name, cuts in pairs.items():
        print(f"a cut between {name}: the id ends in {sum(changes_id(*cut) for cut in cuts)} of {len(cuts)}")


def main():
    sections = ("sweep", "deep", "turning", "rest", "identity", "drift")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--more", type=int, default=1, help="this many times the footage")
    parser.add_argument("--only", choices=sections, action="append")
    parser.add_argument("--sheet", help="save four drawn frames of each covered video in this image")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    rng, count, tiles = np.random.default_rng(0), 12 * options.more, []
    sittings = list(footage.sittings())[:: max(1, 3 // options.more)]
    runs = {
        "sweep": lambda: score_covers("half hidden", (footage.sweep(rng, 0.5) for _ in range(count)), tiles),
        "deep": lambda: score_covers("two thirds hidden", (footage.sweep(rng, 0.67, 40) for _ in range(count)), tiles),
        "turning": lambda: score_covers("turning, hidden", (footage.turning_hidden(rng, s) for s in sittings), tiles),
        "rest": lambda: score_rest(rng, count),
        "identity": lambda: score_identity(rng, count),
        "drift": lambda: score_drift(rng),
    }
    for section in options.only or sections:
        runs[section]()
    if options.sheet and tiles:
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % 8)
        cv2.imwrite(options.sheet, np.vstack([np.hstack(tiles[at : at + 8]) for at in range(0, len(tiles), 8)]))


if __name__ == "__main__":
    main()
