"""Asks the OpenCL compiler about a user's source, by building and running small OpenCL 1.2 kernels."""

import functools
import re

import numpy as np

from ..._base.errors import CompileError
from . import binaries
from ._import import cl
from .device import Device
from .includes import LITERAL, logical_lines

_TOKEN = re.compile(rf"{LITERAL}|\w+|->|\S")
_STAND_INS = {"anylane_open": "(", "anylane_close": ")"}


def _run(device: Device, program: object, name: str, nbytes: int) -> bytes:
    """Runs one work-item of a kernel whose only parameter is its result, and returns that."""
    result, kernel = np.empty(nbytes, np.uint8), cl.Kernel(program, name)
    buffer = device.allocate(nbytes)
    with device.lock:
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(device.queue, kernel, (1,), None)
        device.copy(result, buffer, nbytes)
    return result.tobytes()


@functools.lru_cache(256)
def size_of(device: Device, source: str, options: str, type_name: str) -> int | None:
    """Returns `sizeof` a type of the source, or None if it has none, as for a struct that is never defined."""
    probe = f"\n\n__kernel void anylane_size(__global uint *anylane_out) {{ *anylane_out = sizeof({type_name}); }}\n"
    try:
        program = binaries.user_program(device, source + probe, options)
    except CompileError:
        return None
    return int(np.frombuffer(_run(device, program, "anylane_size", 4), np.uint32)[0])


def _balanced(code: str) -> str:
    """Replaces unmatched parentheses with stand-ins, so that the code can be a macro's argument."""
    opened, unmatched = [], []
    for match in re.finditer(rf"{LITERAL}|[()]", code):
        if match[0] == "(":
            opened.append(match.start())
        elif match[0] == ")" and opened:
            opened.pop()
        elif match[0] == ")":
            unmatched.append(match.start())
    characters = list(code)
    for index in (*opened, *unmatched):
        characters[index] = " anylane_open " if code[index] == "(" else " anylane_close "
    return "".join(characters)


def _quoting_source(source: str) -> str:
    """Returns a source with the same directives, in which the code between them is expanded into string constants."""
    parts = ["#define ANYLANE_QUOTE(code) #code", "#define ANYLANE_EXPAND(code) ANYLANE_QUOTE(code)"]
    code: list[str] = []
    count = 0
    for line in (*(line for _, line in logical_lines(source) if line), "#"):
        if not line.startswith("#"):
            code.append(line)
            continue
        if code:
            parts.append(f"__constant char anylane_{count}[] = ANYLANE_EXPAND(({_balanced(' '.join(code))}));")
            parts.append(f"#define ANYLANE_KEPT_{count}")
            code, count = [], count + 1
        parts.append(line)

    def for_each_string(statement: str) -> str:
        blocks = (
            f"#ifdef ANYLANE_KEPT_{n}\n{statement.replace('STRING', f'anylane_{n}')}\n#endif" for n in range(count)
        )
        return "\n".join(blocks)

    return "\n".join(
        [
            *parts,
            "__kernel void anylane_length(__global uint *anylane_out) { *anylane_out = 0;",
            for_each_string("*anylane_out += sizeof(STRING);"),
            "}\n__kernel void anylane_text(__global char *anylane_out) {",
            for_each_string("for (uint anylane_i = 0; anylane_i < sizeof(STRING); anylane_i++)"
                            " *anylane_out++ = STRING[anylane_i];"),
            "}\n",
        ]
    )  # fmt: skip


@functools.lru_cache(32)
def preprocessed_tokens(device: Device, source: str, options: str) -> tuple[str, ...]:
    """Returns the source's tokens after the device's own preprocessor, or none if that fails.

    OpenCL has no call for this, so the `#` operator turns the expanded code into strings, which a kernel copies out.
    It fails if they exceed the device's constant memory, or if a directive interrupts a macro's arguments.
    """
    try:
        program = binaries.user_program(device, _quoting_source(source), options)
    except CompileError:
        return ()
    length = int(np.frombuffer(_run(device, program, "anylane_length", 4), np.uint32)[0])
    if not 0 < length <= device.handle.max_constant_buffer_size:
        return ()
    strings = _run(device, program, "anylane_text", length).decode(errors="replace").split("\0")
    return tuple(_STAND_INS.get(token, token) for string in strings for token in _TOKEN.findall(string[1:-1]))
