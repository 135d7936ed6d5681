import unicodedata
from contextlib import suppress
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from geometry import CAMERAS, FISHEYE, random_head
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from support import CAMERA

from firstpose import Pose, PoseEstimator
from firstpose._geometry.rotations import angle_between_deg, rotation_from_angles, rotation_from_rvec
from firstpose._model.file import shipped_model
from firstpose.training.custom import split_annotations
from firstpose.training.data import importers
from firstpose.training.data.annotations import Annotation, parse_annotations, read_annotations, write_annotations
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import Label, label_of_head
from firstpose.training.data.meshes import read_object

TABLE = """file,split,rx,ry,rz,eye_x,eye_y,px_per_mm,note
day 1/Zoë.jpg,val,0.125,-0.25,0.001,1234.5,80,0.875,first
b.jpg,,,,,,,,
"""
LABEL = Label(rotation_from_angles(30, 10, -8), np.array([210.0, 190]), 1.3)


def assert_same(label, expected, degrees=1e-4, px=1e-3):
    assert angle_between_deg(label.rotation, expected.rotation) < degrees
    np.testing.assert_allclose(label.eye_px, expected.eye_px, atol=px)
    assert label.px_per_mm == pytest.approx(expected.px_per_mm, rel=px / 100)


def european(text):
    return text.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg")


@pytest.mark.parametrize(
    "data",
    [
        TABLE.encode(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace("\n", "\r").encode(),
        TABLE.encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        european(TABLE).encode(),
        f"sep=;\n{european(TABLE)}".replace("1234,5", "1.234,5").encode(),
        TABLE.replace("1234.5", '"1,234.5"')
        .replace("0.001", "1.00E-03")
        .replace("-0.25", "\N{MINUS SIGN}0.25")
        .encode(),
        f"My faces\n\n{TABLE}\n,,,\n".replace("file,split,rx", " File , Split,RX").replace("val", "Test").encode(),
        TABLE.replace("day 1/", ".\\day 1\\").replace("\n", ",,\n").encode(),
    ],
)
def test_a_resaved_table_reads_the_same(data):
    first, second = parse_annotations(data)
    assert (first.file, first.split, first.more["note"], second.file, second.label) == (
        *("day 1/Zoë.jpg", "val", "first"),
        *("b.jpg", None),
    )
    assert_same(first.label, Label(rotation_from_rvec((0.125, -0.25, 0.001)), np.array([1234.5, 80]), 0.875))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.125", "abc", "line 2: rx is 'abc'"),
        ("0.125", "nan", "line 2: rx"),
        ("0.125", "", "line 2: rx"),
        ("0.125", "25", "line 2: .* radians"),
        ("0.875", "-1", "line 2: px_per_mm"),
        ("1234.5", '"12,5"', "line 2: eye_x"),
        ("0.125", "0,125", "line 2 has 10 cells"),
        ("b.jpg", "../b.jpg", "line 3: .* outside the folder"),
        ("b.jpg", "C:\\b.jpg", "line 3: .* outside the folder"),
        (",val,", ",vall,", "line 2: split"),
        ("eye_y", "y", "lacks the columns eye_y"),
        ("note", "rx", "rx twice"),
        ("first", '"first', "not CSV"),
    ],
)
def test_a_bad_row_is_named(old, new, cause):
    with pytest.raises(ValueError, match=cause):
        parse_annotations(TABLE.replace(old, new).encode())


@given(st.integers(0, len(TABLE)), st.integers(0, 9), st.binary(max_size=6) | st.text(',;"\n\r.e-1 \0').map(str.encode))
def test_an_edited_table_gives_rows_or_a_value_error(start, length, inserted):
    with suppress(ValueError):
        for row in parse_annotations(TABLE.encode()[:start] + inserted + TABLE.encode()[start + length :]):
            assert row.file
            assert row.label is None or np.isfinite(row.label.pixels(np.ones(3))).all()


def test_writing_loses_nothing_and_makes_no_formula(tmp_path):
    rows = [Annotation("=1+1.jpg", LABEL, "val", more={"note": 'a,"b"\nc'}), Annotation("é.jpg", split="skip")]
    write_annotations(tmp_path / "faces.csv", rows)
    first, second = read_annotations(tmp_path / "faces.csv")
    assert (first.file, first.more, second.file, second.split) == ("=1+1.jpg", rows[0].more, "é.jpg", "skip")
    assert_same(first.label, LABEL)
    assert "\n./=1+1.jpg," in (tmp_path / "faces.csv").read_text("utf-8-sig")


def test_images_are_found_in_archives_and_under_either_spelling(tmp_path, jpeg):
    (tmp_path / unicodedata.normalize("NFD", "é.jpg")).write_bytes(jpeg)
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("b.jpg", jpeg)
    with AnnotatedFolder(tmp_path) as folder:
        for row in Annotation("é.jpg"), Annotation("b.jpg", archive="a.zip"):
            assert folder.frame(row)[0].shape == (480, 640)
        with pytest.raises(ValueError, match=r"line 7: gone\.jpg: No such file"):
            folder.frame(Annotation("gone.jpg", line=7))


@given(st.integers(0, 2**32), st.sampled_from([CAMERAS[2], FISHEYE]))
def test_a_label_and_its_head_are_inverses(seed, camera):
    head, body = random_head(np.random.default_rng(seed)), shipped_model().body
    np.testing.assert_allclose(label_of_head(head, camera.lens(), body).head(camera.lens(), body), head, 1e-3, 2e-3)


def test_held_out_images_come_in_runs_and_keep_their_faces_together():
    rows = [Annotation(f"{index // 2}.jpg", LABEL) for index in range(200)]
    training, held_out = split_annotations(rows)
    assert [row.file for row in held_out[:10:2]] == [f"{index}.jpg" for index in range(10, 15)]
    assert len(held_out) == 40
    assert not {row.file for row in training} & {row.file for row in held_out}


def landmarks_from_1(label):
    points = np.zeros((68, 2))
    points[list(importers._VERTICES)] = label.pixels(shipped_model().body.mesh_mm[list(importers._VERTICES.values())])
    return points + 1


def test_every_kind_of_label_file_is_imported(run, tmp_path, frame):
    for name in ("a", "b", "set/AFW/c_1_5", "01/frame_00003_rgb", "bad", "set/AFW/d_1_5"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"{name}.png", frame)
    points = landmarks_from_1(LABEL)
    (tmp_path / "a.pts").write_text(
        "version: 1\r\nn_points: 68\r\n{\r\n" + "\r\n".join(f"{x} {y}" for x, y in points) + "\r\n}"
    )
    (tmp_path / "bad.pts").write_text("{" + "\n".join(f"{x} {y}" for x, y in points[::-1]) + "}")

    # 300W-LP's own rotation, of a model with y up and z to the viewer.
    (cp, cy, cr), (sp, sy, sr) = np.cos(angles := (0.2, 0.6, -0.1)), np.sin(angles)
    theirs = np.array([[1, 0, 0], [0, cp, sp], [0, -sp, cp]]) @ [[cy, 0, -sy], [0, 1, 0], [sy, 0, cy]]
    turned = LABEL._replace(
        rotation=np.diag([1, -1, -1]) @ theirs @ [[cr, sr, 0], [-sr, cr, 0], [0, 0, 1]] @ np.diag([1, -1, -1])
    )
    parameters = {"Pose_Para": [[*angles, 0, 0, 0, 1]], "pt2d": points.T}
    savemat("b.mat", parameters | {"pt3d_68": np.vstack([landmarks_from_1(turned).T, np.zeros(68)])})
    (tmp_path / "set/landmarks/AFW").mkdir(parents=True)
    savemat("set/landmarks/AFW/c_1_5_pts.mat", {"pts_3d": landmarks_from_1(turned)})
    for name in "cd":
        savemat(f"set/AFW/{name}_1_5.mat", parameters)

    pose, rig = Pose.from_angles(20, 10, 5, (90, -40, 900)), Pose.from_angles(2, -1, 0, (25, 0, 3))
    centre_mm = pose.translation_mm + pose.rotation @ (-3, 28, 17)
    np.savetxt("01/frame_00003_pose.txt", [*rig.rotation.T @ pose.rotation, rig.rotation.T @ (centre_mm - rig.tvec)])
    np.savetxt("01/rgb.cal", [*CAMERA.matrix.ravel(), 0, 0, 0, 0, *rig.rotation.ravel(), *rig.tvec, 640, 480])

    output = run("import", ".", status=1).output
    assert "bad.pts: its landmarks do not fit" in output
    assert "d_1_5_pts.mat is missing" in output
    labels = {row.file: row.label for row in read_annotations(tmp_path / "faces.csv")}
    assert len(labels) == 4
    assert_same(labels["a.png"], LABEL, 0.01, 0.01)
    assert_same(labels["b.png"], turned)
    assert_same(labels["set/AFW/c_1_5.png"], turned)
    biwi, imaging = labels["01/frame_00003_rgb.png"], PoseEstimator(CAMERA).imaging_for(640, 480)
    assert angle_between_deg(biwi.rotation, pose.rotation_to_line_of_sight) < 2
    mesh_px = CAMERA.project(imaging.body.mesh_mm @ pose.rotation.T + pose.translation_mm)
    assert np.linalg.norm(biwi.pixels(imaging.body.mesh_mm) - mesh_px, axis=1).mean() < 1.5
    assert "Imported 0" in run("import", ".", status=1).output


@pytest.mark.parametrize("read", [importers.read_pts, importers.read_mat, importers.read_biwi, read_object])
@given(data=st.binary(max_size=200) | st.text("{}vf/-.e0123 \n").map(str.encode))
def test_junk_in_a_label_or_mesh_file_is_a_value_error(tmp_path_factory, read, data):
    (path := tmp_path_factory.getbasetemp() / "rgb.cal").write_bytes(data)
    with pytest.raises(ValueError):
        read(path)


def test_a_mesh_in_metres_is_refused(tmp_path):
    (path := tmp_path / "a.obj").write_text("v 0 0 0\nv 0.2 0 0\nv 0 0.1 0\nf -3/1 -2/1 -1/1 # a comment\n")
    with pytest.raises(ValueError, match="millimetres"):
        read_object(path)
