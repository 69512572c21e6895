"""Makes an operator of a function that is written once."""

import contextlib
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, overload

from .._base.errors import Error
from .._core.checks import BadArgument
from .._core.declaration import Example
from .._core.operator import Operator, Status
from .._core.registry import register
from .._core.schema import Role
from .._runtimes.spec import Spec
from .._runtimes.targets import resolve
from ..cpu_variants.variants import VARIANTS
from .declaration import KernelDeclaration, KernelDefinition
from .explanation import Explanation, explain
from .lowering import check_preconditions
from .signature import operator_signature
from .source import Sources, plain_function
from .values import Refusal

Output = Spec | tuple[Spec, ...] | Callable[..., Any]
Examples = Callable[[Any], Iterable[Example]]  # It takes a NumPy random generator.


class Kernel(Operator):
    """An operator that was written as one Python function."""

    keeps_numpy_scalars = True

    def _notice_changes(self) -> None:
        """Starts afresh if a global constant or a helper has changed, as in a notebook it often has."""
        definition: KernelDefinition = self.schema.declaration_type.definition  # type: ignore[attr-defined]
        if definition.watched.has_changed():
            definition.forget_translations()
            self.clear_programs()

    def __call__(self, *args: Any, **named: Any) -> Any:
        self._notice_changes()
        return super().__call__(*args, **named)

    def configure(self, *args: Any, **named: Any) -> Any:
        self._notice_changes()
        return super().configure(*args, **named)

    def validate(self, *args: Any, out: Any = None, target: Any = None, **named: Any) -> Status:
        """Says whether a call would be accepted, which for a compiled target includes translating the function."""
        self._notice_changes()
        status = super().validate(*args, out=out, target=target, **named)
        if not status:
            return status
        given = self.schema.bind(args, named)
        declaration: Any = self.schema.declare(given)
        try:
            if self.schema.resolve_target(declaration, target, given) != "reference":
                check_preconditions(declaration.call)
        except Error as error:
            return Status(False, str(error))
        return status

    def explain(self, *args: Any, target: str = "cpu", **named: Any) -> Explanation:
        """Says how each access is made for these arguments, and gives the generated code. Any array may be a `Spec`."""
        self._notice_changes()
        try:
            declaration: Any = self.schema.declare(self.schema.bind(args, named))
        except BadArgument as error:
            raise self.schema.error(error) from None
        variant = VARIANTS.get(target) or VARIANTS.get(resolve(target)) or VARIANTS["avx2"]
        return explain(declaration.call, self.schema.array_names, variant.lanes)


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, out: Output | None = None, tolerance: float | None = None, examples: Examples | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Any = None,
    /,
    *,
    out: Output | None = None,
    tolerance: float | None = None,
    examples: Examples | None = None,
) -> Any:
    """Decorates a function that fills `out` in loops over `grid`. It becomes an operator for every target.

    The result is like the first array, unless `out` says otherwise. That is a `Spec`, a tuple of them, or a function
    that returns those when it is given the call's arguments, with Specs for arrays. `tolerance` is how far
    `testing.check` lets a target be from plain Python. `examples(rng)` gives the calls that `testing.check` and
    `anylane precompile` make, as `extend.Example`s.
    """
    if function is None:
        return lambda decorated: _make_kernel(decorated, out, tolerance, examples)
    return _make_kernel(function, out, tolerance, examples)


def _make_kernel(function: Any, out: Output | None, tolerance: float | None, examples: Examples | None) -> Kernel:
    plain: FunctionType | None = plain_function(function)
    if plain is None:
        raise TypeError(f"kernel: expected a function, got {function!r}")
    sources, tree = Sources(plain), None
    with contextlib.suppress(Refusal):  # Only the compiled targets need the source, and they will say so.
        tree = sources.definition(plain)
    signature = operator_signature(plain, tree)
    members: dict[str, Any] = {
        "name": plain.__name__,
        "definition": KernelDefinition(plain, sources, out, tolerance),
        "array_names": [name for name, each in signature.parameters.items() if Role.of(each.annotation)],
        "__signature__": signature,
        "__doc__": plain.__doc__,
        "__module__": plain.__module__,
    }
    if examples:
        members["examples"] = staticmethod(examples)
    return register(Kernel(type(plain.__name__, (KernelDeclaration,), members)))
