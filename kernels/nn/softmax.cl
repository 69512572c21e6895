// Softmax.

#include "nn/rowwise.cl"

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
