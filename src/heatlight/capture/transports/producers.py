"""GenTL producers (.cti files), each loaded once by its own Harvester."""

import logging
import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from heatlight.capture.sdk_errors import NoProducerError
from heatlight.capture.transports.sdk import SharedHandle, import_sdk

_SEARCH_PATH = "GENICAM_GENTL64_PATH"
_INSTALL = "Run `pip install harvesters`, or use the pyspin or gige backend."
_LIST_TIMEOUT_MS = 1000
_loaded: dict[Path, SharedHandle] = {}


def harvesters_core() -> Any:
    """The module `harvesters.core`, or a `MissingSdkError`."""
    core = import_sdk("harvesters.core", how_to_install=_INSTALL)
    # It prints a traceback for each error that it also raises.
    logging.getLogger(core.__name__).setLevel(logging.CRITICAL)
    return core


def sdk_errors() -> tuple[type[Exception], ...]:
    """The base classes of GenTL's errors and of GenApi's."""
    core = harvesters_core()
    return core.GenTL_GenericException, core.GenApi_GenericException


def producer_files(named: Path | None) -> list[Path]:
    """The named producer, or those on the standard search path, which harvesters ignores."""
    if named is not None:
        if not named.is_file():
            raise NoProducerError(
                f"The GenTL producer {named} is not a file. Correct `producer` in the rig file."
            )
        return [named.resolve()]
    folders = list(filter(None, os.environ.get(_SEARCH_PATH, "").split(os.pathsep)))
    files = [file.resolve() for folder in folders for file in sorted(Path(folder).glob("*.cti"))]
    if not files:
        searched = f"names {', '.join(folders)}" if folders else "is not set"
        raise NoProducerError(
            f"No GenTL producer (.cti file) was found: {_SEARCH_PATH} {searched}. Install your "
            "camera maker's SDK and log in again, or name the file as `producer` in the rig file."
        )
    return list(dict.fromkeys(files))


def use_producer(file: Path) -> AbstractContextManager["Producer"]:
    """Hold a .cti file loaded. Two cameras of one producer share it."""
    return _loaded.setdefault(file, SharedHandle(lambda: Producer(file), Producer.close)).use()


class Producer:
    def __init__(self, file: Path) -> None:
        self._core = harvesters_core()
        self.harvester = self._core.Harvester()
        try:
            self.harvester.add_file(str(file), check_validity=True)
        except OSError as error:
            raise NoProducerError(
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
                with suppress(*sdk_errors()):  # a network adapter can be unplugged too
                    interface.module.update_device_info_list(_LIST_TIMEOUT_MS)
                    for device in interface.module.device_info_list:
                        devices.append(self._core.DeviceInfo(module=device, parent=interface))
        self._just_listed = False
        return list(devices)

    def close(self) -> None:
        with suppress(*sdk_errors()):
            self.harvester.reset()
