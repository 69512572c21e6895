"""Runs a graph one node at a time, unoptimised, keeping every value."""

import os
import pdb
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import Error, ValidationError
from .._base.files import replacing
from .._core.arguments import spec_of
from .._core.declaration import Declaration
from .._core.lowering import missing_backend, require_backend
from .._graphs.compiled import bind_inputs, snapshot
from .._graphs.graph import Graph, ir_of
from .._graphs.instantiate import instantiate
from .._graphs.ir import Node, Value
from .._runtimes.spec import Spec, describe
from .._runtimes.targets import resolve
from ..cpu_variants.variants import VARIANTS
from . import oclgrind, probing, recording, report
from .oclgrind import Finding
from .records import NodeRecord, Stop


class Debugger:
    """Steps through one run of a graph, which needs no change for it. `inputs` are its arrays by name.

    `debugger[name]` reads the value of that name: an input, a constant, a node that has run, or an output. Assigning to
    it replaces the value, and makes the nodes that depend on it pending again.

    >>> g = Graph()
    >>> g.output("y", divide(g.input("x", (2,), "float32"), 0).named("ratio"))
    >>> stop = Debugger(g, {"x": np.float32([1, 0])}).run()
    >>> stop.reason, stop.node.name, stop.index
    ('nan', 'ratio', (1,))
    """

    __module__ = "anylane.debug"

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Any],
        target: str | None = None,
        *,
        stop_on_nan: bool = True,
        stop_on_unwritten: bool = True,
    ) -> None:
        self._graph = ir_of(graph)
        arrays = bind_inputs(self._graph.inputs, (), inputs)
        if self._graph.examples:
            specs = {name: Spec(array.shape, array.dtype) for name, array in arrays.items()}
            self._graph = instantiate(snapshot(self._graph), specs)
        self._stops_on = {"nan": stop_on_nan, "unwritten": stop_on_unwritten}
        self._nodes = {node.name: node for node in self._graph.verify()}
        inputs_by_value = {self._graph.inputs[name]: array for name, array in arrays.items()}
        self._inputs = {value: np.array(array) for value, array in inputs_by_value.items()}
        constants = {value: value.constant.array for value in self._graph.values.values() if value.constant}
        self._values = constants | self._inputs
        self._breakpoints: set[str] = set()
        self._conditions: list[Callable[..., Any]] = []
        self._paused_before: str | None = None
        # Each node's state, in running order.
        self.nodes: dict[str, NodeRecord] = {name: _new_record(node, target) for name, node in self._nodes.items()}
        self._pending = dict.fromkeys(reversed(self._nodes))  # The last of these runs next.

    def __getitem__(self, name: str) -> np.ndarray:
        value = self._find_value(name)
        if value not in self._values:
            raise ValidationError(f"{name!r} has not been computed yet")
        array: np.ndarray = self._values[value].view()
        array.flags.writeable = False
        return array

    def __setitem__(self, name: str, array: Any) -> None:
        value = self._find_value(name)
        if value not in self._values:  # Its node would overwrite it.
            raise ValidationError(f"{name!r} has not been computed yet")
        spec = spec_of(name, array)
        if spec != value.spec:
            raise ValidationError(f"{name}: expected {describe(value.spec)}, got {describe(spec)}")
        self._values[value] = np.array(array)
        self._invalidate_readers(value)

    @property
    def outputs(self) -> dict[str, np.ndarray]:
        """The graph's outputs that have been computed."""
        return {name: self._values[value] for name, value in self._graph.outputs.items() if value in self._values}

    def break_at(self, node: str) -> None:
        """Makes `run` stop before this node."""
        self._breakpoints.add(self._find_node(node).name)

    def break_when(self, condition: Callable[..., Any]) -> None:
        """Makes `run` stop after a node for which `condition(record, *results)` is true."""
        self._conditions.append(condition)

    def step(self) -> Stop:
        """Runs the next node. If it fails, it stays the next."""
        if not self._pending:
            return Stop("finished")
        name = next(reversed(self._pending))
        node, record = self._nodes[name], self.nodes[name]
        self._paused_before = None
        try:
            outcome = probing.run(node.declaration, record.target, self._input_arrays(node))
        except Error as error:
            record.status = "failed"
            record.detail = str(error)
            return Stop("failed", record, record.detail)
        del self._pending[name]
        self._values.update(zip(node.outputs, outcome.results))
        record.status = "done"
        record.detail = ""
        record.kernels = outcome.kernels
        record.seconds = outcome.seconds
        if stop := self._record_faults(node, outcome):
            return stop
        met = any(condition(record, *(self[value.name] for value in node.outputs)) for condition in self._conditions)
        return Stop("condition" if met else "step", record)

    def run(self) -> Stop:
        """Runs on to the next breakpoint or fault, or to the end."""
        while True:
            upcoming = next(reversed(self._pending), None)
            if upcoming in self._breakpoints and upcoming != self._paused_before:
                self._paused_before = upcoming
                return Stop("breakpoint", self.nodes[upcoming])
            stop = self.step()
            if stop.reason != "step":
                return stop

    def save(self, node: str, path: str | os.PathLike[str]) -> None:
        """Writes a node, its inputs, and its results if it has run, for `anylane debug` or `replay`."""
        found = self._find_node(node)
        results = [self._values[value] for value in found.outputs if value in self._values]
        recording.save(path, self.nodes[found.name], found.declaration, self._input_arrays(found), results)

    def check_bounds(self, node: str) -> list[Finding]:
        """Runs a node's CPU kernel as plain Python, slowly, and reports its first access outside an array."""
        from . import interpreter

        return interpreter.check_bounds(*self._interpreter_job(node))

    def pdb(self, node: str) -> None:
        """Runs a node's CPU kernel as plain Python under pdb, stopped at its first line."""
        from . import interpreter

        interpreter.interpret(*self._interpreter_job(node), pdb.Pdb(nosigint=True).runcall)

    def oclgrind(self, node: str) -> list[Finding]:
        """Runs a node's OpenCL kernel under Oclgrind, and reports bad accesses, races and uninitialised values."""
        return oclgrind.check(*self._oclgrind_job(node))

    def step_work_item(self, node: str, work_item: Sequence[int], commands: Iterable[str] | None = None) -> str:
        """Opens Oclgrind's debugger on one work-item. Given `commands`, it runs them and returns what was printed."""
        return oclgrind.step(*self._oclgrind_job(node), work_item, commands)

    def report(self, path: str | os.PathLike[str], *, against: str | None = None) -> None:
        """Writes the run so far as one HTML file. With `against`, it also draws the differences from that target."""
        page = report_page(self, against)
        with replacing(path) as file:
            file.write(page)

    def trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the nodes' times in Chrome's trace format, for Perfetto or chrome://tracing."""
        with replacing(path) as file:
            file.write(report.chrome_trace(list(self.nodes.values())).encode())

    def _invalidate_readers(self, changed: Value) -> None:
        """Makes every node that depends on a value pending again, and drops its results."""
        stale = {changed}
        for node in self._nodes.values():
            if stale.intersection(node.arrays):
                stale.update(node.outputs)
                self.nodes[node.name].status = "pending"
                self.nodes[node.name].detail = ""
                for output in node.outputs:
                    self._values.pop(output, None)
        self._pending = dict.fromkeys(
            name for name in reversed(self._nodes) if self.nodes[name].status in ("pending", "failed")
        )

    def _record_faults(self, node: Node, outcome: probing.Outcome) -> Stop | None:
        """Notes unwritten elements and NaN in a node's record, and returns a stop for the first that asks for one."""
        record = self.nodes[node.name]
        nan = probing.first_fault([np.isnan(result) for result in outcome.results], "are NaN")
        nan_inputs = [value for value in node.arrays if np.isnan(self._values[value]).any()] if nan else []
        if any(value.node and self.nodes[value.node.name].status == "nan" for value in nan_inputs):
            record.status = "nan"
            record.detail = f"NaN from {nan_inputs[0].name!r}"
            nan = None  # Only the first node with NaN is a stop.
        for status, fault in (("unwritten", outcome.unwritten), ("nan", nan)):
            if fault:
                record.status = status
                record.detail = fault.text
                if nan_inputs:
                    record.detail += f"; its input {nan_inputs[0].name!r} has NaN too"
                if self._stops_on[status]:
                    return Stop(status, record, record.detail, fault.element)
        return None

    def _find_value(self, name: str) -> Value:
        value = self._graph.values.get(name, self._graph.outputs.get(name))
        if value is None:
            raise ValidationError(f"the graph has no value {name!r}")
        return value

    def _find_node(self, name: str) -> Node:
        if name not in self._nodes:
            raise ValidationError(f"the graph has no node {name!r}")
        return self._nodes[name]

    def _input_arrays(self, node: Node) -> list[Any]:
        if missing := [value.name for value in node.arrays if value not in self._values]:
            raise ValidationError(f"node {node.name!r} needs {missing[0]!r}: break_at it, and run, first")
        return [None if value is None else self._values[value] for value in node.inputs]

    def _oclgrind_job(self, name: str) -> tuple[Declaration, list[Any]]:
        node = self._find_node(name)
        require_backend(node.declaration, "opencl")
        return node.declaration, self._input_arrays(node)

    def _interpreter_job(self, name: str) -> tuple[Declaration, str, list[Any]]:
        node = self._find_node(name)
        target = self.nodes[name].target
        return node.declaration, target if target in VARIANTS else resolve("cpu"), self._input_arrays(node)

    def _compare_node(self, name: str, target: str) -> probing.Comparison | None:
        """Runs a node on another target from the same inputs, unless it is pending."""
        node = self._nodes[name]
        target = resolve(target)
        if name in self._pending:
            return None
        if lack := missing_backend(node.declaration, target):
            return probing.Comparison([], None, lack)
        arrays = self._input_arrays(node)
        theirs = probing.run(node.declaration, target, arrays).results
        ours = [self._values[value] for value in node.outputs]
        # Each of two compiled targets may be a whole tolerance from the reference.
        slack = 1 if "reference" in (target, self.nodes[name].target) else 2
        tolerance = slack * np.asarray(node.declaration.tolerance(*arrays))
        return probing.Comparison(theirs, probing.difference(ours, theirs, tolerance))


def _new_record(node: Node, target: str | None) -> NodeRecord:
    try:
        resolved = node.resolve_target(target)
    except Error as error:
        raise node.annotate_error(error) from None
    inputs = tuple(value.name for value in node.arrays)
    outputs = tuple(value.name for value in node.outputs)
    return NodeRecord(node.name, node.declaration.name, node.source, resolved, inputs, outputs)


def report_page(debugger: Debugger, against: str | None) -> bytes:
    """Returns the HTML file that `Debugger.report` writes."""
    others = {} if against is None else {name: debugger._compare_node(name, against) for name in debugger.nodes}
    values = {value.name: array for value, array in debugger._values.items()}
    input_names = [value.name for value in debugger._inputs]
    return report.page(list(debugger.nodes.values()), values, input_names, against, others).encode("utf-8", "replace")


def compare(graph: Graph, inputs: Mapping[str, Any], first: str, second: str) -> Stop | None:
    """Runs a graph on two targets side by side. Returns the first node and element where they differ, or None.

    Both targets get the first one's inputs at every node, so rounding does not build up. If nothing differs, but some
    nodes could run on only one of the targets, it returns the first of those, with the reason "not compared".
    """
    debugger = Debugger(graph, inputs, first, stop_on_nan=False, stop_on_unwritten=False)
    passed_over: list[tuple[NodeRecord, str]] = []
    while (stop := debugger.step()).node is not None:
        if stop.reason == "failed":
            return stop
        other = first if stop.node.target == resolve(second) else second  # The node may be pinned to the second.
        comparison = debugger._compare_node(stop.node.name, other)
        if comparison and comparison.fault:
            return Stop("differs", stop.node, f"{comparison.fault.text} on {other}", comparison.fault.element)
        if comparison and comparison.lack:
            passed_over.append((stop.node, f"{stop.node.name!r} does not have {comparison.lack}"))
    if passed_over:
        return Stop("not compared", passed_over[0][0], "; ".join(reason for _, reason in passed_over))
    return None


def single_node_graph(recorded: recording.Recording) -> tuple[Graph, dict[str, np.ndarray]]:
    """Returns a graph of a recording's one node, and the inputs to run it on."""
    graph = Graph()
    inputs = {f"{recorded.node}:input{n}": array for n, array in enumerate(recorded.inputs) if array is not None}
    values = iter([graph.input(name, array.shape, array.dtype) for name, array in inputs.items()])
    operands = [None if array is None else next(values) for array in recorded.inputs]
    node = ir_of(graph).add_node(recorded.declaration, operands)
    node.source = recorded.source
    if node.name != recorded.node:
        node.outputs[0].named(recorded.node)
    for value in node.outputs:
        graph.output(value.name, value)
    return graph, inputs


def replay(path: str | os.PathLike[str], target: str | None = None, *, trusted: bool = False) -> Debugger:
    """Returns a debugger for the one node in a recording.

    A recording of an `OpenCLKernel` holds source, which runs with this process's rights. It opens only if `trusted`.
    """
    return Debugger(*single_node_graph(recording.load(path, trusted)), target)
