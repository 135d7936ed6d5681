"""From an annotated folder to a served model, through the commands."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from annotated import BOX_MM, box_folder, box_photo, box_pose, empty_frames, face_folder
from documents import commands_in
from support import CAMERA, assert_close, running_server

from firstpose import Pose, PoseEstimator
from firstpose._geometry.rotations import angle_between_deg, rotation_from_rvec
from firstpose._model.file import model_bytes, shipped_model
from firstpose.models.recipe import PRESETS
from firstpose.server.client import Client
from firstpose.training.custom import train
from firstpose.training.data.annotations import write_annotations
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import Label


def held_out(run, folder, *options):
    return json.loads(run("evaluate", folder, "--held-out", "--json", "--force", *options).stdout)


def test_the_guide_adapts_to_inverted_photos(run, data, tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    (photos := tmp_path / "photos").mkdir()
    with AnnotatedFolder(data / "train") as source:
        rows = [row for row in source.annotations() if row.split == "val"][:600]
        for row in rows:
            image = cv2.copyMakeBorder(255 - source.photo(row).decode(), 40, 40, 40, 40, cv2.BORDER_REPLICATE)
            cv2.imwrite(str(photos / row.file), image)
    moved = [replace(row, archive="", split="", label=row.label._replace(eye_px=row.label.eye_px + 40)) for row in rows]
    write_annotations(photos / "faces.csv", moved)

    served = None
    for command, *arguments in commands_in("docs/training.md", "firstpose"):
        if command == "serve":
            served = arguments
        elif command not in ("annotate", "import") and "parts/" not in arguments:
            run(command, *arguments)
    shipped, adapted = held_out(run, photos), held_out(run, photos, "--model", "my.npz")
    assert shipped["within_10_deg_pct"] < 30
    assert adapted["within_10_deg_pct"] > 70
    assert all(
        Path(name).stat().st_size > 9999 for name in ("evaluation/curve.png", "evaluation/worst.png", "inspection.png")
    )
    with running_server(*served) as server, Client(server.url) as client:
        assert sum(len(client.pose((photos / row.file).read_bytes())["faces"]) for row in rows[:10]) >= 8


def test_a_familiar_domain_keeps_the_localiser_and_learns_the_labels_own_zero(tmp_path):
    folder, turn = AnnotatedFolder(face_folder(tmp_path / "faces", 40)), rotation_from_rvec((0.12, 0, 0))
    rows = [replace(r, label=Label(r.label.rotation @ turn, *r.label[1:])) for r in folder.annotations()]
    write_annotations(folder.table_path, rows)
    base = shipped_model()
    trained = train(folder, PRESETS["quick"].scaled(0.3), "cascade", base)
    assert trained.held_out.summary()["median_deg"] < 0.5 * trained.base_held_out.summary()["median_deg"]
    assert trained.model.localiser is base.localiser
    assert (len(trained.split.training), len(trained.split.tuning)) == (32, 0)  # it keeps the base's thresholds
    estimator = PoseEstimator(model=trained.model)
    assert not any(map(estimator.estimate, empty_frames()))


def test_a_rendered_box_is_fitted_through_refine(run, tmp_path):
    folder, rng = box_folder(tmp_path / "parts", 250), np.random.default_rng(1)
    run("train", folder, "--mesh", folder / "box.obj", "-o", "box.npz", "--preset", "quick")
    estimator, n_good = PoseEstimator(CAMERA, model="box.npz"), 0
    for _ in range(20):
        image = box_photo(rng, truth := box_pose(rng))
        guess = Pose.from_rvec_tvec(truth.rvec + rng.normal(0, 0.06, 3), truth.tvec + rng.normal(0, 12, 3))
        if pose := estimator.refine(image, guess):
            assert_close(pose, truth.rotation, truth.translation_mm, 15, 0.1)
            np.testing.assert_allclose(pose.mesh_mm, BOX_MM, atol=1e-6)
            n_good += angle_between_deg(pose.rotation, truth.rotation) < 8
    assert n_good >= 18
    assert not any(estimator.refine(frame, guess) for frame in empty_frames())
    with pytest.raises(ValueError, match="give it a guess"):
        estimator.estimate(image)
    assert held_out(run, folder, "--model", "box.npz")["median_deg"] < 3
    run("inspect", folder / "3.png", "--model", "box.npz")


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    folder = AnnotatedFolder(face_folder(tmp_path_factory.mktemp("classic"), 40))
    return folder.path, train(folder, PRESETS["quick"].scaled(0.5), "classic", shipped_model()).model


def test_a_classic_model_is_a_file_like_any_other(run, classic):
    folder, model = classic
    Path("classic.npz").write_bytes(model_bytes(model))
    assert len(model.fitter.points_mm) == 214
    result = held_out(run, folder, "--model", "classic.npz")
    assert (result["found_pct"], result["median_point_mm"] < 4) == (100, True)
    assert not any(map(PoseEstimator(model="classic.npz").estimate, empty_frames()))
    run("inspect", folder / "3.png", "--model", "classic.npz", "--point", 5, "--stage", 1)


def test_the_held_out_images_stay_the_model_s_own_when_the_folder_changes(run, classic, tmp_path):
    folder, model = classic
    Path("classic.npz").write_bytes(model_bytes(model))
    before = held_out(run, folder, "--model", "classic.npz")
    changed = Path(shutil.copytree(folder, tmp_path / "changed"))
    rows = AnnotatedFolder(changed).annotations()
    for row in rows:
        (changed / row.file).rename(changed / f"renamed-{row.file}")
    cv2.imwrite(str(changed / "new.png"), 255 - cv2.imread(str(folder / "0.png")))
    renamed = [replace(row, file=f"renamed-{row.file}") for row in rows]
    write_annotations(changed / "faces.csv", [replace(rows[0], file="new.png"), *renamed[3:], *renamed[:3]])
    assert held_out(run, changed, "--model", "classic.npz") == before
    assert [len(model.notes[f"{part}_images"]) for part in ("training", "tuning", "held_out")] == [28, 4, 8]


def test_training_names_what_is_wrong_before_it_starts(run, tmp_path):
    assert "no annotated image" in run("train", ".", "-o", "a.npz", status=1).output
    folder = face_folder(tmp_path / "faces", 25)
    (folder / "7.png").unlink()
    assert "line 9: 7.png: there is no such file" in run("train", folder, "-o", "a.npz", status=1).output
    Path("a.npz").touch()
    assert "exists" in run("train", folder, "-o", "a.npz", status=1).output
