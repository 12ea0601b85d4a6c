"""The ONNX operators that the compiler accepts, each written as formulas."""

from se_core.compiler.operators import (
    elementwise,
    linear,
    quantisation,
    recurrent,
    reductions,
    views,
)
from se_core.compiler.operators.call import Operator

OPERATORS: dict[str, Operator] = {
    **views.OPERATORS,
    **elementwise.OPERATORS,
    **reductions.OPERATORS,
    **linear.OPERATORS,
    **recurrent.OPERATORS,
    **quantisation.OPERATORS,
}
