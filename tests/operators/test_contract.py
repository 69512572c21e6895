"""What holds for all operators alike: degenerate and wrong inputs, threads, graphs and recordings."""

import itertools
import re
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._debugging import recording
from anylane._operators.common import neighborhood
from anylane._operators.common.elementwise import Elementwise
from anylane._runtimes.cpu import builder
from support.declared import IS_THOROUGH, OPERATORS, array_positions, as_tuple, examples, on_cpu_and_opencl, tolerance
from support.machine import require_target
from support.sweep import assert_all_match

WITH_ARRAYS = [name for name in OPERATORS if array_positions(getattr(al, name), examples(name)[0])]


def is_elementwise(name):
    """These share all their handling of shapes."""
    return issubclass(getattr(al, name).schema.declaration_type, Elementwise)


def changed(name, change):
    """The first example, with `change` applied to each array that is shaped like its first."""
    example = examples(name)[0]
    positions, args = array_positions(getattr(al, name), example), list(example.args)
    for p in positions:
        if isinstance(args[p], list):
            args[p] = list(map(change, args[p]))
        elif args[p].shape == example.args[positions[0]].shape:
            args[p] = change(args[p])
    return type(example)(*args, **example.options)


def resized(height, width):
    return lambda array: np.resize(array, (height, width, *array.shape[2:]))


SHAPES = [resized(0, 0), resized(0, 6), resized(6, 0), resized(1, 1), resized(2, 2)]
SHAPES += [lambda a: np.resize(a, (0, 6, 6, a.shape[2] if a.ndim > 2 else 1)), lambda a: np.resize(a, (6, 6, 0))]


WITH_OWN_KERNELS = [name for name in WITH_ARRAYS if name in ("add", "phase") or not is_elementwise(name)]


@pytest.mark.parametrize(("name", "target"), on_cpu_and_opencl(WITH_OWN_KERNELS, first=1))
@pytest.mark.slow
def test_empty_and_tiny_images_give_the_reference_or_a_clear_error(name, target):
    if target == "opencl":
        require_target(target)
    operator = getattr(al, name)
    for example in (changed(name, change) for change in SHAPES):
        if not (status := operator.validate(*example.args, **example.options)):
            with pytest.raises(al.ValidationError, match=rf"^{name}: [\w\[\] ]+: expected .+, got .+"):
                operator(*example.args, **example.options, target=target)
            continue
        try:
            expected = as_tuple(operator(*example.args, **example.options, target="reference"))
        except al.ValidationError as error:  # which only the data can show
            assert "expected indices from" in str(error)
            with pytest.raises(al.ValidationError, match=re.escape(str(error))):
                operator(*example.args, **example.options, target=target)
            continue
        assert [al.Spec(each.shape, each.dtype) for each in expected] == list(as_tuple(status.output))
        got = operator(*example.args, **example.options, target=target)
        assert_all_match(got, expected, tolerance(operator, example), str(status.output))


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_wrong_types_are_named(name):
    for dtype in ("float64", "complex64", "uint64"):
        example = changed(name, lambda array, dtype=dtype: array.astype(dtype))
        if dtype != "complex64" and getattr(al, name).validate(*example.args, **example.options, target="reference"):
            continue  # Element-wise operators take these, and so do those that only move elements.
        with pytest.raises(al.ValidationError, match=rf"^{name}: .*expected .*{dtype}"):
            getattr(al, name)(*example.args, **example.options)


NONSENSE = [
    None,
    "x",
    -1,
    0,
    2.5,
    10**30,
    10**400,
    np.nan,
    np.inf,
    1j,
    True,
    (),
    [[]],
    [1, "x"],
    [[1], [1, 2]],
    {},
    b"1",
    np.ones((2, 2, 2)),
]


@pytest.mark.parametrize("name", OPERATORS)
def test_any_option_is_accepted_or_refused_by_name(name):
    operator, example = getattr(al, name), examples(name)[0]
    given = operator.schema.bind(example.args, example.options)
    for parameter, value in itertools.product(operator.schema.signature.parameters, NONSENSE):
        arguments = given | {parameter: value}
        status = operator.validate(**arguments, target="reference")
        try:
            operator(**arguments, target="reference")
            refusal = ""
        except al.ValidationError as error:
            refusal = str(error)
        if "expected indices from" not in refusal:  # Only the data can show that one.
            assert (status.ok, status.reason) == (not refusal, refusal), (parameter, value)
        assert not refusal or ": expected " in refusal, (parameter, value)


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.slow
def test_threads_and_strips_change_nothing(name, monkeypatch):
    operator = getattr(al, name)
    monkeypatch.setattr(builder, "_NANOSECONDS_PER_THREAD", 1e-3)  # so that even these are shared, row by row
    monkeypatch.setattr("anylane._operators.common.image._MIN_BAND_PIXELS", 1)
    for example in examples(name)[:: len(examples(name)) // (12 if IS_THOROUGH else 3) + 1]:
        al.set_num_threads(1)
        expected = as_tuple(operator(*example.args, **example.options))
        al.set_num_threads(3)
        allowed = tolerance(operator, example) if name == "mean_deviation" else 0
        with mock.patch.multiple(neighborhood, _STRIP_BYTES=0, _MIN_STRIP_ELEMENTS=1):
            assert_all_match(operator(*example.args, **example.options), expected, allowed, str(example.options))
    operator.clear_programs()


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_in_a_graph_and_a_recording(name, tmp_path):
    operator, example, graph, inputs = getattr(al, name), examples(name)[0], al.Graph(), {}

    def traced(array):
        if isinstance(array, list):
            return list(map(traced, array))
        inputs[key := f"input{len(inputs)}"] = array
        return al.copy(graph.input(key, array.shape, array.dtype))  # so that it is a temporary

    positions = array_positions(operator, example)
    args = [traced(arg) if p in positions else arg for p, arg in enumerate(example.args)]
    values = [value for _ in range(2) for value in as_tuple(operator(*args, **example.options))]
    for index, value in enumerate(values):
        graph.output(str(index), value)
    expected = as_tuple(operator(*example.args, **example.options))
    assert_all_match(tuple(graph.compile(fuse=False)(**inputs).values()), expected * 2, 0, name)

    debugger = al.debug.Debugger(graph, inputs, stop_on_nan=False)
    debugger.run()
    debugger.save(values[0].node.name, tmp_path / "node.npz")
    for got, result in zip(recording.load(tmp_path / "node.npz", trusted=False).results, expected, strict=True):
        assert_array_equal(got, result)
