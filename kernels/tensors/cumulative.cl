// Running sums and products along the middle axis of an (outer, length, inner) array. A work-item takes one line, in order.
// Defines: T, the element type, which is unsigned for integers so that they wrap.

#pragma OPENCL FP_CONTRACT OFF

kernel void cumulative(global const T *src, long src_offset, global T *out, long out_offset, long length, long inner,
                       long step, long identity, long is_exclusive, long lines)
{
    const long line = get_global_id(0);
    if (line >= lines || get_global_id(1))
        return;
    long at = line / inner * length * inner + line % inner;
    T total = identity;
    for (long i = 0; i < length; i++, at += step) {
        const T element = src[src_offset + at], with_element = identity ? total * element : total + element;
        out[out_offset + at] = is_exclusive ? total : with_element;
        total = with_element;
    }
}
