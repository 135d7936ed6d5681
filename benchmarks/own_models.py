"""`firstpose train` on 600 FairFace `val` faces: its time, its held-out error, and false faces in real rooms.

python benchmarks/own_models.py [PRESET [CASE]]
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import frames
import numpy as np
from service import FIRSTPOSE, seconds_of

from firstpose import PoseEstimator
from firstpose.training.data.annotations import write_annotations
from firstpose.training.data.folders import AnnotatedFolder

MARGIN_PX = 40
# Whether the images are inverted, and the options. The shipped model needs no training.
CASES = {
    "shipped": (False, None),
    "adapted": (False, []),
    "scratch": (False, ["--scratch"]),
    "classic": (False, ["--method", "classic"]),
    "inverted, shipped": (True, None),
    "inverted, adapted": (True, []),
}


def write_folder(path, is_inverted):
    with AnnotatedFolder(frames.data_folder() / "train") as source:
        rows = [row for row in source.annotations() if row.split == "val"][:600]
        for row in rows:
            image = np.pad(source.photo(row).decode(), MARGIN_PX, "edge")
            cv2.imwrite(str(path / row.file), 255 - image if is_inverted else image)
    moved = [row.label._replace(eye_px=row.label.eye_px + MARGIN_PX) for row in rows]
    rows = [replace(row, archive="", split="", label=label) for row, label in zip(rows, moved, strict=True)]
    write_annotations(path / "faces.csv", rows)


def held_out_errors(folder, model):
    command = [*FIRSTPOSE, "evaluate", folder, "--held-out", "--json", "-o", f"{folder}/.pictures"]
    if model:
        command += ["--model", model]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main(preset="quick", *names):
    for name in names or CASES:
        is_inverted, options = CASES[name]
        rooms = [255 - room if is_inverted else room for room in frames.rooms()]
        with tempfile.TemporaryDirectory() as folder:
            write_folder(Path(folder), is_inverted)
            model, seconds = None, 0
            if options is not None:
                model = f"{folder}/my.npz"
                seconds = seconds_of([*FIRSTPOSE, "train", folder, "-o", model, "--preset", preset, *options])
            figures = {
                key: round(value, 1) for key, value in held_out_errors(folder, model).items() if value is not None
            }
            estimator = PoseEstimator(model=model)
        n_false = sum(estimator.estimate(room) is not None for room in rooms)
        print(f"{name}: {seconds:.0f} s, {figures}, poses in {n_false} of {len(rooms)} rooms", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
