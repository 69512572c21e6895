// Integer matrix products and convolutions on tensor cores, for int8 weights whose zero point is 0.
// They sum the bytes as they are, so the source's zero point times each output's sum of weights comes off afterwards.
//
// Defines: RESULT_KIND; OUT_WIDE, if four 8-bit results are always a whole, aligned word.

#include "quantization/requantize.cl"

#define NAME multiply_integers_tensor_cores
#define EPILOGUE_PARAMETERS global const int *weight_sums, long weight_sums_offset, REQUANTIZATION
#define PADDING src_zero_point[src_zero_point_offset]
#define OPEN_COLUMNS(output, count) \
    const int src_zero = UNSIGNED(src_zero_point, 0) - (int)src_zero_point_flip, zero = UNSIGNED(zero_point, 0); \
    uint shares[4]; \
    int biases[4]; \
    float scales[4]; \
    EACH(j, 4) { \
        const Offset own = min((output) + j, (Offset)outputs - 1), channel = group * (Offset)group_channels + own; \
        shares[j] = (uint)src_zero * (uint)weight_sums[weight_sums_offset + group * outputs + own]; \
        biases[j] = bias_kind ? bias[bias_offset + channel] : 0, scales[j] = scale[scale_offset + channel * scale_step]; \
    }
#define FETCH(i, pixel) ;
#define FINISH(i, pixel, sums) { \
    const int raw[4] = {sums.x, sums.y, sums.z, sums.w}; \
    const Offset index = RESULT_INDEX(group, pixel, output); \
    uint word = 0; \
    EACH(j, 4) { \
        const uint bits = requantize(raw[j] - shares[j], RESULT_KIND, biases[j], bias_kind, scales[j], zero, zero_point_flip); \
        word |= bits << 8 * j; \
        if (!OUT_WIDE && j < count) { \
            STORE_RESULT(index + j, bits) \
        } \
    } \
    if (OUT_WIDE) \
        *(global uint *)(out + ((Offset)out_offset + index)) = word; \
}

#include "linalg/tensor_cores.cl"
