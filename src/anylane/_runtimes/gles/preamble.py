"""The GLSL that declares a shader's arguments, and the bytes that hold them.

An operand `src` becomes `src(i)`, which reads element i after its offset. It also has `src_shape` and
`src_strides`, of its last four axes. `dst` is the one that may be written, by `set_dst(i, value)`.
Floats are `float`, int64 is an `ivec2` with the low word first, and other integers are `int`.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.dtypes import DTYPES
from ..gpu.sources import expand_includes
from ..operand import Operand

RESULT = "dst"


def _accessors(name: str, dtype: np.dtype, binding: int) -> str:
    """Returns the GLSL that declares a buffer of 32-bit words, and reads or writes its elements."""
    words, index, size, kind = f"{name}_words", f"({name}_offset + i)", dtype.itemsize, DTYPES[dtype.name].glsl
    if size == 8:
        read = f"ivec2({words}[2 * {index}], {words}[2 * {index} + 1])"
        write = f"{words}[2 * {index}] = uint(value.x); {words}[2 * {index} + 1] = uint(value.y);"
    elif size == 4:
        to_word, from_word = ("floatBitsToUint", "uintBitsToFloat") if dtype.kind == "f" else ("uint", "int")
        read, write = f"{from_word}({words}[{index}])", f"{words}[{index}] = {to_word}(value);"
    else:  # Neighbours share a word, so a store must be atomic.
        word, shift = f"{words}[{index} >> {3 - size}]", f"({index} & {4 // size - 1}) * {8 * size}"
        mask, signed_word = f"{2 ** (8 * size) - 1}u", f"int({word})" if dtype.kind == "i" else word
        read = f"int(bitfieldExtract({signed_word}, {shift}, {8 * size}))"
        write = f"atomicAnd({word}, ~({mask} << {shift})); atomicOr({word}, (uint(value) & {mask}) << {shift});"
    access = "" if name == RESULT else "readonly "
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
    """Returns the uniform block's fields. Vectors come first, so that std140 leaves no gaps."""
    fields: dict[str, Any] = {"zero": 0}
    for name, value in arguments.items():
        if not isinstance(value, Operand):
            fields[name] = value
            continue
        fields[f"{name}_offset"], fields[f"{name}_shape"] = value.offset, (1, 1, 1, 1, *value.shape)[-4:]
        fields[f"{name}_strides"] = (0, 0, 0, 0, *value.strides)[-4:]
    return dict(sorted(fields.items(), key=lambda pair: -len(pair[1]) if isinstance(pair[1], tuple) else 0))


def _numbered_sections(file: str) -> list[str]:
    """Returns the prelude and a file. GLSL's `#line` takes no names, so a log numbers the files from 1."""
    numbers: dict[str, int] = {}
    return [
        f"#line {section.first_line} {numbers.setdefault(section.file, len(numbers) + 1)}\n{section.text}"
        for section in expand_includes("common/prelude.glsl", file)
    ]


def shader(
    file: str, defines: Mapping[str, str | int], group: Sequence[int], arguments: Mapping[str, Any]
) -> tuple[str, bytes]:
    """Returns a shader's source and the bytes of its uniform block. A tuple argument has two or four ints."""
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
        *_numbered_sections(file),
    ]
    return "\n".join(parts), block
