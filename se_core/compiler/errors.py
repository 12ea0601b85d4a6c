"""Why a model cannot run as compiled C. Importing this loads nothing else of the compiler."""

from se_core.errors import UserError


class NativeUnavailable(UserError):
    """There is no compiled C for this file here. ONNX Runtime may still run it."""


class TooLarge(NativeUnavailable):
    """The model is nothing like tiny. Nothing is amiss: ONNX Runtime is the engine for it."""


class Unsupported(NativeUnavailable):
    """The model is valid ONNX, but the compiler lacks something that it needs."""

    def __init__(self, reasons: list[str]) -> None:
        self.reasons = reasons
        more = f" and {len(reasons) - 5} more" if len(reasons) > 5 else ""
        super().__init__(f"The compiler does not support {', '.join(reasons[:5])}{more}.")
