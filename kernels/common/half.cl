// Converts between float and the bits of a float16 or a bfloat16, to nearest with ties to even.
// Storage in half is part of every OpenCL, unlike arithmetic.

static inline float widen_half(ushort bits)
{
    return vload_half(0, (const private half *)&bits);
}

static inline ushort narrow_half(float x)
{
    ushort bits;
    vstore_half_rte(x, 0, (private half *)&bits);
    return bits;
}

static inline float widen_bfloat(ushort bits)
{
    return as_float((uint)bits << 16);
}

static inline ushort narrow_bfloat(float x)
{
    const uint bits = as_uint(x);
    return (x != x ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
