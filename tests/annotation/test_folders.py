"""Finding a folder's images, labels' geometry, and objects' meshes."""

import os
import sys
import unicodedata
from zipfile import ZipFile

import numpy as np
import pytest
from annotated import LABEL
from geometry import CAMERAS, FISHEYE, random_head
from hypothesis import given
from hypothesis import strategies as st

from firstpose import InputError
from firstpose._model.file import shipped_model
from firstpose.training.data.annotations import Annotation, write_annotations
from firstpose.training.data.folders import AnnotatedFolder
from firstpose.training.data.labels import label_of_head
from firstpose.training.data.meshes import read_object

SQUARE = "v 0 0 0\nv 10 0 0\nv 10 10 0\nv 0 10 0\n"


def test_images_are_found_in_archives_and_under_either_spelling(tmp_path):
    (tmp_path / unicodedata.normalize("NFD", "é.jpg")).write_bytes(b"loose")
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("b.jpg", b"packed")
    with AnnotatedFolder(tmp_path) as folder:
        assert folder.image_bytes(Annotation("é.jpg")) == b"loose"
        assert folder.image_bytes(Annotation("b.jpg", archive="a.zip")) == b"packed"
        for row, cause in [
            (Annotation("gone.jpg", line=7), r"line 7: gone\.jpg: there is no such file"),
            (Annotation("gone.jpg", archive="a.zip"), r"no such file in a\.zip"),
            (Annotation("b.jpg", archive="é.jpg"), "not a zip file"),
        ]:
            with pytest.raises(InputError, match=cause), folder.naming(row):
                folder.image_bytes(row)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
def test_every_file_has_a_name_that_survives_the_table(tmp_path):
    names = ["a:b.jpg", "c:/d.jpg", "a\\b.jpg", " =1.jpg", "'a.jpg", 'a,"b"\n.jpg', "100%25.jpg", "café.jpg"]
    names += [unicodedata.normalize("NFD", "café.jpg"), os.fsdecode(b"caf\xe9.jpg"), os.fsdecode(b"\xff/1.jpg")]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(os.fsencode(name))
    (tmp_path / "folder.jpg").mkdir()
    folder = AnnotatedFolder(tmp_path)
    write_annotations(folder.table_path, [Annotation(name, LABEL) for name in folder.image_names()])
    assert sorted(map(folder.image_bytes, folder.annotations())) == sorted(map(os.fsencode, names))


def test_no_spelling_reaches_outside_the_folder(tmp_path):
    (tmp_path / "outside.jpg").write_bytes(b"private")
    (tmp_path / "photos").mkdir()
    with pytest.raises(InputError, match="no such file"):
        AnnotatedFolder(tmp_path / "photos").image_bytes(Annotation("%2E%2E%2Foutside.jpg"))


@given(st.integers(0, 2**32), st.sampled_from([CAMERAS[2], FISHEYE]))
def test_a_label_and_its_head_are_inverses(seed, camera):
    head, body = random_head(np.random.default_rng(seed)), shipped_model().body
    np.testing.assert_allclose(label_of_head(head, camera.lens(), body).head(camera.lens(), body), head, 1e-3, 2e-3)


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + "f 1 2 3 4",
        "\ufeff" + (SQUARE + "f 1/1 2/2 3/1 4/2 # a comment\n").replace("\n", "\r\n").replace(" ", "\t"),
        SQUARE.replace("\n", " 1 0 0\n") + "v 900 0 0\nf 1//1 2//1 3//1 4//1",
        f"mtllib gone.mtl\n{SQUARE}usemtl a\nf 1 2 3\nusemtl b\nf 1 3 4",
        "o a\nv 0 0 0\nv 10 0 0\nv 10 10 0\nf -3 -2 -1\no b\nv 0 10 0\nf -4 -2 -1",
    ],
)
def test_exporters_ways_of_writing_a_mesh_read_the_same(tmp_path, text):
    (tmp_path / "a.obj").write_bytes(text.encode())
    body = read_object(tmp_path / "a.obj")
    np.testing.assert_allclose(body.true_mesh_mm, [[0, 0, 0], [10, 0, 0], [10, 10, 0], [0, 10, 0]], atol=1e-9)
    corners = body.true_mesh_mm[body.triangles]
    np.testing.assert_allclose(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), [[0, 0, 100]] * 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("v 0 0 0\nv 0.2 0 0\nv 0 0.1 0\nf 1 2 3", "millimetres"),
        (SQUARE, "no faces"),
        (SQUARE + "f 1 2 9", "damaged"),
        (SQUARE.replace("10 0 0", "nan 0 0") + "f 1 2 3", "finite"),
    ],
)
def test_a_bad_mesh_is_refused(tmp_path, text, cause):
    (tmp_path / "a.obj").write_bytes(text.encode())
    with pytest.raises(InputError, match=cause):
        read_object(tmp_path / "a.obj")
