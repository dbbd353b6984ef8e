"""Any GenTL producer (a .cti file), through harvesters."""

import importlib
import logging
import os
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from heatlight.capture import backends
from heatlight.capture.backends import Dropped, Feature, RawFrame, SharedHandle, Transport
from heatlight.capture.camera import FoundCamera
from heatlight.errors import MissingDependencyError
from heatlight.model.camera_info import Setting
from heatlight.model.frame import Band, host_now_ns

_SHORTEST_WAIT_S = 0.0005  # harvesters takes 0 to mean for ever
_SEARCH_PATH = "GENICAM_GENTL64_PATH"
_LIST_TIMEOUT_MS = 1000
_listing = threading.RLock()
_loaded: dict[Path, SharedHandle] = {}


class HarvestersTransport(Transport):
    module = "harvesters.core"
    how_to_install = "Run `pip install harvesters`, or use the pyspin or gige backend."
    error_names = ("GenTL_GenericException", "GenApi_GenericException")
    refusal = "(AccessDenied|ResourceInUse|Busy)Exception"
    packings = ("p", "Packed", *backends.IDS_PACKINGS)

    def connect(self, band: Band) -> None:
        with _listing:  # another listing would spoil the entry that is being opened
            super().connect(band)

    def _list(self) -> list[FoundCamera]:
        """Each camera once, under the first producer that sees it."""
        listed: dict[tuple[str, str, str], tuple[Path, Any]] = {}
        broken = []
        with _listing:
            for file in producer_files(self.spec.producer):
                try:
                    producer = self._hold_producer(file)
                except MissingDependencyError as error:
                    broken.append(error)
                    continue
                for device in producer.devices():
                    facts = device.property_dict
                    serial = facts["serial_number"] or facts["id_"]
                    identity = facts["vendor"] or "", facts["model"] or "", serial
                    listed.setdefault(identity, (file, device))
        if broken and not listed:
            raise broken[0]
        return [self._listed(*identity, handle) for identity, handle in listed.items()]

    def _hold_producer(self, file: Path) -> "Producer":
        """Keep a .cti file loaded. Two cameras of one producer share it."""
        shared = _loaded.setdefault(file, SharedHandle(release=Producer.close))
        return self.held.enter_context(shared.use(lambda: Producer(self._sdk, file)))

    def _open(self, handle: tuple[Path, Any]) -> None:
        core, (file, device) = self._sdk, handle
        with self.held.pop_all():  # lets the other producers go
            harvester = self._hold_producer(file).harvester
        # Left to harvesters, a chunk that it cannot parse costs the frame, and leaks its buffer.
        config = core.ParameterSet({core.ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False})
        handler = signal.getsignal(signal.SIGINT)
        try:
            acquirer = self.held.enter_context(harvester.create(device, config=config))
        finally:  # harvesters installs a handler that destroys the stream and swallows Ctrl-C
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, handler)
        self._acquirer, self._nodes = acquirer, acquirer.remote_device.node_map
        self.held.callback(setattr, self, "_nodes", None)  # before their node map is destroyed
        acquirer.num_buffers = max(backends.BUFFER_COUNT, acquirer.min_num_buffers)
        # `try_fetch` answers None for an incomplete frame as for a timeout.
        self._saw_incomplete = threading.Event()
        callback = core.Callback()
        callback.emit = lambda context: self._saw_incomplete.set()
        acquirer.add_callback(acquirer.Events.INCOMPLETE_BUFFER, callback)

    def feature_names(self) -> list[str]:
        return [value.node.name for value in self._nodes.nodes if value.node.is_feature()]

    def describe(self, feature: str) -> Feature:
        genapi = importlib.import_module("genicam.genapi")
        node = self._nodes.get_node(feature) if self._nodes.has_node(feature) else None
        if node is None or not genapi.is_available(node):
            return Feature()
        writable = genapi.is_writable(node)
        if not hasattr(node, "get_value") or not genapi.is_readable(node):
            return Feature(None, writable)
        value = node.get_value(False, True)  # verify, ignore the cache
        if isinstance(node, genapi.IEnumeration):
            return Feature(value, writable, tuple(node.symbolics))
        is_integer = isinstance(node, genapi.IInteger)
        limits = (node.min, node.max) if is_integer or isinstance(node, genapi.IFloat) else None
        return Feature(value, writable, limits=limits, step=node.inc if is_integer else 1)

    def write(self, feature: str, value: Setting) -> None:
        self._nodes.get_node(feature).value = value

    def execute(self, command: str) -> None:
        self._nodes.get_node(command).execute()

    def start(self) -> None:
        name, packings = self._nodes.PixelFormat.value, backends.IDS_PACKINGS
        self._grouped_bits = next((n for end, n in packings.items() if name.endswith(end)), 0)
        self._acquirer.start()

    def stop(self) -> None:
        self._acquirer.stop()

    def _receive(self, timeout_s: float) -> RawFrame | Dropped | None:
        self._saw_incomplete.clear()
        is_raw = bool(self._grouped_bits)
        # If this thread stalls, `try_fetch` can time out without polling, so call it twice. It uses
        # `time.time`, so on Windows its shortest wait can last 15.6 ms.
        for waited, wait_s in ((False, 0.0), (True, timeout_s)):
            buffer = self._acquirer.try_fetch(timeout=max(wait_s, _SHORTEST_WAIT_S), is_raw=is_raw)
            if buffer is not None:
                arrived_ns = host_now_ns() if waited else None
                return (self._copy_bytes if is_raw else self._copy)(buffer, arrived_ns)
            if self._saw_incomplete.is_set():
                return Dropped("incomplete")
        return None

    def _copy(self, buffer: Any, arrived_ns: int | None) -> RawFrame | Dropped:
        with buffer:
            image = next(iter(buffer.payload.components), None) if buffer.payload else None
            if image is None:
                return Dropped("incomplete")
            return RawFrame(
                samples=image.data.copy(),
                size_px=(image.width, image.height),
                counter=buffer.module.frame_id,
                ticks=self._optional(lambda: buffer.module.timestamp) or buffer.timestamp,
                exposure_us=self._optional(lambda: self._stated_exposure_us(buffer)),
                arrived_ns=arrived_ns,
            )

    def _copy_bytes(self, buffer: Any, arrived_ns: int | None) -> RawFrame:
        """From GenTL's own buffer, for a pixel format on which harvesters raises KeyError."""
        try:
            width, height = buffer.width, buffer.height
            padding = self._optional(lambda: buffer.padding_x) or 0
            row_bytes = width * self._grouped_bits // 8 + padding
            samples = np.frombuffer(buffer.raw_buffer, np.uint8)[: row_bytes * height].copy()
            ticks = self._optional(lambda: buffer.timestamp) or 0
            return RawFrame(samples, (width, height), buffer.frame_id, ticks, None, arrived_ns)
        finally:
            buffer.parent.queue_buffer(buffer)

    def _stated_exposure_us(self, buffer: Any) -> float | None:
        if not self._nodes.has_node("ChunkExposureTime"):
            return None
        buffer.update_chunk_data()
        return self._nodes.ChunkExposureTime.value


def producer_files(named: Path | None) -> list[Path]:
    """The named producer, or those on the standard search path, which harvesters ignores."""
    if named is not None:
        if not named.is_file():
            raise _no_producer(
                f"The GenTL producer {named} is not a file. Correct `producer` in the rig file."
            )
        return [named.resolve()]
    folders = list(filter(None, os.environ.get(_SEARCH_PATH, "").split(os.pathsep)))
    files = [file.resolve() for folder in folders for file in sorted(Path(folder).glob("*.cti"))]
    if not files:
        searched = f"names {', '.join(folders)}" if folders else "is not set"
        raise _no_producer(
            f"No GenTL producer (.cti file) was found: {_SEARCH_PATH} {searched}. Install your "
            "camera maker's SDK and log in again, or name the file as `producer` in the rig file."
        )
    return list(dict.fromkeys(files))


def _no_producer(message: str) -> MissingDependencyError:
    return MissingDependencyError(message, code="no_producer")


class Producer:
    def __init__(self, core: Any, file: Path) -> None:
        # harvesters prints a traceback for each error that it also raises.
        logging.getLogger(core.__name__).setLevel(logging.CRITICAL)
        self._core, self.harvester = core, core.Harvester()
        self._errors = core.GenTL_GenericException, core.GenApi_GenericException
        try:
            self.harvester.add_file(str(file), check_validity=True)
        except OSError as error:
            raise _no_producer(
                f"The GenTL producer {file} does not load ({error}). Install its SDK again."
            ) from error
        self.harvester.update()
        self._interfaces = {id(d.parent): d.parent for d in self.harvester.device_info_list}
        self._just_listed = True

    def devices(self) -> list[Any]:
        """What is connected now.

        `Harvester.update` would destroy the other camera's stream, so a camera that comes back
        is looked for on the interfaces that are already open.
        """
        devices = self.harvester.device_info_list
        if not self._just_listed:
            devices.clear()
            for interface in self._interfaces.values():
                with suppress(*self._errors):  # a network adapter can be unplugged too
                    interface.module.update_device_info_list(_LIST_TIMEOUT_MS)
                    for device in interface.module.device_info_list:
                        devices.append(self._core.DeviceInfo(module=device, parent=interface))
        self._just_listed = False
        return list(devices)

    def close(self) -> None:
        with suppress(*self._errors):
            self.harvester.reset()
