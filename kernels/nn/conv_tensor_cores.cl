// Convolution on tensor cores, with the epilogue `activation(sum * scale + bias + addend)`.
//
// Defines: ACTIVATION, numbered as in cpu_variants/common/activation_kinds.py; HAS_ADDEND; ADDEND_IS_HALF and OUT_IS_HALF,
// unless those are float32.

#include "common/math.cl"
#include "linalg/half_matrices.cl"

static inline float activate(float v, float alpha, float beta, float low, float high)
{
    switch (ACTIVATION) {
    case 0: return bounded(v, low, high);
    case 1: return bounded(v * alpha + beta, low, high);
    case 2: return leaky_relu(v, alpha);
    case 3: return hard_swish(v);
    case 4: return sigmoid(v);
    case 5: return swish(v);
    default: return gelu(v);
    }
}

#define NAME conv_tensor_cores
#define EPILOGUE_PARAMETERS \
    MATRICES(const, addend), MATRICES(, out), global const float *scale, long scale_offset, global const float *bias, \
    long bias_offset, float alpha, float beta, float low, float high
#define PADDING 0
#define PER_CHANNEL(name, output, count) load_vec4(name + (name##_offset + group * outputs + (output)), 1, count, false)
#define OPEN_COLUMNS(output, count) \
    const float4 scales = PER_CHANNEL(scale, output, count), biases = PER_CHANNEL(bias, output, count); \
    float4 addends[TURNS];
#define FETCH(i, pixel) \
    addends[i] = load_elements(ELEMENT(addend, ADDEND_IS_HALF, pixel, output), ADDEND_IS_HALF, HAS_ADDEND ? count : 0);
#define ACTIVATE(v) activate(v, alpha, beta, low, high)
#define FINISH(i, pixel, sums) { \
    const float4 v = HAS_ADDEND ? fma(sums, scales, biases) + addends[i] : fma(sums, scales, biases); \
    const float4 results = (float4)(ACTIVATE(v.x), ACTIVATE(v.y), ACTIVATE(v.z), ACTIVATE(v.w)); \
    store_elements(ELEMENT(out, OUT_IS_HALF, pixel, output), OUT_IS_HALF, results, count); \
}

#include "linalg/tensor_cores.cl"
