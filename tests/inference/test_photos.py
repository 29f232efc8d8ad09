import io
import shutil
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from dehaze_lightning import load
from dehaze_lightning.images.files import read_image, read_photo
from dehaze_lightning.images.pixels import to_depth
from tests.helpers import dehaze, hazed, photo, save
from tests.inference.films import film
from tests.inference.test_commands import written

pillow_heif.register_heif_opener()

ADOBE_RGB = bytes(imagecodecs.cms_profile("adobergb"))
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><d drone-dji:GimbalYawDegree="+12.5"/></x:xmpmeta>'
DATE, PLACE = {0x9003: "2024:05:06 07:08:09"}, {1: "N", 2: (51.0, 30.0, 12.5)}


def camera_tags(orientation=1):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x0110: "FC6310", 0x8769: DATE, 0x8825: PLACE})
    return exif.tobytes()


def displayed(path):
    """As a viewer that manages colour shows it, in sRGB with alpha."""
    with Image.open(io.BytesIO(Path(path).read_bytes())) as file:
        image = ImageOps.exif_transpose(file).convert("RGBA")
    if profile := file.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    return np.asarray(image).astype(int)


@settings(max_examples=60)
@given(
    suffix=st.sampled_from(["jpg", "jfif", "png", "tif", "webp", "HEIC", "avif"]),
    result=st.sampled_from(["png", "png", "jpg", "tiff", "webp"]),
    mode=st.sampled_from(["RGB", "L", "RGBA", "LA"]),
    orientation=st.integers(1, 8),
    is_wide=st.booleans(),
)
def test_with_identity_a_result_displays_as_its_input_does(suffix, result, mode, orientation, is_wide):
    image = Image.fromarray(photo(0, (96, 128))).convert(mode.removesuffix("A"))
    if mode.endswith("A") and not {suffix, result} & {"jpg", "jfif"}:
        image.putalpha(Image.fromarray(photo(1, (96, 128))[..., 0] // 2 + 100))
    folder = Path(tempfile.mkdtemp(dir="."))
    options = {"icc_profile": ADOBE_RGB} if is_wide and mode.startswith("RGB") else {}
    if suffix == "png":
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", XMP.decode())
    exif = camera_tags(orientation)
    if suffix == "tif":
        (exif := Image.Exif()).load(camera_tags(orientation))
        exif[700] = XMP
    image.save(source := folder / f"a.{suffix}", exif=exif, xmp=XMP, **options)
    dehaze("predict", source, "-o", folder / "out", "--model=identity", f"--format={result}")
    before, after = displayed(source), displayed(made := folder / f"out/a.{result}")
    is_exact = result in ("png", "tiff") and suffix != "avif"
    assert np.abs(before - after).mean() <= (0 if is_exact else 3)
    np.testing.assert_array_equal(before[..., 3], after[..., 3])
    with Image.open(made) as file:
        tags = file.getexif()
        assert (tags[0x0110], tags.get_ifd(0x8769), tags.get_ifd(0x8825)) == ("FC6310", DATE, PLACE)
        assert file.info["xmp"] == XMP
        assert file.mode == image.mode or {suffix, result} & {"webp", "HEIC"}  # These may hold grey as RGB.
    assert mode.startswith("RGB") or np.ptp(after[..., :3], axis=2).max() <= 1
    assert "done already" in dehaze("predict", source, "-o", made, "--model=identity").err


@pytest.mark.parametrize("result", ["png", "jpg", "tiff", "webp"])
def test_tags_can_be_stripped_and_colours_stay(result):
    Image.fromarray(photo(0)).save("a.jpg", exif=camera_tags(), xmp=XMP, icc_profile=ADOBE_RGB, comment="shaft 4")
    dehaze("predict", "a.jpg", "-o", f"b.{result}", "--model=identity", "--strip-metadata")
    assert not any(text in Path(f"b.{result}").read_bytes() for text in (b"FC6310", b"2024:", b"Gimbal", b"shaft"))
    assert read_photo(Path(f"b.{result}")).colours.profile == ADOBE_RGB


def test_colours_given_without_a_profile_are_kept():
    linear, hdr = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    linear.add(b"gAMA", (100_000).to_bytes(4))
    hdr.add(b"cICP", bytes([9, 16, 0, 1]))
    Path("in").mkdir()
    Image.new("RGB", (16, 16), (55, 55, 55)).save("in/linear.png", pnginfo=linear)
    Image.new("RGB", (16, 16)).save("in/hdr.png", pnginfo=hdr)
    p3 = np.full((16, 16, 3), (234, 51, 35), np.uint8)  # the red of sRGB
    Path("in/p3.avif").write_bytes(imagecodecs.avif_encode(p3, 100, primaries=12, transfer=13, speed=10))
    dehaze("predict", "in", "-o", "out", "--model=identity")
    np.testing.assert_allclose(displayed("out/linear.png")[0, 0], (128, 128, 128, 255), atol=1)
    np.testing.assert_allclose(displayed("out/p3.png")[0, 0], (255, 0, 0, 255), atol=6)
    assert b"cICP\x09\x10\0\1" in Path("out/hdr.png").read_bytes()
    assert "only PNG can hold its HDR" in dehaze("predict", "in/hdr.png", "-o", "a.jpg", ok=False).err


@pytest.mark.parametrize(("dtype", "result"), [("uint16", "png"), ("uint16", "tif"), ("float32", "tif")])
def test_depth_alpha_and_a_place_on_the_map_are_kept(dtype, result):
    samples = to_depth(np.random.default_rng(0).random((300, 200, 4), np.float32), np.dtype(dtype))
    tie = (0.0, 0.0, 0.0, 440720.25, 3751320.5, 0.0)
    tifffile.imwrite("a.tif", samples, byteorder=">", bigtiff=True, extratags=[(33922, "d", 6, tie, True)])
    dehaze("predict", "a.tif", "-o", f"b.{result}", "--model=identity", "--side-by-side")
    np.testing.assert_allclose(imagecodecs.imread(f"b.{result}"), samples, atol=1e-6)
    assert imagecodecs.imread(f"side-by-side/b.{result}").shape == (300, 400, 4)
    if result == "tif":
        with tifffile.TiffFile("b.tif") as file:
            assert file.pages.first.tags[33922].value == tie
    assert "cannot hold its transparency" in dehaze("predict", "a.tif", "-o", "b.jpg", ok=False).err


def test_tags_about_the_tiles_of_a_phones_file_do_not_reach_a_tiff():
    (exif := Image.Exif()).update({322: 512, 323: 512})
    Image.fromarray(photo(0)).save("a.heic", exif=exif.tobytes())
    dehaze("predict", "a.heic", "-o", "b.tif", "--model=identity")
    np.testing.assert_array_equal(tifffile.imread("b.tif"), read_image(Path("a.heic")))


@given(
    size=st.sampled_from([(1, 1), (1, 3), (3, 1), (3, 3), (2, 4)]),
    mode=st.sampled_from(["L", "LA", "RGB", "RGBA"]),
    orientation=st.sampled_from([1, 3, 6]),
    result=st.sampled_from(["png", "tif"]),
)
def test_the_smallest_pictures_are_written(size, mode, orientation, result):
    Image.fromarray(photo(0, size)).convert(mode).save("a.png", exif=camera_tags(orientation))
    dehaze("predict", "a.png", "-o", f"b.{result}", "--model=identity", "--overwrite")
    np.testing.assert_array_equal(displayed(f"b.{result}"), displayed("a.png"))


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_a_transparent_colour_stays_transparent(mode):
    image = Image.fromarray(photo(0)).convert(mode)
    image.save("a.png", transparency=image.getpixel((0, 0)))
    dehaze("predict", "a.png", "-o", "b.png", "--model=identity")
    np.testing.assert_array_equal(displayed("b.png"), displayed("a.png"))


@pytest.mark.parametrize("options", [(), ("--model=dcp",)])
def test_a_grey_picture_stays_grey_even_with_a_coloured_caption(options):
    grey = hazed(photo(0, (120, 160)))[..., [1, 1, 1]]
    grey[:4, :20] = (255, 255, 0)
    dehaze("predict", save("a.png", grey), "-o", "b.png", *options)
    result = read_image(Path("b.png"))
    assert not np.ptp(result[4:], axis=2).any()
    assert result.mean() < grey.mean() - 5


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_few_bits_in_a_16_bit_file_are_named_and_can_be_given(bits):
    image = hazed(photo(0))
    save("a.png", np.rint(image / 255 * (2**bits - 1)).astype(np.uint16))
    assert f"Add --bits {bits}" in dehaze("predict", "a.png", "-o", "b.png", ok=False).err
    assert "too large for --bits 8" in dehaze("predict", "a.png", "-o", "b.png", "--bits=8", ok=False).err
    dehaze("predict", "a.png", "-o", "b.png", f"--bits={bits}")
    assert np.abs(read_image(Path("b.png")) / 257 - load()(image)).max() < 2
    dehaze("predict", "a.png", "-o", "dark.png", "--bits=16", "--model=identity")
    np.testing.assert_array_equal(read_image(Path("dark.png")), read_image(Path("a.png")))


def test_every_file_in_a_folder_is_accounted_for():
    save("in/a.jpg", photo(0)).rename("in/snapshot")
    film("in/b.ts", sound=None).rename("in/export.sec")
    save("in/.hidden/c.png", photo(0))
    for name in ("notes.txt", "._a.jpg", ".DS_Store"):
        Path("in", name).write_text("text\n" * 999)
    said = dehaze("predict", "in", "-o", "out", "--model=identity").err
    assert written() == ["export.mkv", "snapshot.png"]
    assert all(words in said for words in ("Skipped 2 files", "notes.txt", ".hidden"))
    Path("in/d.NEF").write_bytes(b"II*\0")
    said = dehaze("predict", "in", "absent.jpg", "-o", "other", "--model=identity", ok=False).err
    assert all(words in said for words in ("d.NEF is a camera's raw", "absent.jpg does not exist", "Wrote 2 files"))


def test_a_result_that_cannot_be_written_does_not_end_the_batch():
    for name in ("a/1.png", "b/2.png"):
        save(f"in/{name}", photo(0))
    film("in/a/3.mp4", sound=None)
    save("out/a.png", photo(0)).rename("out/a")
    assert "2 files could not" in dehaze("predict", "in", "-o", "out", "--model=identity", ok=False).err
    assert written() == ["a", "b/2.png"]


def test_a_repeated_batch_does_only_what_is_left_or_has_changed():
    def redone(*options, folder="in"):
        before = {name: Path("out", name).stat().st_ino for name in written()}
        dehaze("predict", folder, "-o", "out", "--model=identity", *options)
        return [name for name in written() if Path("out", name).stat().st_ino != before.get(name)]

    for scene in range(3):
        save(f"in/{scene}.jpg", photo(scene))
    film("in/a.mp4", sound=None), film("in/b.ts", sound=None)
    assert len(redone()) == 5
    Path("out/1.png").rename(f"out/.{'0' * 32}.partial"), Path("out/b.mkv").rename("out/b.partial.mkv")  # as if killed
    save("in/2.jpg", photo("new")), Path("in/0.jpg").touch()
    assert redone() == ["1.png", "2.png", "b.mkv"]
    assert len(written()) == 5
    assert redone(folder=shutil.copytree("in", "moved")) == []
    assert len(redone("--overwrite")) == 5
    assert "another model" in dehaze("predict", "in", "-o", "out", "--model=dcp", ok=False).err
    assert (
        "--overwrite" in dehaze("predict", save("day2/0.jpg", photo(9)), "-o", "out", "--model=identity", ok=False).err
    )


def test_nothing_is_dehazed_twice():
    save("in/a.jpg", photo(0)), film("in/b.ts", sound=None)
    for out in ("in", "in", "in/out", "in/out2"):
        dehaze("predict", "in", "-o", out, "--model=identity")
    assert written("in") == ["a.jpg", "a.png", "b.mkv", "b.ts", "out/a.png", "out/b.mkv", "out2/a.png", "out2/b.mkv"]
    assert "already dehazed" in dehaze("predict", "in/a.png", "-o", "out", "--model=identity").err
    assert "Wrote 1 file" in dehaze("predict", "in/a.png", "-o", "out", "--model=identity", "--again").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("a.jpg", "b.jpg", "-o", "c.jpg"), "names one file"),
        (("a.jpg", "-o", "c.mp4"), "can be written as png"),
        (("a.jpg", "-o", "c.png", "--format=jpg"), "names its own format"),
        (("a.jpg", "-o", "out", "--format=gif"), "--format takes"),
    ],
)
def test_an_output_that_cannot_be_meant_is_refused(arguments, cause):
    save("a.jpg", photo(0)), save("b.jpg", photo(1))
    assert cause in dehaze("predict", *arguments, ok=False).err
    assert written(".") == ["a.jpg", "b.jpg"]
