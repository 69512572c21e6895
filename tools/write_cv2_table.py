"""Writes docs/cv2.md from the adapters' docstrings, and from the bounds that the tests hold them to."""

import inspect
import operator
import sys
from collections.abc import Iterator
from pathlib import Path

import anylane.cv2

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "_core": "core",
    "_imgproc": "imgproc",
    "_geometry": "geometry",
    "_imgcodecs": "imgcodecs",
    "dnn": "dnn",
}
SAME_CODING = {"imread": "imdecode", "imwrite": "imencode"}
INTRODUCTION = """\
# OpenCV's functions

<!-- Written by tools/write_cv2_table.py from the adapters' docstrings and tests/support/cv2_cases.py. Edit those. -->

`anylane.cv2` serves these, with the names, arguments and results of OpenCV 5. A call outside what a row lists raises
`cv2.error`, or under [`anylane accelerate`](migrating.md#without-changing-a-program) goes to the real OpenCV.

The last column is the bound that a test holds each function to, over random types, shapes, flags and borders. Levels
are for integer results. A share of the range is for floats and for integers over 8 bits, and the range is the largest
magnitude in the images and the result. A plain number is an absolute bound on floats.

Every constant is there too, with `setNumThreads`, `getNumThreads`, `getTickCount`, `getTickFrequency`, `CV_MAKETYPE`,
`typing`, and the switches in `ocl`. Windows, video, text, keypoint objects, optical flow and calibration are not
served.
"""


def rows() -> Iterator[tuple[str, str]]:
    """Yields each function's section, and its row."""
    from support.cv2_cases import CASES

    for name in sorted({case.function for case in CASES} | set(SAME_CODING), key=str.lower):
        function = inspect.unwrap(operator.attrgetter(name)(anylane.cv2))
        cases = [case for case in CASES if case.function == SAME_CODING.get(name, name)]
        bounds = "<br>".join(f"{case.bound} ({case.label})" if case.label else str(case.bound) for case in cases)
        yield function.__module__.split(".")[2], f"| `{name}` | {inspect.getdoc(function)} | {bounds} |"


def page() -> str:
    parts, found = [INTRODUCTION.strip()], list(rows())
    for module, title in SECTIONS.items():
        table = ["| Function | Serves | Distance from OpenCV |", "| --- | --- | --- |"]
        parts += [f"## {title}", "\n".join(table + [row for section, row in found if section == module])]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    sys.path.append(str(ROOT / "tests"))
    (ROOT / "docs" / "cv2.md").write_text(page(), "utf-8")
