"""Partitions a graph into runs of consecutive nodes on one target, and lowers each run to one program."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from .._core.lowering import planning
from .._runtimes.base import Builder, Program
from .._runtimes.operand import Constant, Operand
from .ir import Node, Value
from .memory_plan import MemoryPlan


class Segment(NamedTuple):
    """The program for consecutive nodes on one target, and the values that enter and leave it."""

    program: Program
    target: str
    inputs: list[Value]
    outputs: list[Value]
    dead_inputs: list[Value]  # the inputs that no later segment reads
    temporary_bytes: int
    kernel_nodes: list[Node]  # the node behind each of the program's kernels


def partition(
    nodes: Sequence[Node],
    outputs: Collection[Value],
    constants: Mapping[Value, Constant],
    reuse_memory: bool,
    new_builder: Callable[[str], Builder],
) -> list[Segment]:
    """Returns the segments for nodes that are in running order and have their targets."""
    last_use = {value: index for index, node in enumerate(nodes) for value in (*node.outputs, *node.arrays)}
    last_use |= dict.fromkeys(outputs, len(nodes))
    segments = []
    with planning("a graph"):
        for target, run in itertools.groupby(enumerate(nodes), key=lambda pair: pair[1].target):
            build = new_builder(str(target))
            build.resident = True
            build.reuses_memory = reuse_memory
            segments.append(_lower_segment(build, dict(run), constants, last_use))
    return segments


def _lower_segment(
    build: Builder, nodes: dict[int, Node], constants: Mapping[Value, Constant], last_use: dict[Value, int]
) -> Segment:
    """Lowers one run of nodes. The keys of `nodes`, and the values of `last_use`, are indices in the whole graph."""
    last_index = max(nodes)
    written = dict.fromkeys(value for node in nodes.values() for value in node.outputs)
    read = dict.fromkeys(value for node in nodes.values() for value in node.arrays)
    inputs = [value for value in read if value not in written and value not in constants]
    outputs = [value for value in written if last_use[value] > last_index]

    given = {value: Operand.of_constant(constants[value]) for value in read if value in constants}
    given |= {value: build.argument(value.spec, None) for value in inputs}
    given |= {value: build.result(value.spec, None) for value in outputs}
    memory = MemoryPlan(build, given, nodes.values())
    kernel_nodes: list[Node] = []
    for index, node in nodes.items():
        memory.add(node)
        kernel_nodes += [node] * (len(build.kernels) - len(kernel_nodes))
        for value in dict.fromkeys((*node.arrays, *node.outputs)):
            if last_use[value] == index and value in written:
                memory.release(value)
    return Segment(
        program=build.finish(),
        target=build.target,
        inputs=inputs,
        outputs=outputs,
        dead_inputs=[value for value in inputs if last_use[value] <= last_index],
        temporary_bytes=build.temporary_bytes + build.strip_bytes,
        kernel_nodes=kernel_nodes,
    )
