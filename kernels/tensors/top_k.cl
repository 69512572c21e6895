// Top-k: the best entries of each row, in order, by the steps of cpu_variants/tensors/top_k.py. A work item takes one row
// of `select_best`, or one run of RUN entries of the others. Lists of indices end in -1s.
//
// Defines: T, the element type; FLOATING if that is float; RUN.

static inline long key_of(T value)
{
#if FLOATING
    const int bits = as_int(value) == INT_MIN ? 0 : as_int(value);
    return value != value ? 0x7FC00000 : bits < 0 ? bits ^ 0x7FFFFFFF : bits;
#else
    return value;
#endif
}

static inline bool is_worse(long key, long index, long other_key, long other_index)
{
    return key < other_key || (key == other_key && index > other_index);
}

static inline void sift_down(global long *heap, global long *indices, long count, long slot, long key, long index)
{
    for (long child = 2 * slot + 1; child < count; slot = child, child = 2 * slot + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], indices[child + 1], heap[child], indices[child]);
        if (!is_worse(heap[child], indices[child], key, index))
            break;
        heap[slot] = heap[child];
        indices[slot] = indices[child];
    }
    heap[slot] = key;
    indices[slot] = index;
}

static inline void sift_up(global long *heap, global long *indices, long slot, long key, long index)
{
    for (; slot > 0 && is_worse(key, index, heap[(slot - 1) / 2], indices[(slot - 1) / 2]); slot = (slot - 1) / 2) {
        heap[slot] = heap[(slot - 1) / 2];
        indices[slot] = indices[(slot - 1) / 2];
    }
    heap[slot] = key;
    indices[slot] = index;
}

static inline void sort_heap(global long *heap, global long *indices, long count)
{
    for (long last = count - 1; last > 0; last--) {
        const long key = heap[0], index = indices[0];
        sift_down(heap, indices, last, 0, heap[last], indices[last]);
        heap[last] = key;
        indices[last] = index;
    }
}

// Offers a segment of a row to a heap of `count` entries, and returns the new count.
static inline long scan_segment(global const T *row, long stride, long start, long stop, long k, long flip, long floor,
                                long ceiling, long after, global long *heap, global long *indices, long count)
{
    for (long index = start; index < stop; index++) {
        const long key = key_of(row[index * stride]) ^ flip;
        if (key < floor || key > ceiling || (key == ceiling && index <= after))
            continue;
        if (count < k)
            sift_up(heap, indices, count++, key, index);
        else if (key > heap[0])
            sift_down(heap, indices, count, 0, key, index);
    }
    return count;
}

kernel void select_best(global const T *src, long src_offset, long length, long start, long stop, long k, long flip,
                        long floor, long ceiling, long after, global long *keys, long keys_offset, global long *indices,
                        long indices_offset, global long *counts, long counts_offset, long rows)
{
    const long row = get_global_id(0);
    if (row >= rows)
        return;
    counts += counts_offset + row;
    *counts = scan_segment(src + src_offset + row * length, 1, start, stop, k, flip, floor, ceiling, after,
                           keys + keys_offset + row * k, indices + indices_offset + row * k, start ? *counts : 0);
}

kernel void sort_runs(global long *heap, long heap_offset, global long *indices, long indices_offset,
                      global const long *counts, long counts_offset, long k, long items)
{
    const long item = get_global_id(0), runs = (k + RUN - 1) / RUN, row = item / runs, start = item % runs * RUN;
    if (item >= items)
        return;
    heap += heap_offset + row * k + start;
    indices += indices_offset + row * k + start;
    const long count = clamp(counts[counts_offset + row] - start, 0L, (long)RUN);
    if (start)  // The first entries of a heap are a heap already.
        for (long slot = count / 2 - 1; slot >= 0; slot--)
            sift_down(heap, indices, count, slot, heap[slot], indices[slot]);
    sort_heap(heap, indices, count);
    for (long slot = count; slot < min(k - start, (long)RUN); slot++)
        indices[slot] = -1;
}

kernel void merge_runs(global const long *key, long key_offset, global const long *index, long index_offset,
                       global long *out_key, long out_key_offset, global long *out_index, long out_index_offset,
                       global const long *counts, long counts_offset, long k, long width, long items)
{
    const long item = get_global_id(0), runs = (k + RUN - 1) / RUN, row = item / runs, start = item % runs * RUN;
    if (item >= items)
        return;
    key += key_offset + row * k;
    index += index_offset + row * k;
    out_key += out_key_offset + row * k;
    out_index += out_index_offset + row * k;
    const long count = counts[counts_offset + row];
    for (long slot = max(start, count); slot < min(start + RUN, k); slot++)
        out_index[slot] = -1;
    if (start >= count)
        return;
    const long first = start - start % (2 * width), middle = min(first + width, count);
    const long last = min(first + 2 * width, count);
    long a = max(first, start - (last - middle));
    for (long high = min(start, middle); a < high;) {
        const long probe = (a + high) / 2, other = middle + (start - probe) - 1;
        if (is_worse(key[probe], index[probe], key[other], index[other]))
            high = probe;
        else
            a = probe + 1;
    }
    for (long slot = start, b = middle + (start - a); slot < min(start + RUN, count); slot++) {
        const long source = a == middle || (b < last && is_worse(key[a], index[a], key[b], index[b])) ? b++ : a++;
        out_key[slot] = key[source];
        out_index[slot] = index[source];
    }
}
