import io
import pickle
import subprocess
import sys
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

from firstpose import InputError, PoseEstimator
from firstpose.media import Photo, read_photo
from firstpose.media.reading.decoding import TooLargeError, is_plain_frame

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
    photo = Photo(saved(stored, file_format, exif=exif))
    assert np.abs(photo.decode() - np.asarray(small.convert("L"), float)).mean() < 3
    assert np.abs(photo.decode(upright=False) - np.asarray(stored.convert("L"), float)).mean() < 3
    assert (photo.orientation, photo.upright_size) == (orientation, small.size)


def test_an_iphone_style_heic_decodes_upright(sample):
    """The file is the sample's top half at 128x64, stored on its side."""
    photo = read_photo(Path(__file__).with_name("turned.heic"))
    decoded = photo.decode(colour=True)
    assert photo.decode(upright=False).shape == (128, 64)
    assert cv2.absdiff(decoded, cv2.resize(sample[:256], (128, 64), interpolation=cv2.INTER_AREA)).mean() < 5


@pytest.mark.parametrize("kept", [0.02, 0.5, 0.95])
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP"])
def test_a_truncated_file_is_refused(picture, file_format, kept):
    data = saved(picture, file_format)
    with pytest.raises(InputError, match=r"truncated|cut short"):
        Photo(data[: int(kept * len(data))]).decode()


def test_float_samples_are_named(picture):
    with pytest.raises(InputError, match="32-bit samples"):
        Photo(saved(picture.convert("F"), "TIFF")).decode()


@pytest.mark.parametrize("side", [11_000, 30_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(TooLargeError, match="120 megapixels"):
        Photo(png_declaring(side, side))


@given(
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=6), st.sampled_from(["JPEG", "PNG", "TIFF"])
)
def test_damage_gives_a_frame_or_an_input_error(picture, changes, file_format):
    data = bytearray(saved(picture.resize((48, 36)), file_format))
    for place, value in changes:
        data[place] = value
    with suppress(InputError):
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


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(picture, options):
    data = saved(picture, "JPEG", **options)
    for cut in (1, 2):
        np.testing.assert_array_equal(Photo(data[:-cut]).decode(), Photo(data).decode())
    with pytest.raises(InputError, match="truncated"):
        Photo(data[:-1500]).decode()


@pytest.mark.parametrize("n_bits", [8, 10, 12, 14])
@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pgm", ".ppm"])
def test_few_bits_in_a_16_bit_file_fill_the_range(frame, n_bits, suffix):
    colour = suffix == ".ppm"
    original = frame if colour else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    deep = original.astype(np.uint16) << (n_bits - 8)
    deep[0, 0] = 65535  # a hot pixel
    decoded = Photo(cv2.imencode(suffix, deep)[1].tobytes()).decode(colour)
    assert cv2.absdiff(decoded, original)[1:].max() <= 1


@pytest.mark.parametrize(
    ("mode", "file_format", "options"),
    [
        ("RGBA", "PNG", {}),
        ("LA", "PNG", {}),
        ("RGBA", "WEBP", {"exact": True}),
        ("RGBA", "TIFF", {}),
        ("LA", "TIFF", {}),
        ("RGBA", "AVIF", {"speed": 10}),
        ("RGBA", "GIF", {}),
        ("16 bits", "PNG", {}),
    ],
)
def test_what_lies_under_zero_alpha_is_not_seen(picture, mode, file_format, options):
    rgba = np.array(picture.resize((160, 120)).convert("RGBA"))
    rgba[:, 80:, 3] = 0
    if mode == "16 bits":
        data = cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA).astype(np.uint16) * 257)[1].tobytes()
    else:
        data = saved(Image.fromarray(rgba).convert(mode), file_format, **options)
    decoded = Photo(data).decode()
    assert np.ptp(decoded[:, 84:]) <= 2
    assert cv2.absdiff(decoded, cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY))[:, :76].mean() < 4
    assert Photo(data).decode(colour=True).shape == (120, 160, 3)


@pytest.mark.parametrize(
    "filler",
    [b"\xff" * 10**5, b"\xff\xfe\0\2" * 2000, (b"\xff" * 999 + b"\xfe\0\2") * 99],
    ids=["fill bytes", "empty comments", "both"],
)
def test_a_jpeg_header_of_endless_padding_is_refused(jpeg, filler):
    assert Photo(jpeg[:2] + b"\xff" * 1000 + jpeg[2:]).size == (640, 480)
    with pytest.raises(InputError, match=r"header|segments"):
        Photo(jpeg[:2] + filler + jpeg[2:])


def test_a_jpeg_of_endless_scans_is_refused(picture):
    data = saved(picture.resize((32, 24)), "JPEG", progressive=True)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    false_end = b"\xff\xfe\0\4\xff\xd9"  # inside a comment
    photo = Photo(data[:-2] + false_end + last_scan * 200 + data[-2:])
    assert not photo.decodes_quickly
    with pytest.raises(InputError, match="100 scans"):
        photo.decode()


def test_only_a_webcams_formats_are_plain(picture, jpeg):
    for data, is_plain in (jpeg, True), (saved(picture.convert("L"), "PPM"), True), (saved(picture, "PNG"), False):
        photo = pickle.loads(pickle.dumps(Photo(data)))
        assert is_plain_frame(data) == photo.decodes_quickly == is_plain
        assert photo.decode().shape == (480, 640)


def test_importing_and_decoding_change_nothing_in_the_process():
    program = f"""
import os, warnings, cv2, numpy, PIL.Image
before = list(warnings.filters), dict(os.environ), PIL.Image.MAX_IMAGE_PIXELS
from firstpose.media import read_photo
read_photo({str(Path(__file__).with_name("turned.heic"))!r}).decode()
assert not [entry for entry in warnings.filters if entry not in before[0] and "PIL" in repr(entry)]
assert (dict(os.environ), PIL.Image.MAX_IMAGE_PIXELS) == before[1:]
assert "HEIF" not in PIL.Image.OPEN
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_bmp_whose_alpha_is_all_zero_is_opaque(frame):
    data = cv2.imencode(".bmp", np.dstack([frame, np.zeros_like(frame[..., 0])]))[1].tobytes()
    np.testing.assert_array_equal(Photo(data).decode(colour=True), frame)


def test_only_exif_turns_a_picture_and_it_may_follow_a_pngs_pixels(picture):
    small, exif = picture.resize((40, 30)), Image.Exif()
    assert Photo(saved(small, "WEBP", xmp=b'<x tiff:Orientation="6"/>')).decode().shape == (30, 40)
    exif[ExifTags.Base.Orientation] = 6
    data = saved(small, "PNG", exif=exif)
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    assert Photo(data[:start] + data[end:-12] + data[start:end] + data[-12:]).decode().shape == (40, 30)


def test_a_scans_marker_inside_a_comment_is_no_marker():
    data = cv2.imencode(".jpg", np.full((20, 30), 90, np.uint8))[1].tobytes()
    commented = data[:2] + b"\xff\xfe\x00\x0a" + b"\xff\xda\x00\x08\x01abc" + data[2:]
    assert Photo(commented).size == (30, 20)
    np.testing.assert_array_equal(Photo(commented).decode(), Photo(data).decode())
