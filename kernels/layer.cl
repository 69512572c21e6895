// What layers share: maps of any strides, and `activation(sum * scale + bias + residual)`. Follows functions.cl.

#define MAPS(qualifier, name) \
    global qualifier float *name, long name##_offset, long name##_batch_stride, long name##_channel_stride, \
    long name##_stride, long name##_step, long name##_height, long name##_width
#define AT(name, n, c, y, x) \
    name[name##_offset + (n) * name##_batch_stride + (c) * name##_channel_stride + (y) * name##_stride + (x) * name##_step]

#define ENDING \
    global const float *scale, long scale_offset, global const float *bias, long bias_offset, long has_residual, \
    long curve, float alpha, float beta, float low, float high
#define FINISHED(sum, n, c, y, x) \
    activated((sum) * scale[scale_offset + (c)] + bias[bias_offset + (c)] + (has_residual ? AT(residual, n, c, y, x) : 0.0f), \
              curve, alpha, beta, low, high)

// The curves are numbered as in cpu_variants/finishing.py.
static inline float activated(float v, int curve, float alpha, float beta, float low, float high)
{
    switch (curve) {
    case 0: return bounded(v, low, high);
    case 1: return bounded(v * alpha + beta, low, high);
    case 2: return leaky_relu(v, alpha);
    case 3: return hard_swish(v);
    case 4: return sigmoid(v);
    case 5: return swish(v);
    default: return gelu(v);
    }
}
