"""The page with photos, and with the server's own source."""

import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from browser import expect, needs_chromium
from PIL import Image
from support import running_server, scene, write_video
from user import PHONE, hung, needs_signals
from websockets.sync.client import connect

from firstpose import PoseEstimator
from firstpose.media import SAMPLE_PHOTO

pytestmark = needs_chromium

OFF_CENTRE = scene((170, 150, 1.4))
PAIR = scene((160, 220, 1.4, 15), (480, 220, 1.0, -15))
_ORIENTATION_TAG = 0x0112


def saved_as(image_format, picture, orientation=1):
    image = Image.fromarray(picture[..., ::-1])
    exif = Image.Exif()
    exif[_ORIENTATION_TAG] = orientation
    file = io.BytesIO()
    image.save(file, image_format, exif=exif.tobytes(), lossless=True)
    return file.getvalue()


def drawn_centre(user):
    """The middle of what is drawn over the picture, in shares of the picture as it is shown."""
    return user.page.wait_for_function(
        """() => {
          const { data, width } = overlay.getContext("2d").getImageData(0, 0, overlay.width, overlay.height);
          const drawn = [];
          for (let index = 0; index < data.length / 4; index++) if (data[4 * index + 3]) drawn.push(index);
          const mean = (of) => drawn.reduce((sum, index) => sum + of(index), 0) / drawn.length;
          const [stage, shown] = [overlay, picture].map((element) => element.getBoundingClientRect());
          return drawn.length > 2000 && [
            (stage.x + mean((index) => index % width) - shown.x) / shown.width,
            (stage.y + mean((index) => index / width) - shown.y) / shown.height,
          ];
        }"""
    ).json_value()


def assert_shows_off_centre(user):
    user.sees("Photo: 1 face")
    assert drawn_centre(user) == pytest.approx((170 / 640, 170 / 480), abs=0.04)
    shown = cv2.resize(user.stage(), (640, 480), interpolation=cv2.INTER_AREA)
    assert np.median(cv2.absdiff(shown, OFF_CENTRE)) < 5


@pytest.mark.parametrize("image_format", ["TIFF", "WEBP"])
def test_a_photo_that_browsers_show_wrongly_is_shown_with_the_mesh_on_its_face(visit, image_format):
    user = visit()
    if image_format == "TIFF":
        user.drops("scan.tif", saved_as("TIFF", OFF_CENTRE))
    else:
        user.drops("sideways.webp", saved_as("WEBP", np.rot90(OFF_CENTRE), orientation=6))
    assert_shows_off_centre(user)


def test_a_heic_is_shown_upright(visit):
    user = visit()
    user.page.set_input_files("#photo-file", Path(__file__).parents[1] / "media/turned.heic")
    user.page.wait_for_function("() => photo.naturalWidth === 128 && photo.naturalHeight === 64")
    expect(user.page.locator("#photo")).to_be_visible()


def test_a_photo_on_its_side_can_be_rotated(visit):
    user = visit()
    user.drops("side.png", saved_as("PNG", np.rot90(OFF_CENTRE)))
    expect(user.page.locator("#state")).to_contain_text("Photo:")
    user.page.select_option("#rotate", "90")
    user.sees_figure("roll", 3, within=8)
    assert_shows_off_centre(user)


def test_a_file_that_is_no_photo_stops_nothing(visit):
    user = visit(scene()).start()
    user.drops("<i>notes</i>.txt", b"no picture here")
    user.reads("problem", "<i>notes</i>.txt was not opened")
    user.reads("problem", "not an image")
    user.sees("Tracking")
    assert user.page.evaluate("cameras.tracks.length") == len(user.cameras_in_use()) == 1

    user.page.set_input_files("#photo-file", SAMPLE_PHOTO)
    user.sees("Photo: 1 face")
    assert user.cameras_in_use() == []
    user.drops("empty.jpg", b"")
    user.reads("problem", "empty.jpg was not opened")
    user.sees("Photo: 1 face")


@needs_signals
def test_a_late_photo_does_not_replace_the_camera(visit, server):
    user = visit(scene())
    with hung(server):
        user.page.click("#sample")
        user.sees("Measuring the photo…")
        user.start("Connecting…")
    user.sees("Tracking")
    user.reads("rate", "fps")


def test_with_several_faces_the_one_whose_numbers_are_shown_is_marked_and_can_be_changed(visit):
    def marked_share():
        columns = np.nonzero((np.abs(user.stage().astype(int) - (0x5C, 0xC3, 0xFF)) < 6).all(axis=2))[1]
        return columns.mean() / user.stage().shape[1]

    user = visit()
    user.drops("pair.png", saved_as("PNG", PAIR))
    user.sees("Photo: 2 faces")
    user.sees_figure("roll", 18, within=10)
    assert marked_share() < 0.4
    user.page.mouse.click(*user.on_picture(0.75, 0.48))
    user.sees_figure("roll", -12, within=10)
    assert marked_share() > 0.6
    expect(user.page.locator("#faces")).to_have_value("Face 2 of 2")
    user.page.select_option("#faces", index=0)
    user.sees_figure("roll", 18, within=10)


def test_the_line_of_sight_leads_until_the_lens_is_applied_to_photos(visit, sample):
    user = visit(**PHONE)
    user.types("fov", 40)
    user.page.click("#sample")
    user.reads("pose-title", "line of sight")
    user.reads("lens", "Assumed")
    user.sees_figure("pitch", PoseEstimator().estimate(sample).line_of_sight_angles_deg[1], within=2)
    user.reads("other-angles", "Camera's axes")

    user.page.check("#for-photos")
    user.reads("lens", "field of view of 40°")
    user.reads("pose-title", "camera's axes")
    user.sees_figure("pitch", PoseEstimator(fov_deg=40).estimate(sample).pitch_deg, within=2)

    user.loads(
        "wide.json", json.dumps({"width": 1280, "height": 720, "fx": 900, "fy": 900, "cx": 640, "cy": 360}).encode()
    )
    user.reads("problem", "The lens was not used for this photo")
    user.reads("lens", "Assumed")
    assert user.page.evaluate("document.documentElement.scrollWidth") <= PHONE["size"][0]


def test_the_servers_source_has_a_preview_and_controls_that_outlive_the_tab(visit, tmp_path):
    video = write_video(tmp_path / "pair.avi", [cv2.resize(PAIR, (480, 360))] * 600, fps=5)
    with running_server("--source", video) as server:
        user = visit(url=server.url)
        user.sees("Tracking")
        user.reads("publishing", "“default”")
        user.page.wait_for_function("() => photo.naturalWidth === 480")
        assert user.cameras_in_use() == []

        user.page.mouse.click(*user.on_picture(0.25, 0.48))
        user.sees_figure("roll", -12, within=10)
        user.page.click("#following summary")
        user.types("max-distance", 3)
        user.page.click("#recentre")
        user.reads("pose-title", "your centre")

        user.page.goto("about:blank")
        with connect(f"{server.socket_url}/v1/streams/default/poses", proxy=None) as listener:
            face = next(result["faces"][0] for result in map(json.loads, listener) if result["faces"])
        assert face["roll_deg"] < 0
        assert abs(face["recentred"]["roll_deg"]) < 3

        user.page.goto(server.url)
        expect(user.page.locator("#max-distance")).to_have_value("3")
        user.page.click("#clear-centre")
        user.reads("pose-title", "camera's axes")
        user.start("No face")  # the browser's own camera, which shows nothing
        user.page.click("#show-source")
        user.sees("Tracking")
    user.sees("Reconnecting…")
    user.sees_no_pose()
