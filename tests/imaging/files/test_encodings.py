"""One picture, however it was saved, is the same light."""

import struct
import zlib
from io import BytesIO

import numpy as np
import OpenEXR
import pytest
import tifffile
from imagecodecs import cms_profile
from PIL import Image, ImageCms

from heatlight import import_files
from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import linear_to_srgb, srgb_to_linear
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.formats.false_colour import versions
from heatlight.imaging.radiometry import to_celsius
from heatlight.imaging.reading import read_frames, read_pair, read_visible, shot_from_arrays
from heatlight.imaging.writing import encode_picture
from tests.imaging.files.samples import (
    counts,
    fff_bytes,
    heat,
    numpy_bytes,
    photo,
    pillow_bytes,
    read_thermal,
    refused,
    save,
    tiff_bytes,
    twelve_bit_tiff_bytes,
)

BYTES = photo(48, 32)
PLANES = np.moveaxis(BYTES, 2, 0)
WORDS = BYTES.astype(np.uint16) * 257
LIGHT = srgb_to_linear(BYTES / 255)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ADOBE = cms_profile("adobergb")
# The published matrices from linear sRGB, which owe nothing to the library that undoes them.
ADOBE_LIGHT = LIGHT @ np.array([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]]).T
P3_FROM_SRGB = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
P3_LIGHT = LIGHT @ P3_FROM_SRGB.T
IN_ADOBE = ADOBE_LIGHT ** (256 / 563)
ADOBE_XY = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)


def words(levels):
    return np.round(levels * 65535).astype(np.uint16)


def png(pixels, **chunks):
    data = encode_picture(pixels)
    for name, body in chunks.items():
        body = name.encode() + body
        chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
        data = data[:33] + chunk + data[33:]
    return data


def fixed(*values):
    return struct.pack(f">{len(values)}I", *(round(value * 1e5) for value in values))


def jpeg(levels, **options):
    pixels = np.round(levels * 255).astype(np.uint8)
    return pillow_bytes(pixels, "JPEG", quality=100, subsampling=0, **options)


def bmp(pixels, icc):
    """With the fifth version of the header, as GIMP and ImageMagick write it."""
    plain = pillow_bytes(pixels, "BMP")
    header = struct.pack("<I", 124) + plain[18:54] + bytes(16) + b"DEBM" + bytes(52)
    header += struct.pack("<3I", 124 + len(plain) - 54, len(icc), 0)
    return plain[:10] + struct.pack("<I", 138) + header + plain[54:] + icc


def cameras_adobe_exif():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    return exif


def composite(order):
    tables = [np.outer(np.eye(3)[band], np.arange(256)).astype(np.uint8) for band in order]
    metadata = {"axes": "CYX", "mode": "composite", "LUTs": tables}
    return tiff_bytes(PLANES[order], imagej=True, metadata=metadata)


def light_in(path, **options):
    take, camera = read_visible(path, **options)
    return develop_visible([take], camera)[0]


SAME_LEVELS = {
    "16-bit TIFF, sRGB profile": lambda: tiff_bytes(WORDS, iccprofile=SRGB),
    "float TIFF, sRGB profile": lambda: tiff_bytes(
        np.float32(BYTES / 255), iccprofile=SRGB, photometric="rgb"
    ),
    "16-bit PNG, iCCP": lambda: png(WORDS, iCCP=b"p\0\0" + zlib.compress(SRGB)),
    "16-bit PNG, sRGB": lambda: png(WORDS, sRGB=b"\0", gAMA=fixed(1)),
    "16-bit PNG, gAMA": lambda: png(WORDS, gAMA=fixed(1 / 2.2)),
    "16-bit PNG, cICP": lambda: png(WORDS, cICP=bytes([1, 13, 0, 1])),
    "float 0-255": lambda: tiff_bytes(np.float32(BYTES), photometric="rgb"),
    "float 0-1": lambda: numpy_bytes(BYTES / 255),
    "half float 0-1": lambda: numpy_bytes(np.float16(BYTES / 255)),
    "32-bit TIFF, sRGB profile": lambda: tiff_bytes(
        np.uint32(WORDS) * 65537, iccprofile=SRGB, photometric="rgb"
    ),
    "int64": lambda: numpy_bytes(BYTES.astype(np.int64)),
    "channels first": lambda: numpy_bytes(PLANES),
    "channels first, with alpha": lambda: numpy_bytes(np.vstack([PLANES, PLANES[:1] * 0 + 255])),
    "a batch of one": lambda: numpy_bytes(np.float32(PLANES[None])),
    "ImageJ composite": lambda: composite([0, 1, 2]),
    "ImageJ composite, reordered": lambda: composite([2, 0, 1]),
    "OME planes": lambda: tiff_bytes(
        PLANES, ome=True, photometric="minisblack", metadata={"axes": "CYX"}
    ),
}
CONVERTED = {
    "Adobe TIFF": (lambda: tiff_bytes(words(IN_ADOBE), iccprofile=ADOBE), 0.3),
    "12-bit TIFF, sRGB profile": (
        lambda: twelve_bit_tiff_bytes(np.uint16(BYTES / 255 * 4095 + 0.5), iccprofile=SRGB),
        0.1,
    ),
    "Adobe as floats to 255": (
        lambda: tiff_bytes(np.float32(255 * IN_ADOBE), iccprofile=ADOBE, photometric="rgb"),
        0.3,
    ),
    "Adobe BMP": (lambda: bmp(np.uint8(IN_ADOBE * 255 + 0.5), ADOBE), 1),
    "Adobe JPEG": (lambda: jpeg(IN_ADOBE, icc_profile=ADOBE), 1.5),
    "Adobe by EXIF": (lambda: jpeg(IN_ADOBE, exif=cameras_adobe_exif()), 1.5),
    "Adobe WebP": (
        lambda: pillow_bytes(
            np.uint8(IN_ADOBE * 255 + 0.5), "WEBP", lossless=True, icc_profile=ADOBE
        ),
        1,
    ),
    "Adobe by cHRM": (
        lambda: png(words(IN_ADOBE), gAMA=fixed(256 / 563), cHRM=fixed(*ADOBE_XY)),
        0.3,
    ),
    "P3 by cICP": (lambda: png(words(linear_to_srgb(P3_LIGHT)), cICP=bytes([12, 13, 0, 1])), 0.3),
    "gamma 1.8": (lambda: png(words(LIGHT ** (1 / 1.8)), gAMA=fixed(1 / 1.8)), 0.1),
    "linear by gAMA": (lambda: png(words(LIGHT), gAMA=fixed(1)), 0.1),
}


@pytest.mark.parametrize("form", SAME_LEVELS)
def test_srgb_levels_in_any_container_are_the_same_light(tmp_path, form):
    path = save(tmp_path / "a.img", SAME_LEVELS[form]())
    np.testing.assert_allclose(light_in(path), LIGHT, atol=1e-6)


@pytest.mark.parametrize("form", CONVERTED)
def test_other_colour_spaces_are_converted(tmp_path, form):
    make, most_levels = CONVERTED[form]
    path = save(tmp_path / "a.img", make())
    assert np.abs(linear_to_srgb(light_in(path)) * 255 - BYTES).mean() < most_levels
    reading = read_visible(path)[1].read_from
    assert (reading.basis, reading.tone_curved) == ("declared", form != "linear by gAMA")


def test_grey_profiles_and_openexr_primaries(tmp_path):
    profile = cms_profile("gray", whitepoint=(0.3457, 0.3585), gamma=1.8)
    path = save(
        tmp_path / "a.tif", tiff_bytes(words(LIGHT[..., 0] ** (1 / 1.8)), iccprofile=profile)
    )
    np.testing.assert_allclose(light_in(path)[..., 1], LIGHT[..., 0], atol=2e-3)
    header = {"type": OpenEXR.scanlineimage, "chromaticities": (*ADOBE_XY[2:], *ADOBE_XY[:2])}
    OpenEXR.File(header, {"RGB": np.float32(5 * ADOBE_LIGHT)}).write(str(tmp_path / "a.exr"))
    np.testing.assert_allclose(light_in(tmp_path / "a.exr"), 5 * LIGHT, atol=5e-3)


def test_a_shot_says_how_each_file_was_read(tmp_path):
    thermal = save(tmp_path / "t.png", counts())
    shot = read_pair(save(tmp_path / "v.png", words(LIGHT)), thermal, black_hot=True)
    assert [str(each) for each in shot.readings.values()] == [
        "v.png (PNG, 16-bit colour) read as linear (assumed)",
        "t.png (PNG, 16-bit grey) read as black-hot (as asked)",
    ]
    assert [concern.code for concern in shot.concerns] == ["assumed-linear"]
    tagged = save(tmp_path / "v.tif", tiff_bytes(WORDS, iccprofile=SRGB))
    assert not read_pair(tagged, thermal).concerns
    np.testing.assert_allclose(light_in(tagged, encoding="linear"), BYTES / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (numpy_bytes(BYTES + 0.01 * heat(48, 32)[..., None]), "8-bit sRGB levels or linear"),
        (tiff_bytes(WORDS, iccprofile=SRGB[:200]), "profile .* is damaged"),
        (png(WORDS, cICP=bytes([9, 16, 0, 1])), "HDR"),
    ],
    ids=["fractions", "broken profile", "PQ"],
)
def test_what_cannot_be_told_is_asked_and_can_be_answered(tmp_path, stored, cause):
    path = save(tmp_path / "a.img", stored)
    with pytest.raises(InputError, match=f"{cause}.*--encoding"):
        read_visible(path)
    np.testing.assert_allclose(light_in(path, encoding="srgb"), LIGHT, atol=1e-3)


def test_a_stack_is_no_photograph_and_a_misspelt_option_is_refused(tmp_path):
    in_time = tiff_bytes(PLANES, imagej=True, metadata={"axes": "TYX"})
    for stored in (in_time, numpy_bytes(np.stack([BYTES] * 3))):
        with refused("frames"):
            read_visible(save(tmp_path / "a.img", stored))
    for options in ({"blackhot": True}, {"encoding": "gamma"}, {"thermal_unit": "C"}):
        with pytest.raises(UsageError, match="Choose from"):
            read_thermal(tmp_path / "a.img", **options)


@pytest.mark.parametrize("count", [2, 3, 4, 11])
def test_a_thermal_stack_is_the_same_in_tiff_and_numpy(tmp_path, count):
    frames = np.array([counts() + 10 * n for n in range(count)])
    page_by_page = BytesIO()
    with tifffile.TiffWriter(page_by_page) as tiff:
        for frame in frames:
            tiff.write(frame)
        tiff.write(frames[0] > 0, subfiletype=4, photometric="mask")
        tiff.write(frames[0, ::4, ::4], subfiletype=1)
    forms = [tiff_bytes(frames, photometric="minisblack"), page_by_page.getvalue()]
    forms += [numpy_bytes(frames), tiff_bytes(frames, imagej=True, metadata={"axes": "TYX"})]
    for mode in ("grayscale", "composite"):  # tifffile's default, before and after 2026.11
        forms += [
            tiff_bytes(frames, imagej=True, photometric="minisblack", metadata={"mode": mode})
        ]
    forms += [tiff_bytes(frames, imagej=True, truncate=True, metadata={"axes": "TYX"})]
    if count in (3, 4):  # as tifffile stores so few when it is told nothing
        forms += [tiff_bytes(frames, photometric="rgb", planarconfig="separate")]
    for stored in forms:
        take, _ = read_thermal(save(tmp_path / "a.img", stored))
        np.testing.assert_allclose(take.pixels_dn, frames[-8:].mean(axis=0))


def test_a_screenshot_in_a_wide_colour_space_keeps_its_palette(tmp_path):
    levels = np.uint8(heat() * 255)
    light = srgb_to_linear(versions("jet")[0][levels] / 255) @ P3_FROM_SRGB.T
    stored = png(np.uint8(linear_to_srgb(light) * 255 + 0.5), cICP=bytes([12, 13, 0, 1]))
    take, _ = read_thermal(save(tmp_path / "a.png", stored))
    assert np.median(np.abs(take.pixels_dn.astype(int) - levels)) <= 1


def test_false_colour_with_its_channels_first_is_not_three_frames(tmp_path):
    levels = np.uint8(heat() * 255)
    picture = versions("jet")[0].round().astype(np.uint8)[levels]
    take, _ = read_thermal(save(tmp_path / "a.npy", numpy_bytes(np.moveaxis(picture, 2, 0))))
    assert np.median(np.abs(take.pixels_dn.astype(int) - levels)) <= 1


@pytest.mark.parametrize(
    ("dtype", "no_data", "declared"),
    [("u2", 0, True), ("u2", 65535, True), ("i4", -1, True), ("f4", 0.1, True), ("u2", 0, False)],
)
def test_no_data_is_never_a_temperature(tmp_path, dtype, no_data, declared):
    values = np.full((32, 40), 29315, dtype)
    values[:4] = no_data
    stored = tiff_bytes(values, extratags=[(42113, "s", 0, str(no_data))] * declared)
    take, camera = read_thermal(save(tmp_path / "a.tif", stored), thermal_unit="centikelvin")
    celsius = to_celsius(take.pixels_dn, camera.radiometry)
    assert np.isnan(celsius[:4]).all()
    np.testing.assert_allclose(celsius[4:], 20, atol=1e-3)


@pytest.mark.parametrize(
    ("offset", "stated", "told"),
    [(-273.15, "°C", None), (0, "K", "celsius"), (-273.15, "", "celsius"), (0, "", "centikelvin")],
)
def test_a_geotiffs_scale_offset_unit_and_mask_are_used(tmp_path, offset, stated, told):
    items = {"offset": offset, "scale": 0.01, "unittype": stated}
    xml = "".join(
        f'<Item name="{role.upper()}" sample="0" role="{role}">{value}</Item>'
        for role, value in items.items()
    )
    has_reading = np.broadcast_to(np.arange(40) >= 4, (32, 40))
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tag = (42112, "s", 0, f"<GDALMetadata>{xml}</GDALMetadata>".encode())
        tiff.write(np.full((32, 40), 29315, "u2"), extratags=[tag], metadata=None)
        tiff.write(has_reading, subfiletype=4, photometric="mask", metadata=None)
    take, camera = read_thermal(tmp_path / "a.tif", thermal_unit=told)
    expected = np.where(has_reading, 20, np.nan)
    np.testing.assert_allclose(to_celsius(take.pixels_dn, camera.radiometry), expected, atol=1e-3)


def test_deep_channels_that_are_nearly_alike_keep_their_depth(tmp_path):
    stored = numpy_bytes(np.dstack([counts() - 1, counts(), counts() + 1]))
    np.testing.assert_allclose(read_thermal(save(tmp_path / "a", stored))[0].pixels_dn, counts())


def test_a_hole_in_8_bit_levels_does_not_make_them_fractions(tmp_path):
    holed = np.float32(BYTES)
    holed[0, 0] = np.nan
    light = light_in(save(tmp_path / "a.npy", numpy_bytes(holed)))
    np.testing.assert_allclose(light[1:], LIGHT[1:], atol=1e-6)


def test_frames_that_would_be_misread_are_refused(tmp_path):
    first, second = (Image.fromarray(np.uint8(heat() * top)) for top in (100, 200))
    for name in ("a.png", "a.webp"):
        first.save(tmp_path / name, save_all=True, append_images=[second])
        with refused("animation"):
            read_thermal(tmp_path / name)
    with refused("frames_last"):
        read_thermal(save(tmp_path / "a.npy", numpy_bytes(np.dstack([counts()] * 6))))


def test_arrays_in_memory_are_read_as_their_files_would_be():
    thermal = np.where(heat() > 0.9, -9999, 20 + heat())
    shot = shot_from_arrays(BYTES / 255, thermal, {"thermal_unit": "celsius"})
    np.testing.assert_allclose(
        develop_visible(shot.visible, shot.visible_camera)[0], LIGHT, atol=1e-6
    )
    np.testing.assert_array_equal(np.isnan(shot.thermal.pixels_dn), thermal < 0)


RECORDINGS = {
    "a.tif": lambda frames: tiff_bytes(frames, photometric="minisblack"),
    "a.npy": numpy_bytes,
    "a.npz": lambda frames: numpy_bytes(frames=frames),
    "a.seq": lambda frames: b"".join(map(fff_bytes, frames)),
    "a.csv": lambda frames: "".join(
        f"Frame {n}\n" + "".join(",".join(map(str, row)) + "\n" for row in frame)
        for n, frame in enumerate(frames)
    ).encode(),
}


@pytest.mark.parametrize("name", RECORDINGS)
@pytest.mark.parametrize(
    "frames", ["g0", "ggg0gggg", "ggggggggg0000000000", "gtg", "gggggs", "Fgg"]
)
def test_blank_torn_and_shutter_frames_are_left_out_of_the_mean(tmp_path, name, frames):
    good = counts(16, 12)
    kinds = {"g": good, "0": good * 0, "F": good * 0 + 65535, "s": 13400 + good % 3}
    kinds["t"] = good * (np.arange(12) < 7)[:, None]
    stored = RECORDINGS[name](np.array([kinds[kind] for kind in frames], np.uint16))
    take, camera = read_thermal(save(tmp_path / name, stored))
    np.testing.assert_array_equal(take.pixels_dn, good)
    assert bool(camera.radiometry) == (name == "a.seq")


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_is_streamed_frame_by_frame(tmp_path, name):
    frames = np.array([counts(16, 12) + n for n in range(11)])
    files = read_frames(save(tmp_path / name, RECORDINGS[name](frames)), {})
    np.testing.assert_array_equal([file.thermal()[0].pixels for file in files], frames)


def test_a_padded_recording_that_is_cut_short_gives_its_whole_frames_first(tmp_path):
    frame = fff_bytes(counts(16, 12))
    files = read_frames(save(tmp_path / "a.seq", frame + bytes(65534) + frame + frame[:-9]), {})
    for _ in range(2):
        np.testing.assert_array_equal(next(files).thermal()[0].pixels, counts(16, 12))
    with refused("damaged"):
        next(files)


@pytest.mark.parametrize("spread", [100, 900, 40000])
def test_bytes_in_the_wrong_order_are_put_right_and_named(tmp_path, spread):
    true = np.uint16(8000 + spread * heat(320, 240))
    little_endian = b"P5 320 240 65535\n" + true.astype("<u2").tobytes()
    forms = [("a.pgm", little_endian), ("a.png", true.byteswap())]
    forms += [("a.npy", numpy_bytes(np.int16(true).byteswap()))] * (spread < 1000)
    for name, stored in forms:
        take, camera = read_thermal(save(tmp_path / name, stored))
        np.testing.assert_array_equal(take.pixels_dn, true)
        assert "bytes swapped" in camera.read_from.stored_as


def test_bytes_in_the_right_order_are_left_alone(tmp_path):
    noise = np.random.default_rng(0).integers(0, 65536, (60, 80), np.uint16)
    levels = np.uint16(heat() * 255)
    chart = np.where(heat() > 0.5, 0xF001, 0x1002).astype(np.uint16)
    for values in (noise, chart, levels, levels * 256, levels * 257, counts() * 4):
        take, _ = read_thermal(save(tmp_path / "a.png", values))
        np.testing.assert_array_equal(take.pixels_dn, values)


@pytest.mark.parametrize("planar", [False, True])
def test_a_tiffs_fourth_band_is_its_thermal_image(tmp_path, planar):
    celsius = np.float32(20 + 9 * heat(48, 32))
    bands = np.dstack([BYTES, celsius])
    options = {"planarconfig": "separate"} if planar else {}
    stored = tiff_bytes(np.moveaxis(bands, 2, 0) if planar else bands, photometric="rgb", **options)
    path = save(tmp_path / "a.tif", stored)
    for files in ([path], [path, path], [save(tmp_path / "b.png", BYTES), path]):
        shot = read_pair(*files, thermal_unit="celsius")
        np.testing.assert_array_equal(shot.visible[0].pixels_dn, BYTES)
        found = to_celsius(shot.thermal.pixels_dn, shot.thermal_camera.radiometry)
        np.testing.assert_allclose(found, celsius, atol=1e-3)
        assert [concern.code for concern in shot.concerns] == ["fourth-band"]
    save(tmp_path / "c.tif", stored)
    assert [shot.name for shot in import_files(tmp_path, tmp_path / "s").imported] == ["a", "c"]


def test_a_tiffs_alpha_is_still_alpha_and_a_second_band_is_refused(tmp_path):
    alpha = np.uint8(np.clip(heat(48, 32) * 3000 - 300, 0, 255))
    path = save(tmp_path / "a.tif", tiff_bytes(np.dstack([BYTES, alpha]), photometric="rgb"))
    np.testing.assert_array_equal(read_visible(path)[0].pixels_dn, BYTES * (alpha > 0)[..., None])
    two = tiff_bytes(
        np.dstack([counts(), counts(seed=1)]), photometric="minisblack", planarconfig="contig"
    )
    with refused("bands"):
        read_thermal(save(tmp_path / "b.tif", two))
