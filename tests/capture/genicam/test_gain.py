from contextlib import ExitStack
from types import SimpleNamespace

from heatlight.capture.backends import Feature
from heatlight.capture.families.colour import _set_gain
from heatlight.capture.families.features import Features


def test_a_colours_factor_that_can_go_below_one_is_set_to_one():
    held = {"GainSelector": "DigitalRed", "AnalogAll": 2.0, "DigitalRed": 1.4}
    limits = {"AnalogAll": (1.0, 16.0), "DigitalRed": (0.45, 5.6)}

    def describe(name):
        chosen = held["GainSelector"]
        return {
            "GainSelector": Feature(chosen, True, tuple(limits)),
            "Gain": Feature(held[chosen], True, limits=limits[chosen]),
        }.get(name, Feature())

    def write(name, value):
        held[held["GainSelector"] if name == "Gain" else name] = value

    found = SimpleNamespace(vendor="Acme")
    camera = SimpleNamespace(name="", found=found, describe=describe, write=write, execute=0)
    camera.held = ExitStack()
    camera.call = lambda method, *arguments: method(*arguments)
    _set_gain(Features(camera), None)
    assert (held["AnalogAll"], held["DigitalRed"]) == (1, 1)
