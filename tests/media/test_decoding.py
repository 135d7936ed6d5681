import io
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_files import png_declaring
from PIL import ExifTags, Image
from support import assert_close

from firstpose import PoseEstimator
from firstpose.media import Photo, read_photo
from firstpose.media.reading.decoding import TooLargeError

# What a camera held each way stores, for each value of the EXIF orientation.
T = Image.Transpose
STORED = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


@pytest.fixture(scope="module")
def picture(frame):
    return Image.fromarray(frame[..., ::-1])


def saved(picture, file_format, **options):
    picture.save(file := io.BytesIO(), file_format, **({"quality": 95} if file_format != "TIFF" else {}), **options)
    return file.getvalue()


def with_focal_length(picture, focal_mm, taken=None):
    exif = Image.Exif()
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    tags[ExifTags.Base.FocalLengthIn35mmFilm] = focal_mm
    if taken:
        tags[ExifTags.Base.ExifImageWidth], tags[ExifTags.Base.ExifImageHeight] = taken
    return saved(picture, "JPEG", exif=exif)


@pytest.mark.parametrize(
    ("mode", "file_format", "options"),
    [
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
        ("L", "JPEG", {}),
        ("RGBA", "PNG", {}),
        ("LA", "PNG", {}),
        ("P", "PNG", {}),
        ("I;16", "PNG", {}),
        ("I;16", "TIFF", {}),
        ("RGB", "TIFF", {"compression": "tiff_lzw"}),
        ("RGB", "WEBP", {}),
        ("RGB", "AVIF", {}),
        ("RGB", "BMP", {}),
        ("P", "GIF", {}),
    ],
)
def test_every_format_gives_the_same_pose(estimator, frame, picture, mode, file_format, options):
    if mode == "I;16":
        converted = Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257)
    else:
        converted = picture.convert(mode, palette=Image.Palette.ADAPTIVE)
    photo, pose = Photo(saved(converted, file_format, **options)), estimator.estimate(frame)
    assert_close(estimator.estimate(photo.decode()), pose.rotation, pose.translation_mm, 1, 0.01)
    assert Photo(saved(converted, file_format, **options)).decode(colour=True).shape == frame.shape


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_every_orientation_decodes_upright(picture, file_format, orientation):
    small, exif = picture.resize((160, 120)), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = small.transpose(STORED[orientation]) if orientation in STORED else small
    decoded = Photo(saved(stored, file_format, exif=exif)).decode()
    assert np.abs(decoded - np.asarray(small.convert("L"), float)).mean() < 3


def test_an_iphone_style_heic_decodes_upright(sample):
    """The file is the sample's top half at 128x64, stored on its side."""
    decoded = read_photo(Path(__file__).with_name("turned.heic")).decode(colour=True)
    assert cv2.absdiff(decoded, cv2.resize(sample[:256], (128, 64), interpolation=cv2.INTER_AREA)).mean() < 5


@pytest.mark.parametrize("kept", [0.02, 0.5, 0.95])
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP"])
def test_a_truncated_file_is_refused(picture, file_format, kept):
    data = saved(picture, file_format)
    with pytest.raises(ValueError, match=r"truncated|cut short"):
        Photo(data[: int(kept * len(data))]).decode()


def test_float_samples_are_named(picture):
    with pytest.raises(ValueError, match="32-bit samples"):
        Photo(saved(picture.convert("F"), "TIFF")).decode()


@pytest.mark.parametrize("side", [11_000, 30_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(TooLargeError, match="120 megapixels"):
        Photo(png_declaring(side, side))


@given(
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=6), st.sampled_from(["JPEG", "PNG", "TIFF"])
)
def test_damage_gives_a_frame_or_a_value_error(picture, changes, file_format):
    data = bytearray(saved(picture.resize((48, 36)), file_format))
    for place, value in changes:
        data[place] = value
    with suppress(ValueError):
        photo = Photo(bytes(data))
        assert photo.decode().dtype == np.uint8
        assert photo.exif_fov_deg is None


def test_exif_gives_the_camera_only_when_nothing_better_does(estimator, frame, picture):
    photo = Photo(with_focal_length(picture, 26, taken=(4032, 3024)))
    camera = photo.suit(PoseEstimator(), frame).camera_for(640, 480)
    assert (camera.source, camera.fx) == ("exif", pytest.approx(26 / 43.267 * 800, rel=1e-4))
    assert photo.suit(estimator, frame) is estimator
    assert photo.suit(PoseEstimator(fov_deg=50), frame).camera_for(640, 480).source == "fov"


@pytest.mark.parametrize(("focal_mm", "taken"), [(0, None), (26, (3000, 3000))])
def test_unknown_or_cropped_exif_is_not_believed(picture, focal_mm, taken):
    assert Photo(with_focal_length(picture, focal_mm, taken)).exif_fov_deg is None


def test_a_path_may_have_any_letters(tmp_path, frame):
    (path := tmp_path / "größe 顔.png").write_bytes(cv2.imencode(".png", frame)[1])
    np.testing.assert_array_equal(read_photo(path).decode(colour=True), frame)
