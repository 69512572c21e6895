// Softmax and log-softmax. A work-group takes one dense row.

#include "nn/rowwise.cl"

kernel void softmax(DENSE_ROWS, long is_log)
{
    local float values[GROUP_X];
    SEEK_ROW;
    float row_max = -INFINITY, rest = 0.0f, ties = 0.0f;
    EACH_ELEMENT(i)
        row_max = fmax(row_max, src[i]);
    row_max = group_max_float(values, row_max);
    // The maximum's own 1 stays out of the sum, where it would swallow a small remainder.
    EACH_ELEMENT(i) {
        ties += src[i] - row_max == 0.0f;
        rest += src[i] - row_max == 0.0f ? 0.0f : exp(src[i] - row_max);
    }
    rest = group_sum_float(values, rest);
    rest += group_sum_float(values, ties) - 1.0f;
    EACH_ELEMENT(i)
        out[i] = is_log ? src[i] - row_max - log1p(rest) : exp(src[i] - row_max) / (1.0f + rest);
}
