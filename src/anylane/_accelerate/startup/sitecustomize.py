"""Python runs this as it starts, in each child of an accelerated program. It then runs any other `sitecustomize`."""

import importlib.util
import os
import sys


def _run_the_next_one() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


def _accelerate() -> None:
    mode = os.environ.get("ANYLANE_ACCELERATE")
    # The child may be another Python, which lacks anylane.
    if mode in ("fallback", "no-fallback") and importlib.util.find_spec("anylane"):
        import anylane

        anylane.accelerate(fallback=mode == "fallback")


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    try:
        _run_the_next_one()
    finally:
        _accelerate()
