"""Finds operators by name: built-in ones, those declared in this process, and those that installed packages offer."""

from typing import Any, TypeVar

from .._base.errors import ValidationError
from .._base.suggestions import did_you_mean
from .declaration import Declaration
from .operator import Operator

ENTRY_POINTS = "anylane.operators"

_Operator = TypeVar("_Operator", bound=Operator)
_declared: dict[str, Operator] = {}


def operator(declaration: type[Declaration]) -> Operator:
    """Decorates a subclass of `Declaration`, making it a function with `validate` and `configure`."""
    if not (isinstance(declaration, type) and issubclass(declaration, Declaration)):
        raise TypeError(f"operator: expected a subclass of Declaration, got {declaration!r}")
    if not any(hasattr(declaration, method) for method in ("on_cpu", "on_opencl", "reference")):
        raise TypeError(f"operator: {declaration.__name__} needs at least one of on_cpu, on_opencl and reference")
    declaration.name = vars(declaration).get("name", declaration.__name__)
    return register(Operator(declaration))


def register(made: _Operator) -> _Operator:
    """Lets recordings and commands find a user's operator by its name."""
    _declared[made.__name__] = made
    return made


def declared() -> list[Operator]:
    return list(_declared.values())


def built_in() -> dict[str, Operator]:
    import anylane

    return {name: value for name in anylane.__all__ if isinstance(value := getattr(anylane, name), Operator)}


def _entry_points() -> Any:
    from importlib import metadata  # which is slow to import

    return metadata.entry_points(group=ENTRY_POINTS)


def installed() -> list[str]:
    """Returns the names that installed packages offer in the entry point group "anylane.operators". Imports none."""
    return sorted(_entry_points().names)


def find_by_origin(name: str, built_in: bool) -> Operator | None:
    """Returns the built-in operator of this name, or with `built_in=False` an extension's, or None."""
    import anylane

    if built_in:
        found = getattr(anylane, name) if name in anylane.__all__ else None
        return found if isinstance(found, Operator) else None
    if name in _declared:
        return _declared[name]
    for entry in _entry_points().select(name=name):
        try:
            found = entry.load()
        except Exception as error:
            raise ValidationError(f"the operator {name!r} cannot be loaded from {entry.value}: {error}") from error
        if not isinstance(found, Operator):
            raise ValidationError(f"the entry point {name!r}, {entry.value}, is not an operator")
        return found
    return None


def find(name: str) -> Operator:
    """Returns the operator that was declared in this process, is built in, or is offered by an installed package."""
    if found := _declared.get(name) or find_by_origin(name, built_in=True) or find_by_origin(name, built_in=False):
        return found
    hint = did_you_mean(name, [*built_in(), *_declared, *installed()])
    advice = hint or "install the package that has it, or import its module first"
    raise ValidationError(f"there is no operator {name!r}: {advice}")
