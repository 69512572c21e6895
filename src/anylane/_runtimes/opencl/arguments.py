"""The arguments of a user's OpenCL kernel that are neither arrays nor numbers."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Local:
    """A `local` memory argument of `size` bytes."""

    size: int


@dataclass(frozen=True)
class Sampler:
    """A `sampler_t` argument. `addressing` is "none", "clamp_to_edge", "clamp", "repeat" or "mirrored_repeat"."""

    normalized_coordinates: bool = False
    addressing: str = "clamp_to_edge"
    filter: str = "nearest"  # or "linear"


@dataclass(frozen=True)
class Image:
    """An array or a Spec for an `image2d_t`, saying whether its integers stand for 0 to 1.

    It is needed only where the kernel's own calls, such as `read_imagef` or `read_imageui`, do not settle that.
    """

    array: Any
    normalized: bool


@dataclass(frozen=True)
class Updated:
    """An array that the kernel changes. It works on a copy, which is one of its results."""

    array: Any
