// The exclusive prefix sum of each image's counts, in place. A work-group takes one image, along axis 2.

#include "common/group_reduce.cl"

kernel void prefix_sum(global int *counts, long counts_offset, long length, global int *totals, long totals_offset)
{
    local int scratch[MAX_GROUP];
    counts += counts_offset + get_global_id(2) * length;
    int sum = 0, total;
    EACH_IN_RUN(i, length)
        sum += counts[i];
    sum = group_prefix_sum(scratch, sum, &total);
    EACH_IN_RUN(i, length) {
        const int count = counts[i];
        counts[i] = sum;
        sum += count;
    }
    if (!LANE)
        totals[totals_offset + get_global_id(2)] = total;
}
