"""The parameters of a user's OpenCL kernel, as the compiler reports them."""

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from ..._base.dtypes import DTYPES
from ..._base.errors import ValidationError
from ..operand import Operand
from ..spec import describe
from . import probes
from ._import import cl
from .arguments import Image
from .builder import Kernel
from .device import Device
from .source_analysis import SourceAnalysis

_DTYPES = {dtype.opencl: dtype.name for dtype in DTYPES.values() if dtype.kind != "b"}


class UserSource:
    """A source as it is built for one device. Each probe costs a build, so none runs until it is needed."""

    def __init__(self, device: Device, text: str, options: str) -> None:
        self._build = device, text, options

    @functools.cached_property
    def analysis(self) -> SourceAnalysis:
        return SourceAnalysis(probes.preprocessed_tokens(*self._build))

    def size_of(self, type_name: str) -> int | None:
        return None if type_name == "void" else probes.size_of(*self._build, type_name)


class Element(NamedTuple):
    """A parameter's type, or the type that it points to."""

    dtype: np.dtype | None  # None for a struct
    lanes: int
    nbytes: int | None  # None for void


def _built_in_element(type_name: str) -> Element | None:
    match = re.fullmatch(r"([a-z]+)(\d*)", type_name.replace("unsigned ", "u").removeprefix("signed "))
    if not match or match[1] not in _DTYPES:
        return None
    dtype, lanes = np.dtype(_DTYPES[match[1]]), int(match[2] or 1)
    return Element(dtype, lanes, dtype.itemsize * (4 if lanes == 3 else lanes))


class Parameter:
    def __init__(self, source: UserSource, kernel: Kernel, position: int) -> None:
        keys, spaces, accesses = cl.kernel_arg_info, cl.kernel_arg_address_qualifier, cl.kernel_arg_access_qualifier
        wanted = (keys.NAME, keys.TYPE_NAME, keys.ADDRESS_QUALIFIER, keys.TYPE_QUALIFIER, keys.ACCESS_QUALIFIER)
        name, type_name, space, qualifier, access = (kernel.handle.get_arg_info(position, key) for key in wanted)
        self._source, self._kernel_name, self._position = source, kernel.name, position
        self.label = f"{kernel.name}: argument {position + 1}"
        self.name: str = name
        self.type: str = type_name.rstrip("\0")
        self.is_local: bool = space == spaces.LOCAL
        self.is_const: bool = space == spaces.CONSTANT or bool(qualifier & cl.kernel_arg_type_qualifier.CONST)
        self.is_written_image: bool = access in (accesses.WRITE_ONLY, accesses.READ_WRITE)
        self.is_pointer = self.type.endswith("*")

    @functools.cached_property
    def base_type(self) -> str:
        """The type without its star, and with a typedef resolved."""
        name = self.type.removesuffix("*").strip()
        if _built_in_element(name) or name in ("void", "image2d_t", "sampler_t"):
            return name
        return self._source.analysis.resolve_type(name)

    def element(self) -> Element:
        return _built_in_element(self.base_type) or Element(None, 1, self._source.size_of(self.base_type))

    def image_accesses(self) -> set[str] | None:
        return self._source.analysis.image_accesses(self._kernel_name, self._position)

    def refusal(self, expected: str, got: Any, advice: str = "") -> ValidationError:
        got = got.array if isinstance(got, Image) else got
        shown = describe(got.spec) if isinstance(got, Operand) else repr(got)
        if isinstance(got, bytes):
            shown = f"{len(got)} bytes"
        message = f"{self.label} ({self.type} {self.name}): expected {expected}, got {shown}"
        return ValidationError(f"{message}. {advice}" if advice else message)
