"""Reads a model, but leaves its large weights where they are until a kernel needs them.

A parsed model would hold every weight beside its packed form, and double the memory. So the two outer messages, and
each initializer, are walked here, and protobuf parses all but the raw data.
"""

import contextlib
import io
import math
import os
import stat
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from .._errors import ValidationError
from .._hardware import memory
from .._operators.arguments import within_limits
from .._runtimes.operand import Constant, LazyConstant
from .._runtimes.spec import Spec, aligned_empty, describe
from ._messages import DecodeError, ModelProto, TensorProto

SMALL = 1 << 14  # bytes. Smaller constants are simply kept
MOST_FIELDS = 1 << 20  # in the graph: nodes, weights and descriptions together
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # field numbers
_KEPT_OPEN = 16
DTYPES = {
    getattr(TensorProto, name): np.dtype("float32" if name == "FLOAT" else name.lower())
    for name in ("FLOAT", "BOOL", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64")
}


def type_name(number: int) -> str:
    return TensorProto.DataType.Name(number).lower() if number in TensorProto.DataType.values() else str(number)


def affordable(name: str, spec: Spec) -> Spec:
    if within_limits(name, spec).nbytes > memory.installed():
        raise ValidationError(
            f"{name}: {describe(spec)} would take {spec.nbytes / 2**30:.0f} GiB, more than this machine has"
        )
    return spec


def _signature(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _opened(path: str) -> IO[bytes]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe would never end
            raise ValidationError(f"cannot read {path}: it is not a file")
        return open(path, "rb")
    except (OSError, ValueError) as error:
        raise ValidationError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


class _File:
    """Kept open if it may be, so that it can be deleted or replaced. If it is written over, reading refuses."""

    def __init__(self, path: str, keep: bool) -> None:
        self._path, self._lock, file = path, threading.Lock(), _opened(path)
        self._signature = _signature(file)
        self.size, self.file = self._signature[0], file if keep else file.close()
        weakref.finalize(self, file.close)

    def read(self, offset: int, into: memoryview) -> None:
        with contextlib.nullcontext(self.file) if self.file else _opened(self._path) as file:
            while into and (count := self._read_some(file, offset, into[: 1 << 30])):
                into, offset = into[count:], offset + count
            if into or _signature(file) != self._signature:
                raise ValidationError(f"{self._path} has changed since the model was loaded: load it again")

    def _read_some(self, file: Any, offset: int, into: memoryview) -> int:
        if hasattr(os, "preadv"):  # forked processes share the file's position
            return os.preadv(file.fileno(), [into], offset)
        with self._lock:
            file.seek(offset)
            return int(file.readinto(into))


class _Memory:
    """A file's content."""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    def read(self, offset: int, into: memoryview) -> None:
        into[:] = memoryview(self._data)[offset : offset + len(into)]


def _content(file: _File | _Memory) -> bytearray:
    file.read(0, memoryview(data := bytearray(file.size)))
    return data


class _Field(NamedTuple):
    number: int
    start: int  # of its tag
    content: int
    end: int


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise DecodeError


def _fields(file: IO[bytes], start: int, end: int) -> Iterator[_Field]:
    for _ in range(MOST_FIELDS):
        if start == end:
            return
        file.seek(start)
        number, kind = divmod(_varint(file), 8)
        length = _varint(file) * (kind == 2) if kind in (0, 2) else {1: 8, 5: 4}.get(kind, math.inf)
        if not number or file.tell() + length > end:
            raise DecodeError
        field = _Field(number * (kind == 2), start, file.tell(), file.tell() + int(length))
        yield field
        start = field.end
    raise ValidationError("the model has more than 2**20 parts")


def _parsed(file: IO[bytes], message: Any, start: int, end: int, left_out: int) -> list[_Field]:
    """Fills `message` with all but one kind of field, and says where those are."""
    parts, skipped = [], []
    for field in _fields(file, start, end):
        if field.number == left_out:
            skipped.append(field)
        else:
            file.seek(field.start)
            parts.append(file.read(field.end - field.start))
    message.MergeFromString(b"".join(parts))
    return skipped


class ModelFile:
    """`proto` is the model, perhaps without its initializers. `initializers` has each, with its raw data's place."""

    def __init__(self, source: Any, external: Mapping[str, bytes] | None = None) -> None:
        self._folders: list[str] = []
        self._external: dict[str, _File | _Memory] = {name: _Memory(data) for name, data in (external or {}).items()}
        self.initializers: list[tuple[Any, _Field | None]] = []
        self._file: _File | _Memory | None = None
        if isinstance(source, ModelProto):
            self.proto = ModelProto()
            self.proto.CopyFrom(source)  # the caller may go on to change theirs
            self.initializers = [(tensor, None) for tensor in self.proto.graph.initializer]
        elif isinstance(source, bytes | bytearray):
            data = bytes(source)
            self._file = _Memory(data)
            self._walk("the model", io.BytesIO(data), len(data))
        elif isinstance(source, str | os.PathLike):
            path = os.path.abspath(os.fsdecode(source))
            file = _File(path, keep=True)
            # In the model hub's cache, a model and its weights are links into another folder.
            self._file, self._folders = file, [os.path.dirname(path), os.path.dirname(os.path.realpath(path))]
            self._walk(os.fsdecode(source), file.file, file.size)
        else:
            raise ValidationError(
                f"the model: expected a path, bytes or an onnx.ModelProto, got {type(source).__name__}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """With the content of its files, which another machine does not have."""
        model = _content(self._file) if self._file else self.proto.SerializeToString()
        return ModelFile, (model, {name: _content(file) for name, file in self._external.items()})

    def _walk(self, name: str, file: Any, size: int) -> None:
        self.proto = ModelProto()
        try:
            graphs = _parsed(file, self.proto, 0, size, _GRAPH)
            if not graphs or not self.proto.opset_import:
                raise DecodeError
            for graph in graphs:
                for each in _parsed(file, self.proto.graph, graph.content, graph.end, _INITIALIZER):
                    raw = _parsed(file, tensor := TensorProto(), each.content, each.end, _RAW_DATA)
                    self.initializers.append((tensor, raw[-1] if raw else None))
        except DecodeError:
            raise ValidationError(f"cannot read {name}: it is cut short, or damaged, or not an ONNX model") from None

    def constant(self, tensor: Any, raw: _Field | None = None) -> Constant:
        """Of a tensor whose type is one of `DTYPES`."""
        name = f"the tensor {tensor.name!r}"
        if min(tensor.dims, default=0) < 0:
            raise ValidationError(f"{name}: expected no negative side, got {list(tensor.dims)}")
        spec = affordable(name, Spec(tensor.dims, DTYPES[tensor.data_type]))
        listed = {"float32": tensor.float_data, "int64": tensor.int64_data}.get(spec.dtype.name, tensor.int32_data)
        if tensor.data_location == TensorProto.EXTERNAL:
            read, offset, length = self._outside(name, {entry.key: entry.value for entry in tensor.external_data}, spec)
        elif raw and self._file:
            read, offset, length = self._file.read, raw.content, raw.end - raw.content
        else:
            read, offset = None, 0
            length = len(tensor.raw_data) if tensor.HasField("raw_data") else len(listed) * spec.dtype.itemsize
        if length != spec.nbytes:
            raise ValidationError(f"{name}: expected {spec.nbytes} bytes for {describe(spec)}, got {length}")

        def load() -> np.ndarray:
            array = aligned_empty(spec.size, spec.dtype)
            if read:
                read(offset, array.view(np.uint8).data)
            elif tensor.HasField("raw_data"):
                array[...] = np.frombuffer(tensor.raw_data, spec.dtype)
            else:
                array[...] = np.array(listed, "int64" if spec.dtype.kind != "f" else spec.dtype)
            return (array.view(np.uint8) != 0 if spec.dtype == bool else array).reshape(spec.shape)

        return Constant(load()) if spec.nbytes <= SMALL else LazyConstant(spec, load)

    def _outside(self, name: str, entries: dict[str, str], spec: Spec) -> tuple[Any, int, int]:
        location = str(entries.get("location", ""))
        if location not in self._external:
            self._external[location] = _File(self._beside(name, location), keep=len(self._external) < _KEPT_OPEN)
        numbers = [str(entries.get(key, default)) for key, default in (("offset", 0), ("length", spec.nbytes))]
        offset, length = (int(text) if text.isdecimal() and len(text) < 20 else math.inf for text in numbers)
        if offset + length > (size := self._external[location].size):
            raise ValidationError(
                f"{name}: {location!r} has {size} bytes, and not {numbers[1]} from offset {numbers[0]}"
            )
        return self._external[location].read, int(offset), int(length)

    def _beside(self, name: str, location: str) -> str:
        if not self._folders:
            raise ValidationError(f"{name} is in the file {location!r}, so the model must be given as a path")
        path = "" if "\0" in location else os.path.realpath(os.path.join(self._folders[0], location))
        folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in self._folders)
        if os.path.isabs(location) or ".." in location.replace("\\", "/").split("/") or not path.startswith(folders):
            raise ValidationError(f"{name}: expected external data inside the model's folder, got {location!r}")
        return path
