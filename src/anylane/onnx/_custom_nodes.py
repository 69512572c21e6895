"""Handlers for the nodes that users supply: an operator, or a function that calls operators."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._base import symbolic
from .._base.errors import Error, ValidationError
from .._base.halves import holds_numbers
from .._core.checks import short_repr
from .._core.operator import Operator
from .._graphs.ir import Value
from .._runtimes.operand import Constant
from ._importer import ImportContext
from ._loader import check_fits_memory
from ._nodes import Handler

CustomNode: TypeAlias = Callable[..., Any]


def custom_handler(custom: CustomNode) -> Handler:
    """Returns a handler that passes a node's inputs by position, and its attributes as keywords."""
    add_nodes = functools.partial(_add_operator if isinstance(custom, Operator) else _call_function, custom)

    def handle(ctx: ImportContext, /, *inputs: Value | None, **attributes: Any) -> Any:
        options = {name: value.array if isinstance(value, Constant) else value for name, value in attributes.items()}
        return add_nodes(ctx, inputs, options)

    return handle


def _add_operator(operator: Any, ctx: ImportContext, inputs: tuple[Value | None, ...], options: dict[str, Any]) -> Any:
    takes_list = any(map(operator.schema.takes_list, operator.schema.array_names[:1]))
    return ctx.add_operator(operator, (list(inputs),) if takes_list else inputs, options, fold=False)


def _call_function(function: Any, ctx: ImportContext, inputs: tuple[Value | None, ...], options: dict[str, Any]) -> Any:
    """Calls a function on the graph's values, so that its operators become nodes."""
    if symbolic.is_symbolic([(value.shape, value.constant) for value in inputs if value is not None]):
        raise symbolic.Untraceable("a user's function takes real sizes")
    name, first_new = getattr(function, "__name__", "its function"), len(ctx.graph.nodes)
    try:
        returned = function(*inputs, **options)
    except Error:
        raise
    except Exception as error:
        raise ValidationError(f"{name} raised {type(error).__name__}: {error}") from error
    for node in ctx.graph.nodes[first_new:]:
        for value in node.outputs:
            check_fits_memory("the result", value.spec)
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    for result in results:
        is_value = isinstance(result, Value) and result.graph is ctx.graph
        if not is_value and not (isinstance(result, np.ndarray) and holds_numbers(result.dtype)):
            raise ValidationError(
                f"{name}: expected it to return what operators make of its inputs, got {short_repr(result)}"
            )
    return [result if isinstance(result, Value) else ctx.constant(result) for result in results]
