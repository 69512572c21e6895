"""Reads and writes of arrays and tuples, with their index checks."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from . import arithmetic, bounds as symbolic_bounds, library
from .bounds import Bounds
from .emitter import INT32, Emitter
from .ir import Access, Array, Const, Index, Value
from .values import INT, FlatIndex, Refusal, Scalar, Type, View, describe, require_scalar

MAX_TABLE_ELEMENTS = 2**20
_MEMORY_DTYPES = {"bool": "uint8", "float16": "uint16"}

Action = Literal["load", "store", "add", "min", "max"]


def memory_dtype(emit: Emitter, dtype: str) -> str:
    return _MEMORY_DTYPES.get(dtype) or emit.held_as(dtype)


def table(emit: Emitter, name: str, data: np.ndarray, type_: Type) -> View:
    """Returns constant data as an array. Elements that were Python's own numbers keep their weak type."""
    if data.size > MAX_TABLE_ELEMENTS:
        raise Refusal(f"{name} has more than 2**20 elements: pass it as an argument")
    dtype = memory_dtype(emit, type_.dtype)
    if type_ == INT and INT32[0] <= data.min(initial=0) and data.max(initial=0) <= INT32[1]:
        dtype = "int32"
    shape = tuple(emit.constant(size, INT) for size in data.shape)
    return View(Array(name, "table", dtype, shape, data=np.array(data, type_.dtype)), type_)


def _constants_in(thing: Any) -> Any:
    if isinstance(thing, tuple):
        return [_constants_in(item) for item in thing]
    if not isinstance(thing, Scalar) or thing.constant is None:
        raise LookupError
    return thing


def _as_table(emit: Emitter, items: tuple[Any, ...]) -> View | None:
    """Returns a table of the constants in nested tuples, or None if they are not all constant or form no array."""
    try:
        scalars = np.array(_constants_in(items), object)
    except LookupError:
        return None
    if not all(isinstance(each, Scalar) for each in scalars.flat):
        return None
    bounds = [emit.bounds(each.value) if each.type == INT else None for each in scalars.flat]
    type_ = arithmetic.common_type([each.type for each in scalars.flat], bounds)
    data = np.array([each.constant for each in scalars.flat], type_.dtype).reshape(scalars.shape)
    return table(emit, "a tuple", data, type_)


def _as_index(thing: Any) -> Scalar:
    if isinstance(thing, slice) or thing is None or thing is Ellipsis:
        raise Refusal("kernels have no slices of arrays: loop over the elements with range")
    if not require_scalar(thing).type.is_integer:
        raise Refusal(f"an index must be an integer, got {describe(thing)}: use int() or //")
    index: Scalar = thing
    return index


def tuple_item(emit: Emitter, items: tuple[Any, ...], key: Any) -> Any:
    if isinstance(key, slice):
        ends = (key.start, key.stop, key.step)
        return items[slice(*(end and emit.pin(_as_index(end), "a slice of a tuple") for end in ends))]
    index = _as_index(key)
    if index.constant is not None and -len(items) <= index.constant < len(items):
        return items[index.constant]
    if index.constant is not None or not items:
        emit.fail(f"an index is out of range for a tuple of {len(items)}")
    if view := _as_table(emit, items):
        return subscript(emit, view, index)
    if not all(isinstance(item, Scalar) for item in items):
        return tuple_item(emit, items, emit.scalar(emit.pin(index, "an index into a tuple of arrays or tuples")))
    index = arithmetic.convert(emit, index, INT)
    for low, high in ((emit.scalar(-len(items)), index), (index, emit.scalar(len(items) - 1))):
        is_inside = arithmetic.compare(emit, "less_equal", low, high)
        emit.check(is_inside.value, f"an index is out of range for a tuple of {len(items)}")
    position, result = arithmetic.binary(emit, "remainder", index, emit.scalar(len(items))), items[0]
    for number, item in enumerate(items[1:], 1):
        result = arithmetic.select(emit, arithmetic.compare(emit, "equal", position, emit.scalar(number)), item, result)
    return result


def _checked_index(emit: Emitter, array: Array, axis: int, scalar: Scalar) -> Index:
    value, size = scalar.value, array.shape[axis]
    if isinstance(value, Const) and value.value < 0:
        from_end = arithmetic.binary(emit, "add", Scalar(size, INT), arithmetic.convert(emit, scalar, INT)).value
        value = from_end if emit.bounds(from_end).low >= 0 else value
    bounds = emit.bounds(value)
    margins = bounds.lower, symbolic_bounds.add(symbolic_bounds.subtract(emit.bounds(size).lower, bounds.upper), -1)
    follows_grid = bounds.is_tight and emit.conditions is not None

    def holds(margin: symbolic_bounds.Bound) -> bool:
        return emit.is_proved(margin) or (bounds.is_tight and emit.assume(margin, emit.is_conditional))

    if follows_grid and all(map(holds, margins)):
        return Index(value, bounds, None, holds_for_all_lanes=True)
    is_natural = bounds.low >= 0 or emit.is_proved(margins[0])
    is_below = bounds.high < emit.bounds(size).low or emit.is_proved(margins[1])
    if is_natural and is_below:
        return Index(value, bounds, None)
    emit.obligations += [
        emit.over_grid(each) for each, is_known in zip(margins, (is_natural, is_below)) if not is_known
    ]
    if value.dtype not in ("int32", "int64"):
        # A uint64 beyond 2**63 must stay out of range, and not count from the end.
        limited = arithmetic.extreme(emit, "min", scalar, emit.scalar(2**62)) if value.dtype == "uint64" else scalar
        value = arithmetic.convert(emit, limited, INT).value
    return Index(value, bounds, emit.site(f"axis {axis} of {array.name}", size))


def _add_access(emit: Emitter, action: Action, view: View, key: tuple[Any, ...], value: Value) -> None:
    array = view.array
    if is_flat := _is_flat(view, key):
        indices: Sequence[Index] = [Index(key[0].flat, emit.bounds(key[0].flat), None, emit.conditions is not None)]
    else:
        indices = [_checked_index(emit, array, *pair) for pair in enumerate((*view.indices, *map(_as_index, key)))]
    emit.body.append(Access(action, array, tuple(indices), value, emit.place, is_flat))


def _is_flat(view: View, key: tuple[Any, ...]) -> bool:
    are_own = [isinstance(each, FlatIndex) and each.axis == axis for axis, each in enumerate(key)]
    return bool(key) and all(are_own) and key[0].shape == view.array.shape and len(key) == len(view.array.shape)


def _key_for(view: View, key: Any) -> tuple[Any, ...]:
    indices = key if isinstance(key, tuple) else (key,)
    if len(indices) > len(view.shape):
        given, axes = len(view.indices) + len(indices), len(view.array.shape)
        raise Refusal(f"{view.array.name} has {axes} {'axis' if axes == 1 else 'axes'}, and was given {given} indices")
    return indices


def _table_constant(emit: Emitter, view: View, key: tuple[Any, ...]) -> Scalar | None:
    positions = tuple(_as_index(each).constant for each in (*view.indices, *key))
    data = view.array.data
    if data is None or not all(n is not None and -size <= n < size for n, size in zip(positions, data.shape)):
        return None
    return emit.scalar(data[positions].item(), view.type)


def subscript(emit: Emitter, view: View, key: Any) -> Scalar | View:
    key, array = _key_for(view, key), view.array
    if len(key) < len(view.shape):
        return View(array, view.type, (*view.indices, *map(_as_index, key)))
    if array.data is not None and (constant := _table_constant(emit, view, key)):
        return constant
    _add_access(emit, "load", view, key, value := Value(array.dtype))
    if view.type.dtype == "bool":
        return arithmetic.convert(emit, Scalar(value, Type("uint8")), view.type)
    if view.type.dtype == "float16":
        return Scalar(emit.inline(library.from_half, Scalar(value, Type("uint16"))).value, view.type)
    if array.data is not None and array.data.size and view.type.is_integer:
        emit.learn({value: Bounds.between(int(array.data.min()), int(array.data.max()))._replace(is_tight=False)})
    emit.is_inexact |= view.type.dtype != emit.held_as(view.type.dtype) and view.type.dtype == "float64"
    return Scalar(value, view.type)


def items_of(emit: Emitter, thing: Any) -> tuple[Any, ...]:
    """Returns the items of a tuple, or of a short axis of an array."""
    if isinstance(thing, View) and thing.shape:
        length = emit.pin(thing.shape[0], "the length")
        if length > 64:
            raise Refusal(f"an axis of {length} elements is too long to take whole: loop over it with range")
        return tuple(subscript(emit, thing, emit.scalar(position)) for position in range(length))
    if not isinstance(thing, tuple):
        raise Refusal(f"expected a tuple, got {describe(thing)}")
    return thing


def _as_stored(emit: Emitter, view: View, thing: Any) -> Value:
    """Converts as NumPy's assignment does: only its own scalars wrap, and only into unsigned types."""
    scalar = require_scalar(thing)
    scalar = arithmetic.convert(emit, scalar, view.type, is_checked=scalar.type.is_weak or view.type.kind == "i")
    if view.type.dtype == "float16":
        scalar = emit.inline(library.to_half, arithmetic.convert(emit, scalar, Type("float32")))
    return arithmetic.convert(emit, scalar, Type("uint8")).value if view.type.dtype == "bool" else scalar.value


def _require_writable(view: Any) -> View:
    if not isinstance(view, View):
        raise Refusal(f"only an array's elements can be assigned, and this is {describe(view)}: use np.zeros")
    if view.array.kind in ("input", "table"):
        raise Refusal(f"{view.array.name} is read-only: write results to out")
    return view


def assign(emit: Emitter, target: Any, key: Any, thing: Any) -> None:
    view = _require_writable(target)
    key = _key_for(view, key)
    if len(key) == len(view.shape):
        _add_access(emit, "store", view, key, _as_stored(emit, view, thing))
        return
    part = View(view.array, view.type, (*view.indices, *map(_as_index, key)))
    length = emit.pin(part.shape[0], "the length")
    if len(part.shape) > 1 or length > 64:
        raise Refusal(f"{view.array.name} has {len(view.array.shape)} axes: give an index for each")
    items = (thing,) * length if isinstance(thing, Scalar) else items_of(emit, thing)
    if len(items) != length:
        raise Refusal(f"{len(items)} values cannot fill an axis of {length}")
    for position, item in enumerate(items):
        assign(emit, part, emit.scalar(position), item)


def atomic(emit: Emitter, action: Action, target: Any, key: Any, thing: Any) -> None:
    view = _require_writable(target)
    key = _key_for(view, key)
    if len(key) != len(view.shape):
        raise Refusal(f"{view.array.name} has {len(view.array.shape)} axes: give a tuple with an index for each")
    if view.array.kind == "local":
        raise Refusal(f"{view.array.name} belongs to one iteration: assign to its elements directly")
    if np.dtype(view.type.dtype).itemsize < 4:
        raise Refusal(f"atomic updates need 32 or 64 bits, and {view.array.name} is {view.type.dtype}: use int32")
    emit.is_inexact |= action == "add" and view.type.kind == "f"
    _add_access(emit, action, view, key, _as_stored(emit, view, thing))


def element_count(array: Array) -> int:
    """Returns the size of an array whose shape is constant."""
    return math.prod(size.value for size in array.shape if isinstance(size, Const))
