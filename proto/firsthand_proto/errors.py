"""The errors that every layer shares. "Tampered" and "could not check" are never the same error."""


class FirsthandError(Exception):
    """Something could not be done. The message names the cause and, where there is one, the next step."""


class FormatError(FirsthandError):
    """Bytes or a file are not in the format that they should be in, or are past a stated limit."""


class VerificationError(FirsthandError):
    """A check was made, and it failed."""


class UnreachableError(FirsthandError):
    """A ledger, authority or anchor did not answer. Nothing is known about what it holds."""


class RefusedError(FirsthandError):
    """The ledger answered, and said no."""
