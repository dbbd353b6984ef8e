"""Cameras, each in the unhelpful state that it powers up in."""

import numpy as np

from heatlight.model.frame import host_now_ns
from tests.capture.genicam.device import Device, Node, choice, constant

SCENE_RGB = (0.6, 0.3, 0.1)  # of full scale, in 10 ms
SCENE_K = 300.0
NUC_S = 0.5


class Blackfly(Device):
    vendor, model, serial = "FLIR", "Blackfly S BFS-U3-16S2C", "2001"
    exposure_lag_frames = 3
    tile = "RGGB"
    formats = ("{}8", "Mono8", "Mono16", "RGB8", "BGR8", "{}12p", "{}16", "YCbCr8")
    unanswered_triggers = 1

    def features(self):
        def streaming():
            return self.streaming

        def automatic(name):
            return lambda: self[name] != "Off"

        def for_trigger(*entries, **rules):
            return choice(*entries, selector="TriggerSelector", **rules)

        return {
            "AcquisitionMode": choice("SingleFrame", "Continuous", locked=streaming),
            "Width": Node(48, low=8, high=lambda: 64 - self["OffsetX"], step=4, locked=streaming),
            "Height": Node(48, low=8, high=lambda: 48 - self["OffsetY"], step=2, locked=streaming),
            "OffsetX": Node(3, high=lambda: 64 - self["Width"]),
            "OffsetY": Node(0, high=lambda: 48 - self["Height"]),
            "ReverseX": Node(True, locked=streaming),
            "PixelFormat": choice(
                *(name.format(f"Bayer{self.tile[:2]}") for name in self.formats), locked=streaming
            ),
            "AdcBitDepth": choice("Bit12", "Bit10", locked=streaming),
            "ExposureAuto": choice("Continuous", "Off"),
            "ExposureTime": Node(
                15_000.0,
                low=20.0,
                high=lambda: 0.95e6 * self.period_s() if self._limited() else 30e6,
                locked=automatic("ExposureAuto"),
            ),
            "AcquisitionFrameRateEnable": Node(False),
            "AcquisitionFrameRate": Node(
                55.0,
                low=0.5,
                high=lambda: min(200.0, 0.95e6 / self["ExposureTime"]),
                locked=lambda: not self._limited(),
            ),
            "GainAuto": choice("Continuous", "Off"),
            "Gain": Node(7.5, low=0.0, high=40.0, locked=automatic("GainAuto")),
            "BalanceWhiteAuto": choice("Continuous", "Off"),
            "BalanceRatioSelector": choice("Red", "Blue"),
            "BalanceRatio": Node(
                1.6,
                low=0.25,
                high=8.0,
                selector="BalanceRatioSelector",
                locked=automatic("BalanceWhiteAuto"),
            ),
            "GammaEnable": Node(True),
            "Gamma": Node(0.8, low=0.25, high=4.0),
            "TriggerSelector": choice("AcquisitionStart", "FrameStart"),
            "TriggerMode": for_trigger("Off", "On"),
            "TriggerSource": for_trigger(
                "Line3", "Line0", "Software", locked=lambda: self["TriggerMode"] == "On"
            ),
            "TriggerSoftware": Node(None),
            "ChunkModeActive": Node(False, locked=streaming),
            "ChunkSelector": choice("Timestamp", "ExposureTime"),
            "ChunkEnable": Node(False, selector="ChunkSelector", locked=streaming),
            "TimestampLatch": Node(None),
            "TimestampLatchValue": constant(0),
        }

    def period_s(self):
        return 1 / (self["AcquisitionFrameRate"] if self._limited() else 200)

    def runs_free(self):
        return "On" not in self.nodes["TriggerMode"].by_entry.values()

    def states_exposure(self):
        return self["ChunkModeActive"] and self.nodes["ChunkEnable"].by_entry.get("ExposureTime")

    def execute(self, command):
        super().execute(command)
        if command == "TriggerSoftware":
            self.unanswered_triggers -= 1
            if self.unanswered_triggers < 0:
                self.pulse("Software")

    def pulse(self, source):
        armed = self.nodes["TriggerMode"].by_entry.get("FrameStart") == "On"
        if self.streaming and armed and self["TriggerSource"] == source:
            self.expose(host_now_ns())

    def gains(self):
        ratios = self.nodes["BalanceRatio"]
        red, blue = (ratios.by_entry.get(colour, ratios.value) for colour in ("Red", "Blue"))
        return np.array([red, 1, blue]) * 10 ** (self["Gain"] / 20)

    def picture(self, exposure):
        levels = np.minimum(np.array(SCENE_RGB) * self.gains() * exposure.exposure_us / 10_000, 1)
        levels **= 1 if self["GammaEnable"] is False else self["Gamma"]
        name, height, width = self["PixelFormat"], self["Height"], self["Width"]
        if name.endswith("8"):
            counts = np.rint(levels * 255).astype(np.uint8)
        else:
            white_dn = 1023 if "10" in name else 4095
            counts = np.rint(levels * white_dn).astype(np.uint16) << (4 if "16" in name else 0)
        if name.startswith("Mono"):
            return np.full((height, width), counts[1])
        if not name.startswith("Bayer"):
            return np.tile(counts[["RGB".index(c) for c in name[:3]]], (height, width, 1))
        # Like some real ones, it keeps the format's name when a flip or offset moves the pattern.
        tile = counts[["RGB".index(colour) for colour in self.tile]].reshape(2, 2)
        tile = np.roll(tile, (self["OffsetY"], self["OffsetX"] + self["ReverseX"]), axis=(0, 1))
        return np.tile(tile, (height // 2, width // 2))

    def _limited(self):
        return self["AcquisitionFrameRateEnable"] and self.runs_free()


class Ids(Blackfly):
    """Its gains are factors, white balance among them, and its deep formats are its own."""

    vendor, model, serial = "IDS Imaging Development Systems GmbH", "U3-356xXLE-C", "4103"
    formats = ("{}8", "{}10g40IDS", "{}12g24IDS")
    without = ("BalanceRatioSelector", "BalanceRatio", "AdcBitDepth")

    def features(self):
        left = {"AnalogAll": 1.5, "DigitalAll": 1.1, "DigitalRed": 1.4, "DigitalBlue": 2.3}
        return super().features() | {
            "GainSelector": choice("DigitalBlue", "DigitalGreen", *list(left)[:3]),
            "Gain": Node(1.0, low=1.0, high=16.0, selector="GainSelector", by_entry=left),
        }

    def gains(self):
        of = self.nodes["Gain"].by_entry.get
        colours = [of(f"Digital{colour}", 1.0) for colour in ("Red", "Green", "Blue")]
        return np.array(colours) * of("AnalogAll") * of("DigitalAll")

    def wire_bytes(self, pixels):
        count, low_bits = (4, 2) if "10g40" in self["PixelFormat"] else (2, 4)
        data = bytearray()
        for group in pixels.reshape(-1, count).tolist():
            data.extend(value >> low_bits for value in group)
            data.append(sum(v % 2**low_bits << place * low_bits for place, v in enumerate(group)))
        return bytes(data)


class FlirThermal(Device):
    during_nuc = "repeats"  # or "gap"
    nuc_delay_s = 0.1
    sends_8_bit = False  # whatever it is set to
    nuc_ns = (0, 0)

    def execute(self, command):
        super().execute(command)
        if command == "NUCAction":
            start_ns = host_now_ns() + self.nuc_delay_s * 1e9
            self.nuc_ns = (start_ns, start_ns + NUC_S * 1e9)

    def shown_at(self, number, start_ns):
        if not self.nuc_ns[0] <= start_ns < self.nuc_ns[1]:
            return number
        return self.exposures[-1].shown if self.during_nuc == "repeats" else None

    def states_exposure(self):
        return False

    def picture(self, exposure):
        """The scene, with one pixel of noise."""
        pixels = np.full((self["Height"], self["Width"]), round(self.counts()), np.uint16)
        pixels[0, 0] += exposure.shown % 100
        eight_bit = self.sends_8_bit or self["PixelFormat"] == "Mono8"
        return pixels.astype(np.uint8) if eight_bit else pixels


class Ax5(FlirThermal):
    vendor, model, serial = "FLIR Systems AB", "FLIR AX5", "6301"
    ticks_per_s = 2_083_333
    first_counter = 65530
    formats = ("Mono8", "Mono14", "Mono16")
    linear_mode = ("Off", "On")

    def features(self):
        return {
            "AcquisitionMode": choice("Continuous", "SingleFrame"),
            "Width": constant(40),
            "Height": constant(32),
            "PixelFormat": choice(*self.formats, locked=lambda: self.streaming),
            "CMOSBitDepth": choice("bit8bit", "bit14bit"),
            "TemperatureLinearMode": choice(*self.linear_mode) if self.linear_mode else Node(False),
            "TemperatureLinearResolution": choice("Low", "High"),
            "SensorGainMode": choice("LowGainMode", "HighGainMode"),
            "NUCMode": choice("Automatic", "Manual", "External"),
            "NUCAction": Node(None),
            "SensorVideoStandard": choice("NTSC30HZ", "PAL25Hz", "NTSC60HZ", "PAL50HZ"),
            "SyncMode": choice("Disabled", "SelfSyncMaster", "SelfSyncSlave"),
            "SensorTemperature": constant(31.5),
            "ObjectEmissivity": Node(0.95, high=1.0),
            "R": constant(366_000),
            "B": constant(1428.0),
            "F": constant(1.0),
            "OInt": constant(-342),
            "GevSCPSPacketSize": Node(576, low=576, high=9000, step=4),
            "GevTimestampTickFrequency": constant(self.ticks_per_s),
            "GevTimestampControlLatch": Node(None),
            "GevTimestampValue": constant(0),
        }

    def period_s(self):
        return 1.001 / 60 if self["SensorVideoStandard"] == "NTSC60HZ" else 1.001 / 30

    def runs_free(self):
        return self["SyncMode"] != "SelfSyncSlave"

    def counts(self):
        if self["TemperatureLinearMode"] in ("On", True):
            counts = SCENE_K / {"High": 0.04, "Low": 0.4}[self["TemperatureLinearResolution"]]
        else:
            counts = self["R"] / (np.exp(self["B"] / SCENE_K) - self["F"]) + self["OInt"]
        counts = counts if self["CMOSBitDepth"] == "bit14bit" else counts % 256
        return counts + (0xC000 if self["PixelFormat"] == "Mono16" else 0)


class A70(FlirThermal):
    vendor, model, serial = "FLIR Systems", "FLIR A70", "8901"
    clock_start_s = 1.7e9
    during_nuc = "gap"

    def features(self):
        return {
            "AcquisitionMode": choice("Continuous"),
            "Width": constant(40),
            "Height": constant(30),
            "PixelFormat": choice("Mono8", "Mono16", locked=lambda: self.streaming),
            "VideoSourceSelector": choice("Visual", "IR"),
            "ImageMode": choice("MSX", "Thermal"),
            "IRFormat": choice("Radiometric", "TemperatureLinear100mK", "TemperatureLinear10mK"),
            "IRFrameRate": choice("Rate30Hz", "Rate15Hz", "Rate7Hz"),
            "NUCMode": choice("Automatic", "Off"),
            "NUCAction": Node(None),
            "DeviceTemperature": constant(314.4),
            "NoiseReduction": choice("On", "Off"),
            "ExtOpticsTransmission": Node(0.86, high=1.0),
            "ExtOpticsTemperature": Node(293.15, high=5000.0),
            "R": constant(22474.88),
            "B": constant(1520.0),
            "F": constant(1.05),
            "J0": constant(19896),
            "J1": constant(20.4925),
            "TimestampLatch": Node(None),
            "TimestampLatchValue": constant(0),
        }

    def period_s(self):
        return {"Rate30Hz": 1 / 30, "Rate15Hz": 1 / 15, "Rate7Hz": 1 / 7.5}[self["IRFrameRate"]]

    def counts(self):
        if (self["VideoSourceSelector"], self["ImageMode"]) != ("IR", "Thermal"):
            return 128
        if self["IRFormat"] == "Radiometric":
            return self["J0"] + self["J1"] * self["R"] / (np.exp(self["B"] / SCENE_K) - self["F"])
        return SCENE_K / (0.1 if "100mK" in self["IRFormat"] else 0.01)
