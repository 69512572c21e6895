"""Each run of nodes on one target, as one program."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from .._core.lowering import planning
from .._runtimes.base import Builder, Program
from .._runtimes.operand import Constant, Operand
from .ir import Node, Value
from .memory_plan import MemoryPlan


class Segment(NamedTuple):
    program: Program
    target: str
    inputs: list[Value]
    outputs: list[Value]
    dead_inputs: list[Value]  # which no later segment reads
    temporary_bytes: int
    kernel_nodes: list[Node]  # of each of its kernels


def partition(
    nodes: Sequence[Node],
    outputs: Collection[Value],
    constants: Mapping[Value, Constant],
    reuse_memory: bool,
    new_builder: Callable[[str], Builder],
) -> list[Segment]:
    last_use = {value: index for index, node in enumerate(nodes) for value in (*node.outputs, *node.arrays)}
    last_use |= dict.fromkeys(outputs, len(nodes))
    segments = []
    with planning("a graph"):
        for target, run in itertools.groupby(enumerate(nodes), key=lambda pair: pair[1].target):
            build = new_builder(str(target))
            build.resident, build.reuses_memory = True, reuse_memory
            segments.append(_lower_segment(build, dict(run), constants, last_use))
    return segments


def _lower_segment(
    build: Builder, nodes: dict[int, Node], constants: Mapping[Value, Constant], last_use: dict[Value, int]
) -> Segment:
    made, end = dict.fromkeys(value for node in nodes.values() for value in node.outputs), max(nodes)
    read = dict.fromkeys(value for node in nodes.values() for value in node.arrays)
    inputs = [value for value in read if value not in made and value not in constants]
    outputs = [value for value in made if last_use[value] > end]

    given = {value: Operand.of_constant(constants[value]) for value in read if value in constants}
    given |= {value: build.argument(value.spec, None) for value in inputs}
    given |= {value: build.result(value.spec, None) for value in outputs}
    memory, kernel_nodes = MemoryPlan(build, given, nodes.values()), list[Node]()
    for index, node in nodes.items():
        memory.add(node)
        kernel_nodes += [node] * (len(build.kernels) - len(kernel_nodes))
        for value in dict.fromkeys((*node.arrays, *node.outputs)):
            if last_use[value] == index and value in made:
                memory.release(value)
    dead_inputs = [value for value in inputs if last_use[value] <= end]
    return Segment(
        build.finish(),
        build.target,
        inputs,
        outputs,
        dead_inputs,
        build.temporary_bytes + build.strip_bytes,
        kernel_nodes,
    )
