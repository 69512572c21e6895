"""ONNX Runtime's calls about logging, telemetry and its own libraries, which programs make as they start."""

from .._core import checks

API_VERSION = "1.32.0"  # the release of ONNX Runtime whose interface anylane follows


def get_version_string() -> str:
    """Returns the release of ONNX Runtime whose interface this module follows."""
    return API_VERSION


def set_default_logger_severity(severity: int) -> None:
    """Accepts a level from 0 to 4. anylane writes only to Python's logger "anylane", which this leaves alone."""
    checks.integer("severity", severity, 0, 4)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Accepts a level, and leaves the logger "anylane" alone."""
    checks.integer("verbosity", verbosity, 0, 2**31 - 1)


def disable_telemetry_events() -> None:
    """Does nothing, since anylane sends none."""


def enable_telemetry_events() -> None:
    """Does nothing, since anylane sends none."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Does nothing, since anylane needs none of those libraries."""
