// A tree reduction across a work-group of GROUP_X by 1. GROUP_X is a power of two.
//
// Defines: T, the type of the values.

// Replaces `a`, in every work item, with the reduction of all their values. `formula` combines two, named `a` and `b`.
// `values` is local memory for GROUP_X of them.
#define GROUP_REDUCE(values, a, formula) \
    values[get_local_id(0)] = a; \
    for (int distance = GROUP_X / 2; distance; distance /= 2) { \
        barrier(CLK_LOCAL_MEM_FENCE); \
        if (get_local_id(0) < distance) { \
            const T b = values[get_local_id(0) + distance]; \
            values[get_local_id(0)] = a = (formula); \
        } \
    } \
    barrier(CLK_LOCAL_MEM_FENCE); \
    a = values[0]; \
    barrier(CLK_LOCAL_MEM_FENCE)
