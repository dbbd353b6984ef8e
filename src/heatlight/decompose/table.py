"""The table of methods, with their settings. A new method is a solver's file, and a line here.

It imports no solver, so that the command line can list the methods at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, NamedTuple

from heatlight.errors import UsageError
from heatlight.model.arrays import FloatImage


@dataclass(frozen=True, slots=True, kw_only=True)
class DdipSettings:
    steps: int = 32
    learning_rate: float = 0.014
    reconstruction_weight: float = 3.0
    edge_weight: float = 1.0
    ordinal_weight: float = 1.0
    # For ablations. With its network off, a layer's correction is zero.
    albedo_network: bool = True
    shading_network: bool = True
    encoder: bool = True  # DINOv2 guides the predictor


@dataclass(frozen=True, slots=True, kw_only=True)
class PaperSettings:
    """The steps and rate are Double-DIP's. The paper does not give its weights or margin."""

    steps: int = 4000
    learning_rate: float = 1e-3
    edge_weight: float = 20.0
    ordinal_weight: float = 1.0
    margin: float = 0.1


class Solution(NamedTuple):
    albedo: FloatImage  # (H, W, 3)
    shading: FloatImage  # (H, W) or (H, W, 3)
    confidence: FloatImage | None = None  # of any size; None: from agreement with our model
    loss_history: Sequence[float] = ()


@dataclass(frozen=True, slots=True)
class Method:
    """A solver takes the `AlignedPair`, and returns new `(albedo, shading)` or a whole `Solution`.

    By keyword it also gets `settings` if it has any, the input that it `needs`, and with
    `uses_torch` a `seed`, a `device` and `progress`.
    """

    solver: str  # module:function, under heatlight.decompose
    settings: Any = None  # a dataclass with the defaults
    estimator: str | None = None  # module:function that stops at `Unrefined`, for tiling
    needs: Literal["transient", "nir"] | None = None  # an input besides the pair
    takes_hints: bool = False  # it heeds `pair.hints`
    uses_torch: bool = False
    is_slow: bool = False  # takes hours, so the field page does not offer it
    ignores_threads: bool = False  # the number of threads cannot change a bit of its result

    def load_solver(self) -> Callable[..., Any]:
        return load_function(self.solver)


def load_function(name: str) -> Callable[..., Any]:
    module, _, function = name.partition(":")
    return getattr(import_module(f"heatlight.decompose.{module}"), function)


DEFAULT_METHOD = "ddip"
METHODS = {
    "ddip": Method(
        "default.ddip:decompose_ddip",
        DdipSettings(),
        estimator="default.ddip:estimate_ddip",
        takes_hints=True,
        uses_torch=True,
        ignores_threads=True,
    ),
    "ddip-paper": Method(
        "paper.solver:solve_paper", PaperSettings(), uses_torch=True, is_slow=True
    ),
    "direct": Method(
        "default.direct:decompose_direct",
        estimator="default.direct:estimate_direct",
        takes_hints=True,
        ignores_threads=True,
    ),
    "retinex": Method("baselines.retinex:solve_retinex"),
    "jolht": Method("baselines.jolht:solve_jolht", needs="transient"),
    "nir": Method("baselines.nir:solve_nir", needs="nir"),
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise UsageError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]


def refuse_unused(name: str, *, device: str, settings: Any, **inputs: object) -> None:
    """Raise UsageError for an option that a method would ignore.

    `inputs` are `hints`, `transient` and `nir`, each None unless it was given.
    """
    find_method(name)
    users: dict[str, Callable[[Method], bool]] = {
        "hints": lambda method: method.takes_hints,
        "transient": lambda method: method.needs == "transient",
        "nir": lambda method: method.needs == "nir",
        "device": lambda method: method.uses_torch,
        "settings": lambda method: type(method.settings) is type(settings),
    }
    given = inputs | {"device": None if device in ("auto", "cpu") else device, "settings": settings}
    for option, value in given.items():
        able = [other for other, method in METHODS.items() if users[option](method)]
        if value is not None and name not in able:
            instead = f", or use the method {' or '.join(able)}" if able else ""
            raise UsageError(
                f"The {name} method cannot use the option `{option}`. Leave it out{instead}.",
                code="option_unused",
                option=option,
            )
