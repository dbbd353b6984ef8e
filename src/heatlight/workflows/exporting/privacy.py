"""Keeping where a shot was taken, and with whose cameras, out of what is published."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from heatlight.model.camera_info import CameraInfo
from heatlight.model.shot import Shot

_SHORTEST_SERIAL = 4  # a shorter one identifies nothing, and would match all over a note
_IDENTIFYING_WORDS = {
    *("serial", "serialnumber", "sn", "id", "uid", "uuid", "guid", "mac", "ip", "address"),
    *("gateway", "host", "user", "owner", "artist", "author", "copyright", "port", "path", "url"),
}
_LOCATING_WORDS = {"gps", "latitude", "longitude", "altitude", "lat", "lon", "location", "place"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FOLDERS = re.compile(r"(?<![\w.])(?:[A-Za-z]:[\\/]|\\\\|~?/)(?!\s)(?:[^\\/\"'\n]+[\\/])+")
_CALIBRATION_DETAILS = ("views", "rejected", "quality")  # board points, file names and advice


@dataclass(frozen=True, slots=True)
class Privacy:
    """What an export may say. Folders, which name their user, are never included."""

    include_location: bool = False
    include_serials: bool = False

    def camera(self, camera: CameraInfo) -> dict[str, Any]:
        """A camera's description, less the settings whose names mark them as private."""
        private = set() if self.include_serials else _IDENTIFYING_WORDS
        private = private if self.include_location else private | _LOCATING_WORDS
        described = asdict(camera)
        for name in camera.settings:
            if not private.isdisjoint(map(str.lower, _WORD.findall(name))):
                del described["settings"][name]
        if not self.include_serials:
            del described["serial"]
        return described

    def text(self, text: str, shot: Shot) -> str:
        """A shot's serial numbers also turn up in file names, rig names, model names and notes."""
        serials = {
            str(value).strip()
            for camera in (shot.visible_camera, shot.thermal_camera)
            for key, value in [("serial", camera.serial), *camera.settings.items()]
            if "serial" in key.lower() and "port" not in key.lower()
        }
        hidden = sorted((s for s in serials if len(s) >= _SHORTEST_SERIAL), key=len, reverse=True)
        if self.include_serials or not hidden:
            return text
        pattern = rf"(?<!\d)(?:{'|'.join(map(re.escape, hidden))})(?!\d)"
        return re.sub(pattern, "[serial]", text, flags=re.IGNORECASE)

    def record(self, value: Any, shot: Shot) -> Any:
        """JSON values with no serials or folders, and with only the geometry of a calibration."""
        if isinstance(value, dict):
            left_out = _CALIBRATION_DETAILS if "visible_from_thermal" in value else ()
            return {key: self.record(x, shot) for key, x in value.items() if key not in left_out}
        if isinstance(value, list):
            return [self.record(item, shot) for item in value]
        return self.text(_FOLDERS.sub("", value), shot) if isinstance(value, str) else value
