// The primitives of expressions, for float, int and int64, which is an ivec2.

#include "common/math.glsl"

int to_int32(int x) { return x; }
int to_int32(bool x) { return int(x); }
int to_int32(float x) { return int(x); }
int to_int32(ivec2 x) { return x.x; }
#define to_uint8(x) (to_int32(x) & 0xFF)
#define to_uint16(x) (to_int32(x) & 0xFFFF)
#define to_int8(x) bitfieldExtract(to_int32(x), 0, 8)
#define to_int16(x) bitfieldExtract(to_int32(x), 0, 16)
float to_float32(float x) { return rounded(x); }
float to_float32(int x) { return rounded(float(x)); }
ivec2 to_int64(int x) { return ivec2(x, x >> 31); }
ivec2 to_int64(ivec2 x) { return x; }

int saturate_int32(int x) { return x; }
int saturate_int32(ivec2 x) { return x.y == x.x >> 31 ? x.x : (x.y >> 31) ^ 0x7FFFFFFF; }
#define saturate_uint8(x) clamp(saturate_int32(x), 0, 255)
#define saturate_int8(x) clamp(saturate_int32(x), -128, 127)
#define saturate_uint16(x) clamp(saturate_int32(x), 0, 65535)
#define saturate_int16(x) clamp(saturate_int32(x), -32768, 32767)

float do_add(float a, float b) { return rounded(a + b); }
float do_subtract(float a, float b) { return a - b; }
float do_multiply(float a, float b) { return rounded(a * b); }
int do_add(int a, int b) { return a + b; }
int do_subtract(int a, int b) { return a - b; }
int do_multiply(int a, int b) { return a * b; }

ivec2 do_add(ivec2 a, ivec2 b)
{
    uint carry, low = uaddCarry(uint(a.x), uint(b.x), carry);
    return ivec2(int(low), a.y + b.y + int(carry));
}

ivec2 do_subtract(ivec2 a, ivec2 b)
{
    return ivec2(a.x - b.x, a.y - b.y - int(uint(a.x) < uint(b.x)));
}

ivec2 do_multiply(ivec2 a, ivec2 b)
{
    uint high, low;
    umulExtended(uint(a.x), uint(b.x), high, low);
    return ivec2(int(low), int(high) + a.x * b.y + a.y * b.x);
}

bool do_less(ivec2 a, ivec2 b) { return a.y < b.y || (a.y == b.y && uint(a.x) < uint(b.x)); }
bool do_less_equal(int a, int b) { return a <= b; }
bool do_equal(int a, int b) { return a == b; }
bool do_equal(float a, float b) { return !is_nan(a) && !is_nan(b) && a == b; }
#define do_not_equal(a, b) !do_equal(a, b)
#define do_or(a, b) ((a) | (b))
#define do_select(mask, a, b) ((mask) != 0 ? (a) : (b))

int do_minimum(int a, int b) { return min(a, b); }
int do_maximum(int a, int b) { return max(a, b); }
ivec2 do_minimum(ivec2 a, ivec2 b) { return do_less(a, b) ? a : b; }
ivec2 do_maximum(ivec2 a, ivec2 b) { return do_less(a, b) ? b : a; }
int do_distance(int a, int b) { return abs(a - b); }

float do_divide(float a, float b) { return a / b; }
float do_abs(float x) { return abs(x); }
float do_square(float x) { return x * x; }
float do_sqrt(float x) { return sqrt(x); }

int do_round(float x)
{
    return is_nan(x) ? 0 : x >= 2147483648.0 ? 0x7FFFFFFF : int(roundEven(max(x, -2147483648.0)));
}

int do_scrambled(int x)
{
    uint h = uint(x);
    h = (h ^ h >> 16) * 0x85EBCA6Bu;
    h = (h ^ h >> 13) * 0xC2B2AE35u;
    return int(h ^ h >> 16);
}

// GLSL leaves the rounding of packHalf2x16, and its denormals, to the driver.
float do_widen_half(int bits)
{
    int size = bits & 0x7FFF, rebiased = (size << 13) + (size >= 0x7C00 ? 224 << 23 : 112 << 23);
    return intBitsToFloat((size < 0x400 ? floatBitsToInt(float(size) / 16777216.0) : rebiased) | (bits ^ size) << 16);
}

int do_narrow_half(float x)
{
    int bits = floatBitsToInt(x), size = bits & 0x7FFFFFFF;
    int normal = (size + 0xFFF - (112 << 23) + (size >> 13 & 1)) >> 13, special = size > 255 << 23 ? 0x7E00 : 0x7C00;
    int result = size < 113 << 23 ? int(roundEven(abs(x) * 16777216.0)) : size < 143 << 23 ? normal : special;
    return result | (bits >> 16 & 0x8000);
}

float do_widen_bfloat(int bits) { return intBitsToFloat(bits << 16); }

int do_narrow_bfloat(float x)
{
    int bits = floatBitsToInt(x);
    return (is_nan(x) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
