"""How an operator makes a few rows of its result from a few rows of its arrays, so that graphs can run it in strips."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from .checks import BadArgument

MAX_HALO = 8  # rows. Beyond that an operator is bound by arithmetic, and strips would only repeat some


class RowTile(NamedTuple):
    declaration: Any  # that takes the arrays as `reads` crops them
    reads: Sequence[range | None]  # the rows of each array, or None for all of it
    rows: range | None = None  # of that declaration's result, unless all are wanted


RowTiler = Callable[[range], RowTile]  # given rows of the result


def row_axis(ndim: int) -> int:
    return int(ndim == 4)


def image_height(array: Any) -> int:
    return int(array.shape[row_axis(len(array.shape))])


def is_one_image(spec: Spec) -> bool:
    return spec.size > 0 and (spec.ndim in (2, 3) or (spec.ndim == 4 and spec.shape[0] == 1))


def with_height(spec: Spec, rows: int) -> Spec:
    shape = list(spec.shape)
    shape[row_axis(spec.ndim)] = rows
    return Spec(shape, spec.dtype)


def slice_rows(operand: Operand, rows: range, first: int = 0) -> Operand:
    """`first` is the row that the operand starts with."""
    return operand.sliced(row_axis(len(operand.shape)), range(rows.start - first, rows.stop - first))


def stencil_row_tiler(declaration: Any, arrays: Sequence[Spec | None]) -> RowTiler | None:
    """For an operator that is the same everywhere, and reads no further than its border: it is declared again for the
    rows around a strip. Where they end at the image's edge, so does what it sees."""
    specs, halo = [each for each in (*arrays, *declaration.outputs) if each], max(declaration.border[:2])
    if not declaration.declaring_operator or not 0 <= halo <= MAX_HALO or not all(map(is_one_image, specs)):
        return None
    total = image_height(declaration.outputs[0])
    if any(image_height(each) != total for each in specs):
        return None
    declared: dict[int, Any] = {total: declaration}

    def with_rows(value: Any, rows: int) -> Any:
        if isinstance(value, list):
            return [with_rows(each, rows) for each in value]
        return with_height(value, rows) if isinstance(value, Spec) else value

    def make_tile(rows: range) -> RowTile:
        read = range(max(rows.start - halo, 0), min(rows.stop + halo, total))
        if len(read) not in declared:
            given, roles = declaration.call_recipe.arguments, declaration.declaring_operator.schema.roles
            again = {name: with_rows(value, len(read)) if roles[name] else value for name, value in given.items()}
            declared[len(read)] = smaller = declaration.declaring_operator.schema.declare(again)
            if list(smaller.outputs) != with_rows(list(declaration.outputs), len(read)):
                raise BadArgument(
                    "the result", "as many rows as the source, since it has a border", str(smaller.output)
                )
        wanted = range(rows.start - read.start, rows.stop - read.start)
        return RowTile(declared[len(read)], [read] * len(arrays), None if read == rows else wanted)

    return make_tile
