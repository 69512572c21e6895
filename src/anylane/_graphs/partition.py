"""Each run of nodes on one target, as one program."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from .._core.lowering import planning
from .._runtimes.base import Builder, Program
from .._runtimes.operand import Constant, Operand
from .ir import Node, Value
from .memory_plan import Placement


class Segment(NamedTuple):
    program: Program
    target: str
    inputs: list[Value]
    outputs: list[Value]
    finished: list[Value]  # which no later segment reads
    temporary_bytes: int
    owners: list[Node]  # of each of its kernels


def segmented(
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
            segments.append(_segment(build, dict(run), constants, last_use))
    return segments


def _segment(
    build: Builder, nodes: dict[int, Node], constants: Mapping[Value, Constant], last_use: dict[Value, int]
) -> Segment:
    made, end = dict.fromkeys(value for node in nodes.values() for value in node.outputs), max(nodes)
    read = dict.fromkeys(value for node in nodes.values() for value in node.arrays)
    inputs = [value for value in read if value not in made and value not in constants]
    outputs = [value for value in made if last_use[value] > end]

    given = {value: Operand.of_constant(constants[value]) for value in read if value in constants}
    given |= {value: build.argument(value.spec, None) for value in inputs}
    given |= {value: build.result(value.spec, None) for value in outputs}
    placement, owners = Placement(build, given, nodes.values()), list[Node]()
    for index, node in nodes.items():
        placement.add(node)
        owners += [node] * (len(build.kernels) - len(owners))
        for value in dict.fromkeys((*node.arrays, *node.outputs)):
            if last_use[value] == index and value in made:
                placement.release(value)
    finished = [value for value in inputs if last_use[value] <= end]
    return Segment(
        build.finish(), build.target, inputs, outputs, finished, build.temporary_bytes + build.strip_bytes, owners
    )
