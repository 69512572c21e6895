"""Helpers for testing operators, yours or anylane's. They need no test framework."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ._debugging import border_promise, overruns, probing  # isort: skip  (its package checks that NumPy can run here)

import numpy as np

from ._base.errors import ValidationError
from ._core.arguments import choose_target, unpack_results
from ._core.checks import BadArgument, short_repr
from ._core.declaration import Declaration, Example
from ._core.lowering import default_target, missing_backend, require_backend
from ._core.opencl_kernel import OpenCLKernel, declare_launch
from ._core.operator import Operator
from ._operators.geometry.pad import pad
from ._runtimes.targets import resolve, targets as usable_targets

__all__ = ["check", "harness"]


def _declare(operator: Any, case: Example) -> tuple[Declaration, list[Any]]:
    """Returns the declaration of one call, and its arrays in host memory."""
    if isinstance(operator, OpenCLKernel):
        declaration: Declaration
        declaration, arrays = declare_launch(operator, case.args, **case.options)
    else:
        given = operator.schema.bind(case.args, case.options)
        try:
            declaration, arrays = operator.schema.declare(given), operator.schema.inputs(given)
        except BadArgument as error:
            raise operator.schema.error(error) from None
    return declaration, [None if each is None else np.asarray(each) for each in arrays]


def _check_case(declaration: Declaration, inputs: list[Any], targets: Sequence[str], number: int) -> bool:
    """Asserts that one call is right on each target. Returns whether its results had anything to be compared with."""
    has_reference = not missing_backend(declaration, "reference")
    expected = probing.run(declaration, "reference", inputs).results if has_reference else None
    standard = "its reference" if has_reference else targets[0]
    # Each of two compiled targets may be a whole tolerance from the true result.
    tolerance = np.asarray(declaration.tolerance(*inputs)) * (1 if has_reference else 2)
    for target in targets:
        subject = f"{declaration.name} on {require_backend(declaration, target)}, case {number}"
        if overrun := overruns.find_overrun(declaration, target, inputs):  # It must not run in this process, then.
            raise AssertionError(f"{subject}: {overrun}")
        outcome = probing.run(declaration, target, inputs)
        if outcome.unwritten:
            raise AssertionError(f"{subject}: {outcome.unwritten.text}")
        expected = expected or outcome.results
        if fault := probing.difference(outcome.results, expected, tolerance):
            raise AssertionError(f"{subject}, against {standard}: {fault.text}")
        if broken := border_promise.find_broken_promise(declaration, target, inputs, outcome.results):
            raise AssertionError(f"{subject}, against its {declaration.border}: {broken}")
    return has_reference or len(set(targets)) > 1


def check(operator: Any, *args: Any, targets: Sequence[str] | None = None, **options: Any) -> list[str]:
    """Asserts that an operator or an `OpenCLKernel` is right on each target, and returns the targets that ran.

    It must equal its reference within its tolerance, write all of its result, and keep inside its arrays and its
    `border`. With no reference, the targets must equal each other, and it warns if there is only one.

    It is called with these arguments, or with none for each of its own `examples`. `targets` are by default all the
    usable ones that it has a kernel for.

    >>> check(add, np.uint8([1, 250]), 10, targets=["cpu"]) == [current_target()]
    True
    """
    if not isinstance(operator, Operator | OpenCLKernel):
        raise ValidationError(f"check: expected an operator or an OpenCLKernel, got {short_repr(operator)}")
    cases = [Example(*args, **options)] if args or options else []
    if not cases and isinstance(operator, Operator):
        cases = list(operator.schema.declaration_type.examples(np.random.default_rng(0)))
    ran: dict[str, None] = {}
    for number, case in enumerate(cases, 1):
        declaration, inputs = _declare(operator, case)
        natural = [name for name in usable_targets()[:-1] if not missing_backend(declaration, name)]
        chosen = natural if targets is None else list(map(resolve, targets))
        if chosen and not _check_case(declaration, inputs, chosen, number):
            lack = f"it has no reference, and ran only on {chosen[0]}"
            warnings.warn(f"the results of {declaration.name} were not compared: {lack}", stacklevel=2)
        ran |= dict.fromkeys(chosen)
    if not ran:
        name = getattr(operator, "__name__", "this OpenCLKernel")
        raise AssertionError(f"nothing was checked: {name} has no examples, or no kernel that can run here")
    return list(ran)


def harness(
    operator: Any,
    *,
    widths: Any = 0,
    border: str = "constant",
    border_value: Any = 0,
    fill: Any = 0,
    target: str | None = None,
) -> Callable[..., Any]:
    """One kernel as a function that first surrounds its first argument with a border, and fills its output.

    `widths`, `border` and `border_value` are `pad`'s. What the kernel does not write keeps the value `fill`.

    >>> harness(copy, widths=(0, 0, 1, 1), border_value=9)(np.uint8([[1, 2]]))
    array([[9, 1, 2, 9]], dtype=uint8)
    """

    def call(src: Any, *args: Any, **options: Any) -> Any:
        if np.any(widths):
            src = pad(src, widths, border=border, border_value=border_value, target="reference")
        declaration, inputs = _declare(operator, Example(src, *args, **options))
        chosen = require_backend(declaration, choose_target(target, [], default_target(declaration)))
        outs = [np.full(spec.shape, fill, spec.dtype) for spec in declaration.outputs]
        return unpack_results(probing.run_into(declaration, chosen, inputs, outs).results)

    return call
