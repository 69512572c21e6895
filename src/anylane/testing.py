"""Helpers for testing operators, yours or anylane's. They need no test framework."""

from collections.abc import Callable, Sequence
from typing import Any

from ._debugging import probing  # isort: skip  (its package checks that NumPy can run here)

import numpy as np

from ._core.arguments import unpack_results
from ._core.declaration import Example
from ._core.lowering import missing_backend
from ._operators.geometry.pad import pad
from ._runtimes.targets import resolve, targets as usable_targets

__all__ = ["check", "harness"]


def check(operator: Any, *args: Any, targets: Sequence[str] | None = None, **options: Any) -> list[str]:
    """Asserts that an operator equals its reference, within its tolerance, and writes all of its result.

    It is called with these arguments, or with none for each of its own `examples`. `targets` are by default all the
    usable ones that it has a kernel for. Returns those that ran.

    >>> check(add, np.uint8([1, 250]), 10, targets=["cpu"]) == [current_target()]
    True
    """
    cases = (
        [Example(*args, **options)]
        if args or options
        else list(operator.schema.declaration_type.examples(np.random.default_rng(0)))
    )
    ran: dict[str, None] = {}
    for number, case in enumerate(cases, 1):
        given = operator.schema.bind(case.args, case.options)
        operator(*case.args, **case.options, target="reference")  # which names any mistake in the arguments
        declaration = operator.schema.declare(given)
        inputs = [None if each is None else np.asarray(each) for each in operator.schema.inputs(given)]
        expected = probing.run(declaration, "reference", inputs).results
        natural = [name for name in usable_targets()[:-1] if not missing_backend(declaration, name)]
        for target in natural if targets is None else map(resolve, targets):
            outcome = probing.run(declaration, target, inputs)
            problem = outcome.unwritten or probing.difference(outcome.results, expected, declaration.tolerance(*inputs))
            if problem:
                raise AssertionError(
                    f"{operator.__name__} on {target}, case {number}, against its reference: {problem.text}"
                )
            ran[target] = None
    if not ran:
        raise AssertionError(
            f"nothing was checked: {operator.__name__} has no examples, or no kernel that can run here"
        )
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
        given = operator.schema.bind((src, *args), options)
        operator.configure(src, *args, **options, target=target)  # which names any mistake in the arguments
        declaration = operator.schema.declare(given)
        inputs = [None if each is None else np.asarray(each) for each in operator.schema.inputs(given)]
        outs = [np.full(spec.shape, fill, spec.dtype) for spec in declaration.outputs]
        results = probing.run_into(
            declaration, operator.schema.resolve_target(declaration, target, {}), inputs, outs
        ).results
        return unpack_results(results)

    return call
