"""Calls each adapter and OpenCV with the same random arguments, right and wrong.

Most calls run on the reference, which compiles nothing. The sweep holds every target to its results.
"""

import copy
import functools
import inspect
import os
import zlib

import cv2
import numpy as np
import pytest

import anylane as al
import anylane.cv2
from support.cv2_cases import CASES, Bound
from support.cv2_draws import Draw
from support.declared import IS_THOROUGH

CALLS = int(os.environ.get("ANYLANE_TEST_CV2_CALLS", 30))
TESTED_APART = {
    "CLAHE",
    "CV_MAKETYPE",
    "getNumThreads",
    "getTickCount",
    "getTickFrequency",
    "setNumThreads",
    "imread",
    "imwrite",
}


def function_of(module, name):
    return functools.reduce(getattr, name.split("."), module)


def flattened(value):
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for each in value for leaf in flattened(each)] if isinstance(value, tuple | list) else [value]


def largest(values):
    numbers = (np.asarray(each, float) for each in flattened(values) if isinstance(each, np.ndarray | float))
    return max((np.abs(each[np.isfinite(each)]).max(initial=0) for each in numbers), default=0)


def assert_close(got, expected, bound, scale):
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected)
        for pair in zip(got, expected):
            assert_close(*pair, bound, scale)
    elif isinstance(expected, np.ndarray | float):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        share = bound.share * scale if expected.itemsize > 1 else 0
        allowed = max(share, bound.absolute if expected.dtype.kind == "f" else bound.levels)
        np.testing.assert_allclose(got.astype(float), expected.astype(float), 0, allowed)
    else:
        assert got == expected


def twin(value):
    """Returns a copy in which arrays keep their strides."""
    if (
        isinstance(value, np.ndarray)
        and isinstance(base := value.base, np.ndarray)
        and base.flags.c_contiguous
        and value.size
    ):
        offset = value.ctypes.data - base.ctypes.data
        return np.ndarray(value.shape, value.dtype, base.copy(), offset, value.strides)
    if isinstance(value, dict):
        return {key: twin(each) for key, each in value.items()}
    return type(value)(map(twin, value)) if isinstance(value, tuple | list) else copy.copy(value)


def call(module, case, args, named):
    """Returns the result, which arguments it is made of, and what the call left in those."""
    args, named = twin(args), twin(named)
    result = function_of(module, case.function)(*args, **named)
    arrays = [each for each in flattened([args, named]) if isinstance(each, np.ndarray)]
    identities = [[leaf is each for each in arrays] for leaf in flattened(result) if isinstance(leaf, np.ndarray)]
    if case.prepare:
        arrays = [each for each in arrays if each is not result]
        result = case.prepare(result, *args, *[named] * bool(named))
    return result, identities, arrays


def compare(case, args, named):
    """Returns the adapter's result, or None if it refuses the call. OpenCV must accept all that it does not refuse."""
    try:
        got = call(anylane.cv2, case, args, named)
    except anylane.cv2.error as error:
        assert str(error).startswith(f"cv2.{case.function.split('.')[-1]}: ")
        return None
    expected = call(cv2, case, args, named)
    images = [each for each in flattened([args, named]) if isinstance(each, np.ndarray)]
    assert_close(got, expected, case.bound, largest([expected[0], images]))
    return got


def destination(d, result):
    """Returns a `dst` that fits a result, or nearly does."""
    wide = d.values((len(result), 2 * result.shape[1], *result.shape[2:]), result.dtype)
    fitting = d.like(result)
    return d.of(
        fitting, fitting, wide[:, : result.shape[1]], wide[:, ::2], wide, fitting.astype(np.int8), fitting[::-1]
    )


def describe(value):
    if isinstance(value, dict):
        return {key: describe(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(describe, value[:9]))
    return f"{value.dtype}{value.shape}" if isinstance(value, np.ndarray) else value


def calls(case, seed):
    """Yields a call, and then, if that was served, the same with a `dst`, and with a wrong argument."""
    d = Draw([zlib.crc32(case.function.encode()), seed])
    args = list(case.draw(d))
    named = args.pop() if isinstance(args[-1], dict) and case.function != "HuMoments" else {}
    got = yield case, args, named
    if got is None:
        return
    dst = inspect.signature(function_of(anylane.cv2, case.function)).parameters.get("dst")
    if dst and dst.default is None and isinstance(got[0], np.ndarray) and got[0].ndim > 1:
        yield case, args, named | {"dst": destination(d, got[0])}
    if case.prepare is None or case.function == "imencode":
        # A wrong flag may be another right one.
        loosest = Bound(*map(max, zip(*(each.bound for each in CASES if each.function == case.function))))
        for place in (d.of(*range(len(args)), *named) for _ in range(2)):
            wrong_args, wrong_named = list(args), dict(named)
            holder = wrong_named if isinstance(place, str) else wrong_args
            holder[place] = d.mistake(holder[place])
            yield case._replace(bound=loosest), wrong_args, wrong_named


def run(case, seed):
    """Returns whether the first of a seed's calls was served."""
    generator, outcomes = calls(case, seed), []
    arguments = next(generator)
    while True:
        try:
            outcomes.append(compare(*arguments))
        except Exception as error:
            raise AssertionError(f"seed {seed}: {case.function}{describe(arguments[1:])}: {error!r}") from error
        try:
            arguments = generator.send(outcomes[-1])
        except StopIteration:
            return outcomes[0] is not None


def case_id(case):
    return f"{case.function} {case.label}".strip()


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_an_adapter_gives_opencvs_result_or_raises(case, on_reference):
    assert sum(run(case, seed) for seed in range(CALLS)) >= CALLS // 4


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES[:: 1 if IS_THOROUGH else 5], ids=case_id)
def test_so_it_does_on_compiled_kernels(case):
    with al.use("cpu"):
        assert any(run(case, seed) for seed in range(CALLS))


def test_every_adapter_has_a_case():
    names = [*anylane.cv2.__all__, *(f"dnn.{name}" for name in anylane.cv2.dnn.__all__)]
    functions = {name for name in names if callable(function_of(anylane.cv2, name))} - {"error"}
    assert functions == {case.function for case in CASES} | TESTED_APART


@pytest.mark.parametrize("other", [np.uint8([[3, 7]]), np.uint8([3, 5]), np.int16([[3, 5]]), [[3, 5]]])
def test_a_difference_is_found(other):
    assert_close(np.uint8([[3, 5]]), np.uint8([[3, 6]]), Bound(1, 0.5), 255)
    with pytest.raises(AssertionError):
        assert_close(np.uint8([[3, 5]]), other, Bound(1, 0.5), 255)
