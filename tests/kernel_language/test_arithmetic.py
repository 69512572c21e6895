"""Operators, conversions and functions of every type, against NumPy and `math`."""

import math

import numpy as np
import pytest

import anylane as al
from support.kernels import bits, define
from support.machine import require_target

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
SOME = ["cpu", "opencl"]


def table_kernel(expressions, dtype):
    """A kernel that gives a row for each expression of `a` and `b`."""
    rows = "".join(f"\n                out[{n}, i] = {text}" for n, text in enumerate(expressions))
    return define(f"""
        @al.kernel(out=lambda first: al.Spec(({len(expressions)}, *first.shape), "{dtype}"))
        def table(first, second, *, out):
            for i in al.grid(first.shape):
                a, b = first[i], second[i]{rows}
    """)


def all_pairs(values, dtype):
    return [each.ravel() for each in np.meshgrid(*[np.array(values).astype(dtype)] * 2)]


def assert_rows_equal(kernel, expressions, arguments, target):
    require_target("opencl" if target == "opencl" else "reference")
    got, expected = (kernel(*arguments, target=each) for each in (target, "reference"))
    assert [text for text, a, b in zip(expressions, got, expected) if bits(a) != bits(b)] == []


@pytest.mark.parametrize("target", SOME)
@pytest.mark.parametrize(
    "dtype", [pytest.param(each, marks=pytest.mark.slow) for each in INTEGERS[1:-2]] + ["uint8", "uint64", "int64"]
)
def test_integers_follow_numpy(dtype, target):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 1, limits.max, limits.max - 1, 0, 1, 2, 7, 8, 31, 64, 100], dtype)
    expressions = [f"a {op} b" for op in ("+", "-", "*", "//", "%", "<<", ">>", "&", "|", "^", "<", ">=", "==")]
    expressions += ["-a", "~a", "abs(a)", "min(a, b)", "np.maximum(a, b)", "a // 7", "a % 8", "a ** 3", "a ** (b & 7)"]
    expressions += ["a > -1", "a == 2**70", "a < np.int8(b)", "np.sign(a)", "np.clip(a, 2, 2**40)", "a and b"]
    arguments = all_pairs(np.concatenate([values, np.array([-1, -7]).astype(dtype)]), dtype)
    assert_rows_equal(table_kernel(expressions, dtype), expressions, arguments, target)


@pytest.mark.parametrize("target", SOME)
@pytest.mark.parametrize(
    "dtype", ["float32", *(pytest.param(d, marks=pytest.mark.slow) for d in ("float16", "float64"))]
)
def test_floats_follow_numpy(dtype, target):
    values = [0.0, -0.0, 0.1, 0.5, -1.5, 2.5, 3.0, -7.25, 300.7, 6e4, 1e-6, np.inf, -np.inf, np.nan]
    expressions = [f"a {op} b" for op in ("+", "-", "*", "/", "//", "%", "<", "<=", "!=")]
    expressions += ["a * b + a", "a * 0.1", "a ** 2", "min(a, b)", "max(a, b)", "np.minimum(a + 1, b + 1)", "not a"]
    expressions += [f"np.{name}(a)" for name in ("sqrt", "floor", "ceil", "trunc", "rint", "isnan", "isinf")]
    expressions += [
        f"{name}(a) if abs(a) < 1e3 else 0" for name in ("int", "round", "math.floor", "math.ceil", "np.uint8")
    ]
    assert_rows_equal(table_kernel(expressions, dtype), expressions, all_pairs(values, dtype), target)


@pytest.mark.parametrize("target", SOME)
def test_python_s_integers_do_not_wrap_at_32_bits(target):
    expressions = ["int(a) * int(b)", "int(a) + int(b)", "-int(a)", "abs(int(a))", "int(a) << 20", "i ** 9 % 1000003"]
    expressions += ["int(a) // (int(b) | 1)", "int(a) % (int(b) | 1)", "int(a) >> 40", "(a > 0) + (b > 0)", "~int(a)"]
    arguments = all_pairs([-(2**31), 2**31 - 1, -1, 0, 5, 70000], "int32")
    assert_rows_equal(table_kernel(expressions, "int64"), expressions, arguments, target)


@pytest.mark.filterwarnings("ignore:(invalid value|overflow)")
def test_every_float16_converts_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    between = np.concatenate([halves.astype(np.float32) * np.float32(scale) for scale in (1 + 2**-11, 1 - 2**-12)])
    convert = define("""
        @al.kernel(out=lambda src, dtype: al.Spec(src.shape, dtype))
        def convert(src, dtype="float32", *, out):
            for i in al.grid(src.size):
                out[i] = src[i]
    """)
    assert bits(convert(halves)) == bits(halves.astype(np.float32))
    assert bits(convert(between, "float16")) == bits(between.astype(np.float16))


# The most units of the last place by which each may be out, for arguments up to 100 in size.
UNITS = dict.fromkeys(["exp", "exp2", "log", "log2", "log10", "log1p", "expm1", "cbrt", "sinh", "cosh", "tanh"], 4)
UNITS |= dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan", "asinh", "acosh", "atanh"], 4)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, 8.0, 1000.0, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.slow
def test_math_functions_are_accurate_and_the_same_on_every_target(dtype):
    rng = np.random.default_rng(0)
    spread = [rng.uniform(-1, 1, 4000) * size for size in (1e-3, 1, 8, 80)]
    a, b = (
        np.concatenate([each, rng.permutation(np.concatenate(spread)) / n]).astype(dtype)
        for each, n in zip(all_pairs(SPECIAL, dtype), (1, 16))
    )
    wide, other = a.astype(np.longdouble), b.astype(np.longdouble)
    with np.errstate(all="ignore"):
        expected = {f"np.{name}(a)": (getattr(np, name)(wide), units) for name, units in UNITS.items()}
        expected["math.atan2(a, b)"], expected["math.hypot(a, b)"] = (
            (np.arctan2(wide, other), 4),
            (np.hypot(wide, other), 2),
        )
        expected["a ** b"] = wide**other, 16 + 2 * np.nan_to_num(np.abs(other * np.log(np.abs(wide))), posinf=0)
        expected["math.erf(a)"] = np.vectorize(math.erf)(a), 32
        kernel = table_kernel(list(expected), dtype)
        results = [
            kernel(a, b, target=each) for each in al.targets() if each in (al.current_target(), "sse2", "opencl")
        ]
        for (text, (exact, units)), got in zip(expected.items(), results[0]):
            is_close = np.abs(got - exact) <= units * np.abs(np.spacing(exact.astype(dtype)))
            is_same = (got == exact.astype(dtype)) | (np.isnan(got) & np.isnan(exact))
            assert (is_close | is_same).all(), (text, a[~(is_close | is_same)][:3], b[~(is_close | is_same)][:3])
    assert all(bits(each) == bits(results[0]) for each in results[1:])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_sine_of_any_number_is_right(dtype, tracing_target):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    a = np.ldexp(rng.uniform(-1, 1, 5000), rng.integers(7, limits.maxexp, 5000)).astype(dtype)
    got = table_kernel(["math.sin(a)", "math.cos(a)"], dtype)(a, a)
    assert np.abs(got - [np.sin(a.astype(float)), np.cos(a.astype(float))]).max() <= 2 * limits.eps


def test_large_floats_become_exact_integers(tracing_target):
    a = np.tile(np.float32([1.5, -2.5]), 200)
    a[[70, 333]] = 2.0**40, -(2.0**31)
    kernel = table_kernel(["int(a) + 1", "math.floor(a)", "round(a)"], "int64")
    assert bits(kernel(a, a)) == bits(kernel(a, a, target="reference"))
    a[200] = np.nan
    with pytest.raises(al.ValidationError, match="NaN"):
        kernel(a, a)


def test_arguments_that_outgrow_32_bits_are_noticed(tracing_target):
    kernel = define("""
        @al.kernel
        def squared(src, n, *, out):
            for i, (value, k) in enumerate(zip(src, range(5, 99))):
                out[i] = n * n + k * value
    """)
    for n in 1, 2, 3, 2**20, 4, 2**31:
        assert kernel(np.int64([0, 1]), n).tolist() == [n * n, n * n + 6]


def test_whole_results_of_logarithms_and_powers_are_exact():
    kernel = table_kernel(["math.log10(a)", "math.log2(b)", "2.0 ** i", "2.0 ** -i", "math.sqrt(i * i)"], "float32")
    n = np.arange(11, dtype=np.float32)
    np.testing.assert_array_equal(kernel(np.float32(10.0 ** np.arange(11)), 2**n), [n, n, 2**n, 2**-n, n])


@pytest.mark.parametrize("name", SOME)
def test_python_floats_are_held_in_float64_only_if_the_kernel_names_it(name):
    require_target("opencl" if name == "opencl" else "reference")
    third = define("""
        @al.kernel(out=lambda src: al.Spec(src.shape, "int64"))
        def third(src, scale=1.0, *, out):
            for i in al.grid(src.shape):
                out[i] = src[i] / 3 * scale
    """)
    src = np.int32([3 * 2**24 + 3])
    assert third.explain(src).python_floats == "float32" and third(src, target=name) != 2**24 + 1
    assert third.explain(src, np.float64(1)).python_floats == "float64"
    assert third(src, np.float64(1), target=name) == 2**24 + 1


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize(("dtype", "limit"), [("float32", 86), ("float64", 707)])
def test_exp_gives_the_same_bits_whether_or_not_a_neighbor_underflows(name, dtype, limit):
    if name == "opencl":
        require_target(name)
    kernel = table_kernel(["np.exp(a)"], dtype)
    alone = np.linspace(-limit, limit, 4001).astype(dtype)[1:-1]
    mixed = np.stack([alone, np.full_like(alone, -1000)], 1).ravel()
    first, second = (kernel(each, each, target=name)[0] for each in (alone, mixed))
    assert bits(first) == bits(second[::2]) and not second[1::2].any()
