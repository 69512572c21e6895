// A work-group's sort of `count` entries. Every comparison in this bitonic network points the same way, so those that reach
// past the end are skipped, and the count need not be a power of two.

#include "common/group_reduce.cl"

#define SWAP(T, a, b) { const T held_ = a; a = b; b = held_; }

// ORDER(i, j) puts entries i and j in order, where i is the lower. `fence` covers the memory that they are in.
#define BITONIC_SORT(count, ORDER, fence) \
    int sorted = 1, gap = 1; \
    do { \
        for (int pair = LANE, i; (i = 2 * pair - (pair & (gap - 1))) < (count); pair += GROUP_X) { \
            const int j = i ^ (gap == sorted ? 2 * sorted - 1 : gap); \
            if (j < (count)) \
                ORDER(i, j) \
        } \
        barrier(fence); \
        sorted = gap > 1 ? sorted : 2 * sorted; \
        gap = gap > 1 ? gap / 2 : sorted; \
    } while (sorted < (count));
