import base64
import io
import json
import tempfile

import cv2
import httpx2
import numpy as np
import pytest
from camera_files import ROS
from fastapi.testclient import TestClient
from image_files import png_declaring
from PIL import ExifTags, Image
from support import CAMERA, board_photos, room, scene

from firstpose import PoseEstimator
from firstpose.calibration import Board
from firstpose.calibration.files.reading import parse_camera
from firstpose.media import Photo
from firstpose.media.exports.results import camera_used, photo_result
from firstpose.server.app import create_app
from firstpose.server.settings import Settings

CAMERA_JSON = json.dumps(camera_used(CAMERA))


def png(image):
    return cv2.imencode(".png", image)[1].tobytes()


@pytest.fixture
def http(server):
    with httpx2.Client(base_url=server.url, timeout=60, trust_env=False) as client:
        yield client


def test_the_answer_is_the_librarys(http, estimator, jpeg):
    expected = photo_result(estimator.estimate_all(Photo(jpeg).decode()), CAMERA, landmarks=True, covariance=True)
    options = {"camera": CAMERA_JSON, "landmarks": "true", "covariance": "1"}
    assert len(expected["faces"]) == 1
    assert http.post("/v1/pose", content=jpeg, params=options).json() == expected
    assert http.post("/v1/pose", files={"any": jpeg}, data=options).json() == expected


@pytest.mark.parametrize(
    "content_type", ["application/x-www-form-urlencoded", "image/png", "application/json", "multipart/form-data"]
)
def test_the_content_type_does_not_matter(http, jpeg, content_type):
    answer = http.post("/v1/pose", content=jpeg, headers={"content-type": content_type}).json()
    assert (len(answer["faces"]), answer["camera"]["source"]) == (1, "assumed")


def test_no_face_is_an_empty_list(http):
    response = http.post("/v1/pose", content=png(room()), params={"fov_deg": 60})
    assert (response.status_code, response.json()["faces"], response.json()["camera"]["source"]) == (200, [], "fov")


def test_a_guess_picks_its_own_face(http):
    image = png(scene((130, 240, 0.9), (450, 240, 1.5)))
    _, farther = http.post("/v1/pose", content=image).json()["faces"]
    [refined] = http.post("/v1/pose", files={"image": image}, data={"guess": json.dumps(farther)}).json()["faces"]
    np.testing.assert_allclose(refined["eyes_px"], farther["eyes_px"], atol=1)


def test_eye_distance_and_mirroring(http, frame):
    [plain] = http.post("/v1/pose", content=png(frame)).json()["faces"]
    [own] = http.post("/v1/pose?mirrored=true&eye_distance_mm=70", content=png(frame[:, ::-1])).json()["faces"]
    assert own["roll_deg"] == pytest.approx(plain["roll_deg"], abs=0.5)
    assert own["translation_mm"][2] == pytest.approx(plain["translation_mm"][2] * 70 / 63, rel=0.01)


def test_bad_images_name_their_cause(http, jpeg):
    for body, status, cause in (
        (b"", 400, "empty"),
        (b"hello", 400, "not an image"),
        (jpeg[:9000], 400, "truncated"),
        (png_declaring(30000, 30000), 413, "120 megapixels"),
        (bytes(32 * 2**20 + 1), 413, "32 MB"),
        ((bytes(2**20) for _ in range(34)), 413, "32 MB"),
    ):
        response = http.post("/v1/pose", content=body)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), cause


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fov": 60}, "fov: Extra inputs"),
        ({"fov_deg": "nan"}, "finite"),
        ({"fov_deg": 0}, "from 2 to 170"),
        ({"fov_deg": 60, "camera": CAMERA_JSON}, "not both"),
        ({"camera": "camera.yaml"}, "camera"),
        ({"camera": CAMERA_JSON.replace("600.0", "0")}, "focal length"),
        ({"camera": CAMERA_JSON.replace("480", "360")}, "aspect ratio"),
        ({"eye_distance_mm": 6.3}, "millimetres"),
        ({"guess": '{"rotation": [[0,0,0],[0,0,0],[0,0,0]], "translation_mm": [0,0,1]}'}, "not a rotation"),
    ],
)
def test_bad_options_name_their_cause(http, jpeg, options, cause):
    response = http.post("/v1/pose", content=jpeg, params=options)
    assert response.status_code == 400
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("body", [b"", b"junk", b"--b\r\nContent-Disposition: form-data; name=a\r\n\r\nx\r\n--b--"])
def test_a_broken_form_is_a_400(http, body):
    response = http.post("/v1/pose", content=body, headers={"content-type": "multipart/form-data; boundary=b"})
    assert (response.status_code, "form" in response.json()["detail"]) == (400, True)


def test_a_large_upload_never_reaches_the_disk(monkeypatch, frame):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("an image was spooled"))
    bitmap = cv2.imencode(".bmp", cv2.resize(frame, (1280, 960)))[1].tobytes()
    with TestClient(create_app(), "http://localhost") as client:
        assert len(client.post("/v1/pose", files={"image": bitmap}).json()["faces"]) == 1


@pytest.mark.parametrize("limit", [{"max_requests": 0}, {"max_buffered_bytes": 1000}])
def test_a_full_server_says_so(jpeg, limit):
    with TestClient(create_app(Settings(**limit)), "http://localhost") as client:
        response = client.post("/v1/pose", content=jpeg)
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_health_metrics_and_typed_docs(http, jpeg):
    assert http.get("/healthz").json() == {"status": "ok"}
    http.post("/v1/pose", content=jpeg)
    assert 'firstpose_stage_seconds_count{kind="photo",stage="engine"} 0' not in http.get("/metrics").text
    assert 'firstpose_faces_total{kind="photo"}' in http.get("/metrics").text
    schema = http.get("/openapi.json").json()
    assert {"rotation", "confidence", "eyes_px"} <= set(schema["components"]["schemas"]["Face"]["required"])
    assert {"camera", "guess"} <= {entry["name"] for entry in schema["paths"]["/v1/pose"]["post"]["parameters"]}
    assert "//" not in http.get("/docs").text.replace("// ", "")


def test_the_mesh_has_the_persons_size_and_either_axes(http):
    mesh = http.get("/v1/mesh").json()
    head_mm = np.array(mesh["vertices_mm"])
    opengl_mm = np.array(http.get("/v1/mesh?axes=opengl&eye_distance_mm=70").json()["vertices_mm"])
    nose, chin = 1, 152
    assert opengl_mm[chin, 1] < opengl_mm[nose, 1] < 0 < opengl_mm[nose, 2]
    np.testing.assert_allclose(opengl_mm, head_mm * (1, -1, -1) * 70 / 63, atol=0.02)
    a, b, c = opengl_mm[np.array(mesh["triangles"]).T]
    assert np.mean(np.cross(b - a, c - a)[:, 2] > 0) > 0.9  # counter-clockwise from the front
    with TestClient(create_app(Settings(PoseEstimator(eye_distance_mm=70))), "http://localhost") as client:
        assert client.get("/v1/mesh?axes=opengl").json()["vertices_mm"] == opengl_mm.tolist()
        assert client.get("/v1/server").json()["defaults"]["eye_distance_mm"] == 70


@pytest.mark.parametrize("kind", ["TIFF", "WEBP", "JPEG"])
def test_a_preview_is_the_picture_as_it_was_measured(http, frame, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(frame[..., ::-1])).save(file := io.BytesIO(), kind, exif=exif)
    answer = http.post("/v1/pose?preview=true", content=file.getvalue()).json()
    head, _, text = answer["preview"].partition(",")
    preview = Photo(base64.b64decode(text)).decode(colour=True)
    assert (head, len(answer["faces"]), preview.shape) == ("data:image/jpeg;base64", 1, frame.shape)
    assert np.abs(preview.astype(int) - frame).mean() < 4


def test_a_photos_own_focal_length_is_used(http, frame):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 50
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", exif=exif, progressive=True)
    camera = http.post("/v1/pose", content=file.getvalue()).json()["camera"]
    assert (camera["source"], camera["fov_deg"]) == ("exif", pytest.approx(46.8, abs=0.1))


def test_calibration(http):
    files = [("photos", ("same.png", png(photo))) for photo in board_photos(CAMERA, Board(), 8)]
    answer = http.post("/v1/calibration", files=files, data={"board": "9x6"}).json()
    assert answer["camera"]["fx"] == pytest.approx(600, rel=0.005)
    assert camera_used(parse_camera(answer["camera_yaml"].encode())) == answer["camera"]
    assert len(answer["view_errors_px"]) + len(answer["left_out"]) == 8
    refusal = http.post("/v1/calibration", files=files[:2])
    assert (refusal.status_code, "too few" in refusal.json()["detail"]) == (400, True)


def test_boards_and_camera_files(http):
    assert http.get("/v1/calibration/board?paper=letter").content.startswith(b"%PDF")
    assert Photo(http.get("/v1/calibration/board?board=4x3").content).decode().shape == (600, 700)
    assert http.get("/v1/calibration/board?board=nine").status_code == 400
    assert http.post("/v1/camera", content=ROS).json()["fx"] == 520.5
