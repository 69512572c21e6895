// What the OpenCL C that is generated from a Python kernel calls.
//
// Defines: ROUNDS_CORRECTLY, if the program is built with correctly rounded division and roots; HAS_DOUBLE and
// HAS_LONG_ATOMICS, if it uses those. A `status` is laid out as cpu_variants/common/lanes.py describes.

#include "common/exact_math.cl"

#if ROUNDS_CORRECTLY
#define exact_divide(a, b) ((a) / (b))
#define exact_sqrt sqrt
#endif

// The product is exact, so fusing changes no bit. Where a device has no such instruction, `fma` is very slow.
#if NVIDIA || defined(FP_FAST_FMAF)
#define EXACT_MULADD fma
#else
#define EXACT_MULADD(a, b, c) ((a) * (b) + (c))
#endif

#define FAIL(site, index) { status[0] = 1; status[1 + 2 * (site)] = 1; status[2 + 2 * (site)] = (index); return; }

// Counts a negative index from the end, and fails unless it is then in range.
#define CHECK_INDEX(checked, index, size, site) \
    if ((index) < -(size) || (index) >= (size)) FAIL(site, index) \
    const int checked = (int)(index) < 0 ? (int)(index) + (size) : (int)(index);

// Defines an atomic update of any type, which swaps in the new bits until no other work-item has come in between.
#define DEFINE_UPDATE(name, T, Bits, swap, next) \
    static inline void name##_##T(global T *p, T value) \
    { \
        Bits seen = *(volatile global Bits *)p; \
        for (;;) { \
            const T old = as_##T(seen); \
            const Bits expected = seen, wanted = as_##Bits((T)(next)); \
            if (wanted == expected || (seen = swap((volatile global Bits *)p, expected, wanted)) == expected) \
                return; \
        } \
    }
#define DEFINE_EXTREMES(T, Bits, swap) \
    DEFINE_UPDATE(update_min, T, Bits, swap, value < old ? value : old) \
    DEFINE_UPDATE(update_max, T, Bits, swap, value > old ? value : old)

#define update_add_int atomic_add
#define update_min_int atomic_min
#define update_max_int atomic_max
#define update_add_uint atomic_add
#define update_min_uint atomic_min
#define update_max_uint atomic_max
DEFINE_EXTREMES(float, uint, atomic_cmpxchg)
#if NVIDIA
static inline void update_add_float(global float *p, float value)
{
    asm volatile("red.global.add.f32 [%0], %1;" : : "l"(p), "f"(value) : "memory");
}
#else
DEFINE_UPDATE(update_add, float, uint, atomic_cmpxchg, old + value)
#endif

#if HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if HAS_LONG_ATOMICS
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define update_add_long atom_add
#define update_add_ulong atom_add
DEFINE_EXTREMES(long, ulong, atom_cmpxchg)
DEFINE_EXTREMES(ulong, ulong, atom_cmpxchg)
#if HAS_DOUBLE
DEFINE_EXTREMES(double, ulong, atom_cmpxchg)
#if NVIDIA >= 60
static inline void update_add_double(global double *p, double value)
{
    asm volatile("red.global.add.f64 [%0], %1;" : : "l"(p), "d"(value) : "memory");
}
#else
DEFINE_UPDATE(update_add, double, ulong, atom_cmpxchg, old + value)
#endif
#endif
#endif
