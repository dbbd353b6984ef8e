"""The options of every command that reads users' image files."""

from pathlib import Path
from typing import Annotated

import typer

from heatlight.model.reading_options import Encoding, ThermalUnit

EncodingOption = Annotated[
    Encoding,
    typer.Option(help="How visible files are encoded. auto: by their colour profile, or depth."),
]
BlackHotFlag = Annotated[
    bool, typer.Option("--black-hot", help="In the thermal pictures, darker is hotter.")
]
PaletteOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The palette of false-colour pictures, such as iron, rainbow or jet. "
        "By default it is recognised.",
    ),
]
ThermalUnitOption = Annotated[
    ThermalUnit | None,
    typer.Option(help="What the numbers in thermal files are, where the files do not say."),
]
ArrayOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Which array to read from .npz files that hold several."),
]
PairsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="LIST.csv",
        help="Pair the files as this list does: a photograph and a thermal image on each line.",
    ),
]
