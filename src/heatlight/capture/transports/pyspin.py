"""Teledyne FLIR's Spinnaker SDK, through PySpin.

Only `PyspinTransport._camera` may keep a camera: any other reference that outlives a call
makes the SDK's release fail, and the process abort at exit.
"""

import math
from typing import Any

import numpy as np

from heatlight.capture.backends import (
    BUFFER_COUNT,
    Dropped,
    Feature,
    RawFrame,
    SharedHandle,
    Transport,
)
from heatlight.capture.camera import FoundCamera
from heatlight.model.camera_info import Setting

_STREAM_SETTINGS: dict[str, Setting] = {
    "StreamBufferHandlingMode": "OldestFirstOverwrite",
    "StreamBufferCountMode": "Manual",
    "StreamBufferCountManual": BUFFER_COUNT,
}
_system = SharedHandle(release=lambda system: system.ReleaseInstance())


class PyspinTransport(Transport):
    module, error_names = "PySpin", ("SpinnakerException",)
    how_to_install = (
        "Install Teledyne's Spinnaker SDK, then the spinnaker_python wheel of the same version "
        "that matches your Python. PyPI's `pyspin` is unrelated: `pip uninstall pyspin` removes it."
    )
    refusal = r"\[-10(04|05|22)\]"  # in use, access denied, busy
    timeout = r"\[-1011\]"
    loss = r"\[-10(02|06|10|12)\]"  # removed, bad handle, I/O, aborted

    def _list(self) -> list[FoundCamera]:
        def identify(index: int) -> FoundCamera:
            nodes = self._cameras.GetByIndex(index).GetTLDeviceNodeMap()
            names = ("DeviceVendorName", "DeviceModelName", "DeviceSerialNumber")
            vendor, model, serial = (str(self._read(nodes, name).value or "") for name in names)
            return self._listed(vendor, model, serial, index)

        with _system.lock:
            system = self.held.enter_context(_system.use(self._sdk.System.GetInstance))
            self._cameras = system.GetCameras()
            self.held.callback(self._cameras.Clear)
            return [identify(index) for index in range(self._cameras.GetSize())]

    def _open(self, handle: int) -> None:
        self._camera = self._cameras.GetByIndex(handle)
        self.held.callback(self._let_go)
        self._camera.Init()
        stream = self._camera.GetTLStreamNodeMap()
        for name, value in _STREAM_SETTINGS.items():
            if self._read(stream, name).writable:
                self._set(stream, name, value)

    def _let_go(self) -> None:
        self._attempt(lambda: self._camera.DeInit())
        self._camera = None

    def feature_names(self) -> list[str]:
        return [node.GetName() for node in self._camera.GetNodeMap().GetNodes() if node.IsFeature()]

    def describe(self, feature: str) -> Feature:
        return self._read(self._camera.GetNodeMap(), feature)

    def write(self, feature: str, value: Setting) -> None:
        self._set(self._camera.GetNodeMap(), feature, value)

    def execute(self, command: str) -> None:
        self._sdk.CCommandPtr(self._camera.GetNodeMap().GetNode(command)).Execute()

    def start(self) -> None:
        self._claim(lambda: self._camera.BeginAcquisition())

    def stop(self) -> None:
        if self._camera.IsStreaming():
            self._camera.EndAcquisition()

    def _receive(self, timeout_s: float) -> RawFrame | Dropped:
        image = self._camera.GetNextImage(math.ceil(timeout_s * 1000))
        try:
            if image.IsIncomplete():
                return Dropped("incomplete")
            return RawFrame(
                samples=np.array(image.GetNDArray()),
                size_px=(image.GetWidth(), image.GetHeight()),
                counter=image.GetFrameID(),
                ticks=image.GetTimeStamp(),
                exposure_us=self._optional(lambda: image.GetChunkData().GetExposureTime()),
            )
        finally:
            image.Release()

    def _typed(self, node: Any) -> tuple[str, Any]:
        for kind in ("Integer", "Float", "Boolean", "String", "Enumeration"):
            if node.GetPrincipalInterfaceType() == getattr(self._sdk, f"intfI{kind}"):
                return kind, getattr(self._sdk, f"C{kind}Ptr")(node)
        return "", node

    def _read(self, nodes: Any, name: str) -> Feature:
        sdk, node = self._sdk, nodes.GetNode(name)
        if node is None or not sdk.IsAvailable(node):
            return Feature()
        kind, node = self._typed(node)
        writable = bool(sdk.IsWritable(node))
        if not (kind and sdk.IsReadable(node)):
            return Feature(None, writable)
        uncached = (False, True)  # Verify, IgnoreCache
        if kind == "Enumeration":
            entries = (sdk.CEnumEntryPtr(e) for e in node.GetEntries() if sdk.IsAvailable(e))
            symbols = tuple(entry.GetSymbolic() for entry in entries)
            return Feature(node.GetCurrentEntry(*uncached).GetSymbolic(), writable, symbols)
        limits = (node.GetMin(), node.GetMax()) if kind in ("Integer", "Float") else None
        step = node.GetInc() if kind == "Integer" else 1
        return Feature(node.GetValue(*uncached), writable, limits=limits, step=step)

    def _set(self, nodes: Any, name: str, value: Setting) -> None:
        kind, node = self._typed(nodes.GetNode(name))
        if kind == "Enumeration":
            node.SetIntValue(node.GetEntryByName(value).GetValue())
        else:
            node.SetValue(value)
