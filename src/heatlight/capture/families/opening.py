"""Which family a connected camera belongs to, by the features that it has."""

from heatlight.capture.camera import Camera
from heatlight.capture.family_table import FAMILIES, Family, families_of
from heatlight.capture.transports.transport import Transport
from heatlight.errors import CameraError
from heatlight.model.camera_spec import CameraSpec
from heatlight.model.frame import Band


def open_family(band: Band, spec: CameraSpec, transport: Transport) -> Camera:
    """Set up and start the camera, which takes `transport` over. On failure it is closed."""
    try:
        driver = _family(band, spec, transport).load_driver()
    except BaseException:
        transport.close()
        raise
    return driver(transport, spec)


def _family(band: Band, spec: CameraSpec, transport: Transport) -> Family:
    seen = [family for family in FAMILIES if family.feature and transport.describe(family.feature)]
    if seen and seen[0].band != band:
        raise CameraError(
            f"The {transport.name} is a {seen[0].band} camera. "
            "Check that the rig file's [visible] and [thermal] serials are not swapped."
        )
    for family in seen:
        if spec.family in (family.name, "auto", "genicam"):
            return family
    if seen:
        raise CameraError(
            f"The {transport.name} is of the {seen[0].name} family, not {spec.family}. "
            f"Remove `family` under [{band}] in the rig file."
        )
    if band == "visible" or spec.family == "genicam":
        return families_of(band, spec.backend)["genicam"]
    raise CameraError(
        f"The {transport.name} has no feature of a known thermal family. Check its `serial` "
        'in the rig file, or set `family = "genicam"` there to record its plain counts.'
    )
