"""Basler's cameras, through pypylon."""

import math
from typing import Any

import numpy as np

from heatlight.capture.backends import (
    BUFFER_COUNT,
    Dropped,
    Feature,
    RawFrame,
    Transport,
)
from heatlight.capture.camera import FoundCamera
from heatlight.model.camera_info import Setting

_NO_BLOCK_ID = 2**64 - 1


class PylonTransport(Transport):
    module, how_to_install = "pypylon.pylon", "Run `pip install --upgrade pypylon`."
    error_names = ("GenericException",)
    refusal = "exclusively opened|controlled by another application"  # USB, GigE

    def _list(self) -> list[FoundCamera]:
        return [
            self._listed(each.GetVendorName(), each.GetModelName(), each.GetSerialNumber(), each)
            for each in self._sdk.TlFactory.GetInstance().EnumerateDevices()
        ]

    def _open(self, handle: Any) -> None:
        sdk = self._sdk
        self._camera = camera = sdk.InstantCamera()
        self.held.callback(camera.DestroyDevice)
        # The default configuration changes features on opening, which we could not put back.
        camera.RegisterConfiguration(None, sdk.RegistrationMode_ReplaceAll, sdk.Cleanup_None)
        camera.Attach(sdk.TlFactory.GetInstance().CreateDevice(handle))
        camera.Open()
        camera.MaxNumBuffer.SetValue(BUFFER_COUNT)

    def feature_names(self) -> list[str]:
        nodes = (value.GetNode() for value in self._camera.GetNodeMap().GetNodes())
        return [node.GetName() for node in nodes if node.IsFeature()]

    def describe(self, feature: str) -> Feature:
        sdk, node = self._sdk, self._node(feature)
        has_value = hasattr(node, "GetValue") and not isinstance(node, sdk.CommandParameter)
        writable = node.IsWritable()
        if not (has_value and node.IsReadable()):
            return Feature(None, writable)
        uncached = (False, True)  # Verify, IgnoreCache
        if isinstance(node, sdk.EnumParameter):
            return Feature(node.ToString(*uncached), writable, tuple(node.GetSymbolics()))
        is_integer = isinstance(node, sdk.IntegerParameter)
        is_number = is_integer or isinstance(node, sdk.FloatParameter)
        limits = (node.GetMin(), node.GetMax()) if is_number else None
        step = node.GetInc() if is_integer else 1
        return Feature(node.GetValue(*uncached), writable, limits=limits, step=step)

    def write(self, feature: str, value: Setting) -> None:
        self._node(feature).SetValue(value)

    def execute(self, command: str) -> None:
        self._node(command).Execute()

    def start(self) -> None:
        self._camera.StartGrabbing(self._sdk.GrabStrategy_OneByOne)

    def stop(self) -> None:
        self._camera.StopGrabbing()

    def _receive(self, timeout_s: float) -> RawFrame | Dropped | None:
        if self._camera.IsCameraDeviceRemoved():
            self.check_answers(gone=True)
        timeout_ms = math.ceil(timeout_s * 1000)
        result = self._camera.RetrieveResult(timeout_ms, self._sdk.TimeoutHandling_Return)
        if not result.IsValid():
            return None
        try:
            if not result.GrabSucceeded():
                # pylon names the cause: lost packets, a buffer underrun, or an error of the bus.
                text, code = result.GetErrorDescription().strip(" .\n"), result.GetErrorCode()
                number = f", error {code:#x}" if code else ""
                return Dropped("incomplete", f"pylon: {text}{number}")
            block_id = result.GetBlockID()
            return RawFrame(
                samples=np.frombuffer(result.GetImageBuffer(), np.uint8),  # already a copy
                size_px=(result.GetWidth(), result.GetHeight()),
                counter=result.GetImageNumber() if block_id == _NO_BLOCK_ID else block_id,
                ticks=result.GetTimeStamp(),
                exposure_us=_stated_exposure_us(result) if result.IsChunkDataAvailable() else None,
            )
        finally:
            result.Release()

    def _responds(self) -> bool:
        return super()._responds() and not self._camera.IsCameraDeviceRemoved()

    def _node(self, name: str) -> Any:
        """pypylon gives a placeholder, neither readable nor writable, for an absent feature."""
        return self._camera.GetNodeMap().GetNode(name)


def _stated_exposure_us(result: Any) -> float | None:
    chunk = result.GetChunkDataNodeMap().GetNode("ChunkExposureTime")
    return (chunk.GetValue() or None) if chunk.IsReadable() else None
