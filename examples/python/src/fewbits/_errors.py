"""What operations raise."""


class Error(ValueError):
    """An argument is invalid. The message names the cause."""


class UnsupportedError(Error, TypeError):
    """The operation does not take an operand's type or an option, or lacks an option. Nothing was written."""


class DataError(Error):
    """An element, a scale or a zero point is at fault; `index` is the first one's row-major position."""

    def __init__(self, cause: str, index: int) -> None:
        super().__init__(cause, index)
        self.index = index

    def __str__(self) -> str:
        return f"{self.args[0]} (index {self.index})"
