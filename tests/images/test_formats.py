import io
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from dehaze_lightning import DehazeError
from dehaze_lightning.images.exif import orientation_of, turned, upright_exif
from dehaze_lightning.images.files import read_image, read_photo
from dehaze_lightning.images.pixels import to_depth
from tests.helpers import photo

END = b"\xff\xd9"


def grainy(size=(40, 56)):
    return cv2.add(photo(0, size), np.random.default_rng(0).integers(0, 30, (*size, 3), np.uint8))


def encoded(image, kind, orientation=None, **options):
    file, exif = io.BytesIO(), Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    image.save(file, kind, **options, **({"exif": exif.tobytes()} if orientation else {}))
    return file.getvalue()


def stored(data):
    Path("file").write_bytes(data)
    return Path("file")


def assert_as_opencv_reads(data):
    """Stored runs' ids rest on these pixels."""
    expected = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    np.testing.assert_array_equal(read_image(stored(data)), expected, strict=True)
    np.testing.assert_array_equal(read_photo(stored(data)).pixels, expected, strict=True)


@settings(max_examples=150)
@given(
    form=st.sampled_from(
        [("JPEG", mode) for mode in ("RGB", "RGB", "L", "CMYK")]
        + [("PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
        + [("WEBP", "RGB"), ("BMP", "RGB"), ("BMP", "P")]
        + [("TIFF", mode) for mode in ("RGB", "L", "P", "1")]
    ),
    size=st.tuples(st.integers(1, 50), st.integers(1, 50)),
    orientation=st.integers(0, 8),
    options=st.fixed_dictionaries(
        {"subsampling": st.integers(0, 2), "progressive": st.booleans(), "restart_marker_rows": st.integers(0, 1)}
    ),
)
def test_ordinary_files_keep_their_pixels(form, size, orientation, options):
    assert_as_opencv_reads(encoded(Image.fromarray(grainy(size)).convert(form[1]), form[0], orientation, **options))


@pytest.mark.parametrize("factor", [0x411111, 0x121111, 0x211111])
def test_rare_subsampling_keeps_its_pixels(factor):
    assert_as_opencv_reads(cv2.imencode(".jpg", grainy(), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1].tobytes())


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", "uint16"), (".tif", "uint16"), (".tif", "float32")])
def test_deep_files_keep_their_pixels(suffix, dtype):
    image = to_depth(np.random.default_rng(0).random((9, 12, 3), np.float32), np.dtype(dtype))
    assert_as_opencv_reads(cv2.imencode(suffix, image)[1].tobytes())


JPEG_KINDS = [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}]
WHOLE = {
    "no end marker": lambda data: data[:-2],
    "a clip after it": lambda data: data + b"ftypmp42" * 99,
    "zeros after it": lambda data: data + bytes(999),
    "zeros before its end marker": lambda data: data[:-2] + bytes(999) + END,
    "a few bytes before its end marker": lambda data: data[:-2] + b"\x55" * 11 + END,
    "bytes between segments": lambda data: data[:20] + b"\0\0" + data[20:],
}
DAMAGED = {
    "cut": lambda data, at: data[:at],
    "cut and ended": lambda data, at: data[:at] + END,
    "zeroed to the end": lambda data, at: data[:at].ljust(len(data), b"\0"),
    "zeroed but ended": lambda data, at: data[:at].ljust(len(data) - 2, b"\0") + END,
    "a sector zeroed": lambda data, at: data[:at] + bytes(512) + data[at + 512 :],
    "a sector of noise": lambda data, at: data[:at] + np.random.default_rng(at).bytes(2048) + data[at + 2048 :],
    "a sector missing": lambda data, at: data[:at] + data[at + 512 :],
}


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
@pytest.mark.parametrize("change", WHOLE)
def test_a_whole_jpeg_is_read(change, options):
    image = grainy((128, 128))
    image[48:] = 0  # With optimised tables, this is rightly stored as a long run of zeros.
    data = encoded(Image.fromarray(image), "JPEG", **options)
    expected = read_image(stored(data))
    np.testing.assert_array_equal(read_photo(stored(WHOLE[change](data))).pixels, expected)


@settings(max_examples=120)
@given(change=st.sampled_from(list(DAMAGED)), options=st.sampled_from(JPEG_KINDS), share=st.integers(20, 85))
def test_a_damaged_jpeg_is_refused(change, options, share):
    data = encoded(Image.fromarray(grainy((128, 160))), "JPEG", quality=90, **options)
    with pytest.raises(DehazeError, match="file cannot be decoded"):
        read_image(stored(DAMAGED[change](data, len(data) * share // 100)))


@settings(max_examples=60)
@given(
    dtype=st.sampled_from(["uint8", "uint16", "float32"]),
    bands=st.integers(1, 4),
    as_rgb=st.booleans(),
    planar=st.booleans(),
    orientation=st.integers(1, 8),
    options=st.fixed_dictionaries(
        {
            "compression": st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
            "tile": st.sampled_from([None, (16, 16)]),
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
        }
    ),
)
def test_every_tiff_layout_is_read(dtype, bands, as_rgb, planar, orientation, options):
    samples = to_depth(np.dstack([grainy(), photo(1, (40, 56))])[..., :bands], np.dtype(dtype))
    has_alpha, as_rgb = bands % 2 == 0, bands == 4 or (as_rgb and bands == 3)
    tifffile.imwrite(
        "a.tif",
        (np.moveaxis(samples, 2, 0) if planar else samples).squeeze(),
        photometric="rgb" if as_rgb else "minisblack",
        planarconfig=None if bands == 1 else "separate" if planar else "contig",
        extrasamples=["unassalpha"] if has_alpha else None,
        extratags=[(274, "H", 1, orientation, True)],
        **options,
    )
    read, expected = read_photo(Path("a.tif")), turned(samples, orientation)
    np.testing.assert_array_equal(read.pixels, expected[..., [0, 1, 2] if bands > 2 else [0, 0, 0]], strict=True)
    np.testing.assert_array_equal(read.alpha, expected[..., -1] if has_alpha else None)


UNUSUAL_TIFFS = {
    "jpeg": lambda image: tifffile.imwrite("a.tif", image, compression="jpeg", compressionargs={"level": 99}),
    "12 bits": lambda image: tifffile.imwrite("a.tif", image.astype(np.uint16) * 16, bitspersample=12),
    "premultiplied": lambda image: tifffile.imwrite(
        "a.tif", np.dstack([image // 2, np.full(image.shape[:2], 127, np.uint8)]), extrasamples=["assocalpha"]
    ),
    **{
        mode: lambda image, mode=mode: Image.fromarray(image).convert(mode).save("a.tif")
        for mode in ("CMYK", "YCbCr", "LAB")
    },
}


@pytest.mark.parametrize("kind", UNUSUAL_TIFFS)
def test_unusual_tiffs_show_their_colours(kind):
    UNUSUAL_TIFFS[kind](image := photo(0, (96, 96)))
    assert np.abs(to_depth(read_photo(Path("a.tif")).pixels, image.dtype) - image.astype(int)).mean() < 2.5


def test_a_tiff_in_which_zero_is_white_is_inverted_and_its_thumbnail_is_no_page():
    tifffile.imwrite("a.tif", 255 - photo(0)[..., 0], photometric="miniswhite")
    tifffile.imwrite("a.tif", photo(0, (8, 8)), subfiletype=1, append=True)
    np.testing.assert_array_equal(read_photo(Path("a.tif")).pixels[..., 2], photo(0)[..., 0])


def test_a_tiff_whose_page_leads_back_to_itself_is_read():
    data = bytearray(encoded(Image.fromarray(photo(0)), "TIFF"))
    link = 10 + 12 * data[8]
    data[link : link + 4] = data[4:8]
    np.testing.assert_array_equal(read_photo(stored(data)).pixels, photo(0))


def several(kind):
    frames = [Image.fromarray(photo(scene)) for scene in range(3)]
    return lambda: frames[0].save("a", kind, save_all=True, append_images=frames[1:])


@pytest.mark.parametrize(
    ("cause", "write"),
    [
        ("several pages", several("TIFF")),
        *(("several frames", several(kind)) for kind in ("PNG", "WEBP", "GIF")),
        ("3 pictures", several("AVIF")),
        ("raw file", lambda: tifffile.imwrite("a", photo(0), subfiletype=1)),
        ("raw file", lambda: tifffile.imwrite("a", photo(0), extratags=[(50706, "B", 4, (1, 4, 0, 0), True)])),
        ("5 bands", lambda: tifffile.imwrite("a", np.zeros((9, 9, 5), np.uint8), planarconfig="contig")),
        ("a band that", lambda: tifffile.imwrite("a", np.zeros((9, 9, 4), np.uint8), extrasamples=["unspecified"])),
    ],
)
def test_what_cannot_be_read_whole_is_named(cause, write):
    write()
    with pytest.raises(DehazeError, match=cause):
        read_photo(Path("a"))


def heic(image, mode="RGB", **options):
    file = io.BytesIO()
    pillow_heif.encode(mode, image.shape[1::-1], image.tobytes(), file, quality=-1, chroma=444, **options)
    return file.getvalue()


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_heic_and_avif_fill_the_range(bits, monkeypatch):
    monkeypatch.setattr(pillow_heif.options, "SAVE_HDR_TO_12_BIT", bits == 12)
    deep = photo(0).astype(np.uint16) * 257
    for data in (heic(deep, "RGB;16"), imagecodecs.avif_encode(deep >> (16 - bits), 100, bitspersample=bits, speed=10)):
        assert np.abs(read_image(stored(data)) - deep.astype(int)).max() < 400


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "BMP", "AVIF", "HEIC"])
def test_a_file_that_is_cut_short_is_refused(kind):
    data = heic(grainy()) if kind == "HEIC" else encoded(Image.fromarray(grainy()), kind)
    with pytest.raises(DehazeError, match="cannot be decoded"):
        read_image(stored(data[: len(data) * 3 // 4]))


def test_a_huge_jpeg_is_refused_from_its_header():
    data = encoded(Image.fromarray(grainy()), "JPEG")
    with pytest.raises(DehazeError, match="over the limit"):
        read_image(stored(data.replace(b"\x08\0\x28\0\x38", b"\x08\xea\x60\xea\x60")))


@given(orientation=st.integers(1, 8), order=st.sampled_from("<>"), length=st.integers(0, 80))
def test_tags_follow_a_picture_that_is_turned_upright(orientation, order, length):
    exif, image = Image.Exif(), Image.fromarray(photo(0))
    exif.endian, exif[0x0112], exif[0x8769] = order, orientation, {0xA002: 48, 0xA003: 40}
    image.info["exif"], data = exif.tobytes(), exif.tobytes()[6:]
    shown = ImageOps.exif_transpose(image)
    np.testing.assert_array_equal(turned(photo(0), orientation_of(data)), shown)
    (after := Image.Exif()).load(upright_exif(data))
    assert after[0x0112] == 1
    assert (after.get_ifd(0x8769)[0xA002], after.get_ifd(0x8769)[0xA003]) == shown.size
    assert len(upright_exif(data[:length])) == len(data[:length])  # Broken tags raise nothing.
