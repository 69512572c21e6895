// Counting into `counts`, which must start at 0. If the bins fit in local memory, a work-group counts there first.
// Every work-item must reach BEGIN_COUNTING and END_COUNTING. The kernel's file defines LOCAL_BINS.

#define EACH_LOCAL_BIN \
    for (int bin = get_local_id(1) * get_local_size(0) + get_local_id(0); bin < local_bins; \
         bin += get_local_size(0) * get_local_size(1))

#define BEGIN_COUNTING(bins) \
    local int local_counts[LOCAL_BINS]; \
    const int local_bins = (bins) <= LOCAL_BINS ? (bins) : 0; \
    EACH_LOCAL_BIN \
        local_counts[bin] = 0; \
    barrier(CLK_LOCAL_MEM_FENCE)

// A negative bin is not counted.
#define COUNT(bin) \
    if (bin >= 0 && local_bins) \
        atomic_inc(local_counts + bin); \
    else if (bin >= 0) \
        atomic_inc(counts + bin)

#define END_COUNTING \
    barrier(CLK_LOCAL_MEM_FENCE); \
    EACH_LOCAL_BIN \
        if (local_counts[bin]) \
            atomic_add(counts + bin, local_counts[bin])

// Runs over every `stride`th row of the work-item's column x.
#define EACH_STRIDED_ROW(image, stride) \
    for (int y = get_global_id(1); x < image##_width && get_global_id(1) < stride && y < image##_height; y += stride)
