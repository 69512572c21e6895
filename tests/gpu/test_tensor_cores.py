"""The kernels for tensor cores, with every tile.

Without such a GPU, ANYLANE_TEST_ALL runs one small tile on emulated instructions. PoCL takes minutes to compile that.
"""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anylane as al
from anylane._operators.linalg import _tensor_cores
from anylane._operators.nn import _attention_half
from anylane._runtimes.devices import new_builder
from anylane._runtimes.gpu.sources import Section, expand_includes
from anylane._runtimes.opencl import binaries, builder
from support.declared import IS_THOROUGH
from support.forcing import forget_programs
from support.machine import require_target
from support.sweep import assert_all_match

pytestmark = pytest.mark.slow

EMULATION = Path(__file__).parents[1] / "support" / "mma.cl"
EMULATED_TILE = _tensor_cores.Tile(64, 1, 32, 32, 1, 64, 3)
RNG = np.random.default_rng(0)


def with_emulated_instructions(*files):
    text = EMULATION.read_text("utf-8").replace('#include "common/half.cl"', "")
    sections = expand_includes(files[0], "common/half.cl", *files[1:])
    return [Section("mma.cl", 1, text) if each.file == "linalg/mma.cl" else each for each in sections]


@pytest.fixture(params=[EMULATED_TILE, *_tensor_cores.TILES], ids=lambda tile: "-".join(map(str, tile)))
def tile(request, monkeypatch):
    require_target("opencl")
    if not new_builder("opencl").has_tensor_cores:
        if request.param is not EMULATED_TILE or not IS_THOROUGH:
            pytest.skip("this device has no tensor cores")
        monkeypatch.setattr(builder, "_TENSOR_CORE_CAPABILITY", 0)
        monkeypatch.setattr(binaries, "expand_includes", with_emulated_instructions)
    if request.param.local_bytes > new_builder("opencl").usable_local_bytes:
        pytest.skip("this device has too little local memory")
    monkeypatch.setattr(_tensor_cores, "TILES", {request.param: 0})
    forget_programs()
    yield
    forget_programs()


def real(dtype, *shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32).astype(dtype)


def whole(dtype, *shape):
    return RNG.integers(0, 256, shape, np.uint8).view(dtype)


def check(operator, *args, **options):
    specs = [al.Spec(each.shape, each.dtype) if each is args[0] else each for each in args]
    plan, given = operator.configure(*specs, **options, target="opencl"), operator.schema.bind(args, options)
    assert any("tensor_cores" in kernel.name for kernel in plan.kernels)
    allowed = operator.schema.declare(given).tolerance(*operator.schema.inputs(given))
    expected = (operator(*args, **options, target="reference"),)
    for got in (plan(args[0]), operator(*args, **options, target="opencl")):
        assert_all_match(got, expected, allowed, operator.__name__)


@pytest.mark.parametrize("local_bytes", [48 * 1024 - 64, 200 * 1024])
def test_a_larger_product_gets_a_larger_tile_that_fits(local_bytes):
    sizes = (1, 1), (49, 512), (1576, 768), (100352, 64), (4096, 4096)
    best = [_tensor_cores._rank_tiles(local_bytes, 132, False, 1, *each)[0] for each in sizes]
    assert [tile.rows for tile in best] == [32, 32, 64, 128, 128]
    assert all(tile.local_bytes <= local_bytes for tile in best)


def test_gemm(tile):
    check(al.gemm, real("float16", 2, 139, 203), real("float16", 2, 203, 141), real("float16", 141), alpha=0.5, beta=2)


def test_convolution(tile):
    src, weights, residual = real(bfloat16, 2, 44, 13, 17), real(bfloat16, 72, 22, 3, 2), real(bfloat16, 2, 72, 7, 17)
    vectors = real("float32", 2, 72)
    check(
        al.conv,
        src,
        weights,
        *vectors,
        residual,
        stride=(2, 1),
        padding=1,
        dilation=(1, 2),
        groups=2,
        activation="relu",
    )


@pytest.mark.parametrize(("dtype", "depth", "value_depth"), [("float16", 64, 64), (bfloat16, 21, 99)])
def test_attention(tile, dtype, depth, value_depth):
    query, key = real(dtype, 2, 4, 70, depth), real(dtype, 2, 2, 150, depth)
    value, ranges = real(dtype, 2, 2, 150, value_depth), RNG.integers(-5, 160, (2, 70, 2))
    if value_depth > _attention_half.max_depth(new_builder("opencl")):
        pytest.skip("this device has too little local memory")
    check(al.attention, query, key, value, scale=1, causal=True)
    check(al.attention, query, key, value, real("float32", 70, 150), ranges, empty_value=3)


def test_integers(tile):
    src, weights, bias = (
        whole("int8", 2, 21, 13, 11),
        whole("int8", 68, 21, 3, 3),
        RNG.integers(-9999, 9999, 68, np.int32),
    )
    check(al.quantized_conv, src, weights, bias, real("float32", 68) / 999, -7, 0, 100, dtype="uint8", padding=1)
    check(al.quantized_gemm, np.full((3, 64), 255, np.uint8), np.full((64, 5), 127, np.int8), a_zero_point=1)


def test_values_that_only_products_read_are_stored_as_halves(tile):
    weights = [real("float32", *shape) / 4 for shape in ((32, 16, 1, 1), (16, 32, 1, 1), (16, 16, 1, 1))]
    g, x = al.Graph(), real("float32", 1, 16, 6, 6)
    inner = al.conv(g.input("x", x.shape, "float32"), weights[0], activation="relu", precision="float16")
    kept = al.conv(al.transpose(inner, (0, 1, 3, 2)), weights[1], precision="float16")
    g.output("y", al.conv(kept, weights[2], residual=kept, precision="float16"))
    compiled = g.compile("opencl")
    # Only the input and the residual are rounded by kernels of their own, and the result is turned.
    assert [kernel.name for kernel in compiled.kernels].count("elementwise") == 3
    a = al.conv(x, weights[0], activation="relu", precision="float16", target="opencl")
    b = al.conv(a.swapaxes(2, 3), weights[1], precision="float16", target="opencl")
    np.testing.assert_array_equal(
        compiled(x)["y"], al.conv(b, weights[2], residual=b, precision="float16", target="opencl")
    )
