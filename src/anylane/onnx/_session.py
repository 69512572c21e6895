"""`InferenceSession`."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import ValidationError
from .._base.pickling import LazyPickle
from .._core.arguments import as_array
from .._core.checks import BadArgument, short_repr
from .._core.operator import Operator
from .._graphs.compiled import NodeTime
from .._graphs.graph import Graph, ir_of
from .._graphs.ir import Value
from .._runtimes import targets
from .._runtimes.gpu.tensor import DeviceTensor
from .._runtimes.spec import Spec
from ._executor import Planner, Subgraph
from ._model import Model, NodeArg
from ._options import check_run_options, load_model

__all__ = ["InferenceSession", "NodeArg"]


def _feed_signature(feed: Any) -> list[Any] | None:
    """All that the checks look at, if it is a dictionary of plain arrays."""
    if type(feed) is not dict:
        return None
    kinds = [(name, a.shape, a.dtype) for name, a in feed.items() if type(a) is np.ndarray or type(a) is DeviceTensor]
    return kinds if len(kinds) == len(feed) else None


class InferenceSession(LazyPickle):
    """An ONNX model, ready to run. It stands in for ONNX Runtime's class of this name, and threads may share it.

    model: a path, bytes or an `onnx.ModelProto`.
    sess_options: an `anylane.onnx.SessionOptions`.
    providers, provider_options: ONNX Runtime's. They are accepted, but `target` decides where the model runs.
    target: where it runs. By default, the target that is current now.
    fallback: where the nodes run that `target` has no kernel for. By default they are refused.
    operators: extensions for nodes that anylane lacks, by "domain.OpType".

    A model whose inputs have fixed shapes is planned now, and any other when a run brings new shapes. A session holds
    its weights in memory, needs no file once it has loaded, and carries them when it is pickled.
    """

    __module__ = "anylane.onnx"

    def __init__(
        self,
        model: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        target: str | None = None,
        fallback: str | None = None,
        operators: Mapping[str, Operator] | None = None,
    ) -> None:
        chosen = target if target == "auto" else targets.resolve(target or targets.requested())
        self._model = Model(load_model(model, sess_options), operators)
        options: dict[str, Any] = {"target": target, "fallback": fallback, "operators": operators}
        self._remake = functools.partial(InferenceSession, self._model.file, **options)
        self._planner = Planner(self._model, chosen, fallback and targets.resolve(fallback))
        self._required = self._model.required_inputs
        self._output_names = [info.arg.name for info in self._model.outputs]
        # The kinds of the last inputs that were checked, and their stage.
        self._last: tuple[Any, Any] = None, None
        if len(fixed := self._model.fixed_input_specs()) == len(self._required):
            self._planner.prepare(fixed)

    def get_inputs(self) -> list[NodeArg]:
        """Those that every run must be given."""
        return [copy.deepcopy(self._model.inputs[name].arg) for name in self._required]

    def get_outputs(self) -> list[NodeArg]:
        return [copy.deepcopy(info.arg) for info in self._model.outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """The outputs of these names, or with None all of them. If an input is a device tensor, they stay there too."""
        names = self._output_names
        if run_options is not None:
            check_run_options(run_options, len(self._required) < len(self._model.inputs))
        if output_names is not None and (
            not isinstance(output_names, list | tuple) or any(name not in names for name in output_names)
        ):
            raise BadArgument("output_names", f"None, or a list of some of {names}", short_repr(output_names))
        kinds, (last_kinds, subgraph) = _feed_signature(input_feed), self._last
        if not (kinds and kinds == last_kinds):
            *_, (subgraph, input_feed) = self._run_to_last_subgraph(input_feed)
            self._last = kinds if subgraph.is_whole else None, subgraph
        results = subgraph.run(input_feed)
        return [results[name] for name in output_names or names]

    def profile(self, input_feed: Mapping[str, Any]) -> list[NodeTime]:
        """Runs the model as `run` does, and gives the time of each layer. See `CompiledGraph.profile`."""
        return [
            row
            for subgraph, arrays in self._run_to_last_subgraph(input_feed)
            if subgraph.compiled
            for row in subgraph.compiled.profile(**arrays)
        ]

    def __call__(self, /, *args: Value, **named: Value) -> dict[str, Value]:
        """Adds the model to the graph that these values, its inputs, belong to. Returns its outputs by name."""
        given = dict(zip(self._required, args), **named)
        graphs = [value.graph for value in given.values() if isinstance(value, Value)]
        if len(given) != len(args) + len(named) or not graphs:
            raise ValidationError(
                f"expected a graph's value for each of the inputs {self._required}. For arrays, use run"
            )
        values = {name: each if isinstance(each, Value) else graphs[0].add_array(each) for name, each in given.items()}
        return self._planner.import_model(graphs[0], self._check_feed(values))

    def graph(self, input_feed: Mapping[str, Any] | None = None) -> Graph:
        """The model as a new graph, for the debugger, with values named as in the model.

        input_feed: arrays or Specs, for the inputs whose shapes are not fixed.
        """
        graph, specs = Graph(), self._check_feed({**self._model.fixed_input_specs(), **(input_feed or {})}, Spec)
        inputs = {name: graph.input(name, spec.shape, spec.dtype) for name, spec in specs.items()}
        for name, value in self._planner.import_model(ir_of(graph), inputs).items():
            graph.output(name, value)
        return graph

    def _run_to_last_subgraph(self, input_feed: Mapping[str, Any]) -> Iterator[tuple[Subgraph, dict[str, Any]]]:
        """Each with its inputs. All but the last are run."""
        arrays = self._check_feed(input_feed)
        subgraph = self._planner.subgraph(None, arrays)
        yield subgraph, arrays
        while not subgraph.is_last:
            arrays = subgraph.run(arrays)
            subgraph = self._planner.subgraph(subgraph, arrays)
            yield subgraph, arrays

    def _check_feed(self, given: Any, *also: type) -> dict[str, Any]:
        """In the model's order."""
        if not isinstance(given, Mapping):
            raise BadArgument("input_feed", f"a dictionary with the inputs {self._required}", type(given).__name__)
        missing = [name for name in self._required if name not in given]
        unknown = [name for name in given if name not in self._model.inputs]
        if missing or unknown:
            problems = [f"{names} {what}" for names, what in ((missing, "missing"), (unknown, "unknown")) if names]
            raise ValidationError(f"expected the inputs {self._required}: {'; '.join(problems)}")
        return {name: self._check_input(name, given[name], also) for name in self._model.inputs if name in given}

    def _check_input(self, name: str, value: Any, also: tuple[type, ...]) -> Any:
        (arg, dtype, has_shape), argument = self._model.inputs[name], f"input {name!r}"
        array: Any = value if isinstance(value, (np.ndarray, Value, *also)) else as_array(argument, value)
        assert dtype is not None
        if isinstance(value, list | int | float) and np.can_cast(array.dtype, dtype, "same_kind"):
            narrowed = array.astype(dtype)
            array = narrowed if dtype.kind == "f" or (narrowed == array).all() else array
        if array.dtype.newbyteorder("=") != dtype:
            raise BadArgument(argument, dtype.name, f"{array.dtype} (convert it with astype)")
        fixed = (size == own for size, own in zip(arg.shape, array.shape) if isinstance(size, int))
        if has_shape and (len(array.shape) != len(arg.shape) or not all(fixed)):
            raise BadArgument(argument, f"shape {arg.shape}", str(list(array.shape)))
        return array


def model_of(session: InferenceSession) -> Model:
    """Returns the checked model behind a user's session."""
    return session._model
