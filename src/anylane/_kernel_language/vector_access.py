"""Writes a kernel's reads and writes in the vector form: contiguous or strided if possible, and else lane by lane."""

from collections.abc import Callable

from ..cpu_variants.common import lanes as helpers
from ..cpu_variants.common.expression import make_byte_lookup
from . import ir
from .ir import Access, Const, Index, Value
from .vector_values import ALL, Mask, VectorValues
from .writer import scaled

_MAX_INTERLEAVED_STEP = 4


class VectorAccess(VectorValues):
    def _uniform_index(self, index: Index, size: Value) -> str:
        text = f"cast({self.scalar(index.value)}, int64)" if index.value.dtype[0] == "u" else self.scalar(index.value)
        if index.site is None:
            return text
        checked, limit = self.fresh("index"), self.integer(size)
        self.line(f"{checked} = {text} + {limit} if {text} < 0 else {text}")
        self.line(f"if {checked} < 0 or {checked} >= {limit}:")
        self.line(f"    return report(status, {index.site}, {text})")
        return checked

    def _varying_index(self, index: Index, size: Value, mask: Mask) -> str:
        if index.site is None:
            return f"cast({self.vector(index.value)}, int32)"
        checked, check = self.fresh("indices"), self._helper(helpers.make_index_check(index.value.dtype))
        arguments = f"{self.vector(index.value)}, {self.integer(size)}, {mask or ALL}, status, {index.site}"
        self.line(f"{checked}, is_in_range = {check}({arguments})")
        self.line("if not is_in_range:")
        self.line("    return False")
        return checked

    def _access(self, access: Access, mask: Mask) -> None:
        array, is_local = access.array, access.array.kind == "local"
        fixed, moving = [] if is_local else [f"{self.name(array)}_origin"], []
        for axis, (index, size) in enumerate(zip(access.indices, array.shape)):
            stride = 1 if access.is_flat else self.axis_stride(array, axis)
            if self._is_uniform(index.value):
                fixed.append(scaled(self._uniform_index(index, size), stride))
            else:
                moving.append((axis, index, size, stride))
        self.line(f"{(base := self.fresh('offset'))} = {' + '.join(fixed) or 0}")

        def add_scattered() -> None:
            terms = [scaled(self._varying_index(index, size, mask), stride) for _, index, size, stride in moving]
            offsets = " + ".join(terms) or self._zeros("int32")
            if is_local:
                offsets = f"({offsets} + {base}) * {self.lanes} + constant(LANES, int32)"
            self._scattered(access, "0" if is_local else base, offsets, mask)

        if not moving and is_local:
            self._contiguous(access, f"{base} * {self.lanes}", mask)
        elif not moving and access.action == "load":
            self.notes[access] = "broadcast"
            self.line(f"{self.name(access.value)} = {self.name(array)}[{base}]")
        elif self._is_byte_lookup(access):
            self.notes[access] = "gather, by byte shuffles"
            find, indices = self._helper(make_byte_lookup(self.lanes)), self.vector(access.indices[0].value)
            self.line(f"{self.name(access.value)} = {find}({self.name(array)}, {indices})")
        elif len(moving) == 1 and not is_local and self._is_evenly_spaced(access, moving[0][0], mask):
            self._evenly_spaced(access, base, *moving[0][1:], mask, add_scattered)
        else:
            add_scattered()

    def _is_byte_lookup(self, access: Access) -> bool:
        array, size = access.array, access.array.shape[0] if access.array.shape else None
        is_table = len(array.shape) == 1 and isinstance(size, Const) and size.value == 256 and array.kind != "local"
        is_bytes = is_table and array.dtype == access.indices[0].value.dtype == "uint8"
        return is_bytes and access.action == "load" and self.lanes >= 32

    def _is_evenly_spaced(self, access: Access, axis: int, mask: Mask) -> bool:
        """Whether whole vectors may be moved. Rows that inactive lanes would reach may be missing from a tile."""
        index = access.indices[axis]
        if self._is_varying(index.value) or access.action not in ("load", "store"):
            return False
        return self.is_interior if access.is_flat else axis > 0 or len(access.indices) == 1 or not mask

    def _evenly_spaced(
        self,
        access: Access,
        base: str,
        index: Index,
        size: Value,
        stride: int | str,
        mask: Mask,
        add_scattered: Callable[[], None],
    ) -> None:
        rise, first = self._uniformity.stride(index.value) or 0, self.scalar(index.value)
        step = rise * stride if isinstance(stride, int) else f"{rise} * {stride}"
        start = f"{base} + {scaled(first, stride)}"
        # A lane that has left a loop goes on counting, beyond the bounds of the loop's variable.
        may_overrun = any(block.is_loop and block in self._uniformity.masked for block in self._blocks)
        if access.is_flat or (index.holds_for_all_lanes and not may_overrun):
            self._stepped(access, start, step, mask)
            return
        low, high = (first, f"{first} + {rise * (self.lanes - 1)}")[:: 1 if rise > 0 else -1]
        self.line(f"if {low} >= 0 and {high} < {self.integer(size)}:")
        with self.indented():
            self._stepped(access, start, step, mask)
        note = self.notes[access]
        self.line("else:")
        with self.indented():
            add_scattered()
        self.notes[access] = note

    def _stepped(self, access: Access, start: str, step: int | str, mask: Mask) -> None:
        array, value = self.name(access.array), access.value
        if step == 1:
            self._contiguous(access, start, mask)
            return
        if access.action == "load" and isinstance(step, int) and 1 < step <= _MAX_INTERLEAVED_STEP:
            load = self._helper(helpers.make_interleaved_load(step, self.lanes))
            self.line(f"{self.name(value)} = {load}({array}, {start})")
        elif access.action == "load":
            self.line(f"{self.name(value)} = load_strided({array} + ({start}), {step}, {self.lanes}, 1)")
        elif mask:
            self._scattered(access, f"({start})", f"constant(LANES, int32) * ({step})", mask)
        else:
            self.line(f"store_strided({array} + ({start}), {step}, {self.vector(value)}, 1)")
        self.notes[access] = "strided"

    def _owns_elements(self, access: Access) -> bool:
        """Whether no other iteration writes these elements, so that an inactive lane may write back what it finds."""
        others = [each for each in ir.accesses(self.grid.body) + ir.accesses(self._body) if each.array is access.array]
        own = self.grid.indices
        return access.array.kind == "local" or (
            self.is_interior and all(tuple(index.value for index in each.indices) == own for each in others)
        )

    def _contiguous(self, access: Access, start: str, mask: Mask) -> None:
        array, value = self.name(access.array), access.value
        present = f"load({array}, {start}, {self.lanes})"
        self.notes[access] = "contiguous"
        if access.action == "load":
            self.line(f"{self.name(value)} = {present}")
        elif not mask:
            self.line(f"store({array}, {start}, {self.vector(value)})")
        elif self._owns_elements(access):
            self.line(f"store({array}, {start}, where({mask}, {self.vector(value)}, {present}))")
        else:
            store = self._helper(helpers.make_masked_store(value.dtype))
            self.line(f"{store}({array}, {start}, {self.vector(value)}, {mask})")

    def _scattered(self, access: Access, base: str, offsets: str, mask: Mask) -> None:
        array, value = self.name(access.array), access.value
        self.notes[access] = {"load": "gather", "store": "scatter"}.get(access.action, "atomic, lane by lane")
        if access.action != "load":
            update = self._helper(helpers.make_update(access.action, value.dtype, self.lanes))
            self.line(f"{update}({array} + {base}, {offsets}, {self.vector(value)}, {mask or ALL})")
        elif mask:
            self.line(f"{self.name(value)} = take({array}, where({mask}, {offsets} + {base}, 0))")
        else:
            self.line(f"{self.name(value)} = take({array} + {base}, {offsets})")
