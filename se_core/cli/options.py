"""Options that the commands which run a model have in common."""

from typing import Annotated

import typer

Model = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="A name from `se models`, or a model file.")
]
LimitDb = Annotated[
    float | None,
    typer.Option(metavar="DB", help="Turn nothing down by more than this. 12 is a light touch."),
]
EngineName = Annotated[
    str | None,
    typer.Option(metavar="native|onnx", help="By default native, wherever there is a C compiler."),
]
