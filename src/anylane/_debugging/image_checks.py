"""Makes Oclgrind report a user's accesses outside an image, which it would answer with the border or the next row.

Each image function is replaced by one that checks its coordinates. If they are outside, it reads an address that
cannot exist, which Oclgrind logs with the caller's line and work-item.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from .._runtimes.opencl.arguments import Sampler

READ_MARK, WRITE_MARK = 0x1A6E0, 0x1A6E1  # These are the addresses that stand for each kind of access.

_PIXELS = {"f": "float4", "i": "int4", "ui": "uint4"}
# The lanes of each type's coordinates. No launch takes the other types, but other kernels in a source may use them.
_COORDINATES = {"image2d_t": "2", "image1d_t": "", "image1d_array_t": "2", "image2d_array_t": "4", "image3d_t": "4"}
_ATTRIBUTES = "__attribute__((overloadable, always_inline, nodebug))"  # With these, a fault has its caller's line.
_OUTSIDE = "at.x < 0 || at.y < 0 || at.x >= get_image_width(image) || at.y >= get_image_height(image)"


def _has_only_unaddressed_samplers(text: str, arguments: Sequence[Any]) -> bool:
    """Whether no sampler defines what lies outside an image. A kernel cannot ask that of one sampler."""
    modes = {mode.lower() for mode in re.findall(r"\bCLK_ADDRESS_(\w+)", text)}
    return modes | {each.addressing for each in arguments if isinstance(each, Sampler)} == {"none"}


def _wrappers(suffix: str, image_type: str, checks_sampled_reads: bool) -> Iterator[str]:
    pixel, lanes = _PIXELS[suffix], _COORDINATES.get(image_type, "")

    def check(mark: int) -> str:
        return f"if ({_OUTSIDE}) (void)*(volatile __global char *){mark}; else" if image_type == "image2d_t" else ""

    read = f"{_ATTRIBUTES} {pixel} anylane_read_image{suffix}(__read_only {image_type} image"
    yield f"{read}, int{lanes} at) {{ {check(READ_MARK)}; return read_image{suffix}(image, at); }}"
    for scalar in ("int", "float") if image_type in _COORDINATES else ():
        body = f"{check(READ_MARK) if checks_sampled_reads else ''}; return read_image{suffix}(image, sampler, at);"
        yield f"{read}, sampler_t sampler, {scalar}{lanes} at) {{ {body} }}"
    write = f"{_ATTRIBUTES} void anylane_write_image{suffix}(__write_only {image_type} image"
    yield f"{write}, int{lanes} at, {pixel} value) {{ {check(WRITE_MARK)} write_image{suffix}(image, at, value); }}"


def with_image_checks(source: str, options: str, arguments: Sequence[Any]) -> str:
    """Returns a source whose image accesses are checked. Its lines keep their numbers."""
    checks_sampled_reads = _has_only_unaddressed_samplers(f"{source} {options}", arguments)
    types = [name for name in (*_COORDINATES, "image1d_buffer_t") if name == "image2d_t" or name in source]
    lines = [line for suffix in _PIXELS for name in types for line in _wrappers(suffix, name, checks_sampled_reads)]
    # The user's options may define any short name as a macro.
    lines = [re.sub(r"\b(at|image|sampler|value)\b", r"anylane_\1", line) for line in lines]
    for name in (f"{access}_image{suffix}" for access in ("read", "write") for suffix in _PIXELS):
        lines.append(f"#define {name} anylane_{name}")
    return "\n".join([*lines, "#line 1", source])
