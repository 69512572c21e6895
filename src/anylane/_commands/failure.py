"""How a command reports to its user."""

import sys

from .._errors import Error


class CommandFailed(Error):
    """Its message is the one line that the user sees."""


def printable(text: str) -> str:
    """As one line with no control characters: file names and recordings may contain anything."""
    return "".join(c if c.isprintable() else " " for c in text)


def tell(message: str) -> None:
    print("anylane:", printable(message), file=sys.stderr)


def reason(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
