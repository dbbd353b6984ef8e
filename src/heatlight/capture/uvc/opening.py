"""Finding USB video cameras, and opening the one that a rig file means."""

from pathlib import Path

from heatlight.capture.camera import Camera
from heatlight.capture.family_table import families_of
from heatlight.capture.found import FoundCamera
from heatlight.capture.uvc.devices import VideoDevice, index_of_node, list_video_devices
from heatlight.errors import CameraNotFoundError
from heatlight.model.camera_spec import CameraSpec
from heatlight.model.frame import Band


def open_uvc_camera(band: Band, spec: CameraSpec) -> Camera:
    """Open the only connected camera of this band that `spec` fits."""
    device = _choose_device(band, spec, list_video_devices())
    family = families_of(band, "uvc").get(spec.family, device.family)
    return family.load_driver()(device, spec)


def find_uvc_cameras() -> list[FoundCamera]:
    """The connected USB video cameras, each with a spec that survives replugging."""
    devices = list_video_devices()
    return [
        FoundCamera(
            backend="uvc",
            vendor=device.vendor,
            model=device.model,
            serial=device.serial,
            band=device.family.band,
            spec=_lasting_spec(device, devices),
        )
        for device in devices
    ]


def _lasting_spec(device: VideoDevice, devices: list[VideoDevice]) -> CameraSpec:
    """An index changes when a camera is plugged in again, so it is the last resort."""
    others = [other for other in devices if other is not device]
    if device.serial and all(other.serial != device.serial for other in others):
        return CameraSpec(backend="uvc", family=device.family.name, serial=device.serial)
    is_unique = bool(device.model) and not any(_matches(other, device.model) for other in others)
    selector = device.model if is_unique else device.indices[0]
    return CameraSpec(backend="uvc", family=device.family.name, device=selector)


def _choose_device(band: Band, spec: CameraSpec, devices: list[VideoDevice]) -> VideoDevice:
    families = list(families_of(band, "uvc")) if spec.family == "auto" else [spec.family]
    wanted = " or ".join(families)
    if spec.family != "auto" and spec.device is not None:
        families.append("webcam")  # a carrier board may have a USB identity of its own
    matching = [
        device
        for device in devices
        if device.family.name in families
        and spec.serial in (None, device.serial)
        and (spec.device is None or _matches(device, spec.device))
    ]
    if len(matching) == 1:
        return matching[0]
    if matching:
        raise CameraNotFoundError(
            f"Several USB cameras could be the {band} camera: {', '.join(map(str, matching))}. "
            f"Choose one with `device` or `serial` under [{band}] in a rig file "
            "(`heatlight rig new NAME` writes one)."
        )
    for key, value in (("serial", spec.serial), ("device", spec.device)):
        if value is not None:
            wanted += f", {key} {value!r}"
    connected = f" Connected: {', '.join(map(str, devices))}." if devices else ""
    raise CameraNotFoundError(
        f"No {band} camera ({wanted}) is connected by USB.{connected} "
        f"Check its cable, and [{band}] in the rig file."
    )


def _matches(device: VideoDevice, selector: int | str) -> bool:
    """A selector is an index, a device file, or a part of the model's name."""
    if isinstance(selector, int):
        return selector in device.indices
    if selector.startswith("/"):
        return index_of_node(Path(selector)) in device.indices
    return selector.casefold() in device.model.casefold()
