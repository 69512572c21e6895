// Lists the coordinates of the bytes that are not zero. A work-item takes one chunk of the flattened array.
// The kernel first fills `counts`. With `writes` it takes each chunk's first row from there, and writes its part of the list.

kernel void nonzero(global const uchar *flags, long flags_offset, long size, long chunk, global int *counts, long counts_offset,
                    global long *rows, long rows_offset, long capacity, global const long *shape, long shape_offset, long axes,
                    long writes)
{
    const long item = get_global_id(0), start = item * chunk;
    if (start >= size || get_global_id(1))
        return;
    long row = writes ? counts[counts_offset + item] : 0;
    for (long x = start; x < min(start + chunk, size); x++) {
        if (!flags[flags_offset + x])
            continue;
        if (writes && row < capacity) {
            long position = x;
            for (long axis = axes - 1; axis >= 0; position /= shape[shape_offset + axis--])
                rows[rows_offset + row * axes + axis] = position % shape[shape_offset + axis];
        }
        row++;
    }
    if (!writes)
        counts[counts_offset + item] = row;
}
