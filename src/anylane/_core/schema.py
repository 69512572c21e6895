"""An operator's parameters, read from its declaration, and the binding of a call's arguments to them."""

import contextlib
import copy
import enum
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base import symbolic
from .._base.errors import ValidationError
from .._base.halves import as_dtype, is_half
from .._hardware.float_mode import standard_float_mode
from .._runtimes.interop import has_masked_elements
from .._runtimes.spec import Spec
from .arguments import check_limits, choose_target, spec_of
from .checks import BadArgument
from .declaration import Declaration, Recipe
from .lowering import default_target, require_backend

MAX_LIST_LENGTH = 1024  # arrays in one argument
_MAX_TUPLE_LENGTH = 64
_RESERVED_NAMES = {"out", "target", "work_group"}

Arguments = dict[str, Any]  # by parameter name, in the order in which they were given


class Role(enum.IntEnum):
    """What a parameter takes. Only `OPTION` is false."""

    OPTION = 0
    ARRAY = 1
    OPTIONAL_ARRAY = 2
    ARRAY_OR_NUMBER = 3
    ARRAY_LIST = 4
    ARRAY_OR_NUMBERS = 5  # A flat tuple is a number for each channel.

    @classmethod
    def of(cls, annotation: Any) -> "Role":
        return next((role for known, role in _ARRAY_ANNOTATIONS if annotation == known), cls.OPTION)


_ARRAY_ANNOTATIONS = (
    (Spec, Role.ARRAY),
    (Spec | None, Role.OPTIONAL_ARRAY),
    (Spec | float, Role.ARRAY_OR_NUMBER),
    (Spec | float | tuple[float, ...], Role.ARRAY_OR_NUMBERS),
    (list[Spec], Role.ARRAY_LIST),
)


def arrays_in(name: str, role: Role, value: Any) -> dict[str, Any]:
    """Returns the arrays that one argument holds, by name. Those of a list are `name[0]`, `name[1]` and so on."""
    if role == Role.ARRAY_LIST:
        if not isinstance(value, list | tuple) or not 0 < len(value) <= MAX_LIST_LENGTH:
            got = f"{len(value)}" if isinstance(value, list | tuple) else type(value).__name__
            raise BadArgument(name, f"a list of 1 to {MAX_LIST_LENGTH} arrays", got)
        return {f"{name}[{index}]": item for index, item in enumerate(value)}
    if role in (Role.ARRAY_OR_NUMBER, Role.ARRAY_OR_NUMBERS):
        is_tuple = role == Role.ARRAY_OR_NUMBERS and type(value) is tuple and 0 < len(value) <= _MAX_TUPLE_LENGTH
        is_numbers = all(isinstance(each, int | float | np.generic) for each in (value if is_tuple else (value,)))
        return {} if is_numbers else {name: value}
    if role == Role.ARRAY or (role == Role.OPTIONAL_ARRAY and value is not None):
        return {name: value}
    return {}


class Schema:
    """Turns the arguments of a call into an instance of the operator's declaration."""

    def __init__(self, declaration_type: type[Declaration], operator: Any) -> None:
        self.declaration_type, self.name, self._operator = declaration_type, declaration_type.name, operator
        self.is_built_in = declaration_type.__module__.startswith("anylane.")
        self.is_traceable = self.is_built_in or declaration_type.takes_symbols
        self.signature = inspect.signature(declaration_type, eval_str=True)
        parameters = self.signature.parameters
        is_variadic = any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters.values())
        if is_variadic or _RESERVED_NAMES & set(parameters):
            raise TypeError(
                f"{self.name}: an operator's parameters are all named, and none is out, target or work_group"
            )
        self.roles = {name: Role.of(parameter.annotation) for name, parameter in parameters.items()}
        self.array_names = [name for name, role in self.roles.items() if role]

    def takes_list(self, name: str) -> bool:
        return self.roles[name] == Role.ARRAY_LIST

    def bind(self, args: Sequence[Any], named: Mapping[str, Any]) -> Arguments:
        try:
            return dict(self.signature.bind(*args, **named).arguments)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    def given_arrays(self, given: Arguments) -> dict[str, Any]:
        """Returns the arrays among the arguments, in the order in which they were given."""
        groups = (arrays_in(name, self.roles[name], value) for name, value in given.items())
        return {name: array for group in groups for name, array in group.items()}

    def named_inputs(self, given: Arguments) -> dict[str, Any]:
        """Returns each array input in the signature's order, with None for one that was left out or is a number."""
        inputs: dict[str, Any] = {}
        for name in self.array_names:
            arrays = arrays_in(name, self.roles[name], given[name]) if name in given else {}
            inputs |= arrays or {name: None}
        return inputs

    def inputs(self, given: Arguments) -> list[Any]:
        """Returns the array inputs as a declaration's methods take them."""
        return list(self.named_inputs(given).values())

    @staticmethod
    def names_half(arguments: Mapping[str, Any]) -> bool:
        """Whether the option `dtype` asks for float16 or bfloat16."""
        dtype = arguments.get("dtype")
        try:
            return dtype is not None and is_half(as_dtype(dtype))
        except (TypeError, ValueError):  # The declaration will say what it expected.
            return False

    def _instantiate(self, arguments: Arguments) -> Declaration:
        if self.names_half(arguments) or any(is_half(spec.dtype) for spec in self.given_arrays(arguments).values()):
            return self.declaration_type.declare_for_halves(self, arguments)
        return self.declaration_type(**arguments)

    def declare(self, given: Arguments) -> Declaration:
        """Checks the arguments by instantiating the declaration, with a `Spec` in place of each array."""
        arguments = dict(given)
        for name, value in given.items():
            role = self.roles[name]
            if not role and has_masked_elements(value):
                raise BadArgument(name, "values with nothing masked", "a masked array (use its filled())")
            if specs := [spec_of(*pair) for pair in arrays_in(name, role, value).items()]:
                arguments[name] = specs if role == Role.ARRAY_LIST else specs[0]
        if not self.is_traceable and symbolic.is_symbolic(arguments):
            raise symbolic.Untraceable(f"{self.name} is a user's operator, which gets real integers")
        with standard_float_mode():
            declaration = self._instantiate(arguments)
        with contextlib.suppress(TypeError):  # An iterator cannot be copied, nor recorded later.
            arguments = copy.deepcopy(arguments)
        declaration.call_recipe, declaration.declaring_operator = Recipe(self.name, arguments), self._operator
        for spec in declaration.outputs:
            check_limits("the result", spec)
        return declaration

    def resolve_target(
        self, declaration: Declaration, target: Any, given: Arguments, outs: Sequence[Any] | None = None
    ) -> str:
        """Returns the target on which a call runs. Raises if the declaration or the arrays do not suit it."""
        values = [*self.given_arrays(given).items(), *(("out", out) for out in outs or ())]
        return require_backend(declaration, choose_target(target, values, default_target(declaration)))

    def error(self, cause: BadArgument) -> ValidationError:
        """Returns the error that users see, which names the operator."""
        return ValidationError(f"{self.name}: {cause}")
