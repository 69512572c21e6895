"""Moves batch normalisation, bias, residual and activation into the last store of the layer before them."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..._operators.elementwise.activations import Activation
from ..._operators.elementwise.arithmetic import Add, Multiply
from ..._operators.nn.epilogue import Layer
from ..._operators.nn.norm import Affine, BatchNorm
from ..._runtimes.operand import Constant
from ..ir import Node, Value

_Constants = dict[Value, Constant]
_BIAS, _SCALE, _RESIDUAL = 2, 3, 4  # among a layer's arrays


def _new_constant(beside: Value, array: np.ndarray, constants: _Constants) -> Value:
    constant = Constant.copy_of(array.astype(np.float32))
    constants[value := Value(beside.graph, f"{beside.name}:folded", constant.spec, constant)] = constant
    return value


def _simplified(node: Node, constants: _Constants) -> Node:
    """Batch normalisation by constants is one multiply and one add."""
    if not isinstance(node.declaration, BatchNorm) or any(each not in constants for each in node.arrays[1:]):
        return node
    src, *statistics = node.arrays
    line = node.declaration.scale_and_bias(*(constants[each].array for each in statistics))
    scale, bias = (_new_constant(src, each, constants) for each in line)
    return replace(node, declaration=Affine(src.spec, scale.spec, bias.spec), inputs=[src, scale, bias])


def _line(node: Node, src: Value, axis: int, constants: _Constants) -> tuple[np.ndarray, np.ndarray] | None:
    """The scale and bias, if all that `node` does is to apply one of each to every channel of `src`."""
    declaration = node.declaration
    if not isinstance(declaration, Add | Multiply | Affine) or getattr(declaration, "scale", 1) != 1:
        return None
    if node.inputs.count(src) != 1 or any(value not in constants for value in node.arrays if value is not src):
        return None
    given = []
    for value, number in zip(node.inputs, declaration.scalar_operands):
        if value is not src:
            shape = (1,) * len(src.shape) + (() if value is None else value.shape)
            if any(side != 1 for each, side in enumerate(shape[-len(src.shape) :]) if each != axis):
                return None
            given.append(np.ravel(number if value is None else constants[value].array).astype(np.float64))
    if isinstance(declaration, Affine):
        return given[0], given[1]
    return (np.ones(1), given[0]) if isinstance(declaration, Add) else (given[0], np.zeros(1))


def _absorbed(layer: Node, node: Node, constants: _Constants) -> Node | None:
    declaration, inputs, (src,) = layer.declaration, list(layer.inputs), layer.outputs
    assert isinstance(declaration, Layer)
    if declaration.activation or node.target != layer.target or [each.spec for each in node.outputs] != [src.spec]:
        return None
    others = [value for value in node.inputs if value is not src]
    is_plain = inputs[_RESIDUAL] is None and all(each is None or each in constants for each in inputs[_BIAS:])
    if is_plain and (line := _line(node, src, declaration.channel_axis, constants)):
        ones = np.ones(src.shape[declaration.channel_axis])
        bias, scale = (ones * none if v is None else constants[v].array for v, none in zip(inputs[_BIAS:], (0, 1)))
        with np.errstate(all="ignore"):
            folded = [bias * line[0] + line[1], scale * line[0]]
            inputs[_BIAS], inputs[_SCALE] = (_new_constant(src, each, constants) for each in folded)
    elif isinstance(node.declaration, Add) and inputs[_RESIDUAL] is None and len(others) == 1:
        if others[0] is None or others[0].spec != src.spec:
            return None
        inputs[_RESIDUAL] = others[0]
    elif isinstance(node.declaration, Activation) and node.declaration.finish and node.inputs[0] is src:
        declaration = copy.copy(declaration)
        declaration.activation = node.declaration.finish
    else:
        return None
    return node.fuse_with(layer, declaration, inputs)


def fuse_epilogue(nodes: Sequence[Node], outputs: Collection[Value], constants: _Constants) -> list[Node]:
    """Adds the scales and biases that it works out to `constants`."""
    readers = Counter(value for node in nodes for value in set(node.arrays))
    result: dict[Node, None] = {}
    layers: dict[Value, Node] = {}  # that one node alone reads
    for node in nodes:
        if node.target != "reference":
            node = _simplified(node, constants)
            for value in node.arrays:
                if value in layers and (larger := _absorbed(layers[value], node, constants)):
                    del result[layers[value]]
                    node = larger
                    break
            if isinstance(node.declaration, Layer) and readers[node.outputs[0]] == 1 and node.outputs[0] not in outputs:
                layers[node.outputs[0]] = node
        result[node] = None
    return list(result)
