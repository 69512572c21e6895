"""The base of the layers that reduce one dense row at a time, in a single kernel."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._runtimes.operand import Operand
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout


class RowwiseLayer(LayoutAgnostic):
    row_axes: Sequence[int]
    kernel_file = "nn/norm"

    def preferred_order(self, src: Operand, *others: Any) -> Sequence[int]:
        return [*(axis for axis in src.order if axis not in self.row_axes), *self.row_axes]

    def each_row(
        self, build: Any, name: str, make: Callable[[int], Any], out: Operand, src: Operand, *rest: Any
    ) -> None:
        order, length = self.preferred_order(src), math.prod(src.shape[axis] for axis in self.row_axes)
        with output_in_layout(build, out, None, order) as result:
            arguments, rows = (ensure_layout(build, src, None, order), result, length, *rest), src.size // length
            if build.hook == "on_cpu":
                lanes = 2 * build.variant.lanes
                scratch = self.scratch(build, length + lanes)
                build.run(
                    build.kernel(name, make(lanes), (lanes,)), rows, 40 + length * 12 / lanes, *arguments, *scratch
                )
                return
            if build.hook == "on_gles":
                named: dict[str, Any] = dict(zip(("src", "dst", "size"), arguments)) | self.shader_arguments()
                steps = 3 * (length // 64 + 8) * named.get("window", 1)
                build.dispatch(f"{self.kernel_file}.glsl", {name.upper(): 1}, (64, rows, 1), steps, (64, 1), **named)
                return
            groups = [(side, 1) for side in (*((128, 32) if length > 1024 else (32, 128)), 64, 256, 1)]
            defines = {name.upper(): 1, "T": "float"}
            file = f"{self.kernel_file}.cl"
            kernel, group = build.grouped_kernel(file, name, [(rows, length)], groups, lambda _: defines)
            build.launch(kernel, (group[0], rows, 1), 64 * (length // group[0] + 1), *arguments, group=group)

    def shader_arguments(self) -> dict[str, Any]:
        return {}

    def scratch(self, build: Any, count: int) -> list[Any]:
        return []
