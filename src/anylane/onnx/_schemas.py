"""What the `onnx` package knows of the standard operators. It is slow to import, so most models do without it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import ValidationError
from ._proto import Message

OLDEST_OPSET = 7
NEWEST_OPSET = 29
_DOMAINS_WITH_BODIES = ("", "ai.onnx.preview")


def _find_schema(op_type: str, domain: str, opset: int) -> Any:
    import onnx

    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def is_unchanged_in_opset(op_type: str, opset: int) -> bool:
    """Returns whether an operator means in this opset what it does in the nearest one that is supported."""
    nearest = min(max(opset, OLDEST_OPSET), NEWEST_OPSET)
    if opset == nearest:
        return True
    import onnx

    schema, nearest_schema = (_find_schema(op_type, "", each) for each in (opset, nearest))
    is_same = schema and nearest_schema and schema.since_version == nearest_schema.since_version
    return bool(is_same) and opset <= onnx.defs.onnx_opset_version()


def _schema_with_body(op_type: str, domain: str, opset: int) -> Any:
    """Returns an operator's schema in this opset, or None if that has no function body."""
    schema = _find_schema(op_type, domain, opset) if domain in _DOMAINS_WITH_BODIES else None
    return schema if schema and (schema.has_function or schema.has_context_dependent_function) else None


def has_function_body(op_type: str, domain: str, opset: int) -> bool:
    return _schema_with_body(op_type, domain, opset) is not None


def body_depends_on_types(op_type: str, domain: str, opset: int) -> bool:
    return bool(_schema_with_body(op_type, domain, opset).has_context_dependent_function)


def _nearest_version(versions: Sequence[int], opset: int) -> int:
    """Picks among the opsets that a body is written in. It brings its own, so a later one than the model's will do."""
    return max((each for each in versions if each <= opset), default=min(versions))


def function_body(
    node: Message,
    domain: str,
    opset: int,
    attributes: Mapping[str, Message],
    types: Sequence[tuple[np.dtype, Sequence[int | None]] | None],
) -> tuple[Message, list[Message]]:
    """Returns the function that defines a node, and the defaults of its attributes.

    `types` has the element type and the shape of each input that is present, with None for a size that changes.
    """
    import onnx

    schema = _schema_with_body(node.op_type, domain, opset)
    if schema is None:
        raise ValidationError(f"this use of it needs a function body, which ONNX lacks in opset {opset}")
    defaults = [each.default_value for each in schema.attributes.values() if each.default_value.name]
    if not schema.has_context_dependent_function:
        data = schema.get_function_with_opset_version(_nearest_version(schema.function_opset_versions, opset))
        return onnx.FunctionProto.FromString(data), defaults
    resolved = onnx.NodeProto(op_type=node.op_type, domain=domain, input=node.input[: len(types)], output=node.output)
    for index, each in enumerate(types):
        resolved.input[index] = resolved.input[index] if each else ""
    for name, attribute in attributes.items():
        resolved.attribute.append(attribute)
        resolved.attribute[-1].name = name
    helper = onnx.helper
    input_types = [
        helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(each[0]), each[1]) if each else onnx.TypeProto()
        for each in types
    ]
    try:
        data = schema.get_context_dependent_function_with_opset_version(
            _nearest_version(schema.context_dependent_function_opset_versions, opset),
            resolved.SerializeToString(),
            [each.SerializeToString() for each in input_types],
        )
    except Exception as error:  # onnx raises several kinds, which have no base of their own.
        raise ValidationError(f"ONNX cannot make its function body: {error}") from None
    function = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise ValidationError("ONNX has no function body for these inputs and attributes")
    return function, defaults
