"""The errors that pfsastore raises on purpose."""


class PfsaError(Exception):
    """Something was wrong with a request: `message` says what, and `hint` what to do."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class DataError(PfsaError):
    """The data, or the file that holds it, cannot be used as asked."""


class MachineError(PfsaError):
    """The arrays given do not describe a valid machine, or it has no such state."""


class OptionError(PfsaError):
    """An option has a wrong value, or asks for what cannot be done."""


class LimitError(PfsaError):
    """An input is past one of the stated limits."""


class StoreError(PfsaError):
    """The store cannot be opened, or cannot do what was asked."""


class MissingExtraError(PfsaError):
    """A feature needs an optional dependency."""

    @classmethod
    def of(cls, feature: str, extra: str) -> "MissingExtraError":
        return cls(
            f"{feature} needs the '{extra}' extra.",
            f'Install it from the pfsastore folder: pip install ".[{extra}]"',
        )
