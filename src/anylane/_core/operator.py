"""The callable that users see, derived from a declaration."""

import contextlib
import copy
import functools
import inspect
import pickle
import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import Error, ValidationError
from .._hardware.float_mode import standard_float_mode
from .._runtimes.base import Program
from .._runtimes.interop import has_masked_elements
from .._runtimes.spec import Spec
from .._runtimes.targets import requested
from .._runtimes.threads import get_num_threads
from .arguments import (
    Symbol,
    as_array,
    as_outputs,
    check_limits,
    check_outputs,
    choose_target,
    device_arrays,
    host_copy,
    layout_key,
    option_key,
    parse_work_group,
    spec_of,
    unpack_results,
)
from .auto_target import choose_fastest
from .checks import BadArgument
from .declaration import Declaration
from .lowering import ProgramCache, default_target, lower_call, require_backend
from .plan import Plan


class Status(NamedTuple):
    """The answer of `validate`. It is true if the call would be accepted."""

    ok: bool
    reason: str = ""
    output: Any = None  # a Spec, or a tuple of them

    def __bool__(self) -> bool:
        return self.ok


_OPTION, _ARRAY, _OPTIONAL_ARRAY, _ARRAY_OR_NUMBER, _ARRAYS = range(5)
_ROLES = ((Spec, _ARRAY), (Spec | None, _OPTIONAL_ARRAY), (Spec | float, _ARRAY_OR_NUMBER), (list[Spec], _ARRAYS))
_MOST_ARRAYS = 1024  # in one list


def _arrays_in(name: str, role: int, value: Any) -> dict[str, Any]:
    """The arrays that one argument holds, by name. Those of a list are `name[0]`, `name[1]`..."""
    if role == _ARRAYS:
        if not isinstance(value, list | tuple) or not 0 < len(value) <= _MOST_ARRAYS:
            got = f"{len(value)}" if isinstance(value, list | tuple) else type(value).__name__
            raise BadArgument(name, f"a list of 1 to {_MOST_ARRAYS} arrays", got)
        return {f"{name}[{index}]": item for index, item in enumerate(value)}
    if role == _ARRAY_OR_NUMBER:
        return {} if isinstance(value, int | float | np.generic) else {name: value}
    return {name: value} if role == _ARRAY or (role == _OPTIONAL_ARRAY and value is not None) else {}


class Operator:
    def __init__(self, declaration: type[Declaration]) -> None:
        self._declaration = declaration
        self._signature = inspect.signature(declaration, eval_str=True)
        parameters = self._signature.parameters
        if {"out", "target", "work_group"} & set(parameters) or any(
            p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values()
        ):
            raise TypeError(
                f"{declaration.name}: an operator's parameters are all named, and none is out, target or work_group"
            )
        self._roles = {
            name: next((role for annotation, role in _ROLES if p.annotation == annotation), _OPTION)
            for name, p in parameters.items()
        }
        self._forms: dict[Hashable, tuple[tuple[str, int], ...]] = {}
        self._programs = ProgramCache()

        self.__name__ = self.__qualname__ = declaration.name
        self.__doc__ = declaration.__doc__
        self.__module__ = "anylane" if declaration.__module__.startswith("anylane.") else declaration.__module__
        shared = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in ("out", "target")]
        self.__signature__ = inspect.Signature([p.replace(annotation=p.empty) for p in parameters.values()] + shared)

    def __repr__(self) -> str:
        return f"<anylane operator {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> Any:
        """By name, unless it lives in a script, a notebook or a function."""
        if self.__module__ != "__main__" and getattr(sys.modules.get(self.__module__), self.__name__, None) is self:
            return self.__name__
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self._declaration),)

    def __call__(self, *args: Any, out: Any = None, target: Any = None, **named: Any) -> Any:
        # A repeated call costs a key, a lookup and a run. All checking belongs to building the program.
        shape_of_call = (len(args), *named)
        form = self._forms.get(shape_of_call) or self._form(shape_of_call, args, named)
        key: list[Any] = [shape_of_call, (requested(),) if target is None else option_key(target), get_num_threads()]
        values = (*args, *named.values()) if named else args
        arrays: list[Any] = []
        outs = None
        try:
            for (name, role), value in zip(form, values):
                if not role:
                    key.append(option_key(value))
                elif type(value) is np.ndarray and role != _ARRAYS:
                    arrays.append(value)
                    key.append(layout_key(value))
                else:
                    held = _arrays_in(name, role, value)
                    key.append((len(held), None if held else option_key(value)))
                    for each, item in held.items():
                        if isinstance(item, Symbol):
                            return self._trace(item, self._bind(args, named), out, target)
                        arrays.append(as_array(each, item))
                        key.append(layout_key(arrays[-1]))
            if out is not None:
                if isinstance(out, Symbol):
                    return self._trace(out, self._bind(args, named), out, target)
                outs = as_outputs(out)
                key += map(layout_key, outs)
            program = self._programs.get(tuple(key))
            if program is None:
                given = {name: value for (name, _), value in zip(form, values)}
                program = self._programs.add(tuple(key), self._lower(given, arrays, outs, target))
        except BadArgument as error:
            raise self._refusal(error) from None
        results = program.run(arrays, outs)
        return unpack_results(results) if out is None else out

    def validate(self, *args: Any, out: Any = None, target: Any = None, **named: Any) -> Status:
        """Says whether a call would be accepted, and if not, why. Any array may be a `Spec`. Runs nothing."""
        try:
            given = self._bind(args, named)
            declaration = self._declare(given)
            outs = None if out is None else [out] if isinstance(out, Spec) else as_outputs(out)
            check_outputs(outs, declaration.outputs)
            self._target(declaration, target, given, outs)
        except BadArgument as error:
            return Status(False, str(self._refusal(error)))
        except (Error, TypeError) as error:
            return Status(False, str(error))
        return Status(True, "", declaration.output)

    def configure(self, *args: Any, target: Any = None, work_group: Any = None, **named: Any) -> Plan:
        """Makes a reusable plan. Specs become its arguments. Arrays are constants, copied and prepared now.

        With `target="auto"`, the candidates are timed once, and the fastest is remembered. `work_group` is a hint for
        OpenCL, as `(across, down)`: kernels that can have that size take it.
        """
        given = self._bind(args, named)
        try:
            declaration = self._declare(given)
            inputs = {
                name: value if value is None or isinstance(value, Spec) else host_copy(name, value)
                for name, value in self._slots(given).items()
            }
            if target != "auto":
                self._target(declaration, target, given, None)
            hint, resident = parse_work_group(work_group), device_arrays(self._given_arrays(given).items())
        except BadArgument as error:
            raise self._refusal(error) from None
        return self._planned(declaration, inputs, target or next((each.target for _, each in resident), None), hint)

    def _planned(self, declared: Any, inputs: dict[str, Any], target: Any, hint: tuple[int, ...] | None) -> Plan:
        """From a declaration, or the arguments of its recipe."""
        try:
            declaration = self._declare(declared) if isinstance(declared, dict) else declared
            if target == "auto":
                specs = [value for value in inputs.values() if isinstance(value, Spec)]
                work = repr((declaration._recipe, specs))
                plan = choose_fastest(work, specs, lambda chosen: Plan(declaration, chosen, inputs, hint))
            else:
                plan = Plan(declaration, self._target(declaration, target, {}, None), inputs, hint)
        except BadArgument as error:
            raise self._refusal(error) from None
        plan._remake = functools.partial(self._planned, declaration._recipe[1], inputs, target, hint)
        return plan

    def _bind(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(self._signature.bind(*args, **named).arguments)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None

    def _form(self, key: Hashable, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[tuple[str, int], ...]:
        """The name and role of each value of a call, in the order given."""
        self._bind(args, named)
        form = self._forms[key] = tuple((name, self._roles[name]) for name in [*list(self._roles)[: len(args)], *named])
        return form

    def _array_names(self) -> list[str]:
        return [name for name, role in self._roles.items() if role]

    def _takes_list(self, name: str) -> bool:
        return self._roles[name] == _ARRAYS

    def _given_arrays(self, given: dict[str, Any]) -> dict[str, Any]:
        """In the order given."""
        held = (_arrays_in(name, self._roles[name], value) for name, value in given.items())
        return {name: array for each in held for name, array in each.items()}

    def _slots(self, given: dict[str, Any]) -> dict[str, Any]:
        """What was given for each of the operator's arrays, in its own order, or None where that was not an array."""
        slots: dict[str, Any] = {}
        for name, role in self._roles.items():
            if role:
                slots |= (name in given and _arrays_in(name, role, given[name])) or {name: None}
        return slots

    def _inputs(self, given: dict[str, Any]) -> list[Any]:
        return list(self._slots(given).values())

    def _declare(self, given: dict[str, Any]) -> Declaration:
        arguments = dict(given)
        for name, value in given.items():
            if not self._roles[name] and has_masked_elements(value):
                raise BadArgument(name, "values with nothing masked", "a masked array (use its filled())")
            if specs := [spec_of(*pair) for pair in _arrays_in(name, self._roles[name], value).items()]:
                arguments[name] = specs if self._roles[name] == _ARRAYS else specs[0]
        with standard_float_mode():
            declaration = self._declaration(**arguments)
        with contextlib.suppress(TypeError):  # an iterator cannot be copied, nor recorded later
            arguments = copy.deepcopy(arguments)
        declaration._recipe, declaration._operator = (self.__name__, arguments), self
        for spec in declaration.outputs:
            check_limits("the result", spec)
        return declaration

    def _target(self, declaration: Declaration, target: Any, given: dict[str, Any], outs: list[Any] | None) -> str:
        values = [*self._given_arrays(given).items(), *(("out", out) for out in outs or ())]
        return require_backend(declaration, choose_target(target, values, default_target(declaration)))

    def _lower(self, given: dict[str, Any], arrays: list[Any], outs: list[Any] | None, target: Any) -> Program:
        declaration, names = self._declare(given), list(self._given_arrays(given))
        inputs = [names.index(name) if name in names else None for name in self._slots(given)]
        return lower_call(declaration, self._target(declaration, target, given, outs), inputs, arrays, outs)

    def _trace(self, symbol: Symbol, given: dict[str, Any], out: Any, target: str | None) -> Any:
        try:
            declaration = self._declare(given)
        except BadArgument as error:
            raise ValidationError(f"node {symbol._next_name(self.__name__)!r}: {self._refusal(error)}") from None
        return symbol._add_node(declaration, self._inputs(given), out, target)

    def _refusal(self, error: BadArgument) -> ValidationError:
        return ValidationError(f"{self.__name__}: {error}")


@functools.lru_cache(64)
def _unpickled(declaration: bytes) -> Operator:
    return Operator(pickle.loads(declaration))
