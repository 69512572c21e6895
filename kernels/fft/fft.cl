// One pass of a mixed-radix Fourier transform, by Stockham's algorithm. A work-item makes one element: axis 0 runs over the
// elements, and axis 1 over the transforms, whose rows are dense. An element has one component if it is real, and else two.
//
// A source is padded with zeros from `src_count` on, and only `out_count` results are kept. `stride` is the product of the
// earlier passes' radices. An inverse transform conjugates in its first pass, by `src_sign`, and in its last, by `out_sign`.

static inline float2 rotated(float2 a, float2 root)
{
    return (float2)(a.x * root.x - a.y * root.y, a.x * root.y + a.y * root.x);
}

kernel void fft_pass(global const float *src, long src_offset, long src_count, long src_components, float src_sign,
                     global float *out, long out_offset, long out_count, long out_components, float out_sign, float scale,
                     global const float *roots, long roots_offset, long length, long radix, long stride, long transforms)
{
    const int element = get_global_id(0);
    const long transform = get_global_id(1);
    if (element >= out_count || transform >= transforms)
        return;
    src += src_offset + transform * src_count * src_components;
    roots += roots_offset;
    const int gap = (int)length / (int)radix, run = element / (int)stride, t = run % (int)radix;
    const int start = run / (int)radix * (int)stride, first = start + element % (int)stride;
    float2 sum = 0.0f;
    for (int u = 0; u < radix && first + u * gap < src_count; u++) {
        global const float *at = src + (first + u * gap) * src_components;
        const float2 value = (float2)(at[0], src_components == 2 ? at[1] * src_sign : 0.0f);
        sum += rotated(value, vload2(u * t % (int)radix * gap, roots));
    }
    sum = rotated(sum, vload2(t * start, roots)) * scale;
    out += out_offset + (transform * out_count + element) * out_components;
    out[0] = sum.x;
    if (out_components == 2)
        out[1] = sum.y * out_sign;
}
