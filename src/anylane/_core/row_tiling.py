"""Bounds inference for row tiling: which rows of an operator's inputs make some rows of its result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from .checks import BadArgument

MAX_HALO = 8  # rows. Beyond that an operator is bound by arithmetic, and tiles would only repeat some of it.


class RowTile(NamedTuple):
    """The work that makes some rows of an operator's result."""

    declaration: Any  # for the inputs once they are cropped to `reads`
    reads: Sequence[range | None]  # the rows of each array, or None for all of it
    rows: range | None = None  # of that declaration's result, unless all are wanted


RowTiler = Callable[[range], RowTile]  # It is given the wanted rows of the result.


def row_axis(ndim: int) -> int:
    """Returns the axis of an image's rows, which follows the batch axis if there is one."""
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
    """Returns some rows of an operand whose own first row is the image's row `first`."""
    return operand.sliced(row_axis(len(operand.shape)), range(rows.start - first, rows.stop - first))


def stencil_row_tiler(declaration: Any, arrays: Sequence[Spec | None]) -> RowTiler | None:
    """Returns a tiler for an operator that is the same everywhere, and reads no further than its border.

    The operator is declared again for each tile with its halo. A tile at the image's edge has no halo there, so the
    border mode applies as it does to the whole image.
    """
    specs = [each for each in (*arrays, *declaration.outputs) if each]
    halo = max(declaration.border.top, declaration.border.bottom)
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
