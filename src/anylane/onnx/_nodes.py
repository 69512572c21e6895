"""A model's nodes and subgraphs once they have been read, and the convention by which their handlers are called."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from .._base.errors import Error, ValidationError
from .._runtimes.spec import Spec

# It takes the context, then a node's inputs, then its attributes by name, and returns the node's output or outputs.
# It may instead return a `Subgraph`, whose nodes then take the node's place.
Handler = Callable[..., Any]
_H = TypeVar("_H", bound=Handler)


class Handlers(dict[str, Handler]):
    """The handlers for some of ONNX's operators, by their names. Outside the standard domain, that is "domain.Name"."""

    def register(
        self, *op_types: str, on_host: bool = False, only: Mapping[str, Collection[Any]] | None = None
    ) -> Callable[[_H], _H]:
        """Returns a decorator that makes a function the handler for these operators.

        on_host: whether it runs between two stages, with a `HostContext` and arrays, instead of adding to a graph.
        only: attributes that it does not take, with the values at which they have no effect. Others are refused.
        """

        def decorate(handler: _H) -> _H:
            vars(handler).update(runs_on_host=on_host, neutral_attributes=only or {})
            self.update(dict.fromkeys(op_types, handler))
            return handler

        return decorate


class OnnxNode(NamedTuple):
    """A node of a model, with its handler found and its attributes decoded. No two values in a model share a name."""

    label: str  # what error messages call it
    handler: Handler
    inputs: list[str]  # with "" for one that is left out
    outputs: list[str]
    attributes: dict[str, Any]
    opset: int = 0
    captures: Sequence[str] = ()  # the outer values that its subgraphs read
    function_body: Callable[[Sequence[Any]], Subgraph] | None = None  # ONNX's definition of it, for these inputs

    @property
    def reads(self) -> list[str]:
        return [*self.inputs, *self.captures]


class Subgraph:
    """A branch, the body of a loop, or a function that has been applied to its arguments."""

    def __init__(
        self, nodes: Sequence[OnnxNode], inputs: Sequence[str], outputs: Sequence[str], declared: Mapping[str, Spec]
    ) -> None:
        """`declared` has the specs that it states for its inputs and outputs, with 0 for an open dimension."""
        self.nodes, self.inputs, self.outputs, self.declared = nodes, inputs, outputs, declared
        own = {"", *inputs, *(name for node in nodes for name in node.outputs)}
        read = dict.fromkeys([*(name for node in nodes for name in node.reads), *outputs])
        self.captures = [name for name in read if name not in own]


class TensorSequence(list[Any]):
    """A value of a sequence type. A plain list from a handler stands for several outputs."""


class UseFunctionBody(Exception):
    """Raised by a handler that leaves a node to the function body that ONNX defines for it."""


def identity(ctx: object, x: Any) -> Any:
    return x


def call_handler(ctx: object, node: OnnxNode, inputs: Sequence[Any]) -> list[Any] | Subgraph:
    """Returns a node's results, or the nodes that replace it. Its errors name the node."""
    try:
        try:
            returned = node.handler(ctx, *inputs, **node.attributes)
        except UseFunctionBody:
            assert node.function_body is not None
            returned = node.function_body(inputs)
        # The test is of the exact type, since some single results are lists or tuples too.
        results = list(returned) if type(returned) in (list, tuple) else [returned]
        count = len(returned.outputs if isinstance(returned, Subgraph) else results)
        if any(node.outputs[count:]):
            raise ValidationError(f"expected at most {count} outputs, got {len(node.outputs)}")
    except Error as error:
        kind = ValidationError if isinstance(error, ValidationError) else type(error)
        raise kind(f"{node.label}: {error}") from error.__cause__
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValidationError(
            f"{node.label}: its inputs or attributes are not as ONNX defines them ({error})"
        ) from error
    return returned if isinstance(returned, Subgraph) else results
