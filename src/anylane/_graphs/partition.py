"""Partitions a graph into runs of consecutive nodes on one target, and lowers each run to one program."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from .._base import symbolic
from .._core.lowering import planning, require_real_sizes
from .._runtimes.base import Builder, Program
from .._runtimes.operand import Constant, Operand
from .executable import Executable, Wiring
from .ir import Node, Value
from .memory_plan import MemoryPlan


def partition(
    nodes: Sequence[Node],
    inputs: Mapping[str, Value],
    outputs: Mapping[str, Value],
    constants: Mapping[Value, Constant],
    reuse_memory: bool,
    new_builder: Callable[[str], Builder],
) -> Executable:
    """Lowers nodes that are in running order and have their targets."""
    last_use = {value: index for index, node in enumerate(nodes) for value in (*node.outputs, *node.arrays)}
    last_use |= dict.fromkeys(outputs.values(), len(nodes))
    numbers = {value: number for number, value in enumerate(dict.fromkeys([*inputs.values(), *last_use]))}
    programs, wirings = [], []
    with planning("a graph"):
        for target, run in itertools.groupby(enumerate(nodes), key=lambda pair: pair[1].target):
            build = new_builder(str(target))
            require_real_sizes(build)
            build.resident = build.is_graph = True
            build.reuses_memory = reuse_memory
            program, wiring = _lower_segment(build, dict(run), constants, last_use, numbers)
            programs.append(program)
            wirings.append(wiring)
    return Executable(
        programs,
        wirings,
        {name: numbers[value] for name, value in outputs.items()},
        [(value.shape, value.dtype) for value in outputs.values()],
        {node.name: str(node.target) for node in nodes},
    )


def _lower_segment(
    build: Builder,
    nodes: dict[int, Node],
    constants: Mapping[Value, Constant],
    last_use: dict[Value, int],
    numbers: Mapping[Value, int],
) -> tuple[Program, Wiring]:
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
    kernel_nodes: list[tuple[str, str, tuple[int, ...]]] = []
    for index, node in nodes.items():
        memory.add(node)
        label = node.name, node.declaration.name, symbolic.hint(node.outputs[0].shape)
        kernel_nodes += [label] * (len(build.kernels) - len(kernel_nodes))
        for value in dict.fromkeys((*node.arrays, *node.outputs)):
            if last_use[value] == index and value in written:
                memory.release(value)
    return build.finish(), Wiring(
        target=build.target,
        inputs=[numbers[value] for value in inputs],
        outputs=[numbers[value] for value in outputs],
        dead_inputs=[numbers[value] for value in inputs if last_use[value] <= last_index],
        temporary_bytes=sum(symbolic.hint([build.strip_bytes, *(block.size for block in build.temporaries)])),
        kernel_nodes=kernel_nodes,
    )
