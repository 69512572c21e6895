"""Traces compute what plain Python does, for every input that passes their guards."""

import functools
import math
import operator

import numpy as np
import pytest

from anylane._base import symbolic
from anylane._base.symbolic.codegen import compile_trace


def traced(function, *inputs, low=None):
    trace = symbolic.Trace()
    with trace.recording():
        result = function(*(trace.input(value, low) for value in inputs))
        return compile_trace(trace, [result])[0], trace


OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, symbolic.minimum, symbolic.maximum),
    lambda a, b: a // b if b else a,
    lambda a, b: a % b if b else b,
    lambda a, b: math.ceil(a / b) if b and abs(a) < 2**40 else 0,
    lambda a, b: -(-a // 4) * 4 - b // 3,
    lambda a, b: a * b // a if a else 1,
    lambda a, b: abs(a) if a < b else b,
    lambda a, b: a if a >= b + 1 else 7 if a == b else -b,
    lambda a, b: symbolic.length(symbolic.span(a % 64, b % 64, -3)),
]


def random_formula(seed, *inputs):
    rng = np.random.default_rng(seed)
    values = [*inputs, *rng.integers(-6, 7, 2).tolist()]
    for operation, a, b in rng.integers(1000, size=(8, 3)).tolist():
        values.append(OPERATIONS[operation % len(OPERATIONS)](values[a % len(values)], values[b % len(values)]))
    return values


@pytest.mark.parametrize("low", [None, 2])
def test_random_formulas(low):
    rng, served = np.random.default_rng(0), 0
    for seed in range(200):
        formula = functools.partial(random_formula, seed)
        bind, trace = traced(formula, *rng.integers(2, 30, 3).tolist(), low=low)
        for inputs in rng.integers(-3, 40, (20, 3)).tolist():
            result = bind(*inputs)
            assert result in (None, [formula(*inputs)]), (seed, inputs)
            assert (trace.replayed(inputs) is None) == (result is None)
            served += result is not None
    assert served > 1500


def test_equal_sizes_need_no_guard():
    def reshapes(height, width):
        rows = (height + 1) // 2
        return (rows * width * 12 // (3 * rows), -(-height // 2) == rows, height * width >= width)

    bind, trace = traced(reshapes, 7, 9, low=2)
    assert sum(type(step) is not symbolic.Sym for step in trace.steps) == 2  # the two lower bounds
    assert bind(100, 5) == [(20, True, True)] and bind(1, 5) is None


@pytest.mark.parametrize(
    "escape",
    [
        int,
        float,
        range,
        np.arange,
        np.float32,
        str,
        repr,
        "{}".format,
        lambda n: [0] * n,
        lambda n: np.asarray([n], int),
    ],
)
def test_what_needs_a_real_number_pins_it(escape):
    bind, _ = traced(lambda n: np.array(escape(n)).tolist(), 3)
    assert bind(3) == [np.array(escape(3)).tolist()] and bind(4) is None


def test_a_pin_tells_zeros_apart_and_copies_an_array():
    bind, _ = traced(float, 0.0)
    assert bind(0.0) == [0.0] and bind(-0.0) is None
    bind, _ = traced(lambda array: np.asarray(array).sum(), matrix := np.ones(2))
    matrix[0] = 5
    assert bind(np.ones(2)) == [2] and bind(matrix) is None


def caught_error(n):
    try:
        return symbolic.per_call(math.sqrt)(n - 4)
    except ValueError:
        return 0


@pytest.mark.parametrize("leak", [lambda n: {n: 1}, lambda n: lambda: n, caught_error])
def test_a_symbol_cannot_outlive_its_trace_or_branch_unguarded(leak):
    with pytest.raises(symbolic.Untraceable):
        traced(leak, 3)


def test_a_check_runs_even_if_its_result_is_unused():
    bind, _ = traced(lambda x: [symbolic.per_call(math.sqrt)(x), 1][1], 4.0)
    assert bind(9.0) == [1]
    with pytest.raises(ValueError):
        bind(-1.0)


def test_a_loop_traces_each_kind_of_iteration_once():
    indices = []

    def body(size, index):
        indices.append(symbolic.hint(index))
        return index * size if index else -1

    bind, _ = traced(lambda count, size: symbolic.for_each(count, functools.partial(body, size)), 5, 10)
    assert indices == [0, 1] and bind(3, 7) == [[-1, 7, 14]]


def test_text_never_becomes_code():
    text = "'); raise SystemExit #"
    assert traced(lambda n: symbolic.per_call(operator.getitem)([text * 2, n], 1), 2)[0](5) == [5]


def test_a_memory_profiler_can_look_at_what_a_trace_has_left():
    _, trace = traced(lambda array: array + 1, np.ones(3))
    (leftover,) = trace.inputs
    assert not isinstance(leftover, np.ndarray) and not hasattr(leftover, "nbytes")
