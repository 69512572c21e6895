"""Writes OpenCV's constants, and the names of its functions and classes, as the installed OpenCV has them."""

import inspect
import textwrap
from collections.abc import Iterable
from pathlib import Path

import cv2

PACKAGE = Path(__file__).parents[1] / "src" / "anylane"
HEADER = "# Written by tools/write_cv2_names.py.\n"


def constants() -> str:
    values = {name: value for name, value in vars(cv2).items() if type(value) in (int, float) and name[0] != "_"}
    lines = "".join(f"{name} = {value!r}\n" for name, value in sorted(values.items()))
    return f'{HEADER}"""The constants of OpenCV 5."""\n\n{lines}'


def _word_list(name: str, words: Iterable[str]) -> str:
    text = textwrap.fill(" ".join(sorted(words)), 120, initial_indent="    ", subsequent_indent="    ")
    return f'{name} = """\n{text}\n""".split()  # noqa: SIM905\n'


def names() -> str:
    public = {name: value for name, value in vars(cv2).items() if name[0] != "_"}
    functions = _word_list("FUNCTIONS", (name for name, value in public.items() if inspect.isbuiltin(value)))
    classes = _word_list("CLASSES", (name for name, value in public.items() if inspect.isclass(value)))
    return f'{HEADER}"""What OpenCV 5 has, so that a program can name it without loading it."""\n\n{functions}{classes}'


if __name__ == "__main__":
    (PACKAGE / "cv2" / "_constants.py").write_text(constants(), "utf-8")
    (PACKAGE / "_accelerate" / "opencv_names.py").write_text(names(), "utf-8")
