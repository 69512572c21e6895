"""An argument parser whose errors are one line."""

import argparse
import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NoReturn

from .failure import CommandFailed, tell


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Without abbreviations, a new flag can never change what an old command line means.
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse would take -1e-3 for a flag

    def error(self, message: str) -> NoReturn:
        tell(f"{message} (see '{self.prog} --help')")
        raise SystemExit(2)


def split_program(arguments: Sequence[str], options_with_values: Collection[str]) -> tuple[list[str], list[str]]:
    """Splits a command's own options from the `SCRIPT ARGS` or `-m MODULE ARGS` that follows them.

    argparse cannot be given the second part: it would drop a `--` from it.
    """
    index = 0
    while index < len(arguments) and arguments[index].startswith("-") and not arguments[index].startswith("-m"):
        if arguments[index] == "--":
            return list(arguments[:index]), list(arguments[index + 1 :])
        index += 2 if arguments[index] in options_with_values else 1
    return list(arguments[:index]), list(arguments[index:])


def python_arguments(first: str, *rest: str) -> list[str]:
    """Returns the arguments with which Python runs such a program."""
    if first.startswith("-m"):
        return [first, *rest]
    if not os.path.exists(first):
        raise CommandFailed(f"there is no script {first}. For a module, such as pytest, write -m before its name")
    return [f"./{first}" if first.startswith("-") else first, *rest]  # Python would take that for an option.


def expand_wildcards(paths: Iterable[str]) -> list[str]:
    """Expands patterns such as *.jpg, which Windows' shells leave to the program. An existing file's name is kept."""
    return [
        match for path in paths for match in ([path] if os.path.lexists(path) else sorted(glob.glob(path)) or [path])
    ]
