"""The doctor's checks of cameras. An SDK may crash or hang, so each runs in another process."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from heatlight.calibration.files import load_calibration
from heatlight.calibration.mapping import check_sizes
from heatlight.capture import backends
from heatlight.capture.backends import usb3_vision_nodes
from heatlight.capture.camera import BANDS, FoundCamera, camera_title
from heatlight.model.camera_info import CameraInfo
from heatlight.model.camera_spec import GENICAM_BACKENDS, HARDWARE_BACKENDS, CameraSpec
from heatlight.model.frame import Band
from heatlight.rigs import concerns
from heatlight.rigs.rig import open_rig
from heatlight.rigs.rig_config import RigConfig
from heatlight.rigs.rig_file import load_rig
from heatlight.workflows import supervisor
from heatlight.workflows.diagnosing.checks import Check, Checks, Status

USBFS_LIMIT = Path("/sys/module/usbcore/parameters/usbfs_memory_mb")
_ADVISED_USBFS_MB = 1000  # Linux starts at 16, and takes 0 for no limit
_FRAME_TIMEOUT_S = 10.0


def check_cameras(rig: str | Path | None) -> Checks:
    """Those of a rig or, with none, all that are connected."""
    checks, config = Checks(), None if rig is None else load_rig(rig)
    if config:
        _check_rig(config, checks)
    else:
        _check_connected(checks)
    if not config or any(spec.backend in GENICAM_BACKENDS for spec in config.cameras.values()):
        _check_usbfs(checks)
    return checks


def discover_cameras(checks: Checks) -> list[FoundCamera]:
    """Each camera once. Backends take turns, since two that ask one at once can find it busy."""
    cameras: list[FoundCamera] = []
    for backend in HARDWARE_BACKENDS:
        found = checks.run(backend, supervisor.run_isolated, backends.find_cameras, backend)
        if found is not None:
            checks.add(backend, f"Ready. Cameras seen: {len(found)}.")
            known = {camera.serial for camera in cameras if camera.serial}
            cameras += [each for each in found if backend == "uvc" or each.serial not in known]
        elif checks[-1].code in ("missing_sdk", "no_producer"):  # few users want every SDK
            checks[-1] = replace(checks[-1], status="note")
    return cameras


def _check_connected(checks: Checks) -> None:
    cameras = discover_cameras(checks)
    for camera in cameras:
        _check_camera(camera.band, camera.spec, checks)
    if missing := sorted(set(BANDS) - {camera.band for camera in cameras}):
        message = (
            f"No {' or '.join(missing)} camera was found. Check its cable and power, and that its "
            "backend is ready. `--rig sim` needs no camera."
        )
        checks.append(Check("cameras", "warning", "no_camera", message))


def _check_rig(config: RigConfig, checks: Checks) -> None:
    together = Checks()
    cameras, found = together.run("rig", supervisor.run_isolated, _try_rig, config) or ({}, [])
    checks.extend(found)
    if not cameras and config.is_hardware:  # the two may fail in different ways
        for band, spec in config.cameras.items():
            _check_camera(band, spec, checks)
    if checks.ok:
        checks.extend(together)
    if (path := config.kept_calibration) and (config.calibration or path.exists()):
        checks.run("calibration", _check_calibration, path, cameras, checks)


def _try_rig(config: RigConfig) -> tuple[dict[Band, CameraInfo], Checks]:
    with open_rig(config, calibrated=False) as rig:
        skew_ms = abs(rig.live_pair(timeout_s=_FRAME_TIMEOUT_S).skew_s) * 1e3
    cameras, checks = {band: rig.info(band) for band in BANDS}, Checks()
    for band, info in cameras.items():
        checks.add(band, _describe(info))
    checks.add("rig", f"Both cameras stream. One pair was {skew_ms:.1f} ms apart.")
    for concern in rig.visible.concerns():
        status: Status = "note" if concern.code == "not_linear" else "warning"
        checks.append(Check("colour", status, concern.code, concern.message))
    return cameras, checks


def _check_camera(band: Band, spec: CameraSpec, checks: Checks) -> None:
    if description := checks.run(band, supervisor.run_isolated, _try_camera, band, spec):
        checks.add(band, description)


def _try_camera(band: Band, spec: CameraSpec) -> str:
    with closing(backends.open_camera(band, spec)) as camera:
        camera.grab(timeout_s=_FRAME_TIMEOUT_S)
        return _describe(camera.info)


def _describe(info: CameraInfo) -> str:
    rate = f" at {info.frame_rate_hz:.3g} Hz" if info.frame_rate_hz else ""
    values = "linear" if info.linear else "not linear"
    if info.band == "thermal":
        values = "radiometric" if info.radiometry else "not radiometric"
    width, height = info.size_px
    return f"{camera_title(info)} ({info.backend}): {width}x{height}{rate}, {values}."


def _check_calibration(path: Path, cameras: dict[Band, CameraInfo], checks: Checks) -> None:
    if not path.exists():
        return checks.add("calibration", f"There is none at {path}.", not_calibrated=True)
    calibration = load_calibration(path)
    if cameras:
        check_sizes(calibration, **{f"{b}_size_px": info.size_px for b, info in cameras.items()})
    return checks.add("calibration", f"{path}.", poor_calibration=concerns.is_poor(calibration))


def _check_usbfs(checks: Checks) -> None:
    """USB3 Vision SDKs queue their buffers through usbfs, whose memory Linux limits."""
    limit_mb = int(USBFS_LIMIT.read_text()) if usb3_vision_nodes() and USBFS_LIMIT.exists() else 0
    if 0 < limit_mb < _ADVISED_USBFS_MB:
        message = (
            f"Linux gives all USB cameras together {limit_mb} MB of buffers, so a USB3 Vision "
            f"camera may lose frames or not start. Run `echo {_ADVISED_USBFS_MB} | sudo tee "
            f"{USBFS_LIMIT}`. To keep that after a restart, add "
            f"usbcore.usbfs_memory_mb={_ADVISED_USBFS_MB} to the kernel's command line."
        )
        checks.append(Check("usb", "warning", "usbfs_limit", message))
