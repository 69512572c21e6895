"""The GLSL that declares a shader's arguments, and the bytes that hold them.

An operand `src` becomes `src(i)`, which reads element i after its offset. It also has `src_shape` and
`src_strides`, of its last four axes. `dst` is the one that may be written, by `set_dst(i, value)`.
Floats are `float`, int64 is an `ivec2` with the low word first, and other integers are `int`.
"""

import functools
import struct
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import numpy as np

from ..operand import Operand

RESULT = "dst"


def _accessors(name: str, dtype: np.dtype, binding: int) -> str:
    words, at, size = f"{name}_words", f"({name}_offset + i)", dtype.itemsize
    if size == 8:
        kind, read = "ivec2", f"ivec2({words}[2 * {at}], {words}[2 * {at} + 1])"
        write = f"{words}[2 * {at}] = uint(value.x); {words}[2 * {at} + 1] = uint(value.y);"
    elif size == 4:
        kind, there, back = (
            ("float", "floatBitsToUint", "uintBitsToFloat") if dtype.kind == "f" else ("int", "uint", "int")
        )
        read, write = f"{back}({words}[{at}])", f"{words}[{at}] = {there}(value);"
    else:  # neighbours share a word, so a store must be atomic
        word, shift = f"{words}[{at} >> {3 - size}]", f"({at} & {4 // size - 1}) * {8 * size}"
        mask, kind = f"{2 ** (8 * size) - 1}u", "int"
        read = f"int(bitfieldExtract({'int' * (dtype.kind == 'i')}({word}), {shift}, {8 * size}))"
        write = f"atomicAnd({word}, ~({mask} << {shift})); atomicOr({word}, (uint(value) & {mask}) << {shift});"
    access = "readonly " * (name != RESULT)
    lines = [
        f"layout(std430, binding = {binding}) {access}buffer {name}_block {{ uint {words}[]; }};",
        f"{kind} {name}(int i) {{ return {read}; }}",
    ]
    if name == RESULT:
        lines += [
            f"void set_{name}(int i, {kind} value) {{ {write} }}",
            f"#define RESULT {kind}",
            f"#define RESULT_BYTES {size}",
        ]
        lines.append(f"#define RESULT_SIGNED {int(dtype.kind == 'i')}")
    return "\n".join(lines)


def _fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Vectors come first, so that std140 leaves no gaps."""
    fields: dict[str, Any] = {"zero": 0}
    for name, value in arguments.items():
        if not isinstance(value, Operand):
            fields[name] = value
            continue
        fields[f"{name}_offset"], fields[f"{name}_shape"] = value.offset, (1, 1, 1, 1, *value.shape)[-4:]
        fields[f"{name}_strides"] = (0, 0, 0, 0, *value.strides)[-4:]
    return dict(sorted(fields.items(), key=lambda pair: -len(pair[1]) if isinstance(pair[1], tuple) else 0))


@functools.cache
def _text(file: str) -> str:
    return resources.files("anylane.kernels").joinpath(file).read_text("utf-8")


def shader(
    files: Sequence[str], defines: Mapping[str, str | int], group: Sequence[int], arguments: Mapping[str, Any]
) -> tuple[str, bytes]:
    """Its source, and its uniform block. A tuple has two or four ints. A log numbers the files from 1."""
    fields, block = [], b""
    for name, value in _fields(arguments).items():
        if isinstance(value, tuple):
            fields.append(f"ivec{len(value)} {name};")
            block += struct.pack(f"<{len(value)}i", *value)
        else:
            fields.append(f"{'float' if isinstance(value, float) else 'int'} {name};")
            block += (np.float32 if isinstance(value, float) else np.int32)(value).tobytes()
    operands = [(name, value.dtype) for name, value in arguments.items() if isinstance(value, Operand)]
    parts = [
        "#version 310 es\nprecision highp float;\nprecision highp int;",
        f"layout(local_size_x = {group[0]}, local_size_y = {group[1]}) in;",
        f"layout(std140, binding = 0) uniform Arguments {{ {' '.join(fields)} }};",
        *(_accessors(name, dtype, binding) for binding, (name, dtype) in enumerate(operands)),
        *(f"#define {name} {value if isinstance(value, str) else int(value)}" for name, value in defines.items()),
        *(f"#line 1 {number}\n{_text(file)}" for number, file in enumerate(("common/prelude.glsl", *files), 1)),
    ]
    return "\n".join(parts), block
