"""Which part of a picture is scene: not a frame, a side bar, a colour bar, a logo or a caption."""

from heatlight.imaging.borders.area import SceneArea, photograph_area, thermal_area

__all__ = ["SceneArea", "photograph_area", "thermal_area"]
