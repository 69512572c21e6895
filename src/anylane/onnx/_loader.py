"""Reads a model and its weights into memory, after which no file is open or needed.

A parsed model would hold a second copy of every weight. So the two outer messages, and each initializer, are walked
here: protobuf parses all but the raw data, which is read straight into arrays.
"""

import contextlib
import io
import math
import os
import stat
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from .._base import dtypes
from .._base.errors import ValidationError
from .._core.arguments import check_limits
from .._core.checks import BadArgument
from .._hardware import memory
from .._runtimes.operand import Constant, LazyConstant, ReleasableConstant
from .._runtimes.spec import Spec, aligned_empty, describe
from ._proto import DecodeError, ModelProto, TensorProto

SMALL_CONSTANT_BYTES = 1 << 14  # bytes. Smaller constants are simply kept
_MAX_FIELDS = 1 << 20  # in the graph: nodes, weights and descriptions together
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # field numbers
DTYPES = {getattr(TensorProto, each.onnx): np.dtype(each.name) for each in dtypes.DTYPES.values() if each.onnx}


def type_name(number: int) -> str:
    return TensorProto.DataType.Name(number).lower() if number in TensorProto.DataType.values() else str(number)


def check_fits_memory(name: str, spec: Spec) -> Spec:
    if check_limits(name, spec).nbytes > memory.limit():
        raise ValidationError(
            f"{name}: {describe(spec)} would take {spec.nbytes / 2**30:.0f} GiB, more than this machine has"
        )
    return spec


def _signature(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _open_regular_file(path: str) -> IO[bytes]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe would never end
            raise ValidationError(f"cannot read {path}: it is not a file")
        return open(path, "rb")
    except (OSError, ValueError) as error:
        raise ValidationError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


class _Field(NamedTuple):
    number: int
    start: int  # of its tag
    content: int
    end: int


def _read_varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise DecodeError


def _walk_fields(file: IO[bytes], start: int, end: int) -> Iterator[_Field]:
    for _ in range(_MAX_FIELDS):
        if start == end:
            return
        file.seek(start)
        number, kind = divmod(_read_varint(file), 8)
        length = _read_varint(file) * (kind == 2) if kind in (0, 2) else {1: 8, 5: 4}.get(kind, math.inf)
        if not number or file.tell() + length > end:
            raise DecodeError
        field = _Field(number * (kind == 2), start, file.tell(), file.tell() + int(length))
        yield field
        start = field.end
    raise ValidationError("the model has more than 2**20 parts")


def _parse_except(file: IO[bytes], message: Any, start: int, end: int, left_out: int) -> list[_Field]:
    """Fills `message` with all but one kind of field, and says where those are."""
    parts, skipped = [], []
    for field in _walk_fields(file, start, end):
        if field.number == left_out:
            skipped.append(field)
        else:
            file.seek(field.start)
            parts.append(file.read(field.end - field.start))
    message.MergeFromString(b"".join(parts))
    return skipped


def _spec_of(tensor: Any) -> Spec:
    name = f"the tensor {tensor.name!r}"
    if min(tensor.dims, default=0) < 0:
        raise ValidationError(f"{name}: expected no negative side, got {list(tensor.dims)}")
    return check_fits_memory(name, Spec(tensor.dims, DTYPES[tensor.data_type]))


def _check_length(tensor: Any, spec: Spec, length: int) -> None:
    if length != spec.nbytes:
        expected = f"{spec.nbytes} bytes for {describe(spec)}"
        raise ValidationError(f"the tensor {tensor.name!r}: expected {expected}, got {length}")


def _normalize_and_reshape(flat: np.ndarray, spec: Spec) -> np.ndarray:
    """Gives the data its shape, with every true value stored as 1."""
    if spec.dtype == bool:
        flat[...] = flat.view(np.uint8) != 0
    return flat.reshape(spec.shape)


def _read_array(file: Any, offset: int, length: int, tensor: Any) -> np.ndarray:
    _check_length(tensor, spec := _spec_of(tensor), length)
    flat = aligned_empty(spec.size, spec.dtype)
    file.seek(offset)
    if file.readinto(flat.view(np.uint8).data) != length:
        raise ValidationError(f"the tensor {tensor.name!r}: its file was cut short while it was being read")
    return _normalize_and_reshape(flat, spec)


def embedded_constant(tensor: Any) -> Constant:
    """Makes a constant of a tensor that holds its own data, in one of `DTYPES`. A large one is copied on demand."""
    spec, is_raw = _spec_of(tensor), tensor.HasField("raw_data")
    listed = {"float32": tensor.float_data, "int64": tensor.int64_data}.get(spec.dtype.name, tensor.int32_data)
    _check_length(tensor, spec, len(tensor.raw_data) if is_raw else len(listed) * spec.dtype.itemsize)

    def load() -> np.ndarray:
        flat = aligned_empty(spec.size, spec.dtype)
        if is_raw:
            flat[...] = np.frombuffer(tensor.raw_data, spec.dtype)
        else:
            flat[...] = np.array(listed, "int64" if spec.dtype.kind != "f" else spec.dtype)
        return _normalize_and_reshape(flat, spec)

    return Constant(load()) if spec.nbytes <= SMALL_CONSTANT_BYTES else LazyConstant(spec, load)


class _Files:
    """The files of one model while it loads. None may change in that time."""

    def __init__(self) -> None:
        self.folders: list[str] = []  # where external data may be
        self._signatures: dict[str, tuple[int, int]] = {}

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with _open_regular_file(path) as file:
            signature = self._signatures.setdefault(path, _signature(file))
            yield file
            if _signature(file) != signature:
                raise ValidationError(f"{path} changed while the model was loading: load it again")

    def read_external(self, tensor: Any) -> np.ndarray:
        name, size = f"the tensor {tensor.name!r}", _spec_of(tensor).nbytes
        entries = {entry.key: str(entry.value) for entry in tensor.external_data}
        location, numbers = entries.get("location", ""), [entries.get(key, "0") for key in ("offset", "length")]
        offset, length = (int(text) if text.isdecimal() and len(text) < 20 else math.inf for text in numbers)
        if not length:  # As in ONNX Runtime, 0 stands for the tensor's own size.
            length, numbers[1] = size, str(size)
        with self.open(self._locate(name, location)) as file:
            if offset + length > (available := _signature(file)[0]):
                raise ValidationError(
                    f"{name}: {location!r} has {available} bytes, and not {numbers[1]} from offset {numbers[0]}"
                )
            return _read_array(file, int(offset), int(length), tensor)

    def _locate(self, name: str, location: str) -> str:
        if not self.folders:
            raise ValidationError(f"{name} is in the file {location!r}, so the model must be given as a path")
        path = "" if "\0" in location else os.path.realpath(os.path.join(self.folders[0], location))
        folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in self.folders)
        if os.path.isabs(location) or ".." in location.replace("\\", "/").split("/") or not path.startswith(folders):
            raise ValidationError(f"{name}: expected external data inside the model's folder, got {location!r}")
        return path


def _fields_except(message: Any, name: str) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields() if field.name != name}


class ModelFile:
    """A model's content, in memory.

    `proto` is the model without its initializers. `initializer_types` has the ONNX type of each of those, and `weights`
    the data of the ones that are used and supported. `replacements` override initializers by name.
    """

    def __init__(self, source: Any, replacements: Mapping[str, np.ndarray] | None = None) -> None:
        files, replacements = _Files(), replacements or {}
        if isinstance(source, ModelProto):
            self.proto = ModelProto(
                **_fields_except(source, "graph"), graph=_fields_except(source.graph, "initializer")
            )
            self._read_weights([(tensor, None) for tensor in source.graph.initializer], None, files, replacements)
        elif isinstance(source, bytes | bytearray):
            data = io.BytesIO(source)
            self._read_weights(self._walk("the model", data, len(source)), data, files, replacements)
        elif isinstance(source, str | os.PathLike):
            path = os.path.abspath(os.fsdecode(source))
            # In the model hub's cache, a model and its weights are links into another folder.
            with files.open(path) as file:
                files.folders = [os.path.dirname(path), os.path.dirname(os.path.realpath(path))]
                initializers = self._walk(os.fsdecode(source), file, _signature(file)[0])
                self._read_weights(initializers, file, files, replacements)
        else:
            raise ValidationError(
                f"the model: expected a path, bytes or an onnx.ModelProto, got {type(source).__name__}"
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"proto": self.proto.SerializeToString()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, proto=ModelProto.FromString(state["proto"]))

    def _walk(self, name: str, file: Any, size: int) -> list[tuple[Any, _Field | None]]:
        """Fills `proto`, and returns each initializer with the place of its raw data."""
        self.proto, initializers = ModelProto(), []
        try:
            graphs = _parse_except(file, self.proto, 0, size, _GRAPH)
            if not graphs or not self.proto.opset_import:
                raise DecodeError
            for graph in graphs:
                for each in _parse_except(file, self.proto.graph, graph.content, graph.end, _INITIALIZER):
                    raw = _parse_except(file, tensor := TensorProto(), each.content, each.end, _RAW_DATA)
                    initializers.append((tensor, raw[-1] if raw else None))
        except DecodeError:
            raise ValidationError(f"cannot read {name}: it is cut short, or damaged, or not an ONNX model") from None
        return initializers

    def _read_weights(
        self,
        initializers: list[tuple[Any, _Field | None]],
        file: Any,
        files: _Files,
        replacements: Mapping[str, np.ndarray],
    ) -> None:
        graph = self.proto.graph
        used = {name for node in graph.node for name in node.input} | {each.name for each in graph.output}
        self.initializer_types: dict[str, int] = {tensor.name: tensor.data_type for tensor, _ in initializers}
        needed = [(tensor, raw) for tensor, raw in initializers if tensor.name in used and tensor.data_type in DTYPES]
        attributes = (each.t for node in graph.node for each in node.attribute if each.t.data_type in DTYPES)
        external_attributes = [tensor for tensor in attributes if tensor.data_location == TensorProto.EXTERNAL]
        # Tensors may share their external data, so the size of the files does not bound this.
        total = sum(_spec_of(tensor).nbytes for tensor in (*(tensor for tensor, _ in needed), *external_attributes))
        check_fits_memory("the model's weights", Spec((total,), "uint8"))

        self.weights: dict[str, Constant] = {}
        for tensor, raw in needed:
            if tensor.name in replacements:
                array = Constant.copy_of(replacements[tensor.name]).array
                if (given := Spec(array.shape, array.dtype)) != _spec_of(tensor):
                    expected = describe(_spec_of(tensor))
                    raise BadArgument(f"sess_options: the initializer {tensor.name!r}", expected, describe(given))
                array = _normalize_and_reshape(array.reshape(-1), given)
            elif tensor.data_location == TensorProto.EXTERNAL:
                array = files.read_external(tensor)
            elif raw:
                array = _read_array(file, raw.content, raw.end - raw.content, tensor)
            else:
                array = embedded_constant(tensor).array
            self.weights[tensor.name] = (
                Constant(array) if array.nbytes <= SMALL_CONSTANT_BYTES else ReleasableConstant(array)
            )
        for tensor in external_attributes:
            tensor.raw_data, tensor.data_location = files.read_external(tensor).tobytes(), TensorProto.DEFAULT
