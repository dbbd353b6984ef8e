"""The working distance: from the rig to the scene, in metres. It may be infinite."""

from heatlight.errors import UsageError


def check_distance(distance_m: float | None) -> None:
    """Raise `UsageError` unless it is above 0, or None for "not given"."""
    if distance_m is not None and not distance_m > 0:
        raise UsageError(f"A distance of {distance_m:g} m is not possible. Give metres, or inf.")
