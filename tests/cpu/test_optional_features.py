"""Optional CPU features: who gets them, and the ops that they have instructions for."""

import numpy as np
import pytest
from anylane.cpu_variants.optional_features import FEATURES
from anylane.cpu_variants.simd.low_precision import (
    configure_tiles,
    dot_bfloat_pairs,
    dot_light_quads,
    dot_octets,
    dot_quads,
    dot_words,
    load_tile,
    lookup_256,
    multiply_tiles,
    narrow_half,
    release_tiles,
    store_tile,
    widen_half,
)
from anylane.cpu_variants.simd.ops import Pointer, bitcast, load, store, view
from anylane.cpu_variants.variants import VARIANTS
from numpy import float32, int8, int16, int32, uint8, uint16

import anylane as al
from anylane._diagnosis.report import make_report
from anylane._hardware import optional_features
from anylane._hardware.cpu import Cpu, Source
from anylane._runtimes.cpu.builder import CpuBuilder
from support.machine import NATIVE, require_target

XEON = (*VARIANTS["avx512"].features, "avxvnni", "avx512vnni", "avx512vbmi", "amx-tile", "amx-int8")
LINUX_XEON = (*VARIANTS["avx512"].features, "avx_vnni", "avx512_vnni", "avx512vbmi", "amx_tile", "amx_int8")
OLD_READER = (*VARIANTS["avx512"].features, "avx512vnni", "avx512vbmi")
BONNELL = ("sse", "sse2", "sse3", "ssse3")


@pytest.mark.parametrize(
    ("architecture", "system", "by_llvm", "by_cpuinfo", "expected"),
    [
        ("x86_64", "linux", XEON, LINUX_XEON, "ssse3 f16c avxvnni avx512vnni avx512vbmi amx-int8"),
        ("x86_64", "linux", XEON, OLD_READER, "ssse3 f16c avx512vnni avx512vbmi"),  # The OS does not know the others.
        ("x86_64", "win32", XEON, OLD_READER, "ssse3 f16c avxvnni avx512vnni avx512vbmi"),
        ("x86_64", "linux", BONNELL, LINUX_XEON, "ssse3"),  # Inside an emulator, py-cpuinfo sees the host.
        ("x86_64", "linux", ("sse", "sse2", "avx512vnni"), LINUX_XEON, ""),
        ("aarch64", "linux", ("dotprod",), LINUX_XEON, "dotprod"),
    ],
)
def test_a_feature_needs_its_variant_and_every_source_that_could_know(
    architecture, system, by_llvm, by_cpuinfo, expected
):
    cpu = Cpu(architecture, Source("", by_llvm), Source("", by_cpuinfo), system=system)
    assert [name for name, each in FEATURES.items() if optional_features.is_present(cpu, each)] == expected.split()


def test_amx_is_used_only_if_the_os_allows_it(monkeypatch):
    xeon = Cpu("x86_64", Source("", XEON), Source("", LINUX_XEON), system="linux")
    monkeypatch.delenv(optional_features.VARIABLE, raising=False)
    monkeypatch.setattr(optional_features, "this_cpu", lambda: xeon)
    for answer in (False, True):
        monkeypatch.setattr(optional_features, "_request_tiles", lambda answer=answer: answer)
        assert (
            CpuBuilder("avx512").available("amx-int8", "avx512vnni", "avxvnni")
            == ("amx-int8", "avx512vnni")[1 - answer :]
        )


def test_the_environment_switches_features_off(monkeypatch):
    monkeypatch.setenv(optional_features.VARIABLE, " AMX_TILE, avx512_vnni ssse3,")
    assert optional_features.disabled() == {"amx-int8", "amx-bf16", "avx512vnni", "ssse3"}
    assert not CpuBuilder("sse2").has("ssse3") and make_report()["optional_features"]["ssse3"] is False
    monkeypatch.setenv(optional_features.VARIABLE, "vnni")
    with pytest.raises(al.ValidationError, match=r"ANYLANE_DISABLE_FEATURES: expected some of ssse3, .*got 'vnni'"):
        CpuBuilder("sse2").has("ssse3")


def run_both_ways(variant, needs, kernel, arrays, count):
    """Returns the int32 words that a kernel writes when it is compiled, and in plain Python."""
    require_target(variant)
    build, expected = CpuBuilder(variant), np.zeros(count, int32)
    if build.available(*needs) != needs:
        pytest.skip(f"this CPU lacks {needs}")
    operands = [build.argument(al.Spec(a.shape, a.dtype), a) for a in arrays]
    build.run(build.kernel("test", kernel, (), needs), 1, 1, *operands, build.result(al.Spec((count,), int32), None))
    with np.errstate(all="ignore"):
        kernel(0, 1, *map(Pointer, arrays), Pointer(expected))
    return build.finish().run(list(arrays), None)[0], expected


def bfloats(rng, count):
    """Small whole numbers, whose sums are exact in any order."""
    return (rng.integers(-8, 9, count).astype(float32).view(np.uint32) >> 16).astype(uint16)


def vector_ops(begin, end, data, light, bfloat, floats, halves, out):
    sums, unsigned, signed = load(view(data, int32), 0, 16), load(data, 64, 64), load(view(data, int8), 128, 64)
    store(out, 0, dot_quads(sums, unsigned, signed))
    words = dot_words(sums, bitcast(unsigned, int16), bitcast(signed, int16))
    store(out, 16, dot_quads(words, bitcast(unsigned, int8), signed))
    store(out, 32, dot_light_quads(sums, unsigned, load(light, 0, 64)))
    store(out, 48, dot_octets(load(view(data, int32), 0, 4), load(data, 64, 16), load(view(data, int8), 128, 16)))
    store(out, 52, bitcast(lookup_256(data, load(data, 192, 64)), int32))
    store(out, 68, bitcast(dot_bfloat_pairs(load(floats, 0, 16), load(bfloat, 0, 32), load(bfloat, 32, 32)), int32))
    for i in range(0, 65536, 16):
        store(view(out, float32), 84 + i, widen_half(load(halves, i, 16)))
    for i in range(0, 4 * 65536, 16):
        store(view(out, uint16), 2 * (84 + 65536) + i, narrow_half(load(floats, 16 + i, 16)))


EXTENDED = [(each.variant, (name,)) for name, each in FEATURES.items() if each.variant in NATIVE and "amx" not in name]


@pytest.mark.parametrize(("variant", "needs"), [*((name, ()) for name in NATIVE), *EXTENDED], ids=str)
def test_ops_match_their_definitions(variant, needs):
    rng, halves = np.random.default_rng(0), np.arange(65536, dtype=uint16)
    data = rng.integers(0, 256, 256, uint8)
    data[64:80], data[128:136], data[136:144] = 255, 127, 128
    light = np.r_[[64, 64, -64, -64, 127, 1, -128, 0, 127, -128], rng.integers(-64, 65, 54)].astype(int8)
    # Every float16, the ties halfway to the next, and the floats on both sides of those.
    with np.errstate(invalid="ignore"):
        exact = halves.view(np.float16).astype(float32)
        ties = np.where(np.abs(exact) == 65504, np.copysign(65520, exact), (exact + np.roll(exact, -1)) / 2)
        floats = np.r_[np.arange(16), exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)].astype(float32)
    arrays = data, light, bfloats(rng, 64), floats, halves
    got, expected = run_both_ways(variant, needs, vector_ops, arrays, 84 + 3 * 65536)
    np.testing.assert_array_equal(got[:84], expected[:84])
    for part, dtype in ((slice(84, 84 + 65536), float32), (slice(84 + 65536, None), np.float16)):
        a, b = got[part].view(dtype), expected[part].view(dtype)
        np.testing.assert_array_equal(a, b)
        np.testing.assert_array_equal(np.signbit(a), np.signbit(b))


@pytest.mark.parametrize(("feature", "SUM"), [("amx-int8", int32), ("amx-bf16", float32)])
def test_tile_ops_match_their_definitions(feature, SUM):
    def kernel(begin, end, factors, start, out):
        configure_tiles()
        load_tile(0, start, 0)
        load_tile(4, factors, 128)
        load_tile(7, factors + 64, 128)
        multiply_tiles(0, 4, 7, SUM)
        store_tile(0, out, 16)
        release_tiles()

    rng = np.random.default_rng(0)
    factors = rng.integers(0, 256, 2048, uint8) if SUM is int32 else bfloats(rng, 1024).view(uint8)
    np.testing.assert_array_equal(
        *run_both_ways("avx512", (feature,), kernel, [factors, np.arange(16, dtype=SUM)], 256)
    )
