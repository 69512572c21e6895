"""Each variant's objects use its own vector width, and no instruction above its features. Any host can check all."""

import functools
import itertools
import re

import llvmlite.binding as llvm
import pytest
from anylane.cpu_variants.optional_features import FEATURES
from anylane.cpu_variants.variants import VARIANTS

from anylane._runtimes.cpu import dry_run
from support.declared import IS_THOROUGH, OPERATORS, examples, object_code, object_files, requests

pytestmark = pytest.mark.slow

iced = pytest.importorskip("iced_x86")
capstone = pytest.importorskip("capstone")

# Written out here, so that a mistake in a variant's record shows.
BASELINE = {"INTEL8086", "INTEL186", "INTEL286", "INTEL386", "INTEL486", "X64", "CMOV", "MULTIBYTENOP", "PAUSE"}
ALLOWED = {"sse2": BASELINE | {"SSE", "SSE2"}}
ALLOWED["sse4"] = ALLOWED["sse2"] | {"SSE3", "SSSE3", "SSE4_1", "SSE4_2", "POPCNT"}
ALLOWED["avx2"] = ALLOWED["sse4"] | {"AVX", "AVX2", "FMA"}
ALLOWED["avx512"] = ALLOWED["avx2"] | {"AVX512F", "AVX512BW", "AVX512DQ", "AVX512VL", "F16C"}
OPTIONAL = {
    "ssse3": {"SSE3", "SSSE3"},
    "f16c": {"F16C"},
    "avxvnni": {"AVX_VNNI"},
    "avx512vnni": {"AVX512_VNNI"},
    "avx512vbmi": {"AVX512_VBMI"},
    "avx512bf16": {"AVX512_BF16"},
    "amx-int8": {"AMX_TILE", "AMX_INT8"},
    "amx-bf16": {"AMX_TILE", "AMX_BF16"},
}
OPTIONAL_ON_ARM = {"dotprod": {"sdot", "udot"}, "i8mm": {"usmmla", "smmla", "ummla", "usdot", "sudot"}}
WIDTH = {"sse2": 16, "sse4": 16, "avx2": 32, "avx512": 64}
FEATURE_NAMES = {value: name for name, value in vars(iced.CpuidFeature).items() if name.isupper()}


def text_of(code):
    return b"".join(section.data() for section in llvm.ObjectFileRef.from_data(code).sections() if section.is_text())


@functools.cache
def x86_profile(code):
    """The features that an object needs, and its widest register in bytes."""
    features, widest = set(), 0
    for instruction in iced.Decoder(64, text_of(code)):
        assert instruction.code != iced.Code.INVALID
        if instruction.mnemonic != iced.Mnemonic.TZCNT:  # `rep bsf`: older CPUs ignore the prefix
            features |= {FEATURE_NAMES[feature] for feature in instruction.cpuid_features()}
        registers = map(instruction.op_register, range(instruction.op_count))
        sizes = [iced.RegisterExt.size(each) for each in registers if not iced.RegisterExt.is_tmm(each)]
        widest = max([widest, *sizes])
    return features, widest


def narrow_by_design(kernel):
    """Less than a vector of work; strips of A, which are 6 floats wide; turning 3-byte pixels; tables; and counting."""
    return (
        kernel.endswith(("_short", "_table")) or kernel in ("gemm_pack_6", "rearrange_3") or kernel.startswith("count_")
    )


def check_x86(variant, name):
    used = set()
    for request, code in object_files(name, variant, examples(name)):
        kernel, (features, widest) = request.name, x86_profile(code)
        assert features <= ALLOWED[variant].union(*map(OPTIONAL.get, request.needs)), (variant, kernel)
        named = set(request.needs) - {"ssse3"}  # That one is also offered to any kernel that shuffles.
        assert all(features & OPTIONAL[need] for need in named), f"{kernel} does not use {named}"
        if not narrow_by_design(kernel):
            assert widest == WIDTH[variant], (variant, kernel)
        used |= features
    assert variant != "sse2" or name not in ("remap", "resize", "convert_color", "quantized_conv") or "SSSE3" in used
    below = list(ALLOWED)[list(ALLOWED).index(variant) - 1]
    if variant not in ("sse2", "sse4") or (variant == "sse4" and name in ("remap", "resize")):
        assert used - ALLOWED[below]


def check_neon(name):
    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    for request, code in object_files(name, "neon", examples(name)[:: 1 if IS_THOROUGH else 4]):
        kernel, text = request.name, text_of(code)
        _, _, mnemonics, operands = zip(*decoder.disasm_lite(text, 0))
        assert {need for need, own in OPTIONAL_ON_ARM.items() if own & set(mnemonics)} == set(request.needs), kernel
        assert len(operands) == len(text) // 4, kernel
        assert narrow_by_design(kernel) or any(re.search(r"\bv\d+\.(4s|8h|16b)|\bq\d+", each) for each in operands), (
            kernel
        )
        assert not any(re.search(r"\bz\d+\.", each) for each in operands), kernel  # SVE


@pytest.mark.parametrize("name", OPERATORS)
def test_every_variant(name):
    """In one process, where variants of one width share the slower half of compiling."""
    for variant in WIDTH:
        check_x86(variant, name)
    check_neon(name)


@pytest.mark.parametrize("variant", ["avx2", "avx512"])
def test_the_gemm_tile_stays_in_registers(variant):
    """If LLVM does not unroll the tile, results are right, but five times slower."""
    code = next(c for each, c in object_files("gemm", variant, examples("gemm")[:1]) if each.name == "gemm_float32")
    sums = {i.op0_register for i in iced.Decoder(64, text_of(code)) if str(i).startswith("vfmadd")}
    tiling = VARIANTS[variant].gemm
    assert len(sums) >= tiling.mr * tiling.nr // VARIANTS[variant].lanes


def test_a_large_frame_is_probed_on_windows():
    """There, a frame that steps over the stack's guard page ends the process."""
    request = next(each for each in requests("grid_sample", "avx512", examples("grid_sample")) if "grid" in each.name)
    code = list(iced.Decoder(64, text_of(object_code(request, "win32"))))
    call = next(n for n, instruction in enumerate(code) if instruction.mnemonic == iced.Mnemonic.CALL)
    returns = [n for n, instruction in enumerate(code) if instruction.mnemonic == iced.Mnemonic.RET]
    size, (room, *touches, _, _) = code[call - 1].immediate(1), code[returns[-2] + 1 :]  # the probe comes last
    assert size > 4096 and str(code[call + 1]) == "sub rsp,rax"
    places = [room.immediate(1), *(each.memory_displacement for each in touches)]
    assert all(each.op1_kind == iced.OpKind.IMMEDIATE8 for each in touches)
    assert all(0 < a - b <= 4096 for a, b in itertools.pairwise(places)) and places[0] - places[-1] > size


def test_the_scheduler_runs_on_any_x86():
    parts = [request for request in dry_run.scheduler_kernels() if request.variant != "neon"]
    assert len(parts) == 2 and all(x86_profile(object_code(part))[0] <= ALLOWED["sse2"] for part in parts)


def test_the_scheduler_yields_as_it_spins_on_arm():
    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    parts = [text_of(object_code(request)) for request in dry_run.scheduler_kernels() if request.variant == "neon"]
    assert len(parts) == 2 and all("yield" in {each[2] for each in decoder.disasm_lite(text, 0)} for text in parts)


def test_every_variant_is_covered():
    assert set(VARIANTS) == {*WIDTH, "neon"} and set(FEATURES) == {*OPTIONAL, *OPTIONAL_ON_ARM}
