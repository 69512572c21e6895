// Reductions and scans across a work-group of GROUP_X by 1. Every work-item of the group must call them.
// GROUP_X is a power of two. Unless the host defines it, it is the launch's own, and at most MAX_GROUP.
//
// Every loop that has a barrier runs at least once. PoCL copies the rest of a kernel for each barrier that may be skipped,
// which takes exponential time, and sometimes gives wrong code.

#ifndef GROUP_X
#define GROUP_X ((int)get_local_size(0))
#endif
#define MAX_GROUP 256  // as in _operators/common/launches.py
#define LANE ((int)get_local_id(0))

// If a function that takes local memory is not inlined, PoCL may give all its work-groups the same memory.
#define GROUP_FUNCTION static inline __attribute__((always_inline))

// These share the indices below `count` among the group: in turns, so that loads coalesce, or in one run for each lane.
#define EACH_IN_TURNS(i, count) for (int i = LANE; i < (int)(count); i += GROUP_X)
#define RUN_LENGTH(count) (((int)(count) + GROUP_X - 1) / GROUP_X)
#define EACH_IN_RUN(i, count) \
    for (int i = LANE * RUN_LENGTH(count), stop_ = min(i + RUN_LENGTH(count), (int)(count)); i < stop_; i++)

// Defines a function that returns the reduction of all the lanes' values. `formula` combines two, named `a` and `b`.
// `scratch` is local memory for GROUP_X of them.
#define DEFINE_REDUCTION(name, T, formula) \
    GROUP_FUNCTION T name(local T *scratch, T a) \
    { \
        scratch[LANE] = a; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        int distance = GROUP_X / 2; \
        do { \
            if (LANE < distance) { \
                const T b = scratch[LANE + distance]; \
                scratch[LANE] = a = (formula); \
            } \
            barrier(CLK_LOCAL_MEM_FENCE); \
        } while (distance /= 2); \
        a = scratch[0]; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        return a; \
    }

// Defines a function that returns the reduction of the earlier lanes' values, and sets `total` to that of all.
// The formula's identity must be 0.
#define DEFINE_SCAN(name, T, formula) \
    GROUP_FUNCTION T name(local T *scratch, T a, T *total) \
    { \
        scratch[LANE] = a; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        int distance = 1; \
        do { \
            const T b = LANE >= distance ? scratch[LANE - distance] : 0; \
            barrier(CLK_LOCAL_MEM_FENCE); \
            scratch[LANE] = a = (formula); \
            barrier(CLK_LOCAL_MEM_FENCE); \
        } while ((distance *= 2) < GROUP_X); \
        *total = scratch[GROUP_X - 1]; \
        a = LANE ? scratch[LANE - 1] : 0; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        return a; \
    }

// Replaces `count` values in global memory, which lie `stride` apart, with their inclusive prefix sum.
// `prefix_sum` is a scan that adds.
#define LANE_VALUES 4
#define SUM_IN_PLACE(T, prefix_sum, scratch, values, count, stride) \
    T carry = 0, own[LANE_VALUES]; \
    long done = 0; \
    do { \
        const long first = done + LANE_VALUES * LANE; \
        T total = 0; \
        EACH(k, LANE_VALUES) \
            own[k] = total += first + k < (count) ? values[(first + k) * (stride)] : 0; \
        const T before = carry + prefix_sum(scratch, total, &total); \
        carry += total; \
        EACH(k, LANE_VALUES) \
            if (first + k < (count)) \
                values[(first + k) * (stride)] = before + own[k]; \
        barrier(CLK_GLOBAL_MEM_FENCE); \
    } while ((done += LANE_VALUES * GROUP_X) < (count))

DEFINE_REDUCTION(group_sum_int, int, a + b)
DEFINE_REDUCTION(group_sum_long, long, a + b)
DEFINE_REDUCTION(group_sum_float, float, a + b)
DEFINE_REDUCTION(group_max_long, long, max(a, b))
DEFINE_REDUCTION(group_max_float, float, fmax(a, b))
DEFINE_SCAN(group_prefix_sum, int, a + b)
