"""The kinds of scene that the trained network tells apart."""

from enum import IntEnum


class Lighting(IntEnum):
    DIRECT = 0  # the sun or a lamp, which heats what it lights
    OVERCAST = 1
    NIGHT = 2
    UNHEATED = 3  # room light, too weak to have made the heat
    INVERTED = 4  # direct light, but with the thermal image black-hot
