"""Labels from other sets' files."""

import cv2
import numpy as np
import pytest
from annotated import LABEL, assert_same
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from support import CAMERA

from firstpose import InputError, Pose, PoseEstimator
from firstpose._geometry.rotations import angle_between_deg
from firstpose._model.file import shipped_model
from firstpose.training.data import importers
from firstpose.training.data.annotations import read_annotations
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.meshes import read_object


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
def test_junk_in_a_label_or_mesh_file_is_the_user_s_fault(tmp_path_factory, read, data):
    (path := tmp_path_factory.getbasetemp() / "rgb.cal").write_bytes(data)
    with pytest.raises(InputError):
        read(path)


def write_pts(path, label, frame):
    cv2.imwrite(str(path.with_suffix(".png")), frame)
    path.write_text("{" + "\n".join(f"{x} {y}" for x, y in landmarks_from_1(label)) + "}", "utf-16")


def test_importing_changes_only_the_cells_of_its_own_face(run, tmp_path, frame):
    write_pts(tmp_path / "a.pts", LABEL, frame)
    write_pts(tmp_path / "b.pts", LABEL, frame)
    kept = ["Title", "File;Split;rx;ry;rz;Eye X;Eye Y;px per mm;Labelled by", "a.png;TEST;0;0;0;500,50;200;1;me"]
    (tmp_path / "faces.csv").write_bytes("\n".join([*kept, "a.png;TEST;0;0;0;200;200;1;me", ""]).encode())
    assert "Imported 1 " in run("import", ".").output
    assert "Imported 2 " in run("import", ".", "--force").output
    *same, replaced, _ = (tmp_path / "faces.csv").read_text("utf-8").splitlines()
    assert same == kept
    assert replaced.startswith("a.png;TEST;-0,")
    for row in read_annotations(tmp_path / "faces.csv")[1:]:
        assert_same(row.label, LABEL, 0.01, 0.01)


def test_labels_that_are_saved_during_an_import_stay(tmp_path, frame):
    write_pts(tmp_path / "a.pts", LABEL, frame)
    write_pts(tmp_path / "b.pts", LABEL, frame[:100, :100])
    typed = b"file,rx,ry,rz,eye_x,eye_y,px_per_mm\na.png,0,0,0,5,6,1\n"

    def on_fault(path, error):
        assert "outside the 100x100 image" in str(error)
        (tmp_path / "faces.csv").write_bytes(typed)

    assert importers.import_labels(AnnotatedFolder(tmp_path), False, on_fault) == 0
    assert (tmp_path / "faces.csv").read_bytes() == typed
