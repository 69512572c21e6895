"""The callable that users see, derived from a declaration."""

import inspect
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._errors import Error, ValidationError
from .._runtimes.contract import Program
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec
from .._runtimes.targets import requested
from .._runtimes.threads import get_num_threads
from .arguments import as_array, as_output, check_output, choose_target, frozen, layout, spec_of, within_limits
from .checks import BadArgument
from .declaration import Declaration
from .lowering import ProgramCache, lower
from .plan import Plan


class Status(NamedTuple):
    """The answer of `validate`. It is true if the call would be accepted."""

    ok: bool
    reason: str = ""
    output: Spec | None = None

    def __bool__(self) -> bool:
        return self.ok


class Operator:
    def __init__(self, declaration: type[Declaration]) -> None:
        self._declaration = declaration
        self._signature = inspect.signature(declaration)
        parameters = self._signature.parameters
        self._arrays = [name for name, p in parameters.items() if p.annotation in (Spec, Spec | None)]
        self._forms: dict[Hashable, tuple[tuple[str, bool], ...]] = {}
        self._programs = ProgramCache()

        self.__name__ = self.__qualname__ = declaration.name
        self.__doc__, self.__module__ = declaration.__doc__, "anylane"
        shared = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in ("out", "target")]
        self.__signature__ = inspect.Signature([p.replace(annotation=p.empty) for p in parameters.values()] + shared)

    def __repr__(self) -> str:
        return f"<anylane operator {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, out: Any = None, target: str | None = None, **named: Any) -> Any:
        # A repeated call costs a key, a lookup and a run. All checking belongs to building the program.
        shape_of_call = (len(args), *named)
        form = self._forms.get(shape_of_call) or self._form(shape_of_call, args, named)
        key: list[Any] = [shape_of_call, (requested(),) if target is None else frozen(target), get_num_threads()]
        values = (*args, *named.values()) if named else args
        arrays = []
        try:
            for (name, is_array), value in zip(form, values):
                if is_array and value is not None:
                    if type(value) is not np.ndarray:
                        value = as_array(name, value)
                    arrays.append(value)
                    key.append(layout(value))
                else:
                    key.append(frozen(value))
            result = None
            if out is not None:
                result = as_output(out)
                key.append(layout(result))
            program = self._programs.get(tuple(key))
            if program is None:
                given = {name: value for (name, _), value in zip(form, values)}
                program = self._programs.add(tuple(key), self._lower(given, arrays, result, target))
        except BadArgument as error:
            raise self._refusal(error) from None
        result = program.run(arrays, result)
        return result if out is None else out

    def validate(self, *args: Any, out: Any = None, target: str | None = None, **named: Any) -> Status:
        """Says whether a call would be accepted, and if not, why. Any array may be a `Spec`. Runs nothing."""
        try:
            given = self._bind(args, named)
            declaration = self._declare(given)
            if out is not None:
                check_output(out if isinstance(out, Spec) else as_output(out), declaration.output)
            choose_target(target, [*given.items(), ("out", out)])
        except BadArgument as error:
            return Status(False, str(self._refusal(error)))
        except (Error, TypeError) as error:
            return Status(False, str(error))
        return Status(True, "", declaration.output)

    def configure(self, *args: Any, target: str | None = None, **named: Any) -> Plan:
        """Makes a reusable plan. Specs become its arguments. Arrays are constants, copied and prepared now."""
        given = self._bind(args, named)
        try:
            declaration = self._declare(given)
            chosen = choose_target(target, list(given.items()))
        except BadArgument as error:
            raise self._refusal(error) from None
        inputs: dict[str, Spec | Constant | None] = {}
        for name in self._arrays:
            value = given.get(name)
            inputs[name] = value if value is None or isinstance(value, Spec) else Constant.copy_of(np.asarray(value))
        return Plan(declaration, chosen, inputs)

    def _bind(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(self._signature.bind(*args, **named).arguments)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None

    def _form(self, key: Hashable, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[tuple[str, bool], ...]:
        """The name of each value of a call, in the order given, and whether it is an array."""
        self._bind(args, named)
        names = [*list(self._signature.parameters)[: len(args)], *named]
        form = self._forms[key] = tuple((name, name in self._arrays) for name in names)
        return form

    def _declare(self, given: dict[str, Any]) -> Declaration:
        arguments = dict(given)
        for name in self._arrays:
            if name in given and (given[name] is not None or self._signature.parameters[name].annotation is Spec):
                arguments[name] = spec_of(name, given[name])
        declaration = self._declaration(**arguments)
        within_limits("the result", declaration.output)
        return declaration

    def _lower(self, given: dict[str, Any], arrays: list[Any], out: Any, target: Any) -> Program:
        names = [name for name, value in given.items() if name in self._arrays and value is not None]
        declaration = self._declare(given | dict(zip(names, arrays)))
        chosen = choose_target(target, [*zip(names, arrays), ("out", out)])
        return lower(declaration, chosen, [names.index(n) if n in names else None for n in self._arrays], arrays, out)

    def _refusal(self, error: BadArgument) -> ValidationError:
        return ValidationError(f"{self.__name__}: {error}")
