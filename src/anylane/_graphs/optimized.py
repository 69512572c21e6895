"""Assigns a graph's nodes to targets, and runs the passes over them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._base import symbolic
from .._base.errors import Error
from .._hardware.float_mode import standard_float_mode
from .._runtimes.base import Builder
from .._runtimes.devices import is_recording, new_builder, record_lowering
from .._runtimes.operand import Constant
from .._runtimes.targets import resolve
from ..cpu_variants.variants import VARIANTS
from .executable import Executable
from .ir import Node, Value
from .partition import partition
from .passes import (
    dead_code,
    fold_constants,
    fuse_elementwise,
    fuse_epilogue,
    skip_unread_rows,
    tile_images,
    tile_layers,
)


class CompileOptions(NamedTuple):
    """The keyword arguments of `Graph.compile`."""

    fold_constants: bool = True
    drop_dead_nodes: bool = True
    fuse: bool = True
    reuse_memory: bool = True
    fallback: str | None = None


class Snapshot(NamedTuple):
    """A verified graph as it was at one time, with its nodes in running order."""

    nodes: Sequence[Node]
    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]


class OptimizedGraph:
    """A graph after its passes, which can be lowered for any number of threads. Its sizes may be symbolic."""

    def __init__(self, graph: Snapshot, target: str | None, options: CompileOptions) -> None:
        nodes, self._inputs, self._outputs = graph
        self._options = options
        outputs = set(self._outputs.values())
        if options.drop_dead_nodes:
            nodes = dead_code.remove_dead_nodes(nodes, outputs)
        nodes = assign_targets(nodes, target, options.fallback)
        constants = {value: value.constant for node in nodes for value in node.arrays if value.constant}
        if options.fold_constants:
            with standard_float_mode():
                nodes = fold_constants.fold_constants(nodes, outputs, constants)
        self._is_symbolic = symbolic.is_tracing()
        # Tiles of images depend on one another, so they are planned only for real sizes.
        self.could_tile_images = options.fuse and self._is_symbolic and tile_images.has_image_operators(nodes)
        if is_recording() and (variant := next((node.target for node in nodes if node.target in VARIANTS), None)):
            record_lowering(self._lowering_for_any_variant(nodes, dict(constants), variant))
        self.nodes = self._fuse_and_tile(nodes, constants)
        # Only the constants that are still read are kept, so that the others can be freed.
        self._constants = {
            value: constants[value] for node in self.nodes for value in node.arrays if value in constants
        }

    def lower(self) -> Executable:
        return partition(
            self.nodes, self._inputs, self._outputs, self._constants, self._options.reuse_memory, new_builder
        )

    def _fuse_and_tile(self, nodes: Sequence[Node], constants: dict[Value, Constant]) -> Sequence[Node]:
        """Runs the passes that `fuse` switches on. They may add to `constants`."""
        if not self._options.fuse:
            return nodes
        outputs = set(self._outputs.values())
        with standard_float_mode():  # for the constants that passes compute
            nodes = fuse_epilogue.fuse_epilogue(nodes, outputs, constants)
            nodes = fuse_elementwise.fuse_elementwise(nodes, outputs)
            nodes = tile_layers.tile_layers(nodes, outputs)
            if self._is_symbolic:
                return nodes
            nodes = skip_unread_rows.skip_unread_rows(nodes, outputs)
            return tile_images.tile_images(nodes, outputs)

    def _lowering_for_any_variant(
        self, nodes: Sequence[Node], constants: dict[Value, Constant], native_variant: str
    ) -> Callable[[str, Callable[[str], Builder]], object]:
        """Returns a function that lowers the graph for another CPU variant, as a bundle needs.

        It starts after constant folding, since only the later passes depend on the variant.
        """

        def lower_for(variant: str, make_builder: Callable[[str], Builder]) -> object:
            moved = [replace(node, target=variant) if node.target == native_variant else node for node in nodes]
            own_constants = dict(constants)
            optimized = self._fuse_and_tile(moved, own_constants)
            return partition(optimized, self._inputs, self._outputs, own_constants, True, make_builder)

        if not self._is_symbolic:
            return lower_for
        start = symbolic.Trace(symbolic.current_trace())

        def trace_for(variant: str, make_builder: Callable[[str], Builder]) -> None:
            with contextlib.suppress(symbolic.Untraceable), symbolic.Trace(start).recording():
                lower_for(variant, make_builder)

        return trace_for


def assign_targets(nodes: Sequence[Node], target: str | None, fallback: str | None) -> list[Node]:
    """Returns copies of the nodes, each pinned to the target that will run it."""
    for requested in (target, fallback):
        if requested is not None:
            resolve(requested)  # A wrong name is refused even if no node would use it.
    assigned = []
    for node in nodes:
        try:
            assigned.append(replace(node, target=node.resolve_target(target, fallback)))
        except Error as error:
            raise node.annotate_error(error) from None
    return assigned
