"""The picture formats of phones, microscopes and clinics."""

import pickle
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import Dataset, encaps, uid

from benchmark._common import file_digest
from benchmark.datasets import ImageFiles, InputError, check_health, load_table

RAMP = np.linspace(0, 1, 256).reshape(16, 16)
SHADES = np.arange(256).reshape(16, 16)


def pixels(*names, row=0):
    return np.asarray(ImageFiles([Path(name) for name in names]).open(row)).astype(int)


def ramp(white, dtype=np.uint16):
    return (RAMP * white if dtype == np.float32 else (RAMP * white).round()).astype(dtype)


def write_dicom(name, samples, colours="MONOCHROME2", syntax=None, **tags):
    file = Dataset()
    file.SOPClassUID = uid.SecondaryCaptureImageStorage
    file.set_pixel_data(samples, colours, 8 * samples.itemsize)
    file.update(tags)
    if syntax:
        file.compress(syntax)
    file.save_as(name, enforce_file_format=True)
    return file


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (4, 4), 90), "grey.png", (90, 90, 90)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "print.jpg", (255, 0, 0)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "print.tif", (255, 0, 0)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "clear.png", (255, 255, 255)),
        (Image.new("RGB", (4, 4), (9, 80, 200)), "slide.tif", (9, 80, 200)),
        (Image.new("RGB", (16, 16), (9, 80, 200)), "phone.heic", (9, 80, 200)),
        (Image.fromarray(np.full((4, 4), 32_768, np.uint16)), "deep.png", (128, 128, 128)),
        (Image.fromarray(np.full((4, 4), 16_384, np.uint16)), "deep.tif", (64, 64, 64)),
    ],
)
def test_image_modes(image, name, colour):
    image.save(name)
    assert pixels(name)[0, 0] == pytest.approx(colour, abs=3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.heic"])
@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
def test_exif_rotation(name, orientation):
    exif, image = Image.Exif(), Image.new("RGB", (64, 32))
    exif[0x0112] = orientation
    image.paste("white", (0, 0, 16, 16))
    image.info["exif"] = exif.tobytes()
    upright = np.asarray(ImageOps.exif_transpose(image))
    image.save(name, exif=exif.tobytes())
    assert np.abs(pixels(name) - upright).mean() < 3


def test_a_mistyped_exif_tag_harms_nothing():
    # Orientation 6, and a resolution that is stored as text.
    entries = struct.pack("<HHIHH", 0x112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x11A, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.new("RGB", (32, 16)).save("odd.jpg", exif=exif)
    Image.new("RGB", (32, 16)).save("junk.jpg", exif=b"Exif\0\0junk and more junk")
    with pytest.raises((TypeError, ValueError, struct.error)), Image.open("odd.jpg") as image:
        ImageOps.exif_transpose(image)
    assert pixels("odd.jpg").shape == (32, 16, 3)
    assert pixels("junk.jpg").shape == (16, 32, 3)


WRITERS = {
    "grey.png": lambda name, samples: Image.fromarray(samples).save(name),
    "grey.pgm": lambda name, samples: Image.fromarray(samples).save(name),
    "colour.png": lambda name, samples: imagecodecs.imwrite(name, np.dstack([samples] * 3)),
    "grey.tif": lambda name, samples: tifffile.imwrite(name, samples, compression="lzw"),
    "colour.tif": lambda name, samples: tifffile.imwrite(name, np.dstack([samples] * 3)),
    "planes.tif": lambda name, samples: tifffile.imwrite(
        name, np.stack([samples] * 3), photometric="rgb", planarconfig="separate"
    ),
    "IM0001": write_dicom,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("white", [255, 4_095, 65_535])
def test_deep_pictures_are_scaled_by_the_range_in_use(name, white):
    WRITERS[name](name, ramp(white))
    assert np.abs(pixels(name) - SHADES[..., None]).max() <= 1


@pytest.mark.parametrize(
    "samples",
    [ramp(1, np.float32), ramp(7.5, np.float32) - 2, ramp(3_000, np.int16) - 1_000],
)
def test_floats_and_negative_values(samples):
    tifffile.imwrite("a.tif", samples)
    assert np.abs(pixels("a.tif")[..., 0] - SHADES).max() <= 1


def test_the_scale_is_the_datasets_and_part_of_a_pictures_identity():
    Image.fromarray(ramp(255)).save("dim.png")
    Image.fromarray(ramp(4_095)).save("bright.png")
    both, alone = ImageFiles([Path("dim.png"), Path("bright.png")]), ImageFiles([Path("dim.png")])
    part = pickle.loads(pickle.dumps(both.select(np.array([0]))))
    assert np.max(both.open(0)) == np.max(part.open(0)) == 15
    assert np.max(alone.open(0)) == 255
    assert both.digests[0] == part.digest(0) != alone.digest(0)
    assert ImageFiles([Path("dim.png")], levels=(0.0, 4_095.0)).digests == part.digests


def test_surveyed_files_are_not_decoded_again_for_their_scale(monkeypatch):
    Image.new("RGB", (4, 4)).save("a.tif")
    images = ImageFiles([Path("a.tif")])
    images.survey(Path("cache"))
    monkeypatch.setattr(tifffile, "TiffFile", lambda path: pytest.fail("decoded again"))
    assert images.select(np.array([0])).digests == (file_digest(Path("a.tif")),)


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_microscopes_channels_become_colours(kind, dtype):
    stack = np.arange(10, 70, 10, dtype=dtype).reshape(3, 2, 1, 1) * np.ones((8, 8), dtype)
    tifffile.imwrite("cells.tif", stack, metadata={"axes": "ZCYX"}, **kind)
    assert pixels("cells.tif")[0, 0].tolist() == [10, 20, 0]
    assert ImageFiles([Path("cells.tif")]).survey(Path("cache")).partial.all()


@pytest.mark.parametrize(
    ("samples", "settings", "expected"),
    [
        (ramp(255, np.uint8), {"syntax": uid.RLELossless}, SHADES),
        (ramp(4_095), {"colours": "MONOCHROME1"}, 255 - SHADES),
        (np.dstack([ramp(255, np.uint8)] * 3), {"colours": "RGB"}, SHADES),
        (np.stack([ramp(4_095), 0 * ramp(1)]), {}, SHADES),
        (
            ramp(2_040),
            {"RescaleSlope": 1, "RescaleIntercept": -1_000}
            | {"WindowCenter": [-490, 0], "WindowWidth": [1_020, 5]},
            (2 * SHADES).clip(0, 255),
        ),
    ],
)
def test_dicom(samples, settings, expected):
    write_dicom("scan.dcm", samples, **settings)
    assert np.abs(pixels("scan.dcm")[..., 0] - expected).max() <= 1


def test_dicom_without_its_preamble():
    bare = Dataset(write_dicom("scan.dcm", ramp(4_095)))
    bare.save_as("scan.dcm", implicit_vr=True)
    assert b"DICM" not in Path("scan.dcm").read_bytes()
    assert np.abs(pixels("scan.dcm")[..., 0] - SHADES).max() <= 1


def test_dicom_that_needs_another_decoder_names_the_extra():
    file = write_dicom("scan.dcm", ramp(255, np.uint8), syntax=uid.RLELossless)
    file.file_meta.TransferSyntaxUID = uid.HTJ2K
    file.save_as("scan.dcm")
    with pytest.raises(InputError, match=r"scan\.dcm.*pip install python-gdcm"):
        pixels("scan.dcm")


@pytest.mark.parametrize("name", ["grey.tif", "colour.png", "IM0001"])
def test_a_cut_off_picture_is_named(name):
    WRITERS[name](name, np.random.RandomState(0).randint(4_096, size=(64, 64), dtype=np.uint16))
    Path(name).write_bytes(Path(name).read_bytes()[:3_000])
    (fault,) = ImageFiles([Path(name)]).faults()
    assert fault.startswith(f"{name}: cannot be read")


def test_a_class_for_each_format_and_a_damaged_survey():
    for name in ("phone", "clinic", "lab"):
        Path("set", name).mkdir(parents=True)
    Image.fromarray(ramp(255, np.uint8)).save("set/phone/a.HEIF")
    write_dicom("set/clinic/a.dcm", ramp(4_000))
    write_dicom("set/clinic/1.2.840.7", ramp(3_000))
    tifffile.imwrite("set/lab/a.tif", np.stack([ramp(2_000)] * 5))
    Path("set/concepts.txt").write_text("striped")
    load_table(Path("set"), Path("cache"))
    (stored,) = Path("cache/verified").iterdir()
    stored.write_bytes(stored.read_bytes()[:500] + bytes(200) + stored.read_bytes()[700:])
    data = load_table(Path("set"), Path("cache"))
    assert len(data) == 4
    assert data.images.levels == (0, 4_095)
    report = str(check_health(data, Path("cache")))
    assert "3 pictures of more than 8 bits" in report
    assert "1 file: lab/a.tif" in report


def test_the_dicom_extra_reads_jpeg_ls():
    pytest.importorskip("gdcm")
    file = write_dicom("scan.dcm", ramp(4_095), syntax=uid.RLELossless)
    file.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    file.PixelData = encaps.encapsulate([bytes(imagecodecs.jpegls_encode(ramp(4_095)))])
    file.save_as("scan.dcm")
    assert np.abs(pixels("scan.dcm")[..., 0] - SHADES).max() <= 1


def test_a_no_data_value_sets_no_scale():
    tifffile.imwrite("full.tif", ramp(7.5, np.float32))
    holed = np.where(SHADES == 9, np.float32(-9_999), ramp(7.5, np.float32))
    tifffile.imwrite("holed.tif", holed, extratags=[(42113, "s", 0, "-9999", True)])
    assert np.abs(pixels("full.tif", "holed.tif")[..., 0] - SHADES).max() <= 1


def test_dicom_files_of_different_depths_each_fill_the_range():
    write_dicom("12.dcm", ramp(4_095), BitsStored=12, HighBit=11)
    write_dicom("14.dcm", ramp(16_383), BitsStored=14, HighBit=13)
    for row in (0, 1):
        assert np.abs(pixels("12.dcm", "14.dcm", row=row)[..., 0] - SHADES).max() <= 1
    as_in_format_2 = ImageFiles([Path("12.dcm")], levels=(0, 16_383), by_header=False)
    assert np.max(as_in_format_2.open(0)) == 63


def test_a_dicom_lookup_table():
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [256, 2_000, 8])
    table.add_new("LUTData", "US", list(range(255, -1, -1)))
    write_dicom("scan.dcm", 2_000 + ramp(255), VOILUTSequence=[table])
    assert np.abs(pixels("scan.dcm")[..., 0] - (255 - SHADES)).max() <= 1


def test_a_dicom_sigmoid():
    window = {"WindowCenter": 128, "WindowWidth": 100, "VOILUTFunction": "SIGMOID"}
    write_dicom("scan.dcm", ramp(255), **window)
    expected = 255 / (1 + np.exp(-4 * (SHADES - 128) / 100))
    assert np.abs(pixels("scan.dcm")[..., 0] - expected).max() <= 1


def test_a_png_with_a_large_colour_profile():
    Image.fromarray(ramp(255, np.uint8)).save("a.png", icc_profile=bytes(1_500_000))
    assert (pixels("a.png")[..., 0] == SHADES).all()


@pytest.mark.parametrize("layout", ["bands", "big-endian BigTIFF", "thumbnail first", "alpha"])
def test_tiff_layouts(layout):
    colours = np.dstack([ramp(255, np.uint8), ramp(100, np.uint8), ramp(9, np.uint8)])
    options = {"bigtiff": True, "byteorder": ">"} if "BigTIFF" in layout else {}
    with tifffile.TiffWriter("a.tif", **options) as file:
        if layout == "thumbnail first":
            file.write(colours[::4, ::4], subfiletype=1, metadata=None)
        if layout == "bands":
            file.write(np.moveaxis(colours, 2, 0), photometric="rgb", planarconfig="separate")
        elif layout == "alpha":
            file.write(np.dstack([colours, 0 * colours[..., 0]]), extrasamples=["unassalpha"])
            colours[:] = 255
        else:
            file.write(colours, metadata=None)
    assert (pixels("a.tif") == colours).all()


@pytest.mark.parametrize(
    ("fitted", "given", "refused"),
    [(4_095, 65_520, True), (65_535, 4_000, True), (4_095, 4_200, False), (4_095, 900, False)],
)
def test_a_picture_outside_the_fitted_range(fitted, given, refused):
    Image.fromarray(ramp(given)).save("a.png")
    faults = ImageFiles([Path("a.png")], levels=(0, fitted)).outside_levels()
    assert [f"from 0 to {given}" in fault for fault in faults] == [True] * refused
