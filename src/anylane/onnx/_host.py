"""The context of the nodes that run between two stages: loops, and those whose results have no shape until they run.

Their handlers get arrays instead of a graph's values, and call operators directly, on the session's target.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._core.operator import Operator
from .._operators.tensors.reshape import reshape
from ._nodes import OnnxNode, Subgraph


class HostContext:
    """The `ctx` of one run of one node. The methods that `ImportContext` has too mean the same here."""

    def __init__(
        self,
        node: OnnxNode,
        target: str,
        run_subgraph: Callable[[Subgraph, Sequence[Any]], list[Any]],
        state: dict[str, Any],
    ) -> None:
        """`run_subgraph(subgraph, inputs)` returns its outputs. `state` is the node's own, and outlasts a run."""
        self.opset, self.output_count = node.opset, len(node.outputs)
        self.run_subgraph, self.state = run_subgraph, state
        self._target = target

    def op(self, operator: Operator, /, *args: Any, **options: Any) -> Any:
        return operator(*args, **options, target=self._target)

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
        return np.asarray(array, dtype)

    def as_list(self, value: Any, default: Any = None) -> Any:
        return default if value is None else np.asarray(value).ravel().tolist()

    def as_scalar(self, value: Any, default: Any = None) -> Any:
        (element,) = self.as_list(value) or [default]
        return element

    def reshape(self, value: Any, shape: Sequence[int]) -> Any:
        if value.shape == tuple(shape):
            return value
        if isinstance(value, np.ndarray) and value.flags.c_contiguous:
            return value.reshape(shape)
        return self.op(reshape, value, list(shape))
