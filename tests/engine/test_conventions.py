"""Each sign in docs/conventions.md, in each format."""

import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import CAMERA

from firstpose import Pose
from firstpose.media.exports.opentrack import OpentrackEncoder
from firstpose.media.exports.results import placement_of
from firstpose.media.exports.tables import Extras, FrameTable, OpenFaceTable

NOSE, CROWN, REST = np.array([0, 0, -50.0]), np.array([0, -100.0, 0]), np.array([0, 0, 600.0])
OWN_TABLE, OPENFACE_TABLE = FrameTable(Extras()), OpenFaceTable(head_scale=0)  # with the origin between the eyes
angles = st.tuples(st.floats(-179, 179), st.floats(-85, 85), st.floats(-179, 179))


def moved(x=0, y=0, z=0, yaw=0, pitch=0, roll=0):
    return Pose.from_angles(yaw, pitch, roll, np.add(REST, (x, y, z)))


def packet(placement):
    return OpentrackEncoder(pivot_mm=0).packet({"faces": [placement]})


def row_of(table, pose):
    face = {**placement_of(pose), "confidence": 1.0, "id": 0, "state": "tracking"}
    face["line_of_sight_angles_deg"] = [0, 0, 0]
    [row] = table.rows({"frame": 0, "timestamp_s": 0.0, "camera": {"source": "fov"}, "faces": [face]})
    return dict(zip(table.header, row, strict=True))


@pytest.mark.parametrize(
    ("change", "point", "direction"),
    [
        ("yaw", NOSE, (-1, 0)),
        ("pitch", NOSE, (0, -1)),
        ("roll", CROWN, (1, 0)),
        ("x", NOSE, (1, 0)),
        ("y", NOSE, (0, 1)),
    ],
)
def test_where_each_change_moves_the_face_in_the_image(change, point, direction):
    before, after = (
        cv2.projectPoints(point, pose.rvec, pose.tvec, CAMERA.matrix, None)[0].ravel()
        for pose in (moved(), moved(**{change: 10}))
    )
    assert (after - before) @ direction / np.linalg.norm(after - before) > 0.99


@pytest.mark.parametrize(
    ("change", "opentrack", "openface", "opengl"),
    [
        ("x", (0, 1), ("pose_Tx", 10), (0, 10)),
        ("y", (1, -1), ("pose_Ty", 10), (1, -10)),
        ("z", (2, 1), ("pose_Tz", 10), (2, -10)),
        ("yaw", (3, 10), ("pose_Ry", np.radians(10)), (4, -10)),
        ("pitch", (4, 10), ("pose_Rx", np.radians(-10)), (3, -10)),
        ("roll", (5, 10), ("pose_Rz", np.radians(10)), (5, -10)),
    ],
)
def test_one_axis_moves_one_value_in_each_export(change, opentrack, openface, opengl):
    def changed(values_of):
        before, after = values_of(moved()), values_of(moved(**{change: 10}))
        return {key: after[key] - before[key] for key in after if after[key] != pytest.approx(before[key], abs=1e-9)}

    def opengl_values(pose):
        matrix = pose.opengl_matrix
        return dict(enumerate([*matrix[:3, 3], *Rotation.from_matrix(matrix[:3, :3]).as_rotvec(degrees=True)]))

    assert changed(lambda pose: dict(enumerate(struct.unpack("<6d", packet(placement_of(pose)))))) == pytest.approx(
        dict([opentrack])
    )
    assert changed(lambda pose: row_of(OPENFACE_TABLE, pose)) == pytest.approx(dict([openface]), abs=1e-5)
    assert changed(opengl_values) == pytest.approx(dict([opengl]))
    own = {key: value for key, value in changed(lambda pose: row_of(OWN_TABLE, pose)).items() if key[0] != "q"}
    assert own == pytest.approx({f"{change}_{'mm' if len(change) == 1 else 'deg'}": 10})


@given(angles)
def test_every_form_is_the_same_rotation(yaw_pitch_roll):
    yaw, pitch, roll = yaw_pitch_roll
    pose, expected = (
        Pose.from_angles(yaw, pitch, roll, REST),
        Rotation.from_euler("YXZ", (yaw, -pitch, roll), degrees=True),
    )
    openface = row_of(OPENFACE_TABLE, pose)
    for rotation in (
        pose.rotation,
        pose.matrix[:3, :3],
        Rotation.from_quat(pose.quaternion_xyzw).as_matrix(),
        Pose.from_rvec_tvec(pose.rvec[:, None], pose.tvec[:, None]).rotation,
    ):
        np.testing.assert_allclose(rotation, expected.as_matrix(), atol=1e-9)
    if abs(pose.rotation[0, 2]) < 0.999:
        from_openface = Rotation.from_euler("XYZ", [openface[f"pose_R{axis}"] for axis in "xyz"])
        np.testing.assert_allclose(from_openface.as_matrix(), pose.rotation, atol=1e-5)
    np.testing.assert_allclose((pose.yaw, pose.pitch, pose.roll), yaw_pitch_roll, atol=1e-6)


@pytest.mark.parametrize("pitch", [90, -90])
def test_angles_survive_looking_straight_up_or_down(pitch):
    pose = Pose.from_angles(30, pitch, 20, REST)
    np.testing.assert_allclose(Pose.from_angles(*pose.angles_deg, REST).rotation, pose.rotation, atol=1e-6)


def test_quaternions_do_not_flip_in_a_sweep():
    quaternions = np.array([moved(yaw=yaw, pitch=30, roll=-40).quaternion_xyzw for yaw in range(-120, 121, 3)])
    assert (np.einsum("ij,ij->i", quaternions[1:], quaternions[:-1]) > 0.99).all()


def test_a_head_facing_the_lens_has_no_rotation_to_the_line_of_sight():
    pose = Pose.from_angles(14.036, 0, 0, (150, 0, 600))
    np.testing.assert_allclose(pose.rotation_to_line_of_sight, np.eye(3), atol=1e-4)


def test_recentring_undoes_a_tilted_camera():
    centre = Pose.from_angles(5, 20, 0, (30, -80, 600))
    leaning = Pose(centre.rotation, centre.translation_mm + centre.rotation @ (0, 0, -100)).relative_to(centre)
    np.testing.assert_allclose(leaning.matrix, Pose(np.eye(3), (0, 0, -100)).matrix, atol=1e-9)


@pytest.mark.parametrize(
    ("rotation", "translation", "cause"),
    [
        (np.zeros(3), REST, "from_rvec_tvec"),
        (np.diag([-1, 1, 1]), REST, "mirrors"),
        (np.eye(3) / 2, REST, "scales"),
        (np.full((3, 3), np.nan), REST, "rotation"),
        (np.eye(3), (0, np.inf, 0), "finite"),
        (np.eye(3), (1, 2), "three"),
    ],
)
def test_a_bad_guess_is_refused(rotation, translation, cause):
    with pytest.raises(ValueError, match=cause):
        Pose(rotation, translation)
