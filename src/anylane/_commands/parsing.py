"""An argument parser whose errors are one line."""

import argparse
import re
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
