// Activations, and the functions that OpenCL C lacks. cpu_variants/simd/math.py has the CPU's.

// Where a device has no fused multiply-add, fma() is a slow emulation.
#ifdef FP_FAST_FMAF
#define MULADD fma
#else
#define MULADD mad
#endif

static inline float sigmoid(float x)
{
    const float e = exp(-fabs(x));
    return (x < 0.0f ? e : 1.0f) / (1.0f + e);
}

// NaN passes through.
static inline float bounded(float x, float low, float high)
{
    x = low > x ? low : x;
    return high < x ? high : x;
}

static inline float swish(float x) { return x * sigmoid(x); }
static inline float hard_swish(float x) { return x * bounded(x * (1.0f / 6.0f) + 0.5f, 0.0f, 1.0f); }
static inline float leaky_relu(float x, float slope) { return x < 0.0f ? x * slope : x; }
static inline float elu(float x, float alpha) { return x < 0.0f ? expm1(x) * alpha : x; }
static inline float softplus(float x) { return (x < 0.0f ? 0.0f : x) + log1p(exp(-fabs(x))); }
static inline float gelu(float x) { return x < -10.0f ? 0.0f : x * (0.5f * erfc(x * -M_SQRT1_2_F)); }
static inline float gelu_tanh(float x) { return x * sigmoid((x * x * 0.07135481627f + 1.59576912161f) * x); }

static inline long cut_to_long(float x)
{
    return x != x ? 0 : x >= 0x1p63f ? LONG_MAX : x <= -0x1p63f ? LONG_MIN : (long)x;
}

// Small whole powers are products, which are exact where they can be.
static inline float power(float x, float y)
{
    if (!(y >= 0.0f && y <= 16.0f && y == rint(y)))
        return pow(x, y);
    float result = 1.0f;
    for (int exponent = (int)y; exponent; exponent >>= 1, x *= x)
        result = exponent & 1 ? result * x : result;
    return result;
}

static inline long whole_power(long x, long y)
{
    if (y < 0 && x != 1 && x != -1)
        return 0;
    ulong result = 1, base = x;
    for (long exponent = y < 0 ? y & 1 : y; exponent; exponent >>= 1, base *= base)
        result = exponent & 1 ? result * base : result;
    return result;
}

static inline long whole_quotient(long a, long b)
{
    return b == 0 || b == -1 ? (long)((ulong)a * (ulong)b) : a / b;
}

static inline int scrambled(uint h)
{
    h = (h ^ h >> 16) * 0x85EBCA6Bu;
    h = (h ^ h >> 13) * 0xC2B2AE35u;
    return h ^ h >> 16;
}
