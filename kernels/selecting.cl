// The best of a row, in order, and the boxes among them that do not overlap, by the steps of cpu_variants/selecting.py.
// Follows exact.cl. A work-item takes one row. Lists of places end in -1s.
//
// Defines: for `best`, T, the element type, and FLOATING if that is float.

#ifdef T
static inline long key_of(T value)
{
#if FLOATING
    const int bits = as_int(value) == INT_MIN ? 0 : as_int(value);
    return value != value ? 0x7FC00000 : bits < 0 ? bits ^ 0x7FFFFFFF : bits;
#else
    return value;
#endif
}

static inline bool is_worse(global const T *row, long flip, long a, long b)
{
    const long first = key_of(row[a]) ^ flip, second = key_of(row[b]) ^ flip;
    return first < second || (first == second && a > b);
}

static inline void sink(global const T *row, long flip, global long *heap, long count, long at, long place)
{
    for (long child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_worse(row, flip, heap[child + 1], heap[child]);
        if (!is_worse(row, flip, heap[child], place))
            break;
        heap[at] = heap[child];
    }
    heap[at] = place;
}

kernel void best(global const T *src, long src_offset, global long *heap, long heap_offset, long length, long wanted,
                 long flip, long floor, long ceiling, long rows)
{
    if (get_global_id(0) >= rows)
        return;
    src += src_offset + get_global_id(0) * length;
    heap += heap_offset + get_global_id(0) * wanted;
    long count = 0, i = 0;
    for (; i < length && count < wanted; i++)
        if ((key_of(src[i]) ^ flip) >= floor && (key_of(src[i]) ^ flip) <= ceiling)
            heap[count++] = i;
    for (long at = count / 2 - 1; at >= 0; at--)
        sink(src, flip, heap, count, at, heap[at]);
    for (; i < length; i++)
        if ((key_of(src[i]) ^ flip) <= ceiling && is_worse(src, flip, heap[0], i))
            sink(src, flip, heap, count, 0, i);
    for (long last = count - 1; last > 0; last--) {
        const long worst = heap[0];
        sink(src, flip, heap, last, 0, heap[last]);
        heap[last] = worst;
    }
    for (; count < wanted; count++)
        heap[count] = -1;
}
#else
static inline float shared_length(global const float *a, global const float *b, float extent)
{
    const float length = (a[2] < b[2] ? a[2] : b[2]) - (a[0] > b[0] ? a[0] : b[0]) + extent;
    return length > 0.0f ? length : 0.0f;
}

static inline float area(global const float *box, float extent)
{
    return (box[2] - box[0] + extent) * (box[3] - box[1] + extent);
}

kernel void suppress(global long *chosen, long chosen_offset, global const float *boxes, long boxes_offset, long length,
                     long sharing, global const long *candidates, long candidates_offset, long candidate_count, long limit,
                     float threshold, float extent, long rows)
{
    const long row = get_global_id(0);
    if (row >= rows)
        return;
    chosen += chosen_offset + row * limit;
    boxes += boxes_offset + row / sharing * length * 4;
    candidates += candidates_offset + row * candidate_count;
    long count = 0;
    for (long i = 0; i < candidate_count && count < limit && candidates[i] >= 0; i++) {
        global const float *box = boxes + 4 * candidates[i];
        bool overlaps = false;
        for (long j = 0; j < count && !overlaps; j++) {
            global const float *other = boxes + 4 * chosen[j];
            const float both = shared_length(other, box, extent) * shared_length(other + 1, box + 1, extent);
            overlaps = exact_divide(both, area(other, extent) + area(box, extent) - both) > threshold;
        }
        if (!overlaps)
            chosen[count++] = candidates[i];
    }
    for (; count < limit; count++)
        chosen[count] = -1;
}
#endif
