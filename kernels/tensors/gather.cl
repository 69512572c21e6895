// Gathers along the middle axis of a dense (outer, length, inner) array. A work item computes one element: axis 0 runs over
// the indices and the inner axis, and axis 1 over the outer.
//
// Defines: T, the element type; BLEND, for weighted sums.

#pragma OPENCL FP_CONTRACT OFF

#define GATHER_ARGUMENTS \
    global const T *src, long src_offset, global T *out, long out_offset, long outers, long length, long inner, long count
#define SEEK_ELEMENT \
    const long item = get_global_id(0), outer = get_global_id(1), j = item / inner; \
    if (j >= count || outer >= outers) \
        return; \
    src += src_offset + outer * length * inner + (item - j * inner); \
    out += out_offset + outer * count * inner + item

#if BLEND
// `indices` and `weights` are (taps, count). A tap of weight 0 is skipped.
kernel void blend(GATHER_ARGUMENTS, global const int *indices, long indices_offset, global const float *weights,
                  long weights_offset, long taps)
{
    SEEK_ELEMENT;
    float total = 0.0f;
    for (long tap = j; tap < taps * count; tap += count)
        if (weights[weights_offset + tap] != 0.0f)
            total += src[indices[indices_offset + tap] * inner] * weights[weights_offset + tap];
    *out = total;
}
#else
// Each `outers_per_list` outer positions share one list of indices. Negative ones count from the end, and all are clamped.
kernel void gather(GATHER_ARGUMENTS, global const long *indices, long indices_offset, long outers_per_list)
{
    SEEK_ELEMENT;
    const long index = indices[indices_offset + outer / outers_per_list * count + j];
    *out = src[clamp(index < 0 ? index + length : index, 0L, length - 1) * inner];
}
#endif
