"""An operator's options, as they are written on a command line."""

import argparse
import re
from typing import Any

from . import array_files
from .failure import CommandFailed

_MAX_FILE_NUMBERS = 2**20
_BRACKETS = str.maketrans("(){}", "[][]")
_ROW_BREAK = re.compile(r"\]\s*[,;]?\s*\[|;|\r?\n")


def number(text: str) -> int | float | None:
    for kind in (int, float):
        try:
            return kind(text.replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            pass
    return None


def names_a_file(text: str) -> bool:
    return text.lower().endswith(".npy")


def _read_file(path: str) -> Any:
    try:
        array = array_files.read_npy(path)
    except CommandFailed as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if array_files.list_items(array.shape) > _MAX_FILE_NUMBERS:
        raise argparse.ArgumentTypeError(f"{path}: expected at most 2**20 numbers, got shape {array.shape}")
    return array.tolist()


def _parse_row(row: str) -> list[int | float | None]:
    """Splits at commas, or else at spaces. A mixture such as "0,5 1,5" could mean decimal commas, and gives None."""
    items = row.strip().removesuffix(",").split(",") if "," in row else row.split()
    return [number(item) for item in items]


def parse(text: str) -> Any:
    """Reads a number, a list, a matrix, a .npy file, or else a word.

    Commas or spaces separate numbers. Semicolons, line breaks or brackets separate rows.
    """
    if names_a_file(text):
        return _read_file(text)
    if (value := number(text)) is not None:
        return value
    bare = text.translate(_BRACKETS).strip()
    if not re.search(r"[,;\[\s]", bare):
        return text
    is_nested = re.match(r"\[\s*\[", bare)
    if is_nested:  # the brackets say where rows end, and NumPy wraps long ones
        bare = " ".join(bare.split())
    lines = _ROW_BREAK.split(bare.strip("[] \t\r\n").rstrip(",").rstrip("] "))
    rows = [_parse_row(line) for line in lines if line.strip()]
    if not rows or any(None in row for row in rows):
        expected = "numbers, with either commas or spaces between them, and ';' between rows"
        raise argparse.ArgumentTypeError(f"expected {expected}, got {text[:200]!r}")
    return rows if is_nested or len(lines) > 1 else rows[0]
