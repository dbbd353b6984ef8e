from contextlib import closing

import numpy as np
import pytest

from heatlight.capture.backends import RawFrame, open_camera
from heatlight.capture.families.genicam import parse_format
from heatlight.errors import CameraError, CameraTimeoutError
from heatlight.imaging.develop import develop_visible
from heatlight.model.frame import host_now_ns
from heatlight.model.shot import Take
from tests.capture.genicam.device import choice, constant
from tests.capture.genicam.fake_harvester import on_genapi
from tests.capture.genicam.models import SCENE_RGB, Blackfly, Ids
from tests.refusals import refused

NO_CHUNKS = ("ChunkModeActive", "ChunkSelector", "ChunkEnable")


def seen_rgb(camera):
    """The scene's colour in 10 ms, through the product's own development."""
    frame = camera.grab(timeout_s=5)
    image, _ = develop_visible([Take(frame.pixels_dn, frame.exposure_s)], camera.info)
    return np.median(image, axis=(0, 1)) * 0.01 / frame.exposure_s


def green_dn(frame):
    return int(frame.pixels_dn[0, 1])


def expected_green_dn(exposure_s):
    return pytest.approx(min(SCENE_RGB[1] * exposure_s / 0.01, 1) * 65520, abs=16)


@pytest.mark.parametrize("tile", ["RGGB", "GRBG", "GBRG", "BGGR"])
@pytest.mark.parametrize("size_px", [None, (36, 42)])
def test_bayer_colours_are_linear_and_not_swapped_by_a_leftover_flip_or_a_crop(
    connect, tile, size_px
):
    camera = connect(Blackfly(tile=tile), size_px=size_px)
    assert camera.info.bayer_pattern == tile
    assert camera.info.size_px == (size_px or (64, 48))
    np.testing.assert_allclose(seen_rgb(camera), SCENE_RGB, rtol=0.005)


@pytest.mark.parametrize("name", ["RGB8", "BGR8", "BayerRG8"])
def test_every_colour_format_gives_the_same_colour(connect, name):
    camera = connect(Blackfly(), pixel_format=name)
    np.testing.assert_allclose(seen_rgb(camera), SCENE_RGB, atol=0.005)


def test_a_monochrome_camera_gives_its_full_depth(connect):
    camera = connect(Blackfly(formats=("Mono8", "Mono16")))
    assert camera.info.bayer_pattern is None
    assert green_dn(camera.grab(timeout_s=1)) == expected_green_dn(0.01)


def test_a_packed_format_is_used_only_where_it_is_unpacked_for_us(connect):
    info = connect(Blackfly(formats=("{}8", "{}12p"))).info
    wanted = {"pyspin": ("BayerRG8", 255), "harvesters": ("BayerRG12p", 4095)}[info.backend]
    assert (info.settings["PixelFormat"], info.white_level_dn) == wanted


def test_white_is_where_a_12_bit_sensor_saturates_in_16_bits(connect):
    camera = connect(Blackfly())
    camera.set_exposure(0.2)
    assert camera.grab(timeout_s=5).pixels_dn.min() == camera.info.white_level_dn == 65520


def test_gamma_is_set_to_one_where_it_has_no_switch(connect):
    camera = connect(Blackfly(without=["GammaEnable"]))
    np.testing.assert_allclose(seen_rgb(camera), SCENE_RGB, rtol=0.005)


def test_settings_are_recorded_as_read_back(connect):
    info = connect(Blackfly(), gain_db=6, frame_rate_hz=120).info
    wanted = {"Gain": 6.0, "GammaEnable": False, "ExposureAuto": "Off", "AdcBitDepth": "Bit12"}
    assert info.settings.items() >= wanted.items()
    assert info.frame_rate_hz == pytest.approx(120, rel=0.01)


@pytest.mark.parametrize("trigger", ["free", "software"])
@pytest.mark.parametrize("without", [(), NO_CHUNKS], ids=["chunks", "no chunks"])
@pytest.mark.parametrize("lag", [0, 3, 9])
def test_no_frame_was_exposed_before_the_exposure_change(connect, clock, trigger, without, lag):
    camera = connect(Blackfly(without=without, exposure_lag_frames=lag))
    camera.set_trigger(trigger)
    for exposure_s in (0.001, 0.00101, 0.03, 0.0001):
        clock.sleep(0.1)  # frames at the old exposure pile up
        assert camera.set_exposure(exposure_s) == pytest.approx(exposure_s)
        if trigger == "software":
            camera.fire_trigger()
        frame = camera.grab(timeout_s=1)
        assert frame.exposure_s == pytest.approx(exposure_s)
        assert green_dn(frame) == expected_green_dn(exposure_s)


def test_frames_that_state_their_exposure_end_the_wait_early(connect):
    device = Blackfly(exposure_lag_frames=1)
    camera = connect(device)
    made = len(device.exposures)
    camera.set_exposure(0.002)
    assert len(device.exposures) - made <= 3


def test_a_long_exposure_lowers_the_frame_rate_only_while_it_lasts(connect):
    device = Blackfly()
    camera = connect(device)
    assert camera.info.exposure_range_s == pytest.approx((20e-6, 1.9))
    assert camera.set_exposure(0.5) == pytest.approx(0.5)
    assert camera.grab(timeout_s=2).exposure_s == pytest.approx(0.5)
    assert camera.set_exposure(1e-9) == pytest.approx(20e-6)
    assert device["AcquisitionFrameRate"] == 30


def test_a_software_trigger_gives_one_frame_although_the_first_goes_unanswered(connect):
    camera = connect(Blackfly(unanswered_triggers=2))
    camera.set_trigger("software")
    camera.fire_trigger()
    middle_ns = host_now_ns() + 5e6
    assert camera.grab(timeout_s=1).host_time_ns == pytest.approx(middle_ns, abs=0.5e6)
    with pytest.raises(CameraTimeoutError):
        camera.grab(timeout_s=1)


def test_a_hardware_trigger_follows_only_its_own_line(connect):
    device = Blackfly()
    camera = connect(device, trigger_line="Line0")
    camera.set_trigger("hardware")
    device.pulse("Line3")
    with pytest.raises(CameraTimeoutError):
        camera.grab(timeout_s=1)
    device.pulse("Line0")
    assert camera.grab(timeout_s=1).host_time_ns == pytest.approx(
        device.exposures[-1].middle_ns, abs=1e6
    )
    camera.set_trigger("free")
    assert camera.grab(timeout_s=1).frame_id + 1 == camera.grab(timeout_s=1).frame_id


def test_an_unknown_trigger_line_is_named_and_the_stream_goes_on(connect):
    camera = connect(Blackfly(), trigger_line="Line9")
    with pytest.raises(CameraError, match=r"Line9.*Line3, Line0, Software"):
        camera.set_trigger("hardware")
    assert green_dn(camera.grab(timeout_s=1)) == expected_green_dn(0.01)


@pytest.mark.parametrize("left_on", ["AcquisitionStart", "FrameStart"])
@pytest.mark.parametrize("trigger", ["free", "software"])
def test_a_trigger_left_by_another_program_is_cleared_and_everything_put_back(
    connect, left_on, trigger
):
    device = Blackfly()
    device.nodes["TriggerMode"].by_entry[left_on] = "On"
    found = device.settings()
    camera = connect(device, size_px=(32, 32), nodes={"AdcBitDepth": "Bit10"})
    assert green_dn(camera.grab(timeout_s=1)) == expected_green_dn(0.01)
    camera.set_trigger(trigger)
    camera.set_exposure(0.4)
    camera.close()
    assert device.settings() == found


@pytest.mark.parametrize(
    ("keys", "code", "feature"),
    [
        ({"nodes": {"Gama": 1.0}}, "no_feature", "Gama"),
        ({"nodes": {"AdcBitDepth": "12"}}, "bad_value", "AdcBitDepth"),
        ({"nodes": {"Gain": "high"}}, "bad_value", "Gain"),
        ({"nodes": {"TimestampLatchValue": 5}}, "locked", "TimestampLatchValue"),
        ({"nodes": {"GammaEnable": True}}, "not_linear", "GammaEnable"),
        ({"nodes": {"ReverseX": True}}, "moved_pattern", "ReverseX"),
        ({"size_px": (30, 30)}, "bad_value", "Width"),
        ({"pixel_format": "YCbCr8"}, "bad_value", "PixelFormat"),
        ({"gain_db": 90}, "bad_value", "Gain"),
        ({"frame_rate_hz": 500}, "bad_value", "AcquisitionFrameRate"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_the_camera_as_found(connect, keys, code, feature):
    device = Blackfly()
    found = device.settings()
    with refused(CameraError, code, feature=feature):
        connect(device, **keys)
    assert device.settings() == found


@pytest.mark.parametrize(
    ("name", "choices"),
    [("AdcBitDepth", "Bit12, Bit10"), ("Gain", "0 to 40"), ("Width", "8 to 64 in steps of 4")],
)
def test_a_refusal_says_which_camera_it_was_and_what_it_takes(connect, name, choices):
    with pytest.raises(CameraError, match=rf"visible camera \(.*2001\).*takes {choices}\."):
        connect(Blackfly(), nodes={name: "high"})


def test_a_write_that_the_camera_forgets_is_noticed(connect):
    with refused(CameraError, "not_taken", feature="GammaEnable"):
        connect(Blackfly(ignores=["GammaEnable"]))


@pytest.mark.parametrize(("gain_db", "factor"), [(None, 1), (0, 1), (3, 1.413)])
def test_an_ids_cameras_gains_are_factors_and_another_programs_balance_goes(
    connect, gain_db, factor
):
    device = Ids(formats=("{}16",))
    found = device.settings()
    camera = connect(device, gain_db=gain_db)
    np.testing.assert_allclose(seen_rgb(camera), np.multiply(SCENE_RGB, factor), rtol=0.005)
    camera.close()
    assert device.settings() == found


@pytest.mark.parametrize(
    ("name", "found", "linear"),
    [("BslColorSpaceMode", "sRGB", "RGB"), ("LightSourceSelector", "Daylight", "Off")],
)
def test_baslers_older_colour_processing_is_off_while_open(connect, name, found, linear):
    class Basler(Blackfly):
        def features(self):
            return super().features() | {name: choice(found, linear)}

    device = Basler()
    camera = connect(device)
    assert device[name] == linear
    camera.close()
    assert device[name] == found


def test_a_gain_beyond_an_ids_camera_is_refused_in_decibels(connect):
    with pytest.raises(CameraError, match=r"gain_db to 30: it takes 0 to 24\.1"):
        connect(Ids(), gain_db=30)


@pytest.mark.parametrize(("name", "white_dn"), [(None, 4095), ("BayerRG10g40IDS", 1023)])
def test_ids_grouped_formats_give_their_full_depth(monkeypatch, clock, name, white_dn):
    with on_genapi(monkeypatch, Ids()) as spec:
        spec = spec.model_copy(update={"pixel_format": name})
        with closing(open_camera("visible", spec)) as camera:
            frames = [camera.grab(timeout_s=1) for _ in range(20)]  # more than it has buffers
    red, green, blue = np.rint(np.multiply(SCENE_RGB, white_dn))
    assert camera.info.white_level_dn == white_dn
    np.testing.assert_array_equal(
        frames[-1].pixels_dn, np.tile([[red, green], [green, blue]], (24, 32))
    )


@pytest.mark.parametrize(
    ("name", "data", "counts"),
    [
        ("Mono12g24IDS", "12 34 56", [0x126, 0x345]),
        ("Mono10g40IDS", "ff 00 80 01 e4", [0x3FC, 0x001, 0x202, 0x007]),
    ],
)
def test_ids_groups_hold_top_bytes_and_then_low_bits(name, data, counts):
    raw = RawFrame(np.frombuffer(bytes.fromhex(data), np.uint8), (len(counts), 1), 0, 0, None)
    assert parse_format(name, ("g24IDS", "g40IDS")).decode(raw).tolist() == [counts]


def test_chunks_that_harvesters_cannot_parse_cost_no_frame(monkeypatch, clock):
    device = Blackfly(garbled_chunks=True)
    with on_genapi(monkeypatch, device) as spec, closing(open_camera("visible", spec)) as camera:
        for exposure_s in (0.002, 0.005):
            camera.set_exposure(exposure_s)
            assert green_dn(camera.grab(timeout_s=1)) == expected_green_dn(exposure_s)


@pytest.mark.parametrize(
    "name", ["ResultingFrameRate", "ResultingFrameRateAbs", "BslResultingAcquisitionFrameRate"]
)
def test_a_baslers_rate_is_the_one_that_it_reaches_and_not_its_limit(connect, name):
    def basler():
        device = Blackfly(vendor="Basler", period_s=lambda: 1 / 14)
        device.nodes[name] = constant(14.0)
        return device

    with pytest.raises(CameraError, match="25 Hz: 14 Hz is the nearest"):
        connect(basler(), frame_rate_hz=25)
    camera = connect(basler())
    times_s = [camera.grab(timeout_s=1).host_time_ns / 1e9 for _ in range(15)]
    assert camera.info.frame_rate_hz == 14 == pytest.approx(14 / (times_s[-1] - times_s[0]), 0.01)
