"""How a command reports to its user."""

import sys

from .._errors import Error


class CommandFailed(Error):
    """Its message is the one line that the user sees."""


def tell(message: str) -> None:
    """One line on stderr, whatever the message holds: file names may contain anything."""
    print("anylane:", "".join(c if c.isprintable() else " " for c in message), file=sys.stderr)


def reason(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
