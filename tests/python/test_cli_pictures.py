"""Pictures as people have them reach a model as Pillow would decode them."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from cli_driver import echo_model, outputs_of, ulna
from tflite_writer import FLOAT32, Encoding

WIDTH, HEIGHT = 37, 22
BYTES = Encoding("uint8")


@pytest.fixture
def photo():
    """Smooth, with no symmetry."""
    corners = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(corners).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)


def encode(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture
def feed(tmp_path):
    """Gives a file's bytes to a model. Returns what was printed, and what the model got."""

    def run(contents, *words, shape=(1, -1, -1, 3), encoding=BYTES, status=0):
        (tmp_path / "picture").write_bytes(contents)
        words = [echo_model(tmp_path, shape, encoding), "--input", tmp_path / "picture", *words]
        return ulna("run", *words, status=status) if status else outputs_of(*words)

    return run


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True}),
        *[(kind, mode, {}) for kind in ("PNG", "BMP") for mode in ("RGB", "RGBA", "L", "P", "1")],
    ],
)
def test_every_kind_of_file_gives_pillows_pixels(feed, photo, kind, mode, options):
    contents = encode(photo.convert(mode), kind, **options)
    printed, pixels = feed(contents)
    expected = np.asarray(Image.open(io.BytesIO(contents)).convert("RGB"), int)
    np.testing.assert_allclose(pixels[0], expected, atol=1 if kind == "JPEG" else 0)
    assert f"a {WIDTH}x{HEIGHT} {kind}, as RGB" in printed


def test_a_16_bit_png_gives_the_8_bit_ones_pixels(feed, photo):
    grey = np.asarray(photo.convert("L"))
    _, pixels = feed(encode(Image.fromarray(grey.astype(np.uint16) * 257)), shape=(1, -1, -1, 1))
    np.testing.assert_array_equal(pixels[0, ..., 0], grey)


def test_a_bmp_may_run_from_the_top_down(feed, photo):
    contents = bytearray(encode(photo, "BMP"))
    contents[22:26] = (-HEIGHT).to_bytes(4, "little", signed=True)
    np.testing.assert_array_equal(feed(contents)[1][0], np.asarray(photo)[::-1])


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(feed, photo, mode):
    photo.putalpha(photo.getchannel("G"))
    picture = photo.convert(mode)
    printed, pixels = feed(encode(picture))
    white = Image.new("RGBA", photo.size, "white")
    expected = Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
    np.testing.assert_array_equal(pixels[0], expected)
    assert "laid on white" in printed


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_exif_turns_a_picture_upright(feed, photo, kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    contents = encode(photo, kind, exif=exif)
    printed, pixels = feed(contents)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))), int)
    np.testing.assert_allclose(pixels[0], expected, atol=1 if kind == "JPEG" else 0)
    assert ("turned upright" in printed) == (2 <= orientation <= 8)


@pytest.mark.parametrize("size", [(16, 12), (80, 50)])
def test_resizing_is_close_to_pillows_bicubic(feed, photo, size):
    printed, pixels = feed(encode(photo), shape=(1, size[1], size[0], 3))
    expected = np.asarray(photo.resize(size, Image.Resampling.BICUBIC), int)
    assert np.abs(pixels[0] - expected).mean() < 2
    assert "resized to {}x{}".format(*size) in printed


def test_shrinking_averages_fine_detail(feed):
    stripes = np.tile(np.uint8([0, 255]), (90, 45))
    _, pixels = feed(encode(Image.fromarray(stripes)), shape=(1, 10, 10, 3))
    np.testing.assert_allclose(pixels[0, :, 2:-2], 127.5, atol=2)


@pytest.mark.parametrize(
    "shape", [(1, HEIGHT, WIDTH, 1), (-1, 1, HEIGHT, WIDTH), (1, HEIGHT, WIDTH), (HEIGHT, WIDTH)]
)
def test_one_channel_gets_luma(feed, photo, shape):
    printed, pixels = feed(encode(photo), shape=shape)
    np.testing.assert_allclose(pixels.squeeze(), np.asarray(photo.convert("L"), int), atol=1)
    assert "as grey" in printed


@pytest.mark.parametrize(
    ("encoding", "expected", "said"),
    [
        (FLOAT32, lambda pixels: pixels / 127.5 - 1, "-1..1 (a guess"),
        (Encoding("uint8", 1 / 128, 128), lambda pixels: pixels, "-1..0.992"),
        (Encoding("int8", 1 / 255, -128), lambda pixels: pixels - 128, "0..1"),
        (Encoding("int8"), lambda pixels: pixels - 128, "-128..127"),
        (Encoding("int16", 1 / 32768), lambda pixels: pixels * 257 - 32768, "-1..1"),
        (Encoding("int32"), lambda pixels: pixels, "0..255"),
    ],
)
def test_the_default_range_suits_the_inputs_type(feed, photo, encoding, expected, said):
    printed, values = feed(encode(photo), encoding=encoding)
    np.testing.assert_allclose(values[0], expected(np.asarray(photo, int)), atol=1e-6, rtol=0)
    assert f"scaled to {said}" in printed


def test_channels_first_gets_planes_from_0_to_1(feed, photo):
    printed, values = feed(encode(photo), shape=(1, 3, HEIGHT, WIDTH), encoding=FLOAT32)
    np.testing.assert_allclose(values[0], np.asarray(photo).transpose(2, 0, 1) / 255, atol=1e-6)
    assert "as RGB planes, scaled to 0..1" in printed


@pytest.mark.parametrize("encoding", [FLOAT32, Encoding("int8", 0.0131, -5)])
def test_mean_and_std_give_the_real_numbers(feed, photo, encoding):
    printed, values = feed(encode(photo), "--mean=124,116,104", "--std=58", encoding=encoding)
    expected = encoding.encode((np.asarray(photo, int) - [124, 116, 104]) / 58)
    np.testing.assert_allclose(values[0], expected, atol=1e-6, rtol=0)
    assert "(pixel - [124,116,104]) / 58" in printed


def test_a_grey_input_refuses_three_means(feed, photo):
    assert "one number" in feed(encode(photo), "--mean=1,2,3", shape=(1, 8, 8, 1), status=1)


@pytest.mark.parametrize("shape", [(640,), (-1, 640), (1, 640), (1, 8, 8, 4), (2, 8, 8, 3)])
def test_an_input_that_is_no_picture_refuses_one(feed, photo, shape):
    assert "is not one picture" in feed(encode(photo), shape=shape, status=1)


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9, 0.99])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
def test_a_truncated_picture_is_refused(feed, photo, kind, share):
    contents = encode(photo, kind)
    message = feed(contents[: int(share * len(contents))], status=1)
    assert f"cannot read this {kind}" in message


@pytest.mark.parametrize(("side", "cause"), [(10_000, "cut short"), (20_000, "over the limit")])
def test_a_small_file_that_claims_a_vast_picture_is_refused(feed, photo, side, cause):
    contents = bytearray(encode(photo, "BMP"))
    contents[18:26] = side.to_bytes(4, "little") * 2
    assert cause in feed(contents, status=1)


def picture_from(folder, array, *words, encoding=FLOAT32):
    model = echo_model(folder, array.shape, encoding)
    np.save(folder / "x.npy", array)
    ulna("run", model, "-i", folder / "x.npy", "-o", folder / "out", "--png", *words)
    return np.asarray(Image.open(folder / "out" / "output_0.png"))


LEVELS = np.random.default_rng(5).integers(0, 256, (6, 7, 3), np.uint8)


@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255)])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)], ids=["last", "first"])
def test_an_output_in_a_usual_range_and_layout_is_saved_as_its_picture(
    tmp_path, black, white, order
):
    real = np.float32(black + LEVELS / 255 * (white - black)).transpose(order)[np.newaxis]
    assert (picture_from(tmp_path, real) == LEVELS).all()


def test_a_quantised_output_is_drawn_by_its_real_values(tmp_path):
    stored = (LEVELS[np.newaxis].astype(int) - 128).astype(np.int8)
    assert (
        picture_from(tmp_path, stored, encoding=Encoding("int8", 1 / 255, -128)) == LEVELS
    ).all()


def test_a_map_of_classes_is_stretched_so_that_it_shows(tmp_path):
    drawn = picture_from(tmp_path, np.int64([[[0, 3], [15, 0]]]), encoding=Encoding("int64"))
    assert drawn.tolist() == [[0, 51], [255, 0]]


def test_a_given_range_clips_and_nan_is_black(tmp_path):
    real = np.float32([[-5, 12], [99, np.nan]])
    assert picture_from(tmp_path, real, "--png-range", "10,20").tolist() == [[0, 51], [255, 0]]


def test_a_picture_needs_an_output_of_that_shape_and_a_folder(tmp_path):
    model = echo_model(tmp_path, [1, 10])
    assert "no output is one picture" in ulna("run", model, "-o", tmp_path / "o", "--png", status=1)
    assert "give --output" in ulna("run", model, "--png", status=2)
    assert "--png-range" in ulna("run", model, "-o", tmp_path, "--png-range", "1,1", status=2)


@pytest.mark.parametrize("kind", ["WebP", "GIF", "TIFF", "AVIF"])
def test_a_format_that_is_not_read_is_named_whatever_the_files_name(tmp_path, kind):
    Image.fromarray(LEVELS).save(tmp_path / "photo.jpg", kind)
    model = echo_model(tmp_path, [1, 6, 7, 3])
    assert f"{kind} picture: save it as" in ulna(
        "run", model, "-i", tmp_path / "photo.jpg", status=1
    )
