"""An OpenCL builder that watches the launches of users' own sources. Importing it needs pyopencl."""

from collections.abc import Sequence
from typing import Any

from .._core.declaration import Declaration
from .._core.lowering import input_positions, lower
from .._runtimes.base import Program
from .._runtimes.opencl.builder import OpenCLBuilder
from .._runtimes.opencl.device import open_device
from .image_checks import with_image_checks


class WatchingBuilder(OpenCLBuilder):
    def __init__(self, target: str, checks_images: bool = False) -> None:
        super().__init__(target, open_device(target))
        self._checks_images = checks_images
        self.has_users_source = self.has_images = False

    def lower(self, declaration: Declaration, inputs: Sequence[Any]) -> Program:
        return lower(declaration, self, input_positions(inputs), [each for each in inputs if each is not None], None)

    def run_inlined_source(
        self,
        source: str,
        name: str,
        global_size: Sequence[int],
        arguments: Sequence[Any],
        local_size: Sequence[int] | None,
        options: str,
    ) -> None:
        self.has_users_source = True
        if "image2d_t" in source + options:
            self.has_images = True
            source = with_image_checks(source, options, arguments) if self._checks_images else source
        super().run_inlined_source(source, name, global_size, arguments, local_size, options)
