"""Python's operators and mathematical functions in hand-written kernels, against NumPy."""

import itertools
import math
import operator
from typing import NamedTuple

import numpy as np
import pytest
from anylane.cpu_variants.runtime.abi import DOUBLE
from anylane.cpu_variants.simd import math_f64
from anylane.cpu_variants.simd.ops import greatest_of, least_of, load, store, sum_of, where
from anylane.cpu_variants.variants import VARIANTS
from numpy import float32, float64, int32
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._commands.subjects import example_lowerings
from anylane._debugging.interpreter import Interpreter
from anylane._runtimes.cpu import dry_run
from anylane._runtimes.cpu.builder import CpuBuilder
from anylane._runtimes.cpu.cache_key import cache_key
from anylane._runtimes.targets import resolve
from anylane.extend import Example
from support.declared import OPERATORS, examples

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, 2.0, 3.0, -3.0, 10.0, 1e-40, 5e-324, 1e30, -1e300, np.inf, -np.inf, np.nan]


def run(kernel, arrays, out, *scalars, builder=CpuBuilder):
    """Calls a kernel with one work item for each element of the first array."""
    build = builder(resolve("cpu"))
    operands = [build.argument(al.Spec(a.shape, a.dtype), a) for a in arrays]
    result = build.result(al.Spec(out.shape, out.dtype), out)
    build.run(build.kernel("test", kernel), len(arrays[0]), 0, *operands, result, *scalars)
    return build.finish().run(list(arrays), [out])[0]


def operands(dtype):
    """Every pair of special values, and then random pairs of many sizes."""
    rng = np.random.default_rng(0)
    ordinary = rng.normal(size=(2048 - len(SPECIAL) ** 2, 2)) * 10 ** rng.uniform(-3, 3, (2048 - len(SPECIAL) ** 2, 2))
    with np.errstate(over="ignore"):
        return np.concatenate([list(itertools.product(SPECIAL, repeat=2)), ordinary]).T.astype(dtype, order="C")


def on_scalars(formulas):
    def kernel(begin, end, a, b, out):
        for i in range(begin, end):
            at = i
            for result in formulas(a[i], b[i]):
                out[at] = result
                at += end

    return kernel


def on_vectors(formulas):
    def kernel(begin, end, a, b, out):
        for i in range(begin, end, 8):
            at = i
            for result in formulas(load(a, i, 8), load(b, i, 8)):
                store(out, at, result)
                at += end

    return kernel


FORMS = [(on_scalars, float64), (on_vectors, float32)]


def exact(x, y):
    z = x
    z %= y
    return z, x // y, x % 3.0, x // 2.0, x**2, x**0, x**-1, -x, +x, math.copysign(x, y), np.floor(x), np.ceil(x)


@pytest.mark.parametrize(("form", "dtype"), FORMS)
def test_float_operators_have_pythons_meaning(form, dtype):
    x, y = operands(dtype)
    with np.errstate(all="ignore"):
        quotient = (float64(x) // y).astype(dtype)
        rows = [x % y, quotient, x % 3, x // 2, x * x, x**0, 1 / x, -x, x, np.copysign(x, y), np.floor(x), np.ceil(x)]
    got, expected = run(form(exact), [x, y], np.zeros((len(rows), len(x)), dtype)), np.array(rows)
    assert_array_equal(got, expected)
    assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


def rounded(x, y):
    return (
        math.exp(x), np.exp2(x), math.expm1(x), math.sinh(x), math.cosh(x), math.tanh(x), math.erf(x),
        math.log(x), math.log2(x), math.log10(x), math.log1p(x),
        math.atan(x), math.asin(x), math.acos(x), math.atan2(x, y), math.hypot(x, y), math.degrees(x),
        x**y, math.sin(x), math.cos(x), math.tan(x),
    )  # fmt: skip


@pytest.mark.parametrize(("form", "dtype"), FORMS)
def test_mathematical_functions_compiled_and_interpreted(form, dtype):
    x, y = operands(dtype)
    got = run(form(rounded), [x, y], np.zeros((21, len(x)), dtype))
    # The interpreter calls NumPy's functions.
    expected = run(on_vectors(rounded), [float64(x), float64(y)], np.zeros(got.shape), builder=Interpreter)
    assert_array_equal(expected[0, 4 * len(SPECIAL)], np.exp(float64(dtype(0.1))))
    with np.errstate(over="ignore"):
        expected = expected.astype(dtype)
    limits, moderate = np.finfo(dtype), ~np.isfinite(x) | (abs(x) < 1e6)
    assert_allclose(got[:17], expected[:17], rtol=8 * limits.eps, atol=limits.tiny)
    assert_allclose(got[17], expected[17], rtol=max(limits.eps, 3e-13), atol=limits.tiny)
    assert_allclose(got[18:, moderate], expected[18:, moderate], rtol=4 * limits.eps, atol=limits.eps)


def whole(x, y):
    return math.ceil(x), math.trunc(x), round(x), int(y) ** 3, int(math.log10(10.0**y)), int(math.isnan(x))


def test_functions_that_give_integers():
    x, y = np.arange(-10, 11) / 4, np.arange(21.0)
    expected = np.transpose([whole(*pair) for pair in zip(x.tolist(), y.tolist())])
    assert_array_equal(run(on_scalars(whole), [x, y], np.zeros(expected.shape, np.int64)), expected)


def integers(a, b):
    return a // b, a % b, a // -3, 7 % b, a**3, a ** (b & 3), -a, ~a, where(~(a > b), a, b)


@pytest.mark.parametrize("dtype", [int32, np.int8])
def test_integer_vectors_and_masks(dtype):
    values = [0, 1, -1, 2, -7, 100, np.iinfo(dtype).min, np.iinfo(dtype).max]
    a, b = np.array(list(itertools.product(values, repeat=2))).T.astype(dtype, order="C")
    with np.errstate(all="ignore"):
        expected = np.array(integers(a, b))
    assert_array_equal(run(on_vectors(integers), [a, b], np.zeros_like(expected)), expected)


@pytest.mark.parametrize(("dtype", "lanes"), [(float32, 16), (float64, 7)])
def test_float_lanes_are_reduced_in_the_defined_order(dtype, lanes):
    def kernel(begin, end, rows, out):
        for i in range(begin, end):
            v = load(rows, i * lanes, lanes)
            out[3 * i], out[3 * i + 1], out[3 * i + 2] = sum_of(v), least_of(v), greatest_of(v)

    rows = np.random.default_rng(0).normal(size=(50, lanes)).astype(dtype)
    rows[range(lanes), range(lanes)] = np.nan
    got = run(kernel, [rows], np.zeros((50, 3), dtype))
    assert_array_equal(got, np.transpose([list(map(sum_of, rows)), rows.min(1), rows.max(1)]))
    assert_allclose(got[:, 0], rows.sum(1), atol=1e-5)


class Pair(NamedTuple):
    wide: float
    narrow: float


@pytest.mark.parametrize("builder", [CpuBuilder, Interpreter])
def test_only_a_numpy_float64_keeps_its_64_bits(builder):
    def kernel(begin, end, unused, out, alone, pair):
        out[0], out[1], out[2] = alone, pair.wide, pair.narrow

    got = run(kernel, [np.zeros(1)], np.zeros(3), float64(0.1), Pair(float64(-1e300), 0.1), builder=builder)
    assert got.tolist() == [0.1, -1e300, float(float32(0.1))]


def test_a_numpy_float64_as_an_option_reaches_no_built_in_kernel():
    """It would ask for a kernel that no bundle has."""

    def widen(value):
        if type(value) in (tuple, list):
            return type(value)(map(widen, value))
        return float64(value) if type(value) is float else value

    for name in OPERATORS:
        cases = [Example(*widen(e.args), **dict(widen(list(e.options.items())))) for e in examples(name)]
        for request in dry_run.find_kernels(example_lowerings(getattr(al, name), cases), ["sse2"], [1]):
            assert repr(DOUBLE) not in repr(request.parameters), request.name


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        (lambda a, b: (math.exp(a),), "exp: expected a vector of floats.*use cast"),
        (lambda a, b: (a % 0.5,), "mod: expected a vector of floats"),
        (lambda a, b: (math.log(a, 2),), "log: in a kernel it takes 1 argument, got 2"),
    ],
)
def test_what_has_no_meaning_is_refused(formulas, message):
    with pytest.raises(al.CompileError, match=message):
        run(on_vectors(formulas), [np.ones(8, int32)] * 2, np.zeros(8, int32))


def test_only_kernels_that_use_a_definition_depend_on_it(monkeypatch):
    def keys():
        return [cache_key(each, [], VARIANTS["sse2"], "linux").key for each in (exact, rounded, whole, lambda x: x * 2)]

    before = keys()
    monkeypatch.setattr(math_f64, "_LN2", 0.7)
    assert list(map(operator.ne, before, keys())) == [True, True, True, False]
