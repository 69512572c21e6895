"""The callable that users see, derived from a declaration."""

import functools
import inspect
import pickle
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import Error, ResourceError, TargetUnavailable, ValidationError
from .._base.pickling import pickle_as
from .._runtimes.base import Program
from .._runtimes.gpu.tensor import layout_key
from .._runtimes.spec import Spec
from .._runtimes.targets import requested
from .._runtimes.threads import get_num_threads
from .arguments import (
    Symbol,
    as_array,
    as_outputs,
    check_outputs,
    device_arrays,
    host_copy,
    option_key,
    parse_work_group,
    unpack_results,
)
from .auto_target import choose_fastest
from .checks import BadArgument
from .declaration import CapacityRequest, Declaration
from .lowering import BoundedCache, ProgramCache, is_lowering_observed, lower_call
from .plan import Plan
from .schema import Arguments, Role, Schema, arrays_in
from .specializations import Specializations, join_array, join_option, size_positions, split_array, split_option

_ARRAY_LIST = Role.ARRAY_LIST  # An attribute of an enum is slow to look up.
_CAPACITY_DECAY = 64  # Each new call forgets one part in this many of the capacity that lists last needed.


class Status(NamedTuple):
    """The answer of `validate`, which is true if the call would be accepted."""

    ok: bool
    reason: str = ""
    output: Any = None  # a Spec, or a tuple of them

    def __bool__(self) -> bool:
        return self.ok


class Operator:
    """A function that runs, validates or plans a declaration, or adds it to a graph."""

    keeps_numpy_scalars = False  # whether an option's NumPy type matters, and not only its value

    def __init__(self, declaration: type[Declaration]) -> None:
        self.schema = Schema(declaration, self)
        self._parameters_by_pattern: dict[Hashable, tuple[tuple[str, Role], ...]] = {}
        self._programs = ProgramCache()  # for the latest arguments
        self._specializations = BoundedCache[Specializations]()  # for each class of arguments
        self._recent_capacity = 0  # of lists whose length depends on the data. New arguments start from it

        self.__name__ = self.__qualname__ = declaration.name
        self.__doc__ = declaration.__doc__
        self.__module__ = "anylane" if self.schema.is_built_in else declaration.__module__
        own = [each.replace(annotation=each.empty) for each in self.schema.signature.parameters.values()]
        shared = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in ("out", "target")]
        self.__signature__ = inspect.Signature(own + shared)

    def __repr__(self) -> str:
        return f"<anylane operator {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> Any:
        """Pickles the operator by name, or by value if it lives in a script, a notebook or a function."""
        if self.__module__ != "__main__" and getattr(sys.modules.get(self.__module__), self.__name__, None) is self:
            return self.__name__
        import cloudpickle

        return _unpickled, (type(self), cloudpickle.dumps(self.schema.declaration_type))

    def __call__(self, *args: Any, out: Any = None, target: Any = None, **named: Any) -> Any:
        # A repeated call costs a key, a lookup and a run. All checking belongs to building the program.
        pattern = (len(args), *named)
        parameters = self._parameters_by_pattern.get(pattern) or self._parameters_of(pattern, args, named)
        key: list[Any] = [pattern, (requested(),) if target is None else option_key(target), get_num_threads()]
        values = (*args, *named.values()) if named else args
        arrays: list[Any] = []
        outs = None
        try:
            for (name, role), value in zip(parameters, values):
                if not role:
                    key.append(option_key(value))
                elif type(value) is np.ndarray and role is not _ARRAY_LIST:
                    arrays.append(value)
                    key.append(layout_key(value))
                else:
                    held = arrays_in(name, role, value)
                    key.append((len(held), None if held else option_key(value)))
                    for each, item in held.items():
                        if isinstance(item, Symbol):
                            return self._trace(item, self.schema.bind(args, named), out, target)
                        arrays.append(as_array(each, item))
                        key.append(layout_key(arrays[-1]))
            if out is not None:
                if isinstance(out, Symbol):
                    return self._trace(out, self.schema.bind(args, named), out, target)
                outs = as_outputs(out)
                key += map(layout_key, outs)
            program = self._programs.get(call_key := tuple(key))
            if program is None:
                bind = self._bind_with_recent_capacity if self._recent_capacity else self._bind
                program = self._programs.add(call_key, bind(key, parameters, values, arrays, outs, target))
        except BadArgument as error:
            raise self.schema.error(error) from None
        while True:
            try:
                results = program.run(arrays, outs)
                return unpack_results(results) if out is None else out
            except CapacityRequest as request:
                self._recent_capacity = capacity = request.capacity
            program = self._programs.add(call_key, self._bind(key, parameters, values, arrays, outs, target, capacity))

    def validate(self, *args: Any, out: Any = None, target: Any = None, **named: Any) -> Status:
        """Says whether a call would be accepted, and if not, why. Any array may be a `Spec`. Runs nothing."""
        try:
            given = self.schema.bind(args, named)
            declaration = self.schema.declare(given)
            outs = None if out is None else [out] if isinstance(out, Spec) else as_outputs(out)
            check_outputs(outs, declaration.outputs)
            self.schema.resolve_target(declaration, target, given, outs)
        except BadArgument as error:
            return Status(False, str(self.schema.error(error)))
        except (Error, TypeError) as error:
            return Status(False, str(error))
        return Status(True, "", declaration.output)

    def configure(self, *args: Any, target: Any = None, work_group: Any = None, **named: Any) -> Plan:
        """Makes a reusable plan. Specs become its arguments. Arrays are constants, copied and prepared now.

        With `target="auto"`, the candidates are timed once, and the fastest is remembered. `work_group` is a hint for
        OpenCL, as `(across, down)`: kernels that can have that size take it.
        """
        given = self.schema.bind(args, named)
        try:
            declaration = self.schema.declare(given)
            inputs = {
                name: value if value is None or isinstance(value, Spec) else host_copy(name, value)
                for name, value in self.schema.named_inputs(given).items()
            }
            if target != "auto":
                self.schema.resolve_target(declaration, target, given)
            hint, resident = parse_work_group(work_group), device_arrays(self.schema.given_arrays(given).items())
        except BadArgument as error:
            raise self.schema.error(error) from None
        return self._make_plan(declaration, inputs, target or next((each.target for _, each in resident), None), hint)

    def _make_plan(self, declared: Any, inputs: dict[str, Any], target: Any, hint: tuple[int, ...] | None) -> Plan:
        """Builds a plan from a declaration, or from the arguments of its recipe when it is unpickled."""
        try:
            declaration = self.schema.declare(declared) if isinstance(declared, dict) else declared
            if target == "auto":
                specs = [value for value in inputs.values() if isinstance(value, Spec)]
                work = repr((declaration.call_recipe, specs))
                plan = choose_fastest(work, specs, lambda chosen: Plan(declaration, chosen, inputs, hint))
            else:
                plan = Plan(declaration, self.schema.resolve_target(declaration, target, {}), inputs, hint)
        except BadArgument as error:
            raise self.schema.error(error) from None
        pickle_as(plan, functools.partial(self._make_plan, declaration.call_recipe.arguments, inputs, target, hint))
        return plan

    def clear_programs(self) -> None:
        """Forgets the programs of earlier calls, so that the next ones are lowered again."""
        self._programs.clear()
        self._specializations.clear()
        self._recent_capacity = 0

    def _parameters_of(
        self, pattern: Hashable, args: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[tuple[str, Role], ...]:
        """Returns the name and role of each of a call's values, and remembers them for calls of the same pattern."""
        self.schema.bind(args, named)
        names = [*list(self.schema.roles)[: len(args)], *named]
        parameters = self._parameters_by_pattern[pattern] = tuple((name, self.schema.roles[name]) for name in names)
        return parameters

    def _bind_with_recent_capacity(self, key: list[Any], *call: Any) -> Program:
        """Does what `_bind` does, for lists as long as recent ones were. That saves running the call twice."""
        self._recent_capacity = capacity = self._recent_capacity - self._recent_capacity // _CAPACITY_DECAY
        try:
            return self._bind(key, *call, capacity=capacity)  # type: ignore[misc]
        except (ResourceError, TargetUnavailable):  # The device may still take the capacity that this call needs.
            return self._bind(key, *call)

    def _bind(
        self,
        key: list[Any],
        parameters: Sequence[tuple[str, Role]],
        values: Sequence[Any],
        arrays: list[Any],
        outs: list[Any] | None,
        target: Any,
        capacity: int = 0,
    ) -> Program:
        """Returns the program for new arguments, from a trace if one holds for them."""
        kind = key[:3]  # the pattern, the target and the threads
        leaves: list[Any] = []
        all_arrays = arrays if outs is None else arrays + outs
        for array in all_arrays:
            kind.append(split_array(array, leaves))
        for (_, role), value in zip(parameters, values):
            if role is _ARRAY_LIST:
                kind.append(len(value))
            elif not role or (type(value) is not np.ndarray and _is_no_array(role, value)):
                kind.append(split_option(value, leaves, self.keeps_numpy_scalars))
            else:
                kind.append(...)
        leaves.append(capacity)
        specializations = self._specializations.get(class_key := tuple(kind))
        if specializations and (program := specializations.bind(leaves)):
            return program

        given = {name: value for (name, _), value in zip(parameters, values)}
        lower_as_is = functools.partial(self._lower, given, arrays, outs, target, capacity)
        if specializations and not is_lowering_observed():
            trace = functools.partial(self._lower_symbolic, given, arrays, outs, target)
            return specializations.specialize(leaves, trace, lower_as_is)
        program = lower_as_is()
        if self.schema.is_traceable and not specializations:  # Users' declarations get real integers.
            self._specializations.add(class_key, Specializations(self.__name__, leaves, size_positions(all_arrays)))
        return program

    def _lower(
        self, given: Arguments, arrays: list[Any], outs: list[Any] | None, target: Any, capacity: int
    ) -> Program:
        declaration = self.schema.declare(given)
        resolved = self.schema.resolve_target(declaration, target, given, outs)
        return lower_call(declaration, resolved, self._input_positions(given), arrays, outs, capacity=capacity)

    def _lower_symbolic(
        self, given: Arguments, arrays: list[Any], outs: list[Any] | None, target: Any, leaves: list[Any]
    ) -> Program:
        """Lowers a call with other leaves, in the order in which `_bind` finds them."""
        layouts = [join_array(array, leaves) for array in arrays]
        out_layouts = outs and [join_array(out, leaves) for out in outs]
        specs = (Spec(layout.shape, layout.dtype) for layout in layouts)
        arguments: Arguments = {}
        for name, value in given.items():
            role = self.schema.roles[name]
            if role is _ARRAY_LIST:
                arguments[name] = [next(specs) for _ in value]
            else:
                arguments[name] = join_option(value, leaves) if not role or _is_no_array(role, value) else next(specs)
        declaration = self.schema.declare(arguments)
        resolved = self.schema.resolve_target(declaration, target, given, outs)
        return lower_call(
            declaration, resolved, self._input_positions(given), layouts, out_layouts, capacity=leaves.pop()
        )

    def _input_positions(self, given: Arguments) -> list[int | None]:
        """Returns the position of each of the declaration's arrays among those that were given."""
        names = list(self.schema.given_arrays(given))
        return [names.index(name) if name in names else None for name in self.schema.named_inputs(given)]

    def _trace(self, symbol: Symbol, given: Arguments, out: Any, target: str | None) -> Any:
        try:
            declaration = self.schema.declare(symbol.with_example_sizes(given))
        except BadArgument as error:
            raise ValidationError(
                f"node {symbol.next_node_name(self.__name__)!r}: {self.schema.error(error)}{symbol.example_note}"
            ) from None
        return symbol.add_node(declaration, self.schema.inputs(given), out, target, given)


def _is_no_array(role: Role, value: Any) -> bool:
    """Whether a parameter that may take an array was given None or a number instead."""
    return not arrays_in("", role, value)


@functools.lru_cache(64)
def _unpickled(kind: type[Operator], declaration: bytes) -> Operator:
    return kind(pickle.loads(declaration))
