"""Finds all the kernels that an operator can need, by dry runs of ever more varied calls.

A call that needs a kernel not seen before is varied in turn. So the search reaches each combination of types, channels,
options and sizes that has its own code, and spends little on those that do not.
"""

import collections
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.errors import Error
from .._core.declaration import Declaration
from .._core.lowering import lower, observe_lowering
from .._core.operator import Operator
from .._operators.common.elementwise import Elementwise
from .._operators.tensors.transpose import transpose
from .._runtimes.base import Builder
from .._runtimes.cpu import dry_run
from .._runtimes.devices import RecordedLowering
from .._runtimes.operand import Constant, LazyConstant, Operand
from .._runtimes.spec import Spec
from ..cpu_variants.variants import VARIANTS
from . import call_variations
from .call_variations import Call

# One variant's calls serve them all. Sizes rise from 1, so what is small for the widest vectors is small for any, and
# what is large for those is large for any.
_WIDEST_VARIANT = max(VARIANTS.values(), key=lambda variant: variant.lanes).name
_THREAD_COUNTS = (1, 16)


def _lower_call(declaration: Declaration, call: Call, variant: str, builder: Callable[[str], Builder]) -> None:
    """Lowers a call. Its constants hold ones."""
    sources: list[int | Constant | None] = []
    variables: list[Spec] = []
    for name, spec in call.operator.schema.named_inputs(dict(call.arguments)).items():
        if spec is None or name in call.constants:
            sources.append(spec and LazyConstant(spec, functools.partial(np.ones, spec.shape, spec.dtype)))
        else:
            sources.append(len(variables))
            variables.append(spec)
    lower(declaration, builder(variant), sources, variables, None)


def _declare(call: Call) -> tuple[Declaration, Call]:
    """Declares a call, if need be without the optional arguments that no longer suit the others."""
    try:
        return call.operator.schema.declare(dict(call.arguments)), call
    except Error as error:
        culprit = str(error).partition(":")[0]
        if culprit not in call.arguments or not call.is_optional(culprit):
            raise
        return _declare(call.without_argument(culprit))


def _search(calls: Iterable[Call], vary: Callable[[Call], Iterable[Call]]) -> list[RecordedLowering]:
    """Returns the lowerings of those calls, among these and their variations, that each need a further kernel."""
    tried: set[Hashable] = set()
    kernels: set[Hashable] = set()
    found: list[RecordedLowering] = []
    pending = collections.deque(calls)
    while pending:
        call = pending.popleft()
        if (identity := call.identity) in tried:
            continue
        tried.add(identity)
        try:
            declaration, call = _declare(call)
            lowering = functools.partial(_lower_call, declaration, call)
            requests = dry_run.find_kernels([lowering], [_WIDEST_VARIANT], _THREAD_COUNTS)
        except Error:
            continue
        if new := {(call.operator, request.function, request.parameters) for request in requests} - kernels:
            kernels |= new
            found.append(lowering)
            pending += vary(call)
    return found


def _other_sizes(call: Call) -> Iterator[Call]:
    if not issubclass(call.operator.schema.declaration_type, Elementwise):  # whose one kernel serves every size
        yield from call_variations.other_sizes(call)


def _other_calls(call: Call) -> Iterator[Call]:
    yield from call_variations.other_kinds(call)
    yield from _other_sizes(call)


@functools.cache
def for_every_call(operator: Operator) -> list[RecordedLowering]:
    """Returns lowerings that between them need every kernel of a built-in operator."""
    return _search(call_variations.example_calls(operator), _other_calls)


def calls_in(lowerings: Iterable[RecordedLowering]) -> list[Call]:
    """Returns the distinct calls of built-in operators that some lowerings make, directly or as parts of other work."""
    calls: dict[Hashable, Call] = {}

    def observe(build: Builder, declaration: Declaration, outs: Any, operands: Sequence[Operand | None]) -> None:
        operator = declaration.declaring_operator
        if operator and type(declaration).__module__.startswith("anylane."):
            arguments = declaration.call_recipe.arguments
            inputs = zip(operator.schema.named_inputs(arguments), operands)
            call = Call(operator, arguments, frozenset(name for name, each in inputs if each and each.constant))
            calls[call.identity] = call

    with observe_lowering(observe):
        dry_run.find_kernels(lowerings, [_WIDEST_VARIANT], _THREAD_COUNTS[:1])
    return list(calls.values())


def for_every_size(lowerings: Iterable[RecordedLowering]) -> list[RecordedLowering]:
    """Returns lowerings that need the further kernels which the same work would need at any other size."""
    seeds: list[Call] = []
    for call in calls_in(lowerings):
        seeds += call, *_other_sizes(call), *call_variations.at_sizes_of_examples(call)
    # Sizes and strides decide where data has to be copied, and how. A transposition reaches all of those kernels.
    return [*_search(seeds, _other_sizes), *for_every_call(transpose)]
