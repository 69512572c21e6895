"""The rows for the network operators, each as a model of one node, beside ONNX Runtime."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx
from inputs import matrix
from models import onnx_runtime, operations

import anylane as al
from anylane.onnx import InferenceSession

MAPS, TOKENS, SMALL = (1, 64, 112, 112), (1, 512, 768), (1, 256, 28, 28)


class Layer(NamedTuple):
    """It serves as a `Contest`. Both sides allocate their results."""

    model: bytes
    feed: dict[str, np.ndarray]
    session: Any
    tolerance: float = 1e-3

    def outputs(self) -> None:
        return None

    def peer(self, out: None) -> Any:
        return self.session.run(None, self.feed)

    def ours(self, target: str, out: None) -> Callable[[], Any]:
        return partial(InferenceSession(self.model, target=target).run, None, self.feed)

    def error(self, ours: Any, theirs: Any) -> float:
        return np.abs(ours[0].astype(np.float64) - theirs[0]).max() / max(np.abs(theirs[0]).max(), 1)

    def moved(self) -> int:
        return len(self.model) + sum(each.nbytes for each in (*self.feed.values(), *self.peer(None)))

    def operations(self) -> int:
        return operations(InferenceSession(self.model).graph())


def _layer(kind: str, given: tuple[Any, ...], constants: tuple[Any, ...], attributes: dict[str, Any]) -> Layer:
    """A tuple stands for positive noise of that shape, and None for an input that is left out."""
    make, everything = onnx.helper, (*given, *constants)
    arrays = {
        f"x{n}": matrix(n, *each) / 2 + np.float32(0.6) if isinstance(each, tuple) else np.asarray(each)
        for n, each in enumerate(everything)
        if each is not None
    }
    feed = dict(list(arrays.items())[: len(given)])
    names = [f"x{n}" * (each is not None) for n, each in enumerate(everything)]
    results = ["y", "places"][: 1 + (kind == "TopK")]
    graph = make.make_graph(
        [make.make_node(kind, names, results, **attributes)],
        kind,
        [make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feed.items()],
        [make.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feed],
    )
    model = make.make_model(graph, ir_version=9, opset_imports=[make.make_opsetid("", 20)])
    file = onnx.shape_inference.infer_shapes(model).SerializeToString()
    return Layer(file, feed, onnx_runtime(file, al.get_num_threads()))


ROWS: dict[str, Callable[[], Layer]] = {}


def row(label: str, given: Any, *constants: Any, **attributes: Any) -> None:
    """The label's first word is the node's type. `given` is a list if there are several."""
    inputs = tuple(given) if isinstance(given, list) else (given,)
    ROWS[label] = partial(_layer, label.split()[0], inputs, constants, attributes)


_SAME, _MASK = [1, 1, 1, 1], matrix(0, *MAPS) > 0
row("Conv 3×3, 64 channels at 56²", (1, 64, 56, 56), (64, 64, 3, 3), pads=_SAME)
row("Conv 1×1, 256 channels at 28²", SMALL, (256, 256, 1, 1))
row("Conv 7×7 by 2, RGB at 224²", (1, 3, 224, 224), (64, 3, 7, 7), strides=[2, 2], pads=[3] * 4)
row("Conv depthwise 3×3", MAPS, (64, 1, 3, 3), group=64, pads=_SAME)
row("ConvTranspose 2×2 by 2", SMALL, (256, 128, 2, 2), strides=[2, 2])
row("Gemm 1×4096×1000", (1, 4096), (1000, 4096), transB=1)
row("MatMul 512×768×768", TOKENS, (768, 768))
row("MaxPool 3×3 by 2", MAPS, kernel_shape=[3, 3], strides=[2, 2], pads=_SAME)
row("AveragePool 3×3", SMALL, kernel_shape=[3, 3], pads=_SAME)
row("GlobalAveragePool", MAPS)
row("BatchNormalization", MAPS, *[(64,)] * 4)
row("InstanceNormalization", MAPS, (64,), (64,))
row("LayerNormalization", TOKENS, (768,), (768,))
row("LpNormalization", TOKENS)
row("MeanVarianceNormalization", MAPS)
row("LRN", SMALL, size=5)
row("Softmax", TOKENS)
for kind in ("Relu", "LeakyRelu", "Elu", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish", "Softplus", "Tanh", "Erf"):
    row(kind, MAPS)
for kind in ("Exp", "Log", "Sin", "Cos", "Sqrt", "Reciprocal", "Abs", "Neg", "Floor", "Ceil", "Round"):
    row(kind, MAPS)
for kind in ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Less", "Greater", "Equal"):
    row(kind, [MAPS, MAPS])
row("Clip", MAPS, np.float32(0.3), np.float32(0.7))
for kind in ("And", "Or", "Xor"):
    row(kind, [_MASK, ~_MASK])
row("Not", _MASK)
row("Where", [_MASK, MAPS, MAPS])
row("Cast to int32", MAPS, to=onnx.TensorProto.INT32)
row("ReduceSum of rows", TOKENS, [2])
row("ReduceMax of channels", MAPS, [1])
row("ArgMax of channels", MAPS, axis=1)
row("ArgMin of rows", TOKENS, axis=2)
row("Col2Im 3×3", (1, 64 * 9, 26 * 26), [28, 28], [3, 3])
row("TopK 5 of 768", TOKENS, [5], axis=2)
row("Concat", [MAPS, MAPS], axis=1)
row("Transpose to channels last", MAPS, perm=[0, 2, 3, 1])
row("Slice of every other column", MAPS, [0], [112], [3], [2])
row("Pad", MAPS, [0, 0, 1, 1] * 2)
row("Expand", (1, 64, 1, 112), list(MAPS))
row("Gather of rows", (2048, 384), np.arange(2048) * 57 % 2048)
row("Resize by 2, nearest", SMALL, None, np.float32([1, 1, 2, 2]), mode="nearest")
row("Resize by 2, linear", SMALL, None, np.float32([1, 1, 2, 2]), mode="linear")
row("GridSample", [SMALL, matrix(0, 1, 28, 28, 2)])
_BOXES = np.sort(np.abs(matrix(0, 100, 2, 2)) * 27, 1).reshape(100, 4)
row("RoiAlign of 100 boxes", [SMALL, _BOXES, np.zeros(100, np.int64)], output_height=7, output_width=7)
