"""Reading the light from colour frames: exposure, saturation, movement and change."""
