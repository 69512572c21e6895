"""The users' interface for running an ONNX model, which follows ONNX Runtime's."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import ValidationError
from .._base.halves import Precision
from .._base.pickling import LazyPickle
from .._core.arguments import as_array
from .._core.checks import BadArgument, short_repr
from .._graphs.executable import NodeTime
from .._graphs.graph import Graph, ir_of
from .._graphs.ir import GraphIR, Subprogram, Value
from .._graphs.open_sizes import EXAMPLE_SIZES
from .._operators.linalg.precision import check_precision
from .._runtimes import targets
from .._runtimes.gpu.tensor import DeviceTensor
from .._runtimes.spec import Spec
from .._runtimes.threads import thread_override
from . import _providers
from ._binding import IOBinding, OrtValue, unwrapped
from ._errors import Fail, InvalidArgument, InvalidGraph, reported_as
from ._executor import Executor, Run
from ._model import Model, ModelMetadata, NodeArg, ValueInfo
from ._nodes import TensorSequence
from ._options import check_run_options, load_model, options_with_threads, thread_count
from ._stage import ModelImporter


def _feed_signature(feed: object) -> list[tuple[str, tuple[int, ...], np.dtype]] | None:
    """Returns all that the checks of a feed look at, or None unless it is a dictionary of plain arrays."""
    if type(feed) is not dict:
        return None
    signature = [
        (name, array.shape, array.dtype)
        for name, array in feed.items()
        if type(array) is np.ndarray or type(array) is DeviceTensor
    ]
    return signature if len(signature) == len(feed) else None


class InferenceSession(LazyPickle):
    """An ONNX model, ready to run. It stands in for ONNX Runtime's class of this name, and threads may share it.

    model, path_or_bytes: a path, bytes or an `onnx.ModelProto`, under either name.
    sess_options: an `anylane.onnx.SessionOptions`.
    providers, provider_options: ONNX Runtime's. The first that can run here is taken, and one for a GPU means OpenCL.
    target: where it runs, whatever the providers. By default, the target that is current now. If none was chosen, the
        providers decide, and a custom node without a CPU kernel runs where it can, as in a graph.
    fallback: where the nodes run that `target` has no kernel for. By default they are refused.
    operators: extensions, or functions of operators, for nodes that anylane lacks, by "domain.OpType".
    precision: "float16" or "bfloat16" lets a target that has a unit for that type round the factors of matrix products
        and convolutions to it. Sums stay float32.
    disabled_optimizers, enable_fallback: ONNX Runtime's, which have no effect.

    A model whose inputs have fixed shapes is planned now, and any other at its first run, for all sizes at once. A
    session holds its weights in memory, needs no file once it has loaded, and carries them when it is pickled.
    """

    __module__ = "anylane.onnx"

    def __init__(
        self,
        model: Any = None,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        target: str | None = None,
        fallback: str | None = None,
        operators: Mapping[str, Callable[..., Any]] | None = None,
        precision: Precision = "float32",
        path_or_bytes: Any = None,
        disabled_optimizers: Any = None,
        enable_fallback: Any = None,
    ) -> None:
        checked_precision = check_precision(precision)
        if not (target or targets.requested()):
            target = _providers.target_of(providers, provider_options)
        chosen = target if target == "auto" else targets.resolve(target or targets.requested())
        self._sess_options, self._threads = sess_options, thread_count(sess_options)
        with reported_as(InvalidGraph):
            self._model = Model(load_model(path_or_bytes if model is None else model, sess_options), operators)
        options: dict[str, Any] = {
            "target": target,
            "fallback": fallback,
            "operators": operators,
            "precision": precision,
        }
        self._remake = functools.partial(
            InferenceSession, self._model.file, options_with_threads(self._threads), **options
        )
        is_default = not (target or targets.requested())
        fallback = fallback and targets.resolve(fallback)
        self._targets = [chosen, fallback] if fallback else [chosen]
        self._importer = ModelImporter(self._model, chosen, fallback, is_default, checked_precision)
        self._executor = Executor(self._importer, self._importer.start())
        self._required = self._model.required_inputs
        # The signature of the last feed that was checked, and its names in order. Another like it needs no checks.
        self._last_feed: tuple[Any, list[str]] = None, []
        fixed_specs = self._model.fixed_input_specs()
        if len(fixed_specs) == len(self._required):
            self._call_executor(self._executor.prepare, {name: fixed_specs[name] for name in self._required})

    def _call_executor(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Calls one of the executor's methods with the session's own count of threads."""
        token = thread_override.set(self._threads) if self._threads else None
        try:
            return method(*arguments)
        except ValidationError as error:
            if type(error) is not ValidationError:
                raise
            raise Fail(*error.args).with_traceback(error.__traceback__) from error.__cause__
        finally:
            if token:
                thread_override.reset(token)

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that every run must be given."""
        return [copy.deepcopy(self._model.inputs[name].arg) for name in self._required]

    def get_outputs(self) -> list[NodeArg]:
        """Returns the model's outputs, in the order in which `run` gives them."""
        return [copy.deepcopy(info.arg) for info in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have a default."""
        return [copy.deepcopy(info.arg) for name, info in self._model.inputs.items() if name not in self._required]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def get_session_options(self) -> Any:
        return options_with_threads(0) if self._sess_options is None else self._sess_options

    def get_providers(self) -> list[str]:
        """Returns the provider that runs the model, and then that of its fallback, if it has one."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Returns the options of each of those providers, which is anylane's name for its target."""
        options: dict[str, dict[str, str]] = {}
        for target in self._targets:
            options.setdefault(_providers.provider_of(target), {"target": target})
        return options

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Plans the model again, for the first of these providers that can run here."""
        target = _providers.target_of(providers, provider_options)
        remake: Any = self._remake
        vars(self).update(vars(remake(target=target or "cpu")), _sess_options=self._sess_options)

    def disable_fallback(self) -> None:
        """Does nothing, since a run that fails is never tried again on another provider."""

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        """Runs the model on the inputs that are bound, and leaves the bound outputs in `iobinding`."""
        if not isinstance(iobinding, IOBinding):
            raise InvalidArgument(f"iobinding: expected what io_binding() returns, got {short_repr(iobinding)}")
        iobinding._run(self, run_options)

    def run_with_ort_values(
        self, output_names: Sequence[str] | None, input_dict_ort_values: Mapping[str, Any], run_options: Any = None
    ) -> list[OrtValue]:
        """Does what `run` does, and returns `OrtValue`s."""
        return [OrtValue(each) for each in self.run(output_names, input_dict_ort_values, run_options)]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """Returns the outputs of these names, or with None all of them.

        If an input is a device tensor, the outputs stay on its device too. A sequence is a list of arrays, and an empty
        optional is None.
        """
        names = self._model.output_names
        if run_options is not None:
            check_run_options(run_options, has_optional_inputs=len(self._required) < len(self._model.inputs))
        if output_names is not None and (
            not isinstance(output_names, list | tuple) or any(name not in names for name in output_names)
        ):
            raise InvalidArgument(
                f"output_names: expected None, or a list of some of {names}, got {short_repr(output_names)}"
            )
        signature = _feed_signature(input_feed)
        last_signature, ordered_names = self._last_feed
        if signature and signature == last_signature:
            arrays = {name: input_feed[name] for name in ordered_names}
        else:
            with reported_as(InvalidArgument):
                arrays = self._check_feed(input_feed)
            self._last_feed = len(arrays) == len(input_feed) and signature, list(arrays)
        results = self._call_executor(self._executor.run, arrays, Run(run_options))
        return [_for_the_caller(results[name]) for name in output_names or names]

    def profile(self, input_feed: Mapping[str, Any]) -> list[NodeTime]:
        """Runs the model as `run` does, and gives the time of each layer. See `CompiledGraph.profile`."""
        self._call_executor(self._executor.run, self._check_feed(input_feed), Run(profile=(rows := list[NodeTime]())))
        return rows

    def __call__(self, /, *args: Value, **named: Value) -> dict[str, Value]:
        """Adds the model to the graph that these values, its inputs, belong to. Returns its outputs by name."""
        given = dict(zip(self._required, args), **named)
        graph = next((value.graph for value in given.values() if isinstance(value, Value)), None)
        if len(given) != len(args) + len(named) or graph is None:
            raise ValidationError(
                f"expected a graph's value for each of the inputs {self._required}. For arrays, use run"
            )
        values = {name: each if isinstance(each, Value) else graph.add_array(each) for name, each in given.items()}
        if not any(value.second_spec for value in values.values()):
            return self._importer.import_model(graph, self._check_feed(values))
        # The nodes depend on the sizes, so they are imported when a run brings those.
        examples = [{name: value.spec for name, value in values.items()}]
        examples.append({name: value.second_spec or value.spec for name, value in values.items()})
        specs = [self._output_specs(each, size) for each, size in zip(examples, EXAMPLE_SIZES)]
        call = Subprogram("model", functools.partial(_add_model, self, list(values)), specs)
        return dict(zip(self._model.output_names, graph.add_node(call, list(values.values())).outputs))

    def _output_specs(self, inputs: Mapping[str, Spec], other_size: int) -> list[Spec]:
        """Returns the outputs' specs for an example of the inputs. Open sizes that no input has get `other_size`."""
        self._check_feed(inputs, allow_specs=True)
        if all(self._model.fixed_input_specs().get(name) == spec for name, spec in inputs.items()):
            return [value.spec for value in ir_of(self.graph(inputs)).outputs.values()]
        sizes: dict[Any, int] = {
            dimension: size
            for name, spec in inputs.items()
            for dimension, size in zip(self._model.inputs[name].arg.shape, spec.shape)
            if isinstance(dimension, str)
        }
        if unknown := [info.arg.name for info in self._model.outputs if not info.has_shape or info.dtype is None]:
            raise ValidationError(f"the model does not state the shapes of {unknown}, so it takes no open dimensions")
        return [
            Spec(
                [each if isinstance(each, int) else sizes.get(each, other_size) for each in info.arg.shape], info.dtype
            )
            for info in self._model.outputs
        ]

    def graph(self, input_feed: Mapping[str, Any] | None = None) -> Graph:
        """Returns the model as a new graph, for the debugger, with values named as in the model.

        input_feed: arrays or Specs, for the inputs whose shapes are not fixed.
        """
        specs = self._check_feed({**self._model.fixed_input_specs(), **(input_feed or {})}, allow_specs=True)
        if others := [name for name, spec in specs.items() if spec is None or type(spec) is TensorSequence]:
            raise ValidationError(f"the model cannot be one graph: its input {others[0]!r} is not a tensor")
        graph = Graph()
        inputs = {name: graph.input(name, spec.shape, spec.dtype) for name, spec in specs.items()}
        for name, value in self._importer.import_model(ir_of(graph), inputs).items():
            graph.output(name, value)
        return graph

    def _check_feed(self, feed: object, allow_specs: bool = False) -> dict[str, Any]:
        """Checks a feed's names, types and shapes, and returns its inputs in the model's order."""
        if not isinstance(feed, Mapping):
            raise BadArgument("input_feed", f"a dictionary with the inputs {self._required}", type(feed).__name__)
        feed = {name: None for name, info in self._model.inputs.items() if info.is_optional} | dict(feed)
        problems = []
        if missing := [name for name in self._required if name not in feed]:
            problems.append(f"{missing} missing")
        if unknown := [name for name in feed if name not in self._model.inputs]:
            problems.append(f"{unknown} unknown")
        if problems:
            raise ValidationError(f"expected the inputs {self._required}: {'; '.join(problems)}")
        inputs = self._model.inputs.items()
        return {name: _check_input(info, feed[name], allow_specs) for name, info in inputs if name in feed}


def _add_model(session: InferenceSession, names: Sequence[str], graph: GraphIR, *inputs: Value) -> list[Value]:
    results = session(**dict(zip(names, inputs)))
    return [results[name] for name in model_of(session).output_names]


def _for_the_caller(result: Any) -> Any:
    """Returns a sequence as a plain list, and a copy of any array that is one of the model's constants."""
    if type(result) is TensorSequence:
        return [_for_the_caller(each) for each in result]
    return result.copy() if type(result) is np.ndarray and not result.flags.writeable else result


def _check_input(info: ValueInfo, value: object, allow_specs: bool) -> Any:
    """Checks one input against the model, and returns it."""
    value = value if type(value) is np.ndarray else unwrapped(value)
    if value is None and info.is_optional:
        return None
    if not info.is_sequence:
        return _check_tensor(info, value, allow_specs)
    if not isinstance(value, list | tuple):
        raise BadArgument(f"input {info.arg.name!r}", "a list of arrays", type(value).__name__)
    return TensorSequence(_check_tensor(info, each, allow_specs) for each in value)


def _check_tensor(info: ValueInfo, value: object, allow_specs: bool) -> Any:
    """Lists and numbers become arrays of the model's type."""
    argument = f"input {info.arg.name!r}"
    dtype, shape = info.dtype, info.arg.shape
    assert dtype is not None
    needs_no_conversion = isinstance(value, np.ndarray | Value) or (allow_specs and isinstance(value, Spec))
    array: Any = value if needs_no_conversion else as_array(argument, value)
    if isinstance(value, list | int | float) and np.can_cast(array.dtype, dtype, "same_kind"):
        narrowed = array.astype(dtype)
        if dtype.kind not in "biu" or (narrowed == array).all():
            array = narrowed
    if array.dtype.newbyteorder("=") != dtype:
        raise BadArgument(argument, dtype.name, f"{array.dtype} (convert it with astype)")
    sizes_match = all(size == actual for size, actual in zip(shape, array.shape) if isinstance(size, int))
    if info.has_shape and (len(array.shape) != len(shape) or not sizes_match):
        raise BadArgument(argument, f"shape {shape}", str(list(array.shape)))
    return array


def model_of(session: InferenceSession) -> Model:
    """Returns the checked model behind a user's session."""
    return session._model
