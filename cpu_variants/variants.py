"""One record per instruction set: everything that the compiler and the kernels know about it."""

from collections.abc import Mapping
from typing import NamedTuple


class GemmTiling(NamedTuple):
    """The register tile and the cache block of the float32 microkernel, in floats."""

    mr: int
    nr: int  # a power of two times the lanes: LLVM pads other vectors
    kc: int  # a packed block of B is `kc` by `nc`, and should fill about half of L2
    nc: int
    unrolls_full_tile: bool = True  # whether a convolution's largest tile can take two steps of K without spilling


class Variant(NamedTuple):
    name: str
    architecture: str
    features: tuple[str, ...]  # LLVM's spelling, with everything that they imply
    lanes: int  # float32 lanes in a register
    gemm: GemmTiling
    # LLVM intrinsics that do one register's worth of an op. An op that is not named here takes its portable form.
    # Each key starts with the name of the lowering that uses it, which is how it enters a kernel's cache key.
    instructions: Mapping[str, str]
    tune: str = "generic"  # whose scheduling model to use; enables no instructions
    optional_features: tuple[str, ...] = ()  # those that have been added to it, for one kernel


_SSE2 = ("sse", "sse2")
_SSE4 = (*_SSE2, "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_AVX2 = (*_SSE4, "avx", "avx2", "fma")
_AVX512 = (*_AVX2, "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl")

_SSE2_INSTRUCTIONS = {
    "nearest": "llvm.x86.sse2.cvtps2dq",
    "truncate": "llvm.x86.sse2.cvttps2dq",
    "saturate_int16": "llvm.x86.sse2.packssdw.128",
    "saturate_uint8": "llvm.x86.sse2.packuswb.128",
    "multiply_pairs": "llvm.x86.sse2.pmadd.wd",
    "multiply_high": "llvm.x86.sse2.pmulhu.w",
}

# Best first within an architecture.
VARIANTS = {
    variant.name: variant
    for variant in (
        Variant(
            "avx512",
            "x86_64",
            _AVX512,
            lanes=16,
            gemm=GemmTiling(mr=6, nr=64, kc=256, nc=512),
            instructions={
                "muladd_float32": "llvm.fma.v16f32",
                "muladd_float64": "llvm.fma.v8f64",
                "nearest": "llvm.x86.avx512.mask.cvtps2dq.512",
                "truncate": "llvm.x86.avx512.mask.cvttps2dq.512",
                "saturate_int16": "llvm.x86.avx512.packssdw.512",
                "saturate_uint16": "llvm.x86.avx512.packusdw.512",
                "saturate_uint8": "llvm.x86.avx512.packuswb.512",
                "lookup": "llvm.x86.avx512.pshuf.b.512",
                "dot_pairs": "llvm.x86.avx512.pmaddubs.w.512",
                "multiply_q15": "llvm.x86.avx512.pmul.hr.sw.512",
                "multiply_pairs": "llvm.x86.avx512.pmaddw.d.512",
                "multiply_high": "llvm.x86.avx512.pmulhu.w.512",
            },
            tune="x86-64-v4",
        ),
        Variant(
            "avx2",
            "x86_64",
            _AVX2,
            lanes=8,
            gemm=GemmTiling(mr=6, nr=16, kc=256, nc=256),
            instructions={
                "muladd_float32": "llvm.fma.v8f32",
                "muladd_float64": "llvm.fma.v4f64",
                "nearest": "llvm.x86.avx.cvt.ps2dq.256",
                "truncate": "llvm.x86.avx.cvtt.ps2dq.256",
                "saturate_int16": "llvm.x86.avx2.packssdw",
                "saturate_uint16": "llvm.x86.avx2.packusdw",
                "saturate_uint8": "llvm.x86.avx2.packuswb",
                "lookup": "llvm.x86.avx2.pshuf.b",
                "dot_pairs": "llvm.x86.avx2.pmadd.ub.sw",
                "multiply_q15": "llvm.x86.avx2.pmul.hr.sw",
                "multiply_pairs": "llvm.x86.avx2.pmadd.wd",
                "multiply_high": "llvm.x86.avx2.pmulhu.w",
            },
            tune="x86-64-v3",
        ),
        Variant(
            "sse4",
            "x86_64",
            _SSE4,
            lanes=4,
            gemm=GemmTiling(mr=5, nr=8, kc=256, nc=256),
            instructions={
                **_SSE2_INSTRUCTIONS,
                "saturate_uint16": "llvm.x86.sse41.packusdw",
                "lookup": "llvm.x86.ssse3.pshuf.b.128",
                "dot_pairs": "llvm.x86.ssse3.pmadd.ub.sw.128",
                "multiply_q15": "llvm.x86.ssse3.pmul.hr.sw.128",
            },
        ),
        Variant(
            "sse2",
            "x86_64",
            _SSE2,
            lanes=4,
            gemm=GemmTiling(mr=5, nr=8, kc=256, nc=256),
            instructions=_SSE2_INSTRUCTIONS,
        ),
        Variant(
            "neon",
            "aarch64",
            (),  # every aarch64 CPU has NEON, and LLVM does not always list it
            lanes=4,
            gemm=GemmTiling(mr=6, nr=16, kc=256, nc=256, unrolls_full_tile=False),
            instructions={
                "muladd_float32": "llvm.fma.v4f32",
                "muladd_float64": "llvm.fma.v2f64",
                "nearest": "llvm.aarch64.neon.fcvtns.v4i32.v4f32",
                "lookup": "llvm.aarch64.neon.tbl1.v16i8",
                "multiply_q15": "llvm.aarch64.neon.sqrdmulh.v8i16",
            },
        ),
    )
}


def baseline(architecture: str) -> Variant:
    """Returns the variant that every CPU of an architecture runs."""
    return [variant for variant in VARIANTS.values() if variant.architecture == architecture][-1]
