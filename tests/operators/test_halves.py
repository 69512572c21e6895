"""float16 and bfloat16 arrays, which any operator on tensors takes."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import anylane as al
from anylane._core.declaration import Example
from support.machine import TARGETS, python
from support.sweep import check_example

HALVES = [np.float16, bfloat16]
RNG = np.random.default_rng(0)


def real(dtype, *shape):
    return RNG.uniform(-2, 2, shape).astype(np.float32).astype(dtype)


@pytest.mark.parametrize("target", [*TARGETS, "gles"], indirect=True)
@pytest.mark.parametrize("dtype", HALVES)
def test_conversions_give_numpys_bits(target, dtype):
    every = np.arange(65536, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        exact = every.astype(np.float32)
        if target == "gles":  # OpenGL ES may flush the denormals of float32.
            every, exact = (each[~(np.abs(exact) < 2.0**-126)] for each in (every, exact))
        ties = exact / 2 + np.roll(exact, -1) / 2
        wide = np.r_[ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))]
        wide = wide[~(np.abs(wide) < 2.0**-126)] if target == "gles" else wide
        expected = wide.astype(dtype).astype(np.float32)
    assert_array_equal(al.cast(every, "float32"), exact)
    narrowed = al.cast(wide, np.dtype(dtype).name)
    assert narrowed.dtype == dtype
    assert_array_equal(narrowed.astype(np.float32), expected)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "opencl", "gles"], indirect=True)
@pytest.mark.parametrize("dtype", HALVES)
def test_operators_match_their_references(target, dtype):
    for operator, example in (
        (al.softmax, Example(real(dtype, 5, 33))),
        (al.conv, Example(real(dtype, 1, 8, 5, 6), real(dtype, 9, 8, 3, 3), real(np.float32, 9), padding=1)),
        (al.transpose, Example(real(dtype, 3, 40), (1, 0))),
        (al.concatenate, Example([real(dtype, 3, 4), real(dtype, 3, 9)], 1)),
    ):
        check_example(operator, example, al.current_target(), RNG)


def test_a_fused_chain_rounds_as_separate_calls_do():
    a, g = real(np.float16, 7, 40), al.Graph()
    x = g.input("x", a.shape, "float16")
    g.output("y", al.add(al.multiply(x, x), x))
    compiled = g.compile()
    assert len(compiled.kernels) == 1
    assert_array_equal(compiled(a)["y"], a * a + a)


@pytest.mark.usefixtures("on_reference")
def test_results_have_the_type_of_the_first_float_array():
    half, wide = real(np.float16, 2, 2), real(np.float32, 2, 2)
    assert (al.add(half, wide).dtype, al.add(wide, half).dtype, al.less(half, 0).dtype) == (
        np.float16,
        np.float32,
        bool,
    )
    assert al.gemm(np.ones((1, 3000), np.float16), np.ones((3000, 1), np.float16)).item() == 3000  # Sums are float32.
    with pytest.raises(al.ValidationError, match="precision: expected 'float32', 'float16' or 'bfloat16'"):
        al.gemm(wide, wide, precision="int8")


def test_ml_dtypes_is_imported_only_for_bfloat16():
    script = """
        import sys, numpy as np, anylane as al, anylane.onnx
        al.cast(np.float32([1]), "float16", target="reference")
        print("ml_dtypes" in sys.modules, al.cast(np.float32([1]), "bfloat16", target="reference").dtype)
    """
    assert python(script).stdout.split() == ["False", "bfloat16"]
