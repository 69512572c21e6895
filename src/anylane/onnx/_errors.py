"""The kinds of `ValidationError` that a session raises, under the names of ONNX Runtime's exceptions."""

import contextlib
from collections.abc import Iterator

from .._base.errors import ValidationError


class SessionError(ValidationError):
    """The base of the errors in this module."""


class Fail(SessionError):
    """A node cannot work on what it is given, or a run was terminated."""


class InvalidArgument(SessionError):
    """An input, an output's name or an option is wrong."""


class InvalidGraph(SessionError):
    """A model's nodes or tensors are malformed."""


class InvalidProtobuf(SessionError):
    """A file is not an ONNX model."""


class NoSuchFile(SessionError):
    """A model's file cannot be opened."""


class NotSupported(SessionError):
    """A model needs an operator, an attribute or a type that anylane lacks."""


@contextlib.contextmanager
def reported_as(kind: type[SessionError]) -> Iterator[None]:
    """Gives this kind to a `ValidationError` that has none yet."""
    try:
        yield
    except SessionError:
        raise
    except ValidationError as error:
        raise kind(*error.args).with_traceback(error.__traceback__) from error.__cause__
