"""What `anylane precompile` finds covers calls and sizes that it was never shown."""

import numpy as np
import onnx
import pytest
from anylane.cpu_variants.variants import VARIANTS
from PIL import Image

import anylane as al
from anylane._commands import kernel_search
from anylane._commands.main import main
from anylane._commands.subjects import example_lowerings, lowerings_of
from anylane._core.declaration import Example
from anylane._runtimes.cpu import dry_run, syntax
from anylane._runtimes.devices import record_lowerings
from anylane.onnx import InferenceSession
from support import networks
from support.declared import IS_THOROUGH, OPERATORS, examples

DTYPES = ("uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "bool")
BORDERS = ("constant", "replicate", "reflect", "reflect101", "wrap")
FORMATS = ("gray", "rgb", "bgr", "rgba", "bgra", "nv12", "nv21", "yuyv", "uyvy")
REDUCTIONS = ("sum", "mean", "max", "min", "prod", "l1", "l2")


class Draw:
    """Random arguments, which owe nothing to the operators' examples."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, largest=400):
        return tuple(int(largest ** self.rng.random()) for _ in range(count))

    def array(self, shape, dtype="float32"):
        """Dense, cropped, stepped, or with its axes in reverse."""
        wider = np.zeros([*shape[:-1], 2 * shape[-1]], dtype)
        return self(np.zeros(shape, dtype), wider[..., : shape[-1]], wider[..., ::2], np.zeros(shape[::-1], dtype).T)

    def image(self):
        return self.array((*self.sizes(2), *self((), (1,), (2,), (3,), (4,), (6,))), self(*DTYPES[:4], "float32"))

    def tensor(self):
        return self.array(self.sizes(self(1, 2, 3), 90), self(*DTYPES))

    def pair(self):
        a = self.tensor()
        return self.rng.permutation(np.array([a, self(3, a, a[..., :1], a[(0,) * (a.ndim - 1)]), None], object)[:2])

    def layer(self):
        channels, size = self(1, 3, 8, 24, 64), self(1, 3, 3, 5)
        groups = self(1, channels)
        src = self.array((self(1, 2), channels, *self.sizes(2, 60)))
        weights = np.zeros((channels * self(1, 1, 4), channels // groups, size, size), np.float32)
        activation = self(None, "relu", "hard_swish", "gelu")
        return Example(src, weights, stride=self(1, 2), padding=size // 2, groups=groups, activation=activation)

    def product(self):
        m, n, k = self.sizes(3)
        return Example(self.array((m, k)), self.array((k, n)), alpha=self(1, 0.3))


def warp(draw):
    options = {"interpolation": draw("nearest", "bilinear", "bicubic"), "border": draw(*BORDERS)}
    return Example(draw.image(), draw.rng.random((2, 3)), draw.sizes(2), **options)


def remap(draw):
    maps = [np.zeros(draw.sizes(2), np.float32)] * 2
    return Example(draw.image(), *maps, interpolation=draw("nearest", "bilinear", "bicubic"))


def reduce(draw):
    return Example(draw.tensor(), draw(*REDUCTIONS), axes=draw(None, 0, -1, (0, 2)))


def resize(draw):
    src = draw.image()
    shape = draw(draw.sizes(2), [max(size // draw(2, 2, 3), 1) for size in src.shape[:2]])
    return Example(src, shape, interpolation=draw("nearest", "bilinear", "bicubic", "area"))


CALLS = {
    "add": lambda draw: Example(*draw.pair(), overflow=draw("saturate", "wrap")),
    "multiply": lambda draw: Example(*draw.pair(), scale=draw(1, 0, 0.3)),
    "less": lambda draw: Example(*draw.pair()),
    "convert_depth": lambda draw: Example(draw.tensor(), draw(*DTYPES), scale=draw(1, 3), offset=draw(0, 7)),
    "convert_color": lambda draw: Example(draw.image(), draw(*FORMATS), draw(*FORMATS)),
    "extract_channel": lambda draw: Example(draw.image(), draw(0, 1, 2, 3, 5)),
    "flip": lambda draw: Example(draw.image(), draw("horizontal", "vertical", "both")),
    "gaussian_blur": lambda draw: Example(draw.image(), draw(1, 3, 5, 7, 11, 51), sigma=draw(None, 0.7, 9.0)),
    "median_blur": lambda draw: Example(draw.image(), draw(1, 3, 5, 7, 21), border=draw(*BORDERS)),
    "erode": lambda draw: Example(draw.image(), draw(3, 7, 45, draw.rng.random((9, 9)) < 0.7)),
    "integral": lambda draw: Example(draw.image(), dtype=draw("int32", "int64", "float32", "float64")),
    "top_k": lambda draw: Example(draw.tensor(), draw(1, 3, 70), axis=draw(0, -1)),
    "gemm": Draw.product,
}
if IS_THOROUGH:  # These take longest to search.
    CALLS |= {"conv": Draw.layer, "reduce": reduce, "remap": remap, "resize": resize, "warp_affine": warp}
CHECKED = list(VARIANTS) if IS_THOROUGH else ["sse2"]  # The search itself runs on the widest.


def code_of(lowerings, variants=CHECKED):
    """Kernels' names, by what decides their code."""
    return {request[1:]: request.name for request in dry_run.find_kernels(lowerings, variants, (1, 8))}


def missing(needed, covered):
    assert needed
    return sorted({name for code, name in needed.items() if code not in covered})


def every_kernel_of(*names):
    """With the copies that strided arguments need, which `all` has from any operator that moves data."""
    return code_of(lowerings_of([*names, "transpose"], []))


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_random_calls_need_no_other_kernel(name):
    draw, operator = Draw(), getattr(al, name)
    drawn = (CALLS[name](draw) for _ in range(600 if IS_THOROUGH else 150))
    calls = [call for call in drawn if operator.validate(*call.args, **call.options)]
    assert not missing(code_of(example_lowerings(operator, calls)), every_kernel_of(name))


def test_examples_alone_would_miss_some():
    call = Example(np.zeros(9, np.uint16), 3, overflow="wrap")
    needed = code_of(example_lowerings(al.add, [call]), ["sse2"])
    assert missing(needed, code_of(lowerings_of(["add"], [], exact=True), ["sse2"])) == ["add_uint16"]
    assert not missing(needed, code_of(lowerings_of(["add"], []), ["sse2"]))


@pytest.mark.skipif(not IS_THOROUGH, reason="the search for convolutions' kernels needs ANYLANE_TEST_ALL")
def test_networks_need_only_fused_formulas_besides():
    with record_lowerings() as lowerings:
        for model in (networks.small_mobilenet(), networks.small_vit(), networks.resnet(18)):
            InferenceSession(model)
    operators = {call.operator.schema.name for call in kernel_search.calls_in(lowerings)}
    assert {"conv", "max_pool", "attention"} <= operators
    assert set(missing(code_of(lowerings), every_kernel_of(*operators))) <= {"fused_float32"}


@pytest.mark.slow
def test_no_key_depends_on_the_version_of_python(monkeypatch):
    """Bytecode would, which stands in for a function whose syntax cannot be found, such as two lambdas on a line."""
    monkeypatch.setattr(syntax, "_from_bytecode", lambda code: pytest.fail(f"{code} is keyed by its bytecode"))
    lowerings = [each for name in OPERATORS for each in example_lowerings(getattr(al, name), examples(name))]
    assert all(
        each.cache_key() for each in (*dry_run.find_kernels(lowerings, ["avx2"], [1]), *dry_run.scheduler_kernels())
    )


def test_a_function_is_covered_at_other_sizes():
    def calls(src, shape):
        return list(example_lowerings(al.resize, [Example(np.zeros((*src, 3), np.uint8), shape)]))

    given = calls((50, 70), (60, 90))
    others = code_of([*calls((64, 640), (32, 320)), *calls((900, 1), (7, 7)), *calls((9, 3000), (5, 100))], ["avx2"])
    assert missing(others, code_of(given, ["avx2"]))
    assert not missing(others, code_of([*given, *kernel_search.for_every_size(given)], ["avx2"]))


@pytest.mark.slow
def test_a_model_is_covered_at_other_sizes_and_with_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = networks.Net()
    x = net.Relu(net.conv(net.conv(net.input("x", ["n", 3, "h", "w"]), 3, 64), 64, 64, 3))
    rows = net.Reshape(x, [0, 64, -1])
    onnx.save(net.model(net.MatMul(net.Transpose(rows, perm=[0, 2, 1]), rows)), "open.onnx")
    covered, exact = (code_of(lowerings_of(["open.onnx"], ["x=1x3x5x6"], each)) for each in (False, True))

    Image.new("RGB", (90, 70)).save("rgb.png")
    Image.new("I;16", (9, 7)).save("gray.png")
    for operator in (al.resize, al.convert_depth, al.normalize_planar_yuv):
        operator.clear_programs()
    with record_lowerings() as lowerings:
        session = InferenceSession("open.onnx")
        for shape in ((1, 3, 1, 2), (3, 3, 17, 9), (1, 3, 45, 50)):
            session.run(None, {"x": np.zeros(shape, np.float32)})
        assert main(["infer", "open.onnx", "rgb.png", "gray.png", "--size", "20x20"]) == 0
    assert {"conv_winograd_4", "convert_depth_uint8"} <= set(missing(code_of(lowerings), exact))
    assert not missing(code_of(lowerings), covered)
