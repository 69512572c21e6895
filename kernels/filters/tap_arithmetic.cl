// The arithmetic of tap filters, as in cpu_variants/filters/tap_arithmetic.py.
// Defines: KIND, one of the kinds below; RESULT, the output's type; FLOATING_RESULT, whether that is float.

#include "common/image.cl"

#define FLOAT 0
#define INTEGER 1
#define MEAN 2
#define Q15 3
#define MINIMUM 4
#define MAXIMUM 5
#define MEDIAN 6

#if KIND == FLOAT
typedef Real Total;
#elif PAIRED
typedef uint Total;
#else
typedef int Total;
#endif

// PAIRED keeps two bytes in the halves of one total. Many GPUs compare both at once, but NVIDIA's needs explicit PTX.
#if PAIRED && NVIDIA >= 90
#define DEFINE_U16X2(name, instruction) \
    static inline uint name(uint a, uint b) \
    { \
        uint c; \
        asm(instruction " %0, %1, %2;" : "=r"(c) : "r"(a), "r"(b)); \
        return c; \
    }
DEFINE_U16X2(MIN_TOTAL, "min.u16x2")
DEFINE_U16X2(MAX_TOTAL, "max.u16x2")
#elif PAIRED
#define MIN_TOTAL(a, b) as_uint(min(as_ushort2(a), as_ushort2(b)))
#define MAX_TOTAL(a, b) as_uint(max(as_ushort2(a), as_ushort2(b)))
#else
#define MIN_TOTAL min
#define MAX_TOTAL max
#endif

#define EPILOGUE float offset, long bias, long divisor, long sign_offset

static inline Total convert(PIXEL value)
{
    return KIND == Q15 ? (Total)((int)value << 7) : KIND >= MINIMUM ? (Total)to_key(value) : (Total)value;
}

// A total may start as this, instead of taking its first value apart.
#if KIND == FLOAT
#define IDENTITY -0.0f
#else
#define IDENTITY (KIND == MINIMUM ? INT_MAX : KIND == MAXIMUM ? INT_MIN : 0)
#endif

static inline Total combine(Total total, Total value, Total weight, bool is_first)
{
#if KIND >= MINIMUM
    return is_first ? value : KIND == MINIMUM ? MIN_TOTAL(total, value) : MAX_TOTAL(total, value);
#elif KIND == Q15
    return total + ((value * weight + 16384) >> 15);
#else
    return is_first ? value * weight : total + value * weight;
#endif
}

static inline RESULT finalize(Total total, EPILOGUE)
{
#if KIND >= MINIMUM
    return from_key(total);
#elif KIND == Q15
    return JOIN(convert_, RESULT, _sat)((total + 64) >> 7);
#elif KIND == MEAN
    return (int)(((uint)total + (uint)bias) / (uint)divisor) - (int)sign_offset;
#elif KIND == INTEGER
    return JOIN(convert_, RESULT, _sat)(total + (int)bias);
#elif FLOATING_RESULT
    return total + offset;
#else
    return JOIN(convert_, RESULT, _sat_rte)(total + offset);
#endif
}
