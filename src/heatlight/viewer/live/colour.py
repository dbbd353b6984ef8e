"""The dark frame and the grey card, in the page's words."""

from pathlib import Path

from heatlight.rigs.rig import Rig
from heatlight.workflows.capturing.measure_colour import (
    ColourReference,
    keep_dark_frame,
    keep_grey_card,
)


def measure(reference: ColourReference, rig: Rig, rig_name: str | Path) -> str:
    """The person has capped the lens, or shown the card, before pressing."""
    is_dark = reference == "dark-frame"
    file = (keep_dark_frame if is_dark else keep_grey_card)(rig, rig_name).saved_to
    kept = f"kept in {file.name}" if file else "used until heatlight stops: this rig has no file"
    return f"Measured, and {kept}. Take the {'cap off' if is_dark else 'card away'}."


def colour_in_use(rig: Rig) -> dict[ColourReference, str]:
    camera = rig.info("visible")
    black, balance = (
        camera.settings.get(f"{name}_source", "camera") for name in ("black_level", "white_balance")
    )
    red, _, blue = camera.white_balance
    return {
        "dark-frame": "Not measured at these settings."
        if rig.missing_dark_frame
        else f"{camera.black_level_dn:.1f} counts, from the {black}.",
        "grey-card": f"Red ×{red:.2f} and blue ×{blue:.2f}, from the {balance}.",
    }
