import io
import subprocess
import sys
from pathlib import Path

import gdcm
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from bical.data import load_image
from bical.data.io import pixels
from bical.data.io.images import decode_deep
from bical.data.studies import Studies
from bical.errors import BicalError
from tests.data.chests import write_chests

# It reaches neither black nor white, so stretching the contrast would show.
TWIN = np.add.outer(np.arange(48) * 2, np.arange(64) * 2 + 10).astype(np.uint8)
WIDE = TWIN.astype(np.uint16)


def assert_twin(path, within=0):
    image = load_image(path)
    assert image.mode == "L"
    np.testing.assert_allclose(np.asarray(image).astype(int), TWIN, atol=within, rtol=0)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("factor", [257, 256, 64, 16, 4, 1])
def test_sixteen_bits_give_the_same_picture(tmp_path, suffix, factor):
    Image.fromarray(WIDE * factor).save(tmp_path / f"x{suffix}")
    assert_twin(tmp_path / f"x{suffix}")


@pytest.mark.parametrize(
    "values", [TWIN / np.float32(255), TWIN.astype(np.int32) * 16, (WIDE * 257).astype(">u2")]
)
def test_other_tiff_types_give_the_same_picture(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "x.tif")
    assert_twin(tmp_path / "x.tif")


def test_a_tiff_whose_zero_is_white(tmp_path):
    Image.fromarray((255 - WIDE) * 257).save(tmp_path / "x.tif", tiffinfo={262: 0})
    assert_twin(tmp_path / "x.tif")


@pytest.mark.parametrize(
    ("mode", "name"),
    [("RGB", "x.jpg"), ("RGBA", "x.png"), ("LA", "x.png"), ("CMYK", "x.jpg"), ("CMYK", "x.tif")],
)
def test_colour_modes_give_the_same_picture(tmp_path, mode, name):
    Image.fromarray(TWIN).convert(mode).save(tmp_path / name)
    assert_twin(tmp_path / name, within=3 if name == "x.jpg" else 0)


def test_a_palette_is_looked_up(tmp_path):
    image = Image.fromarray(255 - TWIN)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(tmp_path / "x.png", transparency=bytes([255] * 255 + [9]))
    assert_twin(tmp_path / "x.png")


@pytest.mark.parametrize("name", ["x.jpg", "x.png", "x.tif"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(TWIN)).save(tmp_path / name, exif=exif)
    assert_twin(tmp_path / name, within=3)


def dicom(values, photometric="MONOCHROME2", bits=12, **elements):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, photometric, bits)
    dataset.update(elements)
    return dataset


def write(dataset, folder):
    dataset.save_as(folder / "IM0001", enforce_file_format=True)
    return folder / "IM0001"


def lookup_table(declared_bits=12, entries=None, count=512):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [count, 0, declared_bits])
    usual = [min(4095, round(n / 2 * 4095 / 255)) for n in range(512)]
    table.add_new("LUTData", "OW" if isinstance(entries, bytes) else "US", entries or usual)
    return table


HALVES = np.arange(512) // 2
WINDOW = {"WindowCenter": 1510.5, "WindowWidth": 1021}


@pytest.mark.parametrize(
    "dataset",
    [
        dicom(WIDE * 16),
        dicom(TWIN, bits=8),
        dicom(4095 - WIDE * 16, "MONOCHROME1"),
        dicom(4095 - WIDE * 16, RescaleSlope=-1, RescaleIntercept=4095),
        dicom(WIDE * 4 + 1000, WindowCenter=[1510.5, 9], WindowWidth=[1021, 9]),
        dicom(2020 - WIDE * 4, "MONOCHROME1", WindowCenter=1510.5, WindowWidth=1021),
        dicom(WIDE * 2, RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=-489.5,
              WindowWidth=1021),
        dicom(TWIN.astype(np.int16) * 4 - 510, bits=16, WindowCenter=0.5, WindowWidth=1021),
        dicom(WIDE * 16, WindowCenter=30000, WindowWidth=100),
        dicom(WIDE * 16, WindowCenter="", WindowWidth=""),
        dicom(WIDE * 2, VOILUTSequence=[lookup_table()]),
        dicom(WIDE * 2, VOILUTSequence=[lookup_table(declared_bits=16)]),
        dicom(WIDE * 16, WindowCenter=-2000, WindowWidth=4500),
        dicom(WIDE * 32, bits=13),
        dicom(WIDE * 128, bits=15),
        dicom(WIDE * 128, bits=16),
        dicom(WIDE * 2, VOILUTSequence=[lookup_table(8, HALVES.tolist())]),
        dicom(WIDE * 2, VOILUTSequence=[lookup_table(8, HALVES.astype("u1").tobytes())]),
        dicom(WIDE * 2, VOILUTSequence=[lookup_table(8, HALVES.astype("<u2").tobytes())]),
        dicom(WIDE * 4 + 1000, VOILUTSequence=[lookup_table(count=513)], **WINDOW),
        dicom(WIDE * 4 + 1000, VOILUTSequence=[lookup_table()], **WINDOW),
        dicom(WIDE * 4 + 1000, VOILUTSequence=[pydicom.Dataset()], **WINDOW),
        dicom(WIDE * 16, PatientOrientation=["L", "F"], PixelSpacing=[0.2, 0.2]),
        dicom(WIDE[:, ::-1] * 16, PatientOrientation=["R", "F"]),
        dicom(np.rot90(WIDE, 2) * 16, PatientOrientation=["RP", "H"]),
        dicom(np.rot90(WIDE) * 16, PatientOrientation=["F", "R"]),
        dicom(np.rot90(WIDE, -1) * 16, PatientOrientation=["H", "A"]),
        dicom(WIDE * 16, ShutterShape="CIRCULAR", CenterOfCircularShutter=[0, 0],
              RadiusOfCircularShutter=0),
        dicom(np.dstack([TWIN] * 3), "RGB", bits=8),
    ],
)  # fmt: skip
def test_dicom_with_no_extension_gives_the_same_picture(tmp_path, dataset):
    assert_twin(write(dataset, tmp_path))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_decimal_comma(tmp_path):
    path = write(dicom(WIDE * 2 + 500, RescaleSlope="2.0", **WINDOW), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"1510.5", b"1510,5").replace(b"2.0 ", b"2,0 "))
    assert_twin(path)


@pytest.mark.parametrize("tags", [{"PixelAspectRatio": [2, 1]}, {"ImagerPixelSpacing": [0.4, 0.2]}])
def test_tall_pixels_are_made_square(tmp_path, tags):
    assert_twin(write(dicom(WIDE[::2] * 16, **tags), tmp_path), within=2)


@pytest.mark.parametrize(
    ("shape", "tags"),
    [
        ("RECTANGULAR", {"ShutterLeftVerticalEdge": 21, "ShutterRightVerticalEdge": 60,
                         "ShutterUpperHorizontalEdge": 1, "ShutterLowerHorizontalEdge": 30}),
        ("CIRCULAR", {"CenterOfCircularShutter": [11, 41], "RadiusOfCircularShutter": 19}),
        ("POLYGONAL", {"VerticesOfThePolygonalShutter": [1, 21, 1, 64, 30, 64, 30, 21]}),
    ],
)  # fmt: skip
def test_a_shutter_hides_what_is_outside_it(tmp_path, shape, tags):
    path = write(dicom(4095 - WIDE * 16, "MONOCHROME1", ShutterShape=shape, **tags), tmp_path)
    for seen in (np.asarray(load_image(path)), decode_deep(path).levels):
        assert not seen[30:].any() and not seen[:, :20].any() and seen[1:20, 30:50].all()
    np.testing.assert_array_equal(np.asarray(load_image(path))[:20, 30:50], TWIN[:20, 30:50])


@pytest.mark.parametrize("view", "FL")
@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize(
    ("photometric", "shape"), [("MONOCHROME2", "INVERSE"), ("MONOCHROME1", "IDENTITY")]
)
def test_where_tags_conflict_about_inversion_the_pixels_decide(
    tmp_path, view, negative, photometric, shape
):
    chest = np.asarray(load_image(*write_chests(tmp_path, view)))
    dataset = dicom(~chest if negative else chest, photometric, 8, PresentationLUTShape=shape)
    np.testing.assert_array_equal(load_image(write(dataset, tmp_path)), chest)


def test_a_stale_orientation_does_not_turn_an_upright_chest(tmp_path):
    chest = np.asarray(load_image(*write_chests(tmp_path, "F")))
    path = write(dicom(chest, bits=8, PatientOrientation=["H", "L"]), tmp_path)
    np.testing.assert_array_equal(load_image(path), chest)


def test_only_dicom_files_have_cache_keys_that_follow_the_decoder(tmp_path):
    Image.fromarray(TWIN).save(tmp_path / "x.png")
    studies = Studies.of([tmp_path / "x.png", write(dicom(WIDE), tmp_path)])
    assert [a == b for a, b in zip(studies.cache_keys, studies.digests, strict=True)] == [1, 0]


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("dtype", "border", "declared"),
    [(np.uint16, 65535, [65535]), (np.int16, -2000, [63536]), (np.uint16, 65100, [65535, 65000])],
)
def test_padding_is_black_and_takes_none_of_the_greys(
    tmp_path, photometric, dtype, border, declared
):
    anatomy = WIDE * 16 if photometric == "MONOCHROME2" else 4095 - WIDE * 16
    dataset = dicom(np.pad(anatomy.astype(dtype), 8, constant_values=border), photometric, 16)
    for name, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), declared, strict=False):
        dataset.add_new(name, "US", value)
    np.testing.assert_array_equal(load_image(write(dataset, tmp_path)), np.pad(TWIN, 8))


@pytest.mark.parametrize("scale", [1.02, 0.06, 1.6, 10, 258, 4200])
@pytest.mark.parametrize("offset", [0, -0.01])
def test_floats_of_any_range_take_all_the_greys(tmp_path, scale, offset):
    ramp = np.linspace(offset, 1, 64 * 64, dtype=np.float32).reshape(64, 64)
    Image.fromarray(ramp * scale).save(tmp_path / "x.tif")
    np.testing.assert_allclose(load_image(tmp_path / "x.tif"), ramp.clip(0) * 255, atol=8)


def test_a_twelve_bit_jpeg(tmp_path):
    pytest.importorskip("libjpeg")
    path = Path(pydicom.__file__).parent / "data/test_files/JPGExtended.dcm"
    dataset = pydicom.dcmread(path)
    assert dataset.BitsStored == 12
    image = load_image(path)
    assert image.size == (256, 1024) and not pixels.is_flat(np.asarray(image))
    dataset.PixelData = encapsulate([get_frame(dataset.PixelData, 0)[:3000]])
    with pytest.raises(BicalError, match="cut off"):
        load_image(write(dataset, tmp_path))


def test_a_decoder_that_fails_to_import_is_named_and_spares_other_files(tmp_path):
    packed = lossless(tmp_path, "JPEGLosslessProcess14_1")
    for decoder in ("gdcm", "libjpeg"):
        (tmp_path / f"{decoder}.py").write_text("raise AttributeError('broken build')")
    code = (
        "from bical.data import load_image; print(load_image('IM0001').size); load_image('packed')"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=packed.parent, capture_output=True, text=True
    )
    assert done.stdout == "(64, 48)\n"
    assert "decoder is missing or fails to import" in done.stderr and "damaged" not in done.stderr


def test_dicom_with_no_preamble(tmp_path):
    dataset = dicom(WIDE * 16)
    del dataset.file_meta
    dataset.save_as(tmp_path / "x", implicit_vr=True)
    assert_twin(tmp_path / "x")


@pytest.mark.parametrize(
    ("values", "bits", "codec", "syntax"),
    [(TWIN, 8, "JPEG", uid.JPEGBaseline8Bit), (WIDE * 257, 16, "JPEG2000", uid.JPEG2000Lossless)],
)
def test_compressed_dicom(tmp_path, values, bits, codec, syntax):
    stream = io.BytesIO()
    Image.fromarray(~values).save(stream, codec, no_jp2=True)
    dataset = dicom(values, "MONOCHROME1", bits, PixelData=encapsulate([stream.getvalue()]))
    dataset.file_meta.TransferSyntaxUID = syntax
    assert_twin(write(dataset, tmp_path), within=3)


def lossless(folder, syntax):
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(write(dicom(WIDE * 16), folder)))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(folder / "packed"))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    return folder / "packed"


@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
def test_lossless_dicom(tmp_path, syntax):
    path = lossless(tmp_path, syntax)
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_twin(path)


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless"])
def test_a_cut_off_stream_inside_a_whole_dicom_is_refused(tmp_path, syntax):
    dataset = pydicom.dcmread(lossless(tmp_path, syntax))
    stream = get_frame(dataset.PixelData, 0)
    dataset.PixelData = encapsulate([stream[: len(stream) // 2]])
    with pytest.raises(BicalError, match="cut off"):
        load_image(write(dataset, tmp_path))


def test_a_real_dicom_has_a_spine_brighter_than_its_lungs(real_data):
    image = np.asarray(load_image(real_data / "dicom" / "siim_monochrome2.dcm"))
    assert image[300:600, 480:560].mean() > image[300:600, 220:340].mean() + 30


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["x.png", "x.jpg", "x.tif", "IM0001", "packed"])
@pytest.mark.parametrize(("share", "reason"), [(0, "empty"), (0.6, "cut off")])
def test_empty_and_cut_off_files_are_refused(tmp_path, name, share, reason):
    lossless(tmp_path, "JPEGLosslessProcess14_1")
    path = tmp_path / name
    if not path.exists():
        Image.fromarray(TWIN).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(BicalError, match=reason) as caught:
        load_image(path)
    assert str(path) in caught.value.details
    assert name not in str(caught.value)


def test_several_frames_are_refused(tmp_path):
    with pytest.raises(BicalError, match="several frames"):
        load_image(write(dicom(np.stack([WIDE, WIDE])), tmp_path))


def test_an_image_too_large_is_refused(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "x.png")
    assert pixels.MAX_PIXELS < 9000**2
    for path in (tmp_path / "x.png", write(dicom(WIDE, Rows=9000, Columns=9000), tmp_path)):
        with pytest.raises(BicalError, match="too large, over 80 megapixels"):
            load_image(path)


def test_loading_images_needs_neither_pydantic_nor_pydicom():
    code = "import sys, bical.data; sys.exit(bool({'pydantic', 'pydicom'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
