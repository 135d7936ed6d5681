"""The annotation page and its server."""

import cv2
import httpx2
import numpy as np
import pytest
from browser import browsing, expect, needs_chromium
from support import SAMPLE_EYES_PX, room, running_server

from firstpose._geometry.rotations import angle_between_deg
from firstpose.training.data.annotations import read_annotations

LABEL = {"rotation": np.eye(3).tolist(), "eye_px": [5, 6], "px_per_mm": 0.5}


@pytest.fixture
def editor(tmp_path, sample, estimator):
    for name, image in {"1 &amp;.png": sample, "2.png": sample, "3.png": room(), "4.png": room()}.items():
        cv2.imwrite(str(tmp_path / name), image)
    with running_server(tmp_path, command="annotate") as server:
        yield server.url


def test_a_change_keeps_what_a_spreadsheet_added_meanwhile(editor, tmp_path):
    (tmp_path / "faces.csv").write_text("file;rx;ry;rz;eye_x;eye_y;px_per_mm;who\n3.png;0,5;0;0;1;2;0,25;a, b\n")
    with httpx2.Client(base_url=editor, trust_env=False) as http:
        assert http.put("/images/1", json={"label": LABEL, "labelled_by": "adjusted"}).json()["state"] == "done"
        kept, added = read_annotations(tmp_path / "faces.csv")
        assert (kept.label.px_per_mm, kept.more["who"], added.file) == (0.25, "a, b", "2.png")

        before = (tmp_path / "faces.csv").read_bytes()
        assert http.put("/images/1", json={"label": LABEL | {"rotation": [[2, 0, 0]] * 3}}).status_code == 400
        assert http.put("/images/-1", json={"label": LABEL}).status_code == 404
        for headers in {"origin": "https://other.example"}, {"host": "rebound.example"}:
            assert http.put("/images/0", json={"label": LABEL}, headers=headers).status_code == 403
            assert http.get("/images/0/picture", headers=headers).status_code == 403
        assert http.get("/images/0/picture").headers["cross-origin-resource-policy"] == "same-origin"
        assert (tmp_path / "faces.csv").read_bytes() == before


@needs_chromium
def test_accepting_adjusting_and_skipping(editor, tmp_path):
    with browsing(editor) as page:
        expect(page.locator("#file")).to_have_text("1 &amp;.png")
        for key in ["Enter", "Shift+A", "Shift+A", "Enter", "Enter"]:
            page.keyboard.press(key)
        expect(page.locator("#problem")).to_contain_text("into place first")
        page.keyboard.press("x")
        expect(page.locator("#file")).to_have_text("4.png")
        page.mouse.move(300, 300)
        page.mouse.down()
        page.mouse.move(375, 300, steps=3)
        page.mouse.up()
        expect(page.locator("#state")).to_have_text("Saved (adjusted)")
    accepted, turned, skipped, dragged = read_annotations(tmp_path / "faces.csv")
    assert [row.more["labelled_by"] for row in (accepted, turned, dragged)] == ["model", "adjusted", "adjusted"]
    np.testing.assert_allclose(accepted.label.eye_px, SAMPLE_EYES_PX.mean(0), atol=2)
    assert angle_between_deg(accepted.label.rotation, turned.label.rotation) == pytest.approx(10, abs=0.01)
    assert turned.label.rotation[0, 2] > accepted.label.rotation[0, 2]  # the nose went left
    assert (skipped.split, skipped.label) == ("skip", None)
    assert dragged.label.eye_px[0] == pytest.approx(320 + 75 * 640 / 944, abs=3)
