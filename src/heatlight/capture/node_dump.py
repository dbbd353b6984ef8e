"""Everything that a camera says about itself, made fit to attach to a public bug report."""

import re

from heatlight.capture.camera import Camera, Inspectable
from heatlight.model.camera_info import Setting

# Features that tell one unit, its network, its owner or its place from any other.
_PRIVATE = re.compile(
    r"(?i:serial|address|gateway|subnet|guid|uuid|password|hostname|ssid|latitude|longitude)"
    r"|(?i:user_?(id|name|defined|data|memory)|device_?id|url|key|identity)"
    r"|(?i:unique|(chip|sensor|lens|camera)_?id|(nick|friendly|camera)_?name)"
    r"|MAC|GPS|IP(?![a-z])|SN(?![A-Z])|Gev(SCD|MCD)A"
)


def node_dump(camera: Camera) -> dict[str, Setting]:
    """An open camera's features by name, without serial numbers, addresses or given names.

    A GenICam camera gives all that can be read, which may take seconds; others give the settings
    that are stored with a shot. Call it from the thread that uses the camera.
    """
    features = camera.read_features() if isinstance(camera, Inspectable) else {}
    serial = camera.info.serial
    own_serial = re.compile(rf"(?<!\d)0*{re.escape(serial)}(?!\d)" if len(serial) > 3 else "(?!)")
    return {
        name: value
        for name, value in sorted((camera.info.settings | features).items())
        if not _PRIVATE.search(name) and not own_serial.search(str(value))
    }
