"""The one exception whose text is written for users."""


class AcclimateError(Exception):
    """A user can act on this failure. `code` is stable, and `message` names the cause and the fix."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
