"""Measuring a rig's cameras, for what a driver can only take on trust."""

from heatlight.errors import HeatlightError


class NotMeasuredError(HeatlightError):
    """The camera or the scene does not allow this measurement. It is no fault of the rig's."""
