"""Saves a node and its inputs to a file, and loads them to run it again elsewhere.

Version 2 is an uncompressed .npz. Its member `recording` is UTF-8 JSON with `version`, `node`, `source`, `target`,
`status`, `operator`, `built_in`, `arguments`, and `inputs` and `results`, which name the other members. Nothing in it
is pickled, and it cannot name a module to import.

Version 1 has the same layout, without `built_in`. Arguments that it leaves out had other defaults, and its integer
reductions kept their source's type.
"""

import dataclasses
import json
import math
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import Error, ValidationError
from .._base.files import replacing
from .._core.declaration import Declaration
from .._core.opencl_kernel import WRAPPERS, KernelCall, Read
from .._core.operator import Operator
from .._core.registry import find, find_by_origin
from .._runtimes.spec import Spec
from .records import NodeRecord

VERSION = 2
_MAX_DEPTH = 16  # of nested arguments
_VERSION_1_DEFAULTS: dict[str, dict[str, Any]] = {
    "fast_corners": {"max_corners": 10_000},
    "harris_corners": {"max_corners": 1000},
    "hog_detect": {"max_points": 10_000},
    "box_nms_with_limit": {"limit": 100, "background": 0, "whole_pixels": True},
    "detection_output": {"limit": 200, "candidates": 400, "background": 0},
    "proposal": {"limit": 300, "candidates": 6000, "min_size": 16},
}


class Recording(NamedTuple):
    """The content of a recording, with its declaration made again."""

    node: str
    source: str
    target: str
    status: str
    declaration: Declaration
    inputs: list[np.ndarray | None]
    results: list[np.ndarray]


def _encode(value: Any) -> Any:
    """Returns an argument as JSON data. All but plain scalars become `{kind: [items]}`."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Spec):
        return {"Spec": [value.shape, value.dtype.name]}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return {"array": [value.tolist(), value.dtype.name]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_encode(item) for item in value]}
    if isinstance(value, bytes):
        return {"bytes": [value.hex()]}
    if type(value) in WRAPPERS.values():
        return {type(value).__name__: [_encode(getattr(value, field.name)) for field in dataclasses.fields(value)]}
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic | int | float)):
        return np.dtype(value).name
    raise ValidationError(f"a recording cannot hold the argument {value!r}")


def _decode(value: Any, depth: int = 0) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, items),) = value.items()
    if depth > _MAX_DEPTH:
        raise ValueError("its arguments are nested too deeply")
    if kind in ("Spec", "array") and np.dtype(items[1]).kind in "biuf":
        return Spec(*items) if kind == "Spec" else np.array(*items)[()]
    if kind == "bytes":
        return bytes.fromhex(*items)
    items = [_decode(item, depth + 1) for item in items]
    if kind == "list":
        return items
    return tuple(items) if kind == "tuple" else WRAPPERS[kind](*items)


def save(
    path: Any, record: NodeRecord, declaration: Declaration, inputs: Sequence[Any], results: Sequence[np.ndarray]
) -> None:
    operator, arguments = declaration.call_recipe
    arrays = {f"input{n}": array for n, array in enumerate(inputs) if array is not None}
    arrays |= {f"result{n}": array for n, array in enumerate(results)}
    description = {
        "version": VERSION,
        "node": record.name,
        "source": record.source,
        "target": record.target,
        "status": record.status,
        "operator": operator,
        "built_in": bool(declaration.declaring_operator and declaration.declaring_operator.schema.is_built_in),
        "arguments": {name: _encode(value) for name, value in arguments.items()},
        "inputs": [None if array is None else f"input{n}" for n, array in enumerate(inputs)],
        "results": [f"result{n}" for n in range(len(results))],
    }
    with replacing(path) as file:
        np.savez(file, recording=np.frombuffer(json.dumps(description).encode(), np.uint8), **arrays)


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Reads one array of an archive without trusting its header.

    That bounds the memory: a stored member cannot be larger than its file, and its header may not claim more data.
    """
    info = archive.getinfo(f"{name}.npy")
    if info.compress_type != zipfile.ZIP_STORED:
        raise ValueError("it is compressed")
    with archive.open(info) as file:
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        data = file.read()
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{name} is not the array that its header describes")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")


def _find_operator(name: str, is_built_in: bool | None) -> Operator:
    """An extension may have a built-in operator's name. Where the origin was not recorded, the built-in one wins."""
    origins = (True, False) if is_built_in is None else (is_built_in,)
    if found := next(filter(None, (find_by_origin(name, origin) for origin in origins)), None):
        return found
    if is_built_in is False and find_by_origin(name, built_in=True):
        raise ValidationError(f"its {name!r} is an extension's: install the package that has it, or import its module")
    return find(name)  # This raises, with advice.


def _declare(
    description: dict[str, Any], arguments: dict[str, Any], trusted: bool
) -> tuple[Declaration, list[Spec | None]]:
    """Returns the declaration of a recorded call, and the specs that its inputs must have."""
    if description["operator"] != "OpenCLKernel":
        schema = _find_operator(description["operator"], description.get("built_in")).schema
        return schema.declare(schema.bind((), arguments)), schema.inputs(arguments)
    if not trusted:
        raise ValidationError(
            "it holds OpenCL source, which can run as native code. If you trust whoever made it, "
            "give --trust, or trusted=True"
        )
    call = KernelCall(**arguments)
    unwrapped = [getattr(argument, "array", argument) for argument in call.arguments]
    return call, [each.spec for each in unwrapped if isinstance(each, Read)]


def _read(archive: zipfile.ZipFile, trusted: bool) -> Recording:
    description = json.loads(_read_member(archive, "recording").tobytes())
    version = description["version"]
    if version not in (1, VERSION):
        raise ValidationError(f"it has version {version!r}, and this anylane reads up to {VERSION}: upgrade anylane")
    arguments = {name: _decode(value) for name, value in description["arguments"].items()}
    if version == 1:
        arguments = _VERSION_1_DEFAULTS.get(description["operator"], {}) | arguments
    inputs = [None if name is None else _read_member(archive, name) for name in description["inputs"]]
    results = [_read_member(archive, name) for name in description["results"]]
    declaration, specs = _declare(description, arguments, trusted)
    inputs += [None] * (len(specs) - len(inputs))  # The operator may have gained optional arrays since.
    if version == 1 and description["operator"] == "reduce":
        results = [result.astype(spec.dtype) for result, spec in zip(results, declaration.outputs)]
    described = [None if array is None else Spec(array.shape, array.dtype) for array in (*inputs, *results)]
    if described != [*specs, *declaration.outputs[: len(results)]]:
        raise ValueError("its arrays do not match its node")
    node, source, target, status = (str(description[key]) for key in ("node", "source", "target", "status"))
    return Recording(node, source, target, status, declaration, inputs, results)


def load(path: Any, trusted: bool) -> Recording:
    """Reads a recording. One that holds OpenCL source is refused unless it is `trusted`."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, trusted)
    except (Error, FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ValidationError(f"cannot replay {path}: {getattr(error, 'strerror', None) or error}") from None
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise ValidationError(f"cannot replay {path}: it is damaged, or not a recording ({error})") from None
