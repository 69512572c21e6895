"""ONNX models for tests: written by hand, filled from the model hub, or taken from the onnx package."""

import functools
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import skimage
from onnx import helper, numpy_helper

from .machine import require

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


class Net:
    """`net.Relu(x)` adds a node, and returns its output's name. Arrays become initializers."""

    def __init__(self, opset=18, seed=0):
        self.opset, self.rng = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights = [], [], []

    def input(self, name, shape, dtype="float32"):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def random(self, *shape):
        """Scaled so that a layer keeps the size of its values."""
        return (self.rng.standard_normal(shape) * (2 / np.prod(shape[1:] or 16)) ** 0.5).astype(np.float32)

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{kind.lower()}{len(self.nodes)}" + f"_{n}" * bool(n) for n in range(outputs)]
            self.nodes.append(helper.make_node(kind, list(map(self.name_of, inputs)), names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def conv(self, x, before, after, size=1, stride=1, groups=1):
        weights, options = (
            self.random(after, before // groups, size, size),
            {"pads": [size // 2] * 4, "strides": [stride] * 2},
        )
        return self.Conv(x, weights, self.random(after), group=groups, **options)

    def model(self, *outputs):
        graph = helper.make_graph(
            self.nodes, "net", self.inputs, list(map(helper.make_empty_tensor_value_info, outputs)), self.weights
        )
        domains = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*pair) for pair in domains.items()], ir_version=9
        )


def peer(model, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feed)


def from_hub(repository, name):
    try:
        import huggingface_hub

        return huggingface_hub.hf_hub_download(repository, name)
    except Exception as error:
        return require(False, f"{repository} from the model hub: {error}")


@functools.cache
def resnet(depth):
    """timm's, with its published weights and its batch normalisations left for anylane to fold."""
    path = from_hub(f"timm/resnet{depth}.a1_in1k", "model.safetensors")
    from safetensors.numpy import load_file

    net, weights = Net(), load_file(path)

    def layer(x, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        x = net.Conv(x, kernel, pads=[kernel.shape[2] // 2] * 4, strides=[stride] * 2)
        return net.BatchNormalization(
            x, *(weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        )

    x = net.Relu(layer(net.input("image", [1, 3, 224, 224]), "conv1", "bn1", 2))
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted(name.removesuffix(".conv1.weight") for name in weights if name.endswith(".conv1.weight")):
        stride, last = 2 if block.endswith(".0") and block != "layer1.0" else 1, 2 + (depth == 50)
        y = x
        for n in range(1, last + 1):
            y = layer(
                y if n == 1 else net.Relu(y), f"{block}.conv{n}", f"{block}.bn{n}", stride if n == last - 1 else 1
            )
        if f"{block}.downsample.0.weight" in weights:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = net.Relu(net.Add(y, x))
    return net.model(
        net.Gemm(net.Flatten(net.GlobalAveragePool(x)), weights["fc.weight"], weights["fc.bias"], transB=1)
    )


def photo():
    """A cup of espresso, which is class 967, as the ResNets take it."""
    pixels = skimage.transform.resize(skimage.data.coffee()[:, 100:500], (224, 224))
    return ((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).astype(np.float32).transpose(2, 0, 1)[None]


def with_random_weights(path):
    """A light model's weights are all alike, and so are its results. This one's differ, and it has no last softmax."""
    model, rng = onnx.load(path), np.random.default_rng(0)
    graph, shapes = model.graph, {each.name: each for each in model.graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = numpy_helper.to_array(shapes[node.input[0]])
        values, fan_in = rng.random(shape, np.float32), np.prod(shape[1:])
        values = (
            (values - np.float32(0.5)) * np.float32((12 / fan_in) ** 0.5)
            if fan_in > 1
            else values / 2 + np.float32(0.5)
        )
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    model.ir_version = 4
    return model


def exported():
    """What tools/export_models.py wrote, if ANYLANE_TEST_MODELS names its folder."""
    return sorted(Path(folder).glob("*.onnx")) if (folder := os.environ.get("ANYLANE_TEST_MODELS")) else []


def small_mobilenet():
    net = Net()
    x = net.HardSwish(net.conv(net.input("x", [1, 3, 96, 160]), 3, 16, 3, 2))
    for before, wide, after, size, stride in ((16, 96, 24, 3, 2), (24, 72, 24, 5, 1)):
        y = net.Clip(net.conv(x, before, wide), 0.0, 6.0)
        y = net.conv(y, wide, wide, size, stride, wide)
        y = net.Clip(y, 0.0, 6.0) if stride == 2 else net.Mul(y, net.HardSigmoid(y, alpha=1 / 6))
        if stride == 1:
            gate = net.conv(net.Relu(net.conv(net.GlobalAveragePool(y), wide, 18)), 18, wide)
            y = net.Mul(net.HardSigmoid(gate), y)
        y = net.conv(y, wide, after)
        x = y if stride == 2 else net.Add(x, y)
    return net.model(net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.random(10, 24), transB=1))


def small_unet():
    net = Net()
    top = net.Relu(net.conv(net.Relu(net.conv(net.input("x", [2, 3, 24, 32]), 3, 16, 3)), 16, 16, 3))
    middle = net.LeakyRelu(net.conv(net.MaxPool(top, kernel_shape=[2, 2], strides=[2, 2]), 16, 32, 3))
    low = net.conv(net.AveragePool(middle, kernel_shape=[2, 2], strides=[2, 2]), 32, 32, 3)
    low = net.Resize(net.Mul(low, net.Sigmoid(low)), "", np.float32([1, 1, 2, 2]), mode="linear")
    up = net.ConvTranspose(net.Concat(low, middle, axis=1), net.random(64, 16, 2, 2), net.random(16), strides=[2, 2])
    return net.model(net.Sigmoid(net.conv(net.Relu(net.conv(net.Concat(up, top, axis=1), 32, 16, 3)), 16, 2)))


def small_vit():
    net = Net(opset=20)

    def linear(x, before, after):
        return net.Add(net.MatMul(x, net.random(after, before).T), net.random(after))

    def heads(x, order):
        return net.Transpose(net.Reshape(linear(x, 48, 48), [0, 0, 3, 16]), perm=order)

    patches = net.Conv(net.input("x", [1, 3, 32, 32]), net.random(48, 3, 8, 8), strides=[8, 8])
    x = net.Concat(net.random(1, 1, 48), net.Transpose(net.Reshape(patches, [1, 48, -1]), perm=[0, 2, 1]), axis=1)
    y = net.LayerNormalization(x, net.random(48), net.random(48))
    shares = net.Softmax(net.Div(net.MatMul(heads(y, [0, 2, 1, 3]), heads(y, [0, 2, 3, 1])), 4.0))
    y = net.Reshape(net.Transpose(net.MatMul(shares, heads(y, [0, 2, 1, 3])), perm=[0, 2, 1, 3]), [0, 0, -1])
    x = net.Add(linear(y, 48, 48), x)
    x = net.Add(x, linear(net.Gelu(linear(x, 48, 96)), 96, 48))
    return net.model(linear(net.Gather(x, 0, axis=1), 48, 10))


def quantized_network():
    """Has QuantizeLinear and DequantizeLinear around every operator, from uint8 to uint8. Nothing is calibrated."""
    net = Net()

    def requantized(x, scale, zero_point):
        return net.DequantizeLinear(net.QuantizeLinear(x, scale, zero_point), scale, zero_point)

    def weights(*shape):
        scales = (net.rng.integers(10, 20, shape[0]) / 1000 / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
        return net.DequantizeLinear(net.rng.integers(-128, 128, shape, np.int8), scales, axis=0), scales

    def conv(x, scale, before, after, size=1, stride=1, groups=1):
        w, scales = weights(after, before // groups, size, size)
        bias = net.DequantizeLinear(net.rng.integers(-999, 999, after, np.int32), scales * np.float32(scale), axis=0)
        return net.Conv(x, w, bias, pads=[size // 2] * 4, strides=[stride] * 2, group=groups)

    low, middle = np.int8(-128), np.int8(3)
    x = net.DequantizeLinear(net.input("x", [1, 3, 32, 40], "uint8"), 0.02, np.uint8(120))
    x = requantized(net.Relu(conv(x, 0.02, 3, 64, 5, 2)), 0.02, low)
    x = requantized(net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 0.02, low)
    y = requantized(net.Clip(conv(x, 0.02, 64, 96), 0.0, 6.0), 0.03, middle)
    y = requantized(conv(y, 0.03, 96, 96, 3, 1, 96), 0.03, middle)
    y = requantized(net.HardSwish(y), 0.02, np.int8(-100))
    y = requantized(conv(y, 0.02, 96, 64, 3), 0.03, middle)
    x = requantized(net.Add(x, y), 0.04, middle)
    gate = requantized(net.Sigmoid(requantized(net.GlobalAveragePool(x), 0.03, middle)), 1 / 256, low)
    x = requantized(net.Concat(requantized(net.Mul(x, gate), 0.03, middle), y, axis=1), 0.04, middle)
    x = requantized(net.AveragePool(x, kernel_shape=[4, 5], strides=[4, 5]), 0.03, middle)
    scores = requantized(net.Gemm(net.Flatten(x), weights(20, 512)[0], transB=1), 0.03, middle)
    return net.model(
        net.QuantizeLinear(net.Softmax(scores), 1 / 1024, np.uint8(0)), net.QuantizeLinear(x, 0.03, middle)
    )


def quantized_network_feed():
    return {"x": np.ascontiguousarray(skimage.data.astronaut()[:256:8, :320:8].transpose(2, 0, 1)[None])}
