// Arithmetic that gives the CPU's bits.
//
// OpenCL lets a quotient or a root be a few units out, but `fma` is always exact. So a result is refined, and then
// moved to whichever neighbour the exact remainders show to be the nearest. That holds away from overflow and denormals.

// The CPU targets round after every multiply.
#pragma OPENCL FP_CONTRACT OFF

static inline bool is_moderate(float x)
{
    return fabs(x) > 0x1p-100f && fabs(x) < 0x1p120f;
}

static inline float exact_divide(float a, float b)
{
    float q = a / b;
    if (!(is_moderate(a) && is_moderate(b) && is_moderate(q)))
        return q;
    q += fma(-b, q, a) / b;
    const float smaller = as_float(as_int(q) - 1), larger = as_float(as_int(q) + 1), rest = fabs(fma(-b, q, a));
    return fabs(fma(-b, smaller, a)) < rest ? smaller : fabs(fma(-b, larger, a)) < rest ? larger : q;
}

static inline float exact_sqrt(float x)
{
    float s = sqrt(x);
    if (!is_moderate(x))
        return s;
    s += fma(-s, s, x) / (2.0f * s);
    const float smaller = as_float(as_int(s) - 1), larger = as_float(as_int(s) + 1);
    return fma(-s, smaller, x) <= 0.0f ? smaller : fma(-s, larger, x) > 0.0f ? larger : s;
}
