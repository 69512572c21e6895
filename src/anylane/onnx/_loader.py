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
from .._base.halves import as_dtype, is_half
from .._core.arguments import check_limits
from .._core.checks import BadArgument
from .._hardware import memory
from .._runtimes.operand import Constant, LazyConstant, ReleasableConstant
from .._runtimes.spec import Spec, aligned_empty, describe
from ._errors import InvalidProtobuf, NoSuchFile
from ._proto import DecodeError, Message, ModelProto, TensorProto, nested_graphs, used_names

SMALL_CONSTANT_BYTES = 1 << 14  # A constant up to this size always stays in memory.


class _Dtypes(dict[int, np.dtype]):
    """NumPy's type for each of ONNX's that is supported. bfloat16's is slow to import, so it is made on demand."""

    def __contains__(self, data_type: object) -> bool:
        return data_type == TensorProto.BFLOAT16 or super().__contains__(data_type)

    def __missing__(self, data_type: int) -> np.dtype:
        if data_type != TensorProto.BFLOAT16:
            raise KeyError(data_type)
        return as_dtype("bfloat16")


DTYPES = _Dtypes({getattr(TensorProto, each.onnx): np.dtype(each.name) for each in dtypes.DTYPES.values() if each.onnx})
# Weights of 4 bits, which are unpacked to these types.
NIBBLE_DTYPES = {TensorProto.UINT4: np.dtype(np.uint8), TensorProto.INT4: np.dtype(np.int8)}
# Where a tensor without raw data has its elements. All narrower types are in int32_data.
_DATA_FIELDS = {"float32": "float", "float64": "double", "int64": "int64", "uint32": "uint64", "uint64": "uint64"}
_MAX_FIELDS = 1 << 20  # in one message. The graph has one for each node, weight and description.
_MAX_OFFSET_DIGITS = 19
_LFS_POINTER = b"version https://git-lfs"
_ORT_IDENTIFIER = b"ORTM"

# The numbers of the fields ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
_GRAPH_FIELD = 7
_INITIALIZER_FIELD = 5
_RAW_DATA_FIELD = 9

# Protobuf's wire types.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}  # in bytes, by wire type


def type_name(data_type: int) -> str:
    """Returns ONNX's name for an element type, such as "float"."""
    if data_type not in TensorProto.DataType.values():
        return str(data_type)
    return TensorProto.DataType.Name(data_type).lower()


def check_fits_memory(name: str, spec: Spec) -> Spec:
    """Returns `spec`, or refuses it if such an array would exceed anylane's limits or this machine's memory."""
    if check_limits(name, spec).nbytes > memory.limit():
        raise ValidationError(
            f"{name}: {describe(spec)} would take {spec.nbytes / 2**30:.0f} GiB, more than this machine has"
        )
    return spec


def _size_and_mtime(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _open_regular_file(path: str) -> io.BufferedReader:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # A pipe might never end.
            raise NoSuchFile(f"cannot read {path}: it is not a file")
        return open(path, "rb")
    except (OSError, ValueError) as error:
        raise NoSuchFile(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


_BinaryFile = io.BufferedReader | io.BytesIO


class _Field(NamedTuple):
    """The position of one field of a protobuf message in its file."""

    number: int  # 0 unless it is length-delimited, as messages and raw data are
    start: int  # the offset of its tag
    content: int  # the offset after its tag and length
    end: int


_Initializer = tuple[Message, _Field | None]  # a tensor, and its raw data if that is still in the file


def _read_varint(file: _BinaryFile) -> int:
    value = 0
    for shift in range(0, 70, 7):  # It has ten bytes at most.
        byte = file.read(1)
        if not byte:
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError


def _walk_fields(file: _BinaryFile, start: int, end: int) -> Iterator[_Field]:
    """Yields the fields of the message between two offsets, without reading their content."""
    for _ in range(_MAX_FIELDS):
        if start == end:
            return
        file.seek(start)
        number, wire_type = divmod(_read_varint(file), 8)
        if wire_type == _LENGTH_DELIMITED:
            length = _read_varint(file)
        elif wire_type == _VARINT:
            _read_varint(file)
            length = 0
        elif wire_type in _FIXED_SIZES:
            length = _FIXED_SIZES[wire_type]
        else:
            raise DecodeError
        content = file.tell()
        if not number or content + length > end:
            raise DecodeError
        yield _Field(number if wire_type == _LENGTH_DELIMITED else 0, start, content, content + length)
        start = content + length
    raise ValidationError("the model has more than 2**20 parts")


def _parse_except(file: _BinaryFile, message: Message, start: int, end: int, skipped_number: int) -> list[_Field]:
    """Fills `message` with all fields but those of one number, and returns the positions of those."""
    parts, skipped = [], []
    for field in _walk_fields(file, start, end):
        if field.number == skipped_number:
            skipped.append(field)
        else:
            file.seek(field.start)
            parts.append(file.read(field.end - field.start))
    message.MergeFromString(b"".join(parts))
    return skipped


def _spec_of(tensor: Message) -> Spec:
    name = f"the tensor {tensor.name!r}"
    if min(tensor.dims, default=0) < 0:
        raise ValidationError(f"{name}: expected no negative dimension, got {list(tensor.dims)}")
    return check_fits_memory(name, Spec(tensor.dims, NIBBLE_DTYPES.get(tensor.data_type) or DTYPES[tensor.data_type]))


def _check_length(tensor: Message, spec: Spec, length: int) -> None:
    if length != spec.nbytes:
        expected = f"{spec.nbytes} bytes for {describe(spec)}"
        raise ValidationError(f"the tensor {tensor.name!r}: expected {expected}, got {length}")


def _normalize_and_reshape(flat: np.ndarray, spec: Spec) -> np.ndarray:
    """Gives the data its shape, with every true value stored as 1."""
    if spec.dtype == bool:
        flat[...] = flat.view(np.uint8) != 0
    return flat.reshape(spec.shape)


def _read_array(file: _BinaryFile, offset: int, length: int, tensor: Message) -> np.ndarray:
    spec = _spec_of(tensor)
    _check_length(tensor, spec, length)
    flat = aligned_empty(spec.size, spec.dtype)
    file.seek(offset)
    if file.readinto(flat.view(np.uint8).data) != length:
        raise ValidationError(f"the tensor {tensor.name!r}: its file was cut short while it was being read")
    return _normalize_and_reshape(flat, spec)


def embedded_constant(tensor: Message) -> Constant:
    """Makes a constant of a tensor that holds its own data, in one of `DTYPES`. A large one is copied on demand."""
    spec = _spec_of(tensor)
    is_raw = tensor.HasField("raw_data")
    field = _DATA_FIELDS.get(spec.dtype.name, "int32")
    elements = getattr(tensor, f"{field}_data")
    _check_length(tensor, spec, len(tensor.raw_data) if is_raw else len(elements) * spec.dtype.itemsize)

    def load() -> np.ndarray:
        flat = aligned_empty(spec.size, spec.dtype)
        if is_raw:
            flat[...] = np.frombuffer(tensor.raw_data, spec.dtype)
        else:
            flat.view(np.uint16 if is_half(spec.dtype) else spec.dtype)[...] = np.array(elements, field)
        return _normalize_and_reshape(flat, spec)

    return Constant(load()) if spec.nbytes <= SMALL_CONSTANT_BYTES else LazyConstant(spec, load)


def _unpack_nibbles(packed: np.ndarray, spec: Spec) -> np.ndarray:
    """Returns 4-bit numbers as bytes. The earlier of two is the low half of their byte."""
    pairs = np.stack([packed << 4, packed], -1).view(spec.dtype) >> 4
    return Constant.copy_of(pairs.reshape(-1)[: spec.size].reshape(spec.shape)).array


def _copy_replacement(tensor: Message, replacement: np.ndarray) -> np.ndarray:
    """Returns a copy of the array that a session's options give for an initializer, whose spec it must have."""
    array = Constant.copy_of(replacement).array
    given, expected = Spec(array.shape, array.dtype), _spec_of(tensor)
    if given != expected:
        raise BadArgument(f"sess_options: the initializer {tensor.name!r}", describe(expected), describe(given))
    return _normalize_and_reshape(array.reshape(-1), given)


def _parse_offset(text: str) -> float:
    """Returns the number in an entry about external data, or infinity, which fits no file, if it is malformed."""
    return int(text) if text.isdecimal() and len(text) <= _MAX_OFFSET_DIGITS else math.inf


class _Files:
    """The files of one model while it loads. None may change in that time."""

    def __init__(self) -> None:
        self.folders: list[str] = []  # where external data may be
        self._first_seen: dict[str, tuple[int, int]] = {}  # each file's size and modification time

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[io.BufferedReader]:
        with _open_regular_file(path) as file:
            first_seen = self._first_seen.setdefault(path, _size_and_mtime(file))
            yield file
            if _size_and_mtime(file) != first_seen:
                raise ValidationError(f"{path} changed while the model was loading: load it again")

    def read_external(self, tensor: Message) -> np.ndarray:
        """Reads a tensor whose data is in a file of its own."""
        name = f"the tensor {tensor.name!r}"
        tensor_bytes = _spec_of(tensor).nbytes
        entries = {entry.key: str(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        offset_text, length_text = entries.get("offset", "0"), entries.get("length", "0")
        if _parse_offset(length_text) == 0:  # As in ONNX Runtime, 0 stands for the tensor's own size.
            length_text = str(tensor_bytes)
        offset, length = _parse_offset(offset_text), _parse_offset(length_text)
        with self.open(self._locate(name, location)) as file:
            file_bytes, _ = _size_and_mtime(file)
            if offset + length > file_bytes:
                raise ValidationError(
                    f"{name}: {location!r} has {file_bytes} bytes, and not {length_text} from offset {offset_text}"
                )
            return _read_array(file, int(offset), int(length), tensor)

    def _locate(self, name: str, location: str) -> str:
        """Returns the path of external data, which must be inside one of `folders`."""
        if not self.folders:
            raise ValidationError(f"{name} is in the file {location!r}, so the model must be given as a path")
        path = "" if "\0" in location else os.path.realpath(os.path.join(self.folders[0], location))
        folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in self.folders)
        if os.path.isabs(location) or ".." in location.replace("\\", "/").split("/") or not path.startswith(folders):
            raise ValidationError(f"{name}: expected external data inside the model's folder, got {location!r}")
        return path


def _fields_except(message: Message, name: str) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields() if field.name != name}


def _inner_tensors(model: Message) -> Iterator[Message]:
    """Yields the tensors that are not among the main graph's initializers: attributes, and those of subgraphs."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for graph in nested_graphs(list(nodes)):
        nodes += graph.node
        yield from graph.initializer
    yield from (each.t for node in nodes for each in node.attribute)


def _describe_foreign_file(file: _BinaryFile) -> str:
    file.seek(0)
    start = file.read(len(_LFS_POINTER))
    if start == _LFS_POINTER:
        return "it is a Git LFS pointer, and not the model itself: fetch that with `git lfs pull`"
    if start[4:8] == _ORT_IDENTIFIER:
        return "it is in ONNX Runtime's own .ort format: use the .onnx file that it was made from"
    return "it is cut short, or damaged, or not an ONNX model"


class ModelFile:
    """A model's content, in memory.

    `proto` is the model without its initializers. `initializer_types` has the ONNX type of each of those, and `weights`
    the data of the ones that are used and supported. `replacements` override initializers by name.
    """

    def __init__(self, source: Any, replacements: Mapping[str, np.ndarray] | None = None) -> None:
        files = _Files()
        replacements = replacements or {}
        if isinstance(source, ModelProto):
            graph = _fields_except(source.graph, "initializer")
            self.proto = ModelProto(**_fields_except(source, "graph"), graph=graph)
            self._read_weights([(tensor, None) for tensor in source.graph.initializer], None, files, replacements)
        elif isinstance(source, bytes | bytearray):
            data = io.BytesIO(source)
            self._read_weights(self._parse("the model", data, len(source)), data, files, replacements)
        elif isinstance(source, str | os.PathLike):
            path = os.path.abspath(os.fsdecode(source))
            with files.open(path) as file:
                # In the model hub's cache, a model and its weights are links into another folder.
                files.folders = [os.path.dirname(path), os.path.dirname(os.path.realpath(path))]
                size, _ = _size_and_mtime(file)
                self._read_weights(self._parse(os.fsdecode(source), file, size), file, files, replacements)
        else:
            raise ValidationError(
                f"the model: expected a path, bytes or an onnx.ModelProto, got {type(source).__name__}"
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"proto": self.proto.SerializeToString()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, proto=ModelProto.FromString(state["proto"]))

    def _parse(self, name: str, file: _BinaryFile, size: int) -> list[_Initializer]:
        """Fills `proto`, and returns each initializer with the position of its raw data."""
        self.proto = ModelProto()
        initializers = []
        try:
            graphs = _parse_except(file, self.proto, 0, size, _GRAPH_FIELD)
            if not graphs or not self.proto.opset_import:
                raise DecodeError
            for graph in graphs:
                for field in _parse_except(file, self.proto.graph, graph.content, graph.end, _INITIALIZER_FIELD):
                    tensor = TensorProto()
                    raw = _parse_except(file, tensor, field.content, field.end, _RAW_DATA_FIELD)
                    initializers.append((tensor, raw[-1] if raw else None))
        except DecodeError:
            raise InvalidProtobuf(f"cannot read {name}: {_describe_foreign_file(file)}") from None
        return initializers

    def _read_weights(
        self,
        initializers: list[_Initializer],
        file: _BinaryFile | None,
        files: _Files,
        replacements: Mapping[str, np.ndarray],
    ) -> None:
        """Fills `initializer_types` and `weights`, and moves the external data of attributes into `proto`."""
        graph = self.proto.graph
        used = used_names(graph)
        self.initializer_types: dict[str, int] = {tensor.name: tensor.data_type for tensor, _ in initializers}
        needed = [
            (tensor, raw)
            for tensor, raw in initializers
            if tensor.name in used and (tensor.data_type in DTYPES or tensor.data_type in NIBBLE_DTYPES)
        ]
        external_attributes = [
            tensor
            for tensor in _inner_tensors(self.proto)
            if tensor.data_type in DTYPES and tensor.data_location == TensorProto.EXTERNAL
        ]
        # Tensors may share their external data, so the size of the files does not bound this.
        total_bytes = sum(_spec_of(tensor).nbytes for tensor, _ in needed)
        total_bytes += sum(_spec_of(tensor).nbytes for tensor in external_attributes)
        check_fits_memory("the model's weights", Spec((total_bytes,), "uint8"))

        self.weights: dict[str, Constant] = {}
        for tensor, raw in needed:
            nibbles = (
                _spec_of(tensor) if tensor.data_type in NIBBLE_DTYPES and tensor.name not in replacements else None
            )
            if nibbles:
                tensor = TensorProto(
                    **_fields_except(tensor, "dims") | {"data_type": TensorProto.UINT8}, dims=[-(-nibbles.size // 2)]
                )
            if tensor.name in replacements:
                array = _copy_replacement(tensor, replacements[tensor.name])
            elif tensor.data_location == TensorProto.EXTERNAL:
                array = files.read_external(tensor)
            elif raw:
                assert file is not None
                array = _read_array(file, raw.content, raw.end - raw.content, tensor)
            else:
                array = embedded_constant(tensor).array
            array = _unpack_nibbles(array, nibbles) if nibbles else array
            is_small = array.nbytes <= SMALL_CONSTANT_BYTES
            self.weights[tensor.name] = Constant(array) if is_small else ReleasableConstant(array)
        for tensor in external_attributes:
            tensor.raw_data = files.read_external(tensor).tobytes()
            tensor.data_location = TensorProto.DEFAULT
