// Softmax, layer normalisation and local response normalisation. A work-group takes one dense row: axis 1 runs over them.
// Defines: GROUP_X; and whichever of SOFTMAX, LAYER_NORM and LOCAL_RESPONSE is wanted.

#include "common/group_reduce.cl"

#define ROWS global const float *src, long src_offset, global float *out, long out_offset, long length
#define OPEN_ROW \
    src += src_offset + get_global_id(1) * length; \
    out += out_offset + get_global_id(1) * length
#define ALONG(i) for (long i = get_local_id(0); i < length; i += GROUP_X)

// Every work-item gets the sum, or the maximum, of all their values.
static inline float shared(local float *values, float a, bool takes_max)
{
    COMBINE_ALL(values, a, takes_max ? fmax(a, b) : a + b);
    return a;
}

#ifdef SOFTMAX
kernel void softmax(ROWS, long logarithm)
{
    local float values[GROUP_X];
    OPEN_ROW;
    float top = -INFINITY, rest = 0.0f, ties = 0.0f;
    ALONG(i)
        top = fmax(top, src[i]);
    top = shared(values, top, true);
    // The greatest element's 1 stays out of the sum, which would otherwise swallow a small remainder.
    ALONG(i) {
        ties += src[i] - top == 0.0f;
        rest += src[i] - top == 0.0f ? 0.0f : exp(src[i] - top);
    }
    rest = shared(values, rest, false);
    rest += shared(values, ties, false) - 1.0f;
    ALONG(i)
        out[i] = logarithm ? src[i] - top - log1p(rest) : exp(src[i] - top) / (1.0f + rest);
}
#endif

#ifdef LAYER_NORM
kernel void layer_norm(ROWS, global const float *scale, long scale_offset, global const float *bias, long bias_offset,
                       float epsilon)
{
    local float values[GROUP_X];
    OPEN_ROW;
    float total = 0.0f, squares = 0.0f;
    ALONG(i)
        total += src[i];
    const float mean = shared(values, total, false) / length;
    ALONG(i)
        squares += (src[i] - mean) * (src[i] - mean);
    const float factor = rsqrt(shared(values, squares, false) / length + epsilon);
    ALONG(i)
        out[i] = (src[i] - mean) * factor * scale[scale_offset + i] + bias[bias_offset + i];
}
#endif

#ifdef LOCAL_RESPONSE
kernel void local_response(ROWS, long size, float factor, float beta, float bias)
{
    OPEN_ROW;
    ALONG(i) {
        float total = 0.0f;
        for (long k = max(i - (size - 1) / 2, 0L); k < min(i + size / 2 + 1, length); k++)
            total += src[k] * src[k];
        out[i] = src[i] / pow(total * factor + bias, beta);
    }
}
#endif
