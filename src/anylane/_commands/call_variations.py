"""Calls of an operator without their data, and the calls that differ from one in a single respect.

Everything here is derived from an operator's signature and its examples. Many of the calls are not valid, which only
the operator's declaration can tell.
"""

import functools
import itertools
import typing
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.dtypes import DTYPES
from .._core.declaration import Example
from .._core.operator import Operator
from .._core.schema import Role, arrays_in
from .._runtimes.spec import Spec

_MAX_CHANNELS = 5  # An image's last axis holds channels up to this size. Nearly all kernels treat over 4 alike.
_SIZES = (1, 2, 3, 4, 7, 16, 40, 130, 1100, 40_000)
_MAX_ELEMENTS = 1 << 21
_NUMBERS: dict[type, Sequence[Any]] = {
    bool: (False, True),
    int: (0, 1, 2, 3, 4, 5, 7, 9, 15, 31, 101),
    float: (0.0, 0.5, 1.0, 2.0),
    type(None): (None,),
}


class Call(NamedTuple):
    """The arguments of a call, by name, with a `Spec` for each array."""

    operator: Operator
    arguments: Mapping[str, Any]
    constants: frozenset[str] = frozenset()  # the arrays that are fixed, as in a plan or a graph

    @classmethod
    def of(cls, operator: Operator, example: Example) -> "Call":
        call = cls(operator, operator.schema.bind(example.args, example.options))
        return call.with_arrays(lambda array: Spec(np.shape(array), np.asarray(array).dtype))

    @property
    def arrays(self) -> dict[str, Spec]:
        return {name: spec for name, spec in self.operator.schema.named_inputs(dict(self.arguments)).items() if spec}

    @property
    def identity(self) -> Hashable:
        """A key that is equal for equal calls."""
        arguments = frozenset((name, _hashable(value)) for name, value in self.arguments.items())
        return self.operator, arguments, self.constants

    def is_optional(self, name: str) -> bool:
        parameter = self.operator.schema.signature.parameters[name]
        return parameter.default is not parameter.empty

    def with_argument(self, name: str, value: Any) -> "Call":
        return self._replace(arguments={**self.arguments, name: value})

    def without_argument(self, name: str) -> "Call":
        return self._replace(arguments={key: value for key, value in self.arguments.items() if key != name})

    def with_arrays(self, change: Callable[[Any], Spec], names: Sequence[str] | None = None) -> "Call":
        """Returns the call with `change` applied to the arrays of these names, or to all."""
        arguments = dict(self.arguments)
        for name, value in self.arguments.items():
            role = self.operator.schema.roles[name]
            held = arrays_in(name, role, value)
            if changed := [change(each) if names is None or key in names else each for key, each in held.items()]:
                arguments[name] = changed if role == Role.ARRAY_LIST else changed[0]
        return self._replace(arguments=arguments)


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value if isinstance(value, Hashable) else repr(value)


@functools.cache
def example_calls(operator: Operator) -> list[Call]:
    examples = operator.schema.declaration_type.examples(np.random.default_rng(0))
    return [Call.of(operator, example) for example in examples]


def _channels(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Returns the last size of a shape that may be an image's with channels, or else nothing."""
    return shape[-1:] if len(shape) in (3, 4) and shape[-1] <= _MAX_CHANNELS else ()


def _with_channels(spec: Spec, channels: tuple[int, ...]) -> Spec:
    return Spec((*spec.shape[: spec.ndim - len(_channels(spec.shape))], *channels), spec.dtype)


def _with_sizes(spec: Spec, sizes: Mapping[int, int], size: int) -> Spec:
    """Gives `size` to each of some axes, counted from the end, that has the size that `sizes` says."""
    return Spec(
        [size if sizes.get(axis) == old else old for axis, old in enumerate(spec.shape, -spec.ndim)], spec.dtype
    )


def _with_every(spec: Spec, old: int, size: int) -> Spec:
    return Spec([size if each == old else each for each in spec.shape], spec.dtype)


def other_sizes(call: Call) -> Iterator[Call]:
    """Yields the call with one axis, or two neighbouring ones, at another size. Channels and constants stay."""
    arrays = {name: spec for name, spec in call.arrays.items() if name not in call.constants}
    changes: list[Callable[..., Spec]] = []
    for shape in dict.fromkeys(spec.shape for spec in arrays.values()):
        axes = range(-len(shape), -len(_channels(shape)))
        for group in (*zip(axes), *itertools.pairwise(axes)):
            changes.append(functools.partial(_with_sizes, sizes={axis: shape[axis] for axis in group}))
        if len(arrays) > 1:  # Arrays may share a size on different axes, as the factors of a matrix product do.
            changes += [functools.partial(_with_every, old=shape[axis]) for axis in axes]
    for change, size in itertools.product(changes, _SIZES):
        changed = call.with_arrays(functools.partial(change, size=size), list(arrays))
        if all(changed.arrays[name].size <= max(_MAX_ELEMENTS, spec.size) for name, spec in arrays.items()):
            yield changed
    if isinstance(result := call.arguments.get("shape"), tuple | list):
        sizes = (size for size in _SIZES if size ** len(result) <= _MAX_ELEMENTS)
        yield from (call.with_argument("shape", (size,) * len(result)) for size in sizes)


def at_sizes_of_examples(call: Call) -> Iterator[Call]:
    """Yields the call with the sizes of each of its operator's examples, which reach ratios such as an exact half."""
    for example in example_calls(call.operator):
        changed, shapes = call, example.arrays
        for name, spec in call.arrays.items():
            if name in shapes and name not in call.constants:
                resized = _with_channels(Spec(shapes[name].shape, spec.dtype), _channels(spec.shape))
                changed = changed.with_arrays(lambda _, resized=resized: resized, [name])  # type: ignore[misc]
        yield changed.with_argument("shape", example.arguments["shape"]) if "shape" in example.arguments else changed


def _values_of_type(annotation: Any) -> Iterator[Any]:
    if typing.get_origin(annotation) is typing.Literal:
        yield from typing.get_args(annotation)
    elif typing.get_origin(annotation) is not Sequence:
        yield from _NUMBERS.get(annotation, ())
        for member in typing.get_args(annotation):
            yield from _values_of_type(member)


@functools.cache
def _option_values(operator: Operator) -> dict[str, list[Any]]:
    """Returns values to try for each option: its choices, some numbers, and whatever the examples give it."""
    found = {}
    for name, parameter in operator.schema.signature.parameters.items():
        if not operator.schema.roles[name]:
            values = list(DTYPES if name == "dtype" else _values_of_type(parameter.annotation))
            values += _values_of_type(type(parameter.default))  # as for an array-like footprint that may be a size
            values += [call.arguments[name] for call in example_calls(operator) if name in call.arguments]
            found[name] = list({_hashable(value): value for value in values}.values())
    return found


def _other_arrays(call: Call) -> Iterator[Call]:
    """Yields the call with other types or channels: of one array, of those that are alike, or of all."""
    arrays = call.arrays
    alike = ([name for name, spec in arrays.items() if spec.dtype == each.dtype] for each in arrays.values())
    for names in dict.fromkeys([*zip(arrays), *map(tuple, alike), tuple(arrays)]):
        for dtype in DTYPES:
            yield call.with_arrays(lambda spec, dtype=dtype: Spec(spec.shape, dtype), names)  # type: ignore[misc]
        for channels in ((), *zip(range(1, _MAX_CHANNELS + 1))):
            yield call.with_arrays(functools.partial(_with_channels, channels=channels), names)


def _other_roles(call: Call) -> Iterator[Call]:
    """Yields the call with an array made constant, left out or replaced by a number, or the reverse."""
    arrays = call.arrays
    yield from (call._replace(constants=frozenset(arrays) - {name}) for name in arrays)
    yield call._replace(constants=frozenset())
    for name, value in call.arguments.items():
        role = call.operator.schema.roles[name]
        if role in (Role.ARRAY_OR_NUMBER, Role.ARRAY_OR_NUMBERS):
            wider = (-1, 2**16, 0.5, (1,), (-1,), (2**16,), (0.5,)) if role == Role.ARRAY_OR_NUMBERS else ()
            yield from (call.with_argument(name, each) for each in (1, 2, *wider, *arrays.values()))
        elif role == Role.ARRAY_LIST:
            yield from (call.with_argument(name, value[:1] * count) for count in range(1, _MAX_CHANNELS + 1))
        elif call.is_optional(name):
            yield call.without_argument(name)


def other_kinds(call: Call) -> Iterator[Call]:
    """Yields the call with another type, number of channels, option or role of an array."""
    yield from _other_arrays(call)
    yield from _other_roles(call)
    for name, values in _option_values(call.operator).items():
        yield from (call.with_argument(name, value) for value in values)
