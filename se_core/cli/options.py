"""Options that the commands which run a model have in common."""

from typing import Annotated

import typer

MODEL_HELP = "A name from `se models`, NAME/ear for one ear of a binaural model, or a model file."

Model = Annotated[str, typer.Option(metavar="NAME|FILE", help=MODEL_HELP)]
EnhancingModel = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE", help=f"{MODEL_HELP} By default cofilite, or cloudboost with --server."
    ),
]
ServerUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An `se serve` that boosts the model. SE_TOKEN is its token."),
]
LimitDb = Annotated[
    float | None,
    typer.Option(metavar="DB", help="Turn nothing down by more than this. 12 is a light touch."),
]
EngineName = Annotated[
    str | None,
    typer.Option(metavar="native|onnx", help="By default native, wherever there is a C compiler."),
]
