"""harvesters' stream over a fake device, whose features go through a real GenApi node map."""

import importlib.util
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from heatlight.capture.backends import import_sdk
from heatlight.model.camera_spec import CameraSpec
from heatlight.model.frame import host_now_ns
from tests.capture.genicam.device import constant
from tests.needs import require


def require_harvesters():
    require(importlib.util.find_spec("harvesters"), "harvesters is not installed")


def harvesters_core():
    return import_sdk("harvesters.core", "")[0]


def viky_spec(serial="0", **settings):
    """A camera of the real GenTL producer that comes with the genicam package."""
    require_harvesters()
    producer = Path(importlib.util.find_spec("genicam").origin).with_name("viky.cti")
    return CameraSpec(
        backend="harvesters", producer=producer, serial=serial, size_px=(120, 100), **settings
    )


class RawBuffer:
    """GenTL's own."""

    def __init__(self, acquirer, exposure):
        self.parent, self.exposure = acquirer, exposure
        self.pixels = acquirer.device.picture(exposure)
        self.height, self.width = self.pixels.shape[:2]
        self.padding_x = 0
        self.frame_id, self.timestamp = acquirer.device.counter(exposure), exposure.ticks
        acquirer.lent += 1

    @property
    def raw_buffer(self):
        return self.parent.device.wire_bytes(self.pixels) + b"chunks"


class Buffer:
    def __init__(self, raw):
        from harvesters.util.pfnc import dict_by_names

        dict_by_names[raw.parent.device["PixelFormat"]]  # it knows only the standard's formats
        image = SimpleNamespace(data=raw.pixels.reshape(-1), width=raw.width, height=raw.height)
        self.payload = SimpleNamespace(components=[image])
        self.module, self.timestamp = raw, raw.timestamp

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.module.parent.queue_buffer(self.module)

    def update_chunk_data(self):
        self.module.parent.parse_chunks(self.module)


class Acquirer:
    min_num_buffers = num_buffers = 3

    def __init__(self, device, config):
        from tests.capture.genicam.node_map import node_map_of

        self.Events = harvesters_core().ImageAcquirer.Events
        self.device, self.destroyed, self.lent = device, False, 0
        key = harvesters_core().ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE
        self._parses_chunks = harvesters_core().ParameterSet.get(key, True, config)
        self.remote_device = SimpleNamespace(node_map=node_map_of(device))
        self._callbacks = {}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.destroyed = True

    def add_callback(self, event, callback):
        self._callbacks[event] = callback

    def start(self):
        self.device.start(self.num_buffers, overwrite=False)

    def stop(self):
        self.device.streaming = False

    def queue_buffer(self, raw):
        self.lent -= 1
        raw.pixels[...] = 77  # the next frame lands here

    def parse_chunks(self, raw):
        from genicam import genapi

        if self.device.states_exposure():
            if self.device.garbled_chunks:
                raise genapi.RuntimeException("CheckBufferLayout(pBuffer, BufferLength) failed")
            self.device.nodes["ChunkExposureTime"].value = raw.exposure.exposure_us

    def try_fetch(self, *, timeout, is_raw=False):
        from genicam import gentl

        assert timeout > 0, "this would wait for ever"
        assert not self.destroyed
        if tick_s := self.device.wall_tick_s:
            now_s = host_now_ns() / 1e9
            timeout = (now_s // tick_s + timeout // tick_s + 1) * tick_s - now_s
        exposure = self.device.take(timeout)
        if exposure is None or self.lent >= self.num_buffers:
            return None
        if self.device.sdk_fault:
            raise gentl.InvalidBufferException(self.device.sdk_fault)
        if not exposure.complete:
            self._callbacks[self.Events.INCOMPLETE_BUFFER].emit(context=self)
            return None
        raw = RawBuffer(self, exposure)
        if self._parses_chunks:
            self.parse_chunks(raw)
        return raw if is_raw else Buffer(raw)


class DeviceInfo:
    def __init__(self, *, module, parent):
        self.device, self.parent = module, parent
        self.property_dict = {"vendor": module.vendor, "model": module.model}
        self.property_dict["serial_number"] = module.serial


class Harvester:
    def __init__(self, devices, acquirers):
        self._devices, self._acquirers = devices, acquirers
        self.device_info_list = []

    def add_file(self, path, check_validity):
        pass

    def update(self):
        assert all(acquirer.destroyed for acquirer in self._acquirers), "this would destroy them"
        interface = SimpleNamespace(module=Interface(self._devices))
        self.device_info_list[:] = [
            DeviceInfo(module=device, parent=interface)
            for device in interface.module.device_info_list
        ]

    def create(self, info, *, config=None):
        from genicam import gentl

        if info.device.held_elsewhere:
            raise gentl.AccessDeniedException("Requested operation is not allowed")
        self._acquirers.append(Acquirer(info.device, config))
        return self._acquirers[-1]

    def reset(self):
        self.update()


class Interface:
    def __init__(self, devices):
        self._devices = devices
        self.update_device_info_list(0)

    def update_device_info_list(self, timeout_ms):
        self.device_info_list = [device for device in self._devices if device.connected]


@contextmanager
def on_genapi(monkeypatch, *devices):
    """Yields the spec of the first device."""
    require_harvesters()
    acquirers = []
    for device in devices:
        if "ChunkEnable" in device.nodes:
            device.nodes["ChunkExposureTime"] = constant(0.0)
    monkeypatch.setattr(harvesters_core(), "Harvester", lambda: Harvester(devices, acquirers))
    monkeypatch.setattr(harvesters_core(), "DeviceInfo", DeviceInfo)
    serial = devices[0].serial if devices else None
    yield CameraSpec(backend="harvesters", producer=Path(__file__), serial=serial)
    assert all(acquirer.destroyed for acquirer in acquirers)
