"""Each verb, compiled for each variant, against its NumPy definition."""

import numpy as np
import pytest
from anylane.cpu_variants.compiler.lowering.registry import OPS
from anylane.cpu_variants.simd import ops
from anylane.cpu_variants.simd.ops import (
    Pattern,
    Pointer,
    all_of,
    any_bits,
    bitcast,
    bits_of,
    cast,
    concat,
    constant,
    divide_integers,
    dot_pairs,
    entry,
    exchange,
    gather,
    greatest_of,
    least_of,
    load,
    load_at,
    load_first,
    load_strided,
    lookup,
    lowest_bit,
    maximum,
    minimum,
    muladd,
    multiply_high,
    multiply_pairs,
    multiply_q15,
    nearest,
    prefetch,
    prefetch_far,
    quotient,
    registers,
    saturate,
    scatter,
    shuffle,
    splat,
    store,
    store_at,
    store_first,
    store_strided,
    sum_of,
    take,
    truncate,
    view,
    where,
)
from numpy import float32, int16, int32, int64, uint8, uint16

import anylane as al
from anylane._runtimes.cpu.builder import CpuBuilder
from support.machine import NATIVE, require_target

PAIR, ODD_ORDER, NETWORK = Pattern((-64, 64)), Pattern((2, 0, 2, 1)), Pattern((0, 1, 1, 2, 0, 1))


def exercise(N):
    """Writes one row of `out` per expression."""

    def floats(f, wild, out):
        x, y, w = load(f, 0, N), load(f, N, N), load(wild, 0, N)
        store(out, 0, nearest(x))
        store(out, 128, truncate(w))
        store(out, 256, cast(x, int32))
        store(out, 384, bitcast(x * y + 0.25 - y / 3.0, int32))
        store(out, 512, bitcast(minimum(w, y), int32))
        store(out, 640, bitcast(maximum(w, y), int32))
        store(out, 768, bitcast(where((w != w) | (w >= y) & (x < 1.0), x, 2.0), int32))
        small = cast(nearest(x) & 255, float32)  # exact, whether or not it is fused
        store(out, 896, cast(muladd(small, 3.0, small), int32))
        store(out, 1024, maximum(nearest(minimum(9.0, w)), 0))

    def integers(i, out):
        a, b = load(i, 0, N), load(i, N, N)
        store(out, 0, (a * b ^ a << 3) + (b >> 7) - (1 - a))
        store(out, 128, cast(saturate(a >> 14, int16), int32))
        store(out, 256, cast(saturate(a >> 14, uint16), int32))
        store(out, 384, cast(saturate(a >> 22, uint8), int32))
        store(out, 512, cast(saturate(cast(a >> 22, int16), uint8), int32))
        store(out, 640, cast(multiply_q15(cast(a, int16), cast(b, int16) | 1), int32))
        store(out, 768, cast(dot_pairs(load(view(i, uint8), 0, N), PAIR), int32))
        store(out, 896, cast(cast(a, uint16) >> 3, int32))
        store(out, 1024, bitcast(lookup(bitcast(a, uint8), bitcast(b, uint8) & 15), int32))
        store(out, 1280, quotient(a, b >> 20 & -4 | 2))
        store(out, 1408, cast(quotient(cast(a, int64) << 9, cast(b >> 9 & -4 | 2, int64)), int32))
        out[1152], out[1153] = all_of(a == a), all_of((a > 0) | (b > 0))
        out[1154], out[1155] = any_bits(a & 6, 9), any_bits(a, 1)

    def moves(i, offsets, out):
        prefetch(i, 10**9)
        prefetch_far(i, -(10**9))
        store(out, 0, gather(i, offsets, 4, 1))
        store(out, 128, gather(i, offsets, 3, 2))
        store(view(out, uint8), 1024, gather(view(i, uint8), offsets, 5, 3))
        store(out, 384, load_strided(i, 7, 3, 4))
        scatter(out + 512, offsets, load(i, 0, 8), 2)
        store_strided(out + 768, 3, load(i, 0, 8), 4)
        store(out, 1024, take(i, load(offsets, 0, 8)))
        store(view(out, uint8), 4200, take(view(i, uint8), load(offsets, 0, 8)))
        store_at(out + 1100, NETWORK, load_at(i, ODD_ORDER, 6), 4)
        kept = registers(splat(7, int32, 4), 2)
        kept[1] = shuffle(load(i, 0, 4), ODD_ORDER)
        store(out, 896, concat(kept[0], kept[1]))

    def more(i, offsets, out):
        a, b = load(i, 0, N), load(i, N, N)
        store(out, 0, multiply_pairs(bitcast(a, int16), bitcast(b, int16)))
        store(out, 128, cast(multiply_high(cast(a, uint16), cast(b, uint16)), int32))
        store(out, 256, load_first(i, 3, offsets[0] + 1, N))
        store_first(out, 384, offsets[1] + 1, a)
        three = registers(a, 3)
        three[1], three[2] = b, a ^ b
        exchange(three, NETWORK)
        store(out, 512, three[1])
        store(out, 640, constant(ODD_ORDER, int32) + entry(ODD_ORDER, offsets[2] & 3))
        store(
            out, 896, divide_integers(a, b >> 29) ^ cast(divide_integers(cast(a, uint16), cast(b & 3, uint16)), int32)
        )
        out[768], out[769], out[770] = sum_of(a), least_of(a), greatest_of(cast(a, uint16))
        out[771], out[772] = bits_of(a > b) & 0x7FFFFFFF, lowest_bit(bits_of((a > b) | (a == greatest_of(a))))

    def kernel(begin, end, f, wild, i, offsets, out):
        more(i, offsets, out + 6000)
        floats(f, wild, out)
        integers(i, out + 2048)
        moves(i, offsets, out + 4096)

    return kernel


def run_compiled(variant, function, arrays, count):
    build = CpuBuilder(variant)
    operands = [build.argument(al.Spec(a.shape, a.dtype), a) for a in arrays]
    out = np.zeros(count, int32)
    build.run(build.kernel("test", function, ()), 1, 1, *operands, build.result(al.Spec((count,), int32), out))
    return build.finish().run(list(arrays), [out])[0]


@pytest.mark.parametrize("lanes", [4, 64], ids=["narrow", "wide"])
@pytest.mark.parametrize("variant", NATIVE)
def test_verbs_match_their_definitions(variant, lanes):
    require_target(variant)
    rng, kernel = np.random.default_rng(0), exercise(lanes)
    for _ in range(30):
        arrays = [
            (rng.integers(-4000, 4000, 128) / 4 * rng.choice([1, 1, 2**14 + 1], 128)).astype(float32),
            rng.choice(float32([np.nan, np.inf, -np.inf, 2**31, -(2**31), 3e9, -1.75, 2**30, 0.5]), 128),
            rng.integers(-(2**31), 2**31, 128).astype(int32),
            rng.integers(0, 100, 8).astype(int32),
        ]
        expected = np.zeros(7000, int32)
        with np.errstate(all="ignore"):
            kernel(0, 1, *map(Pointer, arrays), Pointer(expected))
        np.testing.assert_array_equal(run_compiled(variant, kernel, arrays, 7000), expected)


def test_every_verb_is_lowered_and_exercised():
    verbs = {name for name, value in vars(ops).items() if getattr(value, "__module__", None) == ops.__name__}
    verbs -= {"Pattern", "Pointer"}
    assert verbs == {verb.__name__ for verb in OPS if getattr(verb, "__module__", None) == ops.__name__}
    assert verbs <= set(globals())


def test_a_mistake_in_a_kernel_names_its_line():
    def kernel(begin, end, out):
        store(out, 0, splat(1, float32, 4))

    line = kernel.__code__.co_firstlineno + 1
    with pytest.raises(al.CompileError, match=rf"(?s)expected a vector of int32.*line {line}"):
        run_compiled(NATIVE[-1], kernel, [], 4)


def test_an_object_that_needs_a_library_is_refused():
    from anylane.cpu_variants.compiler.backend import assemble
    from anylane.cpu_variants.variants import VARIANTS

    module = "declare void @elsewhere()\ndefine void @entry()\n{\n  call void @elsewhere()\n  ret void\n}"
    with pytest.raises(ValueError, match="needs elsewhere"):
        assemble([module], VARIANTS[NATIVE[-1]], "entry", "linux")
