"""Passes the switch on to children. A forked one inherits it, and any other Python finds it in its environment."""

import os
from collections.abc import MutableMapping

MODE = "ANYLANE_ACCELERATE"  # "fallback" or "no-fallback"
REPORT_FOLDER = "ANYLANE_ACCELERATE_REPORT"
_STARTUP = os.path.join(os.path.dirname(__file__), "startup")  # which has a sitecustomize.py


def pass_on(fallback: bool, environment: MutableMapping[str, str] = os.environ) -> None:
    environment[MODE] = "fallback" if fallback else "no-fallback"
    path = environment.get("PYTHONPATH")
    if _STARTUP not in (path or "").split(os.pathsep):
        environment["PYTHONPATH"] = os.pathsep.join([_STARTUP, path]) if path else _STARTUP


def report_folder() -> str | None:
    """Returns where this process records its calls, if `anylane accelerate --report` is above it."""
    folder = os.environ.get(REPORT_FOLDER)
    return folder if folder and os.path.isdir(folder) else None
