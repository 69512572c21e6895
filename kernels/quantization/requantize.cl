// The epilogue of integer layers, with the steps of cpu_variants/quantization/requantize.py and its numbers for kinds.
// The result is (groups, pixels, outputs). An 8-bit number is a byte, with a bit to flip that makes it uint8.

#include "common/exact_math.cl"

#define BYTES(name) global const uchar *name, long name##_offset, long name##_flip
#define UNSIGNED(name, index) ((int)name[(Offset)name##_offset + (index)] ^ (int)name##_flip)

#define REQUANTIZATION \
    global uchar *out, long out_offset, long out_group_stride, long out_stride, long result_kind, long group_channels, \
    global const int *bias, long bias_offset, long bias_kind, global const float *scale, long scale_offset, \
    long scale_step, BYTES(src_zero_point), BYTES(zero_point)

enum { SUMS, FLOATS };
enum { NO_BIAS, INTEGER_BIAS, FLOAT_BIAS };

// Returns a result's bits, given a true sum, which may have wrapped.
static inline uint requantize(uint sum, int kind, int bias, int bias_kind, float scale, int zero_point, int flip)
{
    const int total = as_int(sum + (bias_kind == INTEGER_BIAS ? as_uint(bias) : 0u));
    const float real = (float)total * scale;
    if (kind == SUMS)
        return as_uint(total);
    if (kind == FLOATS)
        return as_uint(real + (bias_kind == FLOAT_BIAS ? as_float(bias) : 0.0f));
    return clamp(convert_int_rte(fmax(real < 255.0f ? real : 255.0f, -255.0f)) + zero_point, 0, 255) ^ flip;
}

// In a kernel that takes REQUANTIZATION, these make a result, and store it.
#define RESULT_BITS(sum, channel) \
    requantize(sum, result_kind, bias_kind ? bias[(Offset)bias_offset + (channel)] : 0, bias_kind, \
               scale[(Offset)scale_offset + (channel) * (Offset)scale_step], UNSIGNED(zero_point, 0), zero_point_flip)
#define RESULT_INDEX(group, pixel, output) ((group) * (Offset)out_group_stride + (pixel) * (Offset)out_stride + (output))
#define STORE_RESULT(index, bits) \
    if (result_kind > FLOATS) \
        out[(Offset)out_offset + (index)] = (bits); \
    else \
        ((global uint *)(out + (Offset)out_offset))[index] = (bits);
