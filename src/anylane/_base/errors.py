"""Everything that anylane raises on purpose."""


class Error(Exception):
    """The base of all anylane's errors."""

    __module__ = "anylane"


class ValidationError(Error, ValueError):
    """An argument or a model is wrong. Raised before anything runs, unless it is for an index that is data."""

    __module__ = "anylane"


class KernelIndexError(ValidationError, IndexError):
    """An index was out of range in a function that is decorated with `kernel`."""


class TargetUnavailable(Error, RuntimeError):
    """The target that was asked for cannot run here."""

    __module__ = "anylane"


class CompileError(Error, RuntimeError):
    """A kernel did not build."""

    __module__ = "anylane"


class ResourceError(Error, RuntimeError):
    """Memory ran out, or a device failed."""

    __module__ = "anylane"
