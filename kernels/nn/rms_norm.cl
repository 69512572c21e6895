// Normalisation by the root mean square. A work-group takes one dense row.

#include "nn/rowwise.cl"

kernel void rms_norm(DENSE_ROWS, global const float *scale, long scale_offset, float epsilon)
{
    local float values[GROUP_X];
    SEEK_ROW;
    float squares = 0.0f;
    EACH_ELEMENT(i)
        squares += src[i] * src[i];
    const float factor = rsqrt(group_sum_float(values, squares) / length + epsilon);
    EACH_ELEMENT(i)
        out[i] = src[i] * factor * scale[scale_offset + i];
}
