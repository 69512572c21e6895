"""An argument parser whose errors are one line."""

import argparse
import glob
import os
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from .failure import tell


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Without abbreviations, a new flag can never change what an old command line means.
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse would take -1e-3 for a flag

    def error(self, message: str) -> NoReturn:
        tell(f"{message} (see '{self.prog} --help')")
        raise SystemExit(2)


def expand_wildcards(paths: Iterable[str]) -> list[str]:
    """Expands patterns such as *.jpg, which Windows' shells leave to the program. An existing file's name is kept."""
    return [
        match for path in paths for match in ([path] if os.path.lexists(path) else sorted(glob.glob(path)) or [path])
    ]
