// Scatters along the middle axis of a dense (outer, length, inner) array, in place. A work-item owns one line of that axis, and
// applies its updates in order, so those with one index neither race nor vary. Indices are taken as in gather.cl.
// Defines: T, the element type; COMBINED, a formula in the old element a and the update b.

#pragma OPENCL FP_CONTRACT OFF

kernel void scatter(global const T *updates, long updates_offset, global T *out, long out_offset, long length, long inner,
                    long count, global const long *indices, long indices_offset, long outers_per_list, long lines)
{
    const long line = get_global_id(0), outer = line / inner, x = line % inner;
    if (line >= lines || get_global_id(1))
        return;
    indices += indices_offset + outer / outers_per_list * count;
    updates += updates_offset + outer * count * inner + x;
    out += out_offset + outer * length * inner + x;
    for (long j = 0; j < count; j++) {
        const long at = clamp(indices[j] < 0 ? indices[j] + length : indices[j], 0L, length - 1) * inner;
        const T a = out[at], b = updates[j * inner];
        out[at] = COMBINED;
    }
}
