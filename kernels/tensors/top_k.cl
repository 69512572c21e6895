// Top-k: the best entries of each row, in order. sort_tiles sorts each tile of a row, and keeps a run of its best.
// merge_runs then merges the runs in pairs, until one is left.
//
// An entry is a key and an index. Runs are [row][run][capacity], and end in entries with the index -1.
// Defines: T, the element type; FLOATING, if that is float; TILE.

#include "common/bitonic_sort.cl"

#define RUNS(name) \
    global long *name##_keys, long name##_keys_offset, global long *name##_indices, long name##_indices_offset, \
    long name##_runs, long name##_capacity
#define KEY(name, slot) name##_keys[name##_keys_offset + (slot)]
#define INDEX(name, slot) name##_indices[name##_indices_offset + (slot)]

// This is the order of cpu_variants/simd/sort_keys.py, except that -0 counts as 0.
static inline long key_of(T value)
{
#if FLOATING
    const int bits = as_int(value) == INT_MIN ? 0 : as_int(value);
    return value != value ? 0x7FC00000 : bits < 0 ? bits ^ 0x7FFFFFFF : bits;
#else
    return value;
#endif
}

// Among equal keys the lower index is better, and -1 is the worst.
static inline bool is_better(long key, ulong index, long other_key, ulong other_index)
{
    return key > other_key || (key == other_key && index < other_index);
}

// A work-group takes one tile, along axis 1. Only keys from `floor` to `ceiling` take part.
kernel void sort_tiles(global const T *src, long src_offset, long length, long flip, long floor, long ceiling, RUNS(out))
{
    local long keys[TILE];
    local int indices[TILE], found;
    const long run = get_global_id(1), start = run % out_runs * TILE;
    src += src_offset + run / out_runs * length + start;
    if (!LANE)
        found = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_IN_TURNS(i, min(length - start, (long)TILE)) {
        const long key = key_of(src[i]) ^ flip;
        if (key >= floor && key <= ceiling) {
            const int slot = atomic_inc(&found);
            keys[slot] = key;
            indices[slot] = i;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int count = found;
#define ORDER(i, j) \
    if (is_better(keys[j], indices[j], keys[i], indices[i])) { \
        SWAP(long, keys[i], keys[j]) \
        SWAP(int, indices[i], indices[j]) \
    }
    BITONIC_SORT(count, ORDER, CLK_LOCAL_MEM_FENCE)
    EACH_IN_TURNS(i, out_capacity) {
        KEY(out, run * out_capacity + i) = i < count ? keys[i] : LONG_MIN;
        INDEX(out, run * out_capacity + i) = i < count ? start + indices[i] : -1;
    }
}

// A work-item moves one entry, on by as many as precede it in the other run of its pair. Ties go to the first run, and a
// last run without a partner gets an empty one.
kernel void merge_runs(RUNS(in), RUNS(out), long items)
{
    const long item = get_global_id(0), slot = item % in_capacity, pair = item / in_capacity / 2;
    if (item >= items || get_global_id(1))
        return;
    const long run = item / in_capacity % (2 * out_runs), first = pair / out_runs * in_runs * in_capacity;
    const long key = run < in_runs ? KEY(in, first + run * in_capacity + slot) : LONG_MIN;
    const long index = run < in_runs ? INDEX(in, first + run * in_capacity + slot) : -1;
    long low = 0, high = (run ^ 1) < in_runs ? in_capacity : 0;
    while (low < high) {
        const long middle = (low + high) / 2, other = first + (run ^ 1) * in_capacity + middle;
        const long other_key = KEY(in, other), other_index = INDEX(in, other);
        if (run & 1 ? !is_better(key, index, other_key, other_index) : is_better(other_key, other_index, key, index))
            low = middle + 1;
        else
            high = middle;
    }
    if (slot + low < out_capacity) {
        KEY(out, pair * out_capacity + slot + low) = key;
        INDEX(out, pair * out_capacity + slot + low) = index;
    }
}

// A work-item finds where one row's last run ends.
kernel void count_entries(RUNS(in), global long *counts, long counts_offset, long rows)
{
    const long row = get_global_id(0);
    if (row >= rows || get_global_id(1))
        return;
    long low = 0, high = in_capacity;
    while (low < high) {
        const long middle = (low + high) / 2;
        if (INDEX(in, row * in_capacity + middle) >= 0)
            low = middle + 1;
        else
            high = middle;
    }
    counts[counts_offset + row] = low;
}
