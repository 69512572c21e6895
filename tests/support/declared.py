"""Every operator, and its examples, taken from the declarations."""

import functools
import os
import sys

import numpy as np

import anylane as al
from anylane._commands.subjects import example_lowerings
from anylane._core.declaration import ExtraExample
from anylane._core.registry import built_in
from anylane._runtimes.cpu import dry_run, loader

OPERATORS = list(built_in())
IS_THOROUGH = bool(os.environ.get("ANYLANE_TEST_ALL"))


@functools.cache
def examples(name):
    every = getattr(al, name).schema.declaration_type.examples(np.random.default_rng(2026))
    return [example for example in every if IS_THOROUGH or not isinstance(example, ExtraExample)]


def on_cpu_and_opencl(names, first=0):
    """Pairs of an operator and a target. OpenCL is slow to compile, so by default it takes every third operator."""
    on_opencl = names if IS_THOROUGH else names[first::3]
    return [(name, "cpu") for name in names] + [(name, "opencl") for name in on_opencl]


def by_size(name, wanted):
    """The examples, those first whose arrays have most nearly so many elements."""
    return sorted(examples(name), key=lambda e: abs(np.log((1 + sum(getattr(a, "size", 0) for a in e.args)) / wanted)))


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def spec(array):
    return list(map(spec, array)) if isinstance(array, list) else al.Spec(array.shape, array.dtype)


def tolerance(operator, example):
    given = operator.schema.bind(example.args, example.options)
    return operator.schema.declare(given).tolerance(*operator.schema.inputs(given))


def with_variable(example, position):
    """Arguments for `configure` that leave one array variable and the others constant."""
    return [spec(arg) if index == position else arg for index, arg in enumerate(example.args)]


def array_positions(operator, example):
    """Of the arguments that are arrays or lists of them, and not options such as a matrix."""
    roles = zip(operator.schema.roles.values(), example.args)
    return [index for index, (role, arg) in enumerate(roles) if role and isinstance(arg, np.ndarray | list)]


def requests(name, variant, chosen):
    return dry_run.find_kernels(example_lowerings(getattr(al, name), chosen), [variant])


def object_code(request, system=sys.platform):
    return loader.object_code(request, request.cache_key(system), system)


def object_files(name, variant, chosen):
    """Compiles what these examples need for any variant, running none of it. Gives requests and objects."""
    return [(request, object_code(request)) for request in requests(name, variant, chosen)]
