"""Moves batch normalisation, bias, residual and activation into the epilogue of the layer before them."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..._base import symbolic
from ..._operators.common.elementwise import Elementwise
from ..._operators.elementwise.activations import Activation
from ..._operators.elementwise.arithmetic import Add, Multiply
from ..._operators.nn.epilogue import Layer
from ..._operators.nn.norm import Affine, BatchNorm
from ..._runtimes.operand import Constant
from ..ir import Node, Value

_Constants = dict[Value, Constant]
_BIAS, _SCALE, _RESIDUAL = 2, 3, 4  # among a layer's arrays


def _add_constant(like: Value, array: np.ndarray, constants: _Constants) -> Value:
    """Returns a new float32 constant in the graph of `like`, which it is named after."""
    constant = Constant.copy_of(array.astype(np.float32))
    value = Value(like.graph, f"{like.name}:folded", constant.spec, constant)
    constants[value] = constant
    return value


def _simplify_batch_norm(node: Node, constants: _Constants) -> Node:
    """Returns a batch normalisation by constants as one multiply and one add, and any other node unchanged."""
    if not isinstance(node.declaration, BatchNorm) or any(each not in constants for each in node.arrays[1:]):
        return node
    src, *statistics = node.arrays
    arrays = node.declaration.scale_and_bias(*(constants[each].array for each in statistics))
    scale, bias = (_add_constant(src, array, constants) for array in arrays)
    return replace(node, declaration=Affine(src.spec, scale.spec, bias.spec), inputs=[src, scale, bias])


def _varies_only_along(shape: tuple[int, ...], axis: int, ndim: int) -> bool:
    """Returns whether a shape, when it is broadcast to `ndim` axes, has a size of 1 on all but one."""
    return all(size == 1 for index, size in enumerate(shape, ndim - len(shape)) if index != axis)


def _as_scale_and_bias(
    node: Node, src: Value, axis: int, constants: _Constants
) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the scale and the bias, if all that a node does is to apply one of each to every channel of `src`."""
    declaration = node.declaration
    if not isinstance(declaration, Add | Multiply | Affine) or getattr(declaration, "scale", 1) != 1:
        return None
    if node.inputs.count(src) != 1 or any(value not in constants for value in node.arrays if value is not src):
        return None
    if symbolic.is_symbolic([declaration.scalar_operands, [constants.get(value) for value in node.arrays]]):
        return None
    vectors = []
    for value, number in zip(node.inputs, declaration.scalar_operands):
        if value is src:
            continue
        if value is not None and not _varies_only_along(value.shape, axis, len(src.shape)):
            return None
        vectors.append(np.ravel(number if value is None else constants[value].array).astype(np.float64))
    if isinstance(declaration, Affine):
        return vectors[0], vectors[1]
    return (np.ones(1), vectors[0]) if isinstance(declaration, Add) else (vectors[0], np.zeros(1))


def _fuse_scale_and_bias(layer: Node, declaration: Layer, node: Node, constants: _Constants) -> Node | None:
    (src,) = layer.outputs
    bias, scale, residual = layer.inputs[_BIAS:]
    if residual is not None or any(each is not None and each not in constants for each in (bias, scale)):
        return None
    affine = _as_scale_and_bias(node, src, declaration.channel_axis, constants)
    if affine is None:
        return None
    factor, addend = affine
    channels = src.shape[declaration.channel_axis]
    old_bias = np.zeros(channels) if bias is None else constants[bias].array
    old_scale = np.ones(channels) if scale is None else constants[scale].array
    inputs = list(layer.inputs)
    with np.errstate(all="ignore"):
        inputs[_BIAS] = _add_constant(src, old_bias * factor + addend, constants)
        inputs[_SCALE] = _add_constant(src, old_scale * factor, constants)
    return node.fuse_with(layer, declaration, inputs)


def _fuse_residual(layer: Node, declaration: Layer, node: Node) -> Node | None:
    (src,) = layer.outputs
    others = [value for value in node.inputs[:2] if value is not src]
    if not isinstance(node.declaration, Add) or layer.inputs[_RESIDUAL] is not None or len(others) != 1:
        return None
    (residual,) = others
    if residual is None or residual.spec != src.spec:
        return None
    return node.fuse_with(layer, declaration, [*layer.inputs[:_RESIDUAL], residual])


def _fuse_activation(layer: Node, declaration: Layer, node: Node) -> Node | None:
    if not (isinstance(node.declaration, Activation) and node.declaration.fused and node.inputs[0] is layer.outputs[0]):
        return None
    fused = copy.copy(declaration)
    fused.activation = node.declaration.fused
    return node.fuse_with(layer, fused, list(layer.inputs))


def _try_fuse(layer: Node, node: Node, constants: _Constants) -> Node | None:
    """Returns one node that does the work of a layer and of the node that reads it, if the epilogue can."""
    declaration = layer.declaration
    assert isinstance(declaration, Layer)
    if declaration.activation or node.target != layer.target or not isinstance(node.declaration, Elementwise):
        return None
    is_masked = getattr(node.declaration, "mask_position", None) is not None
    if is_masked or not node.declaration.is_fusable or node.outputs[0].spec != layer.outputs[0].spec:
        return None
    return (
        _fuse_scale_and_bias(layer, declaration, node, constants)
        or _fuse_residual(layer, declaration, node)
        or _fuse_activation(layer, declaration, node)
    )


def fuse_epilogue(nodes: Sequence[Node], outputs: Collection[Value], constants: _Constants) -> list[Node]:
    """Returns the nodes with their epilogues fused, and adds the scales and biases that it folds to `constants`."""
    readers = Counter(value for node in nodes for value in set(node.arrays))
    result: dict[Node, None] = {}  # an ordered set
    open_layers: dict[Value, Node] = {}  # by their result, which one node alone reads
    for node in nodes:
        if node.target != "reference":
            node = _simplify_batch_norm(node, constants)
            for layer in [open_layers[value] for value in node.arrays if value in open_layers]:
                if fused := _try_fuse(layer, node, constants):
                    del result[layer]
                    node = fused
                    break
            if isinstance(node.declaration, Layer) and readers[node.outputs[0]] == 1 and node.outputs[0] not in outputs:
                open_layers[node.outputs[0]] = node
        result[node] = None
    return list(result)
