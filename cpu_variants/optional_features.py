"""One record per optional CPU feature. A kernel that names some is compiled for its variant with those added."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from .variants import VARIANTS, Variant


class Feature(NamedTuple):
    name: str  # LLVM's spelling
    variant: str  # the one that it adds to
    instructions: Mapping[str, str]  # as in `Variant`
    implies: tuple[str, ...] = ()  # what else the CPU must have, beyond the variant
    in_cpuid_reader: bool = True  # whether py-cpuinfo knows it even where the OS does not list it


def _vnni(bits: int) -> dict[str, str]:
    return {"dot_quads_uint8": f"llvm.x86.avx512.vpdpbusd.{bits}", "dot_words": f"llvm.x86.avx512.vpdpwssd.{bits}"}


FEATURES = {
    feature.name: feature
    for feature in (
        Feature(
            "ssse3",
            "sse2",
            {name: VARIANTS["sse4"].instructions[name] for name in ("lookup", "dot_pairs", "multiply_q15")},
            implies=("sse3",),
        ),
        Feature("f16c", "avx2", {}),
        Feature("avxvnni", "avx2", _vnni(256), in_cpuid_reader=False),
        Feature("avx512vnni", "avx512", _vnni(512)),
        Feature("avx512vbmi", "avx512", {"lookup_256": "llvm.x86.avx512.vpermi2var.qi.512"}),
        Feature(
            "avx512bf16", "avx512", {"dot_bfloat_pairs": "llvm.x86.avx512bf16.dpbf16ps.512"}, in_cpuid_reader=False
        ),
        Feature("amx-int8", "avx512", {}, implies=("amx-tile",), in_cpuid_reader=False),
        Feature("amx-bf16", "avx512", {}, implies=("amx-tile",), in_cpuid_reader=False),
        Feature("dotprod", "neon", {"dot_quads_int8": "llvm.aarch64.neon.sdot.v4i32.v16i8"}),
        Feature("i8mm", "neon", {"dot_octets": "llvm.aarch64.neon.usmmla.v4i32.v16i8"}),
    )
}


@functools.cache
def extended_variant(name: str, needs: tuple[str, ...] = ()) -> Variant:
    """Returns the record of a variant with some optional features added."""
    variant = VARIANTS[name]._replace(optional_features=needs)
    for feature in map(FEATURES.__getitem__, needs):
        variant = variant._replace(
            features=(*variant.features, *feature.implies, feature.name),
            instructions={**variant.instructions, **feature.instructions},
        )
    return variant
