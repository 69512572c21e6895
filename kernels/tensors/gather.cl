// Picking along the middle axis of a dense (outer, length, inner) array. A work-item makes one element: axis 0 runs over the
// picks and the inner axis, and axis 1 over the outer.
//
// Defines: T, the element type; BLEND, for weighted sums.

#pragma OPENCL FP_CONTRACT OFF

#define PICKS \
    global const T *src, long src_offset, global T *out, long out_offset, long outers, long length, long inner, long count
#define EACH_PICK \
    const long item = get_global_id(0), outer = get_global_id(1), pick = item / inner; \
    if (pick >= count || outer >= outers) \
        return; \
    src += src_offset + outer * length * inner + (item - pick * inner); \
    out += out_offset + outer * count * inner + item

#if BLEND
// `indices` and `weights` are (taps, count). A tap of weight 0 is passed over.
kernel void blend(PICKS, global const int *indices, long indices_offset, global const float *weights, long weights_offset,
                  long taps)
{
    EACH_PICK;
    float total = 0.0f;
    for (long tap = pick; tap < taps * count; tap += count)
        if (weights[weights_offset + tap] != 0.0f)
            total += src[indices[indices_offset + tap] * inner] * weights[weights_offset + tap];
    *out = total;
}
#else
// Each `sharing` outer positions have one list of indices. Negative ones count back, and others are clamped.
kernel void gather(PICKS, global const long *indices, long indices_offset, long sharing)
{
    EACH_PICK;
    const long index = indices[indices_offset + outer / sharing * count + pick];
    *out = src[clamp(index < 0 ? index + length : index, 0L, length - 1) * inner];
}
#endif
