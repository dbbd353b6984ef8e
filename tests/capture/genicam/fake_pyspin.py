"""A strict stand-in for PySpin: Spinnaker's documented rules and error codes, and no more API."""

import sys
import weakref
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

from heatlight.model.camera_spec import CameraSpec
from tests.capture.genicam.device import Node, choice
from tests.capture.genicam.fake_pyspin_nodes import NODE_API, NodeMap, SpinnakerException, fail


class HostNodes(dict):
    """Settings that live in the SDK, not the camera."""

    connected = True

    def __init__(self, nodes):
        super().__init__({name: node.value for name, node in nodes.items()})
        self.nodes = nodes


class Image:
    def __init__(self, camera, exposure):
        self._device, self._lent, self._exposure = camera.device, camera.lent, exposure
        self._buffer = self._device.picture(exposure)
        self._lent.add(self)

    def IsIncomplete(self):
        return not self._exposure.complete

    def GetNDArray(self):
        if self not in self._lent or self._device["PixelFormat"].endswith("p"):
            fail(-1009, "released, or in a format that has no array")
        return self._buffer

    def GetWidth(self):
        return self._buffer.shape[1]

    def GetHeight(self):
        return self._buffer.shape[0]

    def GetFrameID(self):
        return self._device.counter(self._exposure)

    def GetTimeStamp(self):
        """In nanoseconds, as PySpin documents it. Some users report the camera's own ticks."""
        ticks, ticks_per_s = self._exposure.ticks, self._device.ticks_per_s
        is_known = self._device["GevTimestampTickFrequency"] and self._device.sdk_converts_ticks
        return ticks * 10**9 // ticks_per_s if is_known else ticks

    def GetChunkData(self):
        if self not in self._lent or not self._device.states_exposure():
            fail(-1014, "no chunk data")
        return SimpleNamespace(GetExposureTime=lambda: self._exposure.exposure_us)

    def Release(self):
        self._lent.remove(self)
        self._buffer[...] = 77  # the next frame lands here


class Camera:
    """A reference to a camera. The system cannot be released while one is alive."""

    def __init__(self, system, device):
        self._system, self.device = system, device
        self.lent = set()
        self._streaming = False
        self._stream = HostNodes(
            {
                "StreamBufferHandlingMode": choice(
                    "OldestFirst", "OldestFirstOverwrite", "NewestOnly"
                ),
                "StreamBufferCountMode": choice("Auto", "Manual"),
                "StreamBufferCountManual": Node(10, low=1, high=100),
            }
        )
        system.references.add(self)

    def GetTLDeviceNodeMap(self):
        device = self.device
        texts = {"VendorName": device.vendor, "ModelName": device.model}
        texts["SerialNumber"] = device.serial
        return NodeMap(HostNodes({f"Device{name}": Node(text) for name, text in texts.items()}))

    def Init(self):
        if self.device.held_elsewhere or self.device in self._system.initialised:
            fail(-1005, "access denied")
        self._system.initialised[self.device] = id(self)

    def GetNodeMap(self):
        if self._system.initialised.get(self.device) != id(self):
            fail(-1002, "not initialised")
        return NodeMap(self.device)

    def GetTLStreamNodeMap(self):
        return NodeMap(self._stream)

    def BeginAcquisition(self):
        self.GetNodeMap().check_connected()
        if self._streaming:
            fail(-1004, "already streaming")
        overwrite = self._stream["StreamBufferHandlingMode"] != "OldestFirst"
        self.device.start(self._stream["StreamBufferCountManual"], overwrite=overwrite)
        self._streaming = True

    def IsStreaming(self):
        return self._streaming

    def GetNextImage(self, timeout_ms):
        if type(timeout_ms) is not int or timeout_ms < 0:
            raise TypeError("argument 2 of type 'uint64_t'")
        if not self._streaming:
            fail(-1010, "stream is not started")
        if not self.device.connected:
            fail(self._system.code_when_unplugged, "camera removed")
        if self.device.sdk_fault:
            self.device.take(timeout_ms / 1000)
            fail(-1001, self.device.sdk_fault)
        starved = len(self.lent) >= self._stream["StreamBufferCountManual"]
        exposure = self.device.take(timeout_ms / 1000)
        if exposure is None or starved:
            fail(-1011, "failed waiting for EventData on NEW_BUFFER_DATA event")
        return Image(self, exposure)

    def EndAcquisition(self):
        if self.lent:
            self._system.misuse.append("an image was not released")
        if not self._streaming:
            fail(-1002, "not started")
        self._streaming = self.device.streaming = False
        self.GetNodeMap().check_connected()

    def DeInit(self):
        if self._streaming:
            fail(-1004, "still streaming")
        if self._system.initialised.get(self.device) == id(self):
            del self._system.initialised[self.device]


class CameraList:
    def __init__(self, system):
        self._cameras = [Camera(system, device) for device in system.devices if device.connected]
        system.uncleared.add(self)
        self._system = system

    def GetSize(self):
        return len(self._cameras)

    def GetByIndex(self, index):
        return self._cameras[index]

    def Clear(self):
        self._cameras.clear()
        self._system.uncleared.discard(self)


class System:
    """One for the process. It does not count its users, so the first release ends it."""

    code_when_unplugged = -1011  # or -1002 or -1010, by model and moment

    def __init__(self, devices):
        self.devices = devices
        self.alive = False
        self.references = weakref.WeakSet()
        self.initialised, self.uncleared, self.misuse = {}, set(), []

    def GetInstance(self):
        self.alive = True
        return self

    def GetCameras(self):
        if not self.alive:
            fail(-1002, "the system was released")
        return CameraList(self)

    def ReleaseInstance(self):
        if self.references or self.uncleared or self.initialised:
            self.misuse.append("released while something holds a camera")
            fail(-1004, "Can't clear a camera because something still holds a reference to it")
        self.alive = False


def make_module(devices):
    module = ModuleType("PySpin")
    vars(module).update(NODE_API, SpinnakerException=SpinnakerException, System=System(devices))
    return module


@contextmanager
def on_pyspin(monkeypatch, *devices):
    """Yields the spec of the first device. On leaving, the real SDK must not have aborted."""
    module = make_module(devices)
    monkeypatch.setitem(sys.modules, "PySpin", module)
    yield CameraSpec(backend="pyspin", serial=devices[0].serial if devices else None)
    assert not module.System.misuse
    assert not module.System.alive
