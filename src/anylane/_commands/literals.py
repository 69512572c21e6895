"""An operator's options, as they are written on a command line."""

import argparse
from typing import Any

from . import array_files
from .failure import CommandFailed

_LARGEST_FILE = 2**20  # numbers


def number(text: str) -> int | float | None:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return None


def parse(text: str) -> Any:
    """A number, `3,5`, `1,0;0,1`, a .npy file, or else a word. Brackets, as in `[[1, 0], [0, 1]]`, are also read."""
    if text.lower().endswith(".npy"):
        try:
            array = array_files.read_npy(text)
        except CommandFailed as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        if array.size > _LARGEST_FILE:
            raise argparse.ArgumentTypeError(f"{text}: expected at most 2**20 numbers, got shape {array.shape}")
        return array.tolist()
    bare = "".join(text.split())
    is_matrix = ";" in bare or bare.startswith("[[")
    if not (is_matrix or "," in bare or bare.startswith("[")):
        return text if number(text) is None else number(text)
    lines = bare.replace("],[", ";").strip("[]()").rstrip(";").split(";")
    rows = [[number(item) for item in line.rstrip(",").split(",")] for line in lines]
    if any(None in row for row in rows):
        raise argparse.ArgumentTypeError(
            f"expected numbers, with commas between them and ';' between rows, got {text!r}"
        )
    return rows if is_matrix else rows[0]
