// Layer normalisation and local response normalisation. A work-group takes one dense row.
// Defines: LAYER_NORM or LOCAL_RESPONSE chooses the kernel.

#include "nn/rowwise.cl"

#ifdef LAYER_NORM
kernel void layer_norm(DENSE_ROWS, global const float *scale, long scale_offset, global const float *bias, long bias_offset,
                       float epsilon)
{
    local float values[GROUP_X];
    SEEK_ROW;
    float total = 0.0f, squares = 0.0f;
    EACH_ELEMENT(i)
        total += src[i];
    const float mean = group_sum_float(values, total) / length;
    EACH_ELEMENT(i)
        squares += (src[i] - mean) * (src[i] - mean);
    const float factor = rsqrt(group_sum_float(values, squares) / length + epsilon);
    EACH_ELEMENT(i)
        out[i] = (src[i] - mean) * factor * scale[scale_offset + i] + bias[bias_offset + i];
}
#endif

#ifdef LOCAL_RESPONSE
kernel void local_response(DENSE_ROWS, long size, float factor, float beta, float bias)
{
    SEEK_ROW;
    EACH_ELEMENT(i) {
        float total = 0.0f;
        for (long k = max(i - (size - 1) / 2, 0L); k < min(i + size / 2 + 1, length); k++)
            total += src[k] * src[k];
        out[i] = src[i] / pow(total * factor + bias, beta);
    }
}
#endif
