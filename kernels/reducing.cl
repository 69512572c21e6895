// Sums, products and extremes along the middle axis of a dense (outer, length, inner) array. A work-item reduces one chunk
// of that axis, so a long one takes several rounds. Axis 0 runs over all the results.
//
// Defines: T, the element type; NEUTRAL, the type in which its neutral value comes; COMBINED, a formula in a and b.

kernel void reduce(global const T *src, long src_offset, global T *out, long out_offset, long length, long inner,
                   long chunk, NEUTRAL neutral, long results)
{
    const long item = get_global_id(0), row = item / inner, chunks = (length + chunk - 1) / chunk;
    if (item >= results)
        return;
    const long first = row % chunks * chunk;
    src += src_offset + (row / chunks * length + first) * inner + item % inner;
    T a = neutral;
    for (long i = 0; i < min(chunk, length - first); i++) {
        const T b = src[i * inner];
        a = COMBINED;
    }
    out[out_offset + item] = a;
}
