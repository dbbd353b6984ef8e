"""Which connected camera a rig file means, and why it cannot be had."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from heatlight.capture.family_table import FAMILIES
from heatlight.capture.transports.transport import Identity
from heatlight.errors import (
    CameraBusyError,
    CameraError,
    CameraNotFoundError,
    CameraPermissionError,
)
from heatlight.model.frame import Band

USB_DEVICES = Path("/sys/bus/usb/devices")
USB_NODES = Path("/dev/bus/usb")


def guess_band(camera: Identity) -> Band:
    """The band of a camera that is not open yet."""
    name = f"{camera.vendor} {camera.model}"
    by_name = (f.band for f in FAMILIES if f.models and re.search(f.models, name))
    return "thermal" if camera.has_thermal_features else next(by_name, "visible")


def camera_name(band: Band, camera: Identity) -> str:
    """For messages: "thermal camera (FLIR AX5, serial 123)"."""
    return f"{band} camera ({camera})"


def choose_camera(band: Band, serial: str | None, connected: Sequence[Identity]) -> int:
    """The index of the camera with this serial number or, given none, the only one of its band."""
    listing = "; ".join(map(str, connected)) or "none"
    if serial is None:
        matches = [i for i, camera in enumerate(connected) if guess_band(camera) == band]
        if len(matches) > 1:
            raise CameraError(
                f"More than one camera could be the {band} one (connected: {listing}). "
                f"Give its `serial` under [{band}] in the rig file."
            )
    else:
        matches = [i for i, camera in enumerate(connected) if camera.serial == serial]
    if matches:
        return matches[0]
    wanted = f"{band} camera" + ("" if serial is None else f" with serial {serial}")
    check_usb_access()
    if any(not camera.serial for camera in connected):
        raise refused_error(wanted)
    raise CameraNotFoundError(
        f"No {wanted} was found (connected: {listing}). "
        f"Check its cable and power, and the `serial` under [{band}] in the rig file."
    )


def refused_error(name: str) -> CameraError:
    """SDKs answer "access denied" both for a camera in use and for a missing permission."""
    check_usb_access()
    return CameraBusyError(
        f"The {name} is in use by another program. "
        "Close that program, such as SpinView or another heatlight, and try again."
    )


def failed_open_error(name: str, reason: str) -> CameraError:
    """For any failure to open but a refusal. `reason` is the SDK's own text."""
    return CameraError(
        f"The {name} could not be opened: {reason}. Power it off and on; "
        "if it is a GigE camera, check that its address is in this computer's subnet."
    )


def check_usb_access() -> None:
    """Raise if Linux shows a USB3 Vision camera that this user may not open."""
    for interface in USB_DEVICES.glob("*/*:*"):
        try:
            kind = [
                (interface / f"bInterface{x}").read_text().strip() for x in ("Class", "SubClass")
            ]
            bus, number = (int((interface.parent / f"{x}num").read_text()) for x in ("bus", "dev"))
        except OSError:  # unplugged while we looked
            continue
        node = USB_NODES / f"{bus:03}" / f"{number:03}"
        if kind == ["ef", "05"] and not os.access(node, os.R_OK | os.W_OK):
            raise CameraPermissionError(
                f"You have no permission to open the USB3 Vision camera at {node}. Install its "
                "SDK's udev rule, join the group that the rule names (flirimaging for Spinnaker), "
                "and log in again."
            )
