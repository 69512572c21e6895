// Combining across a work-group of GROUP_X by 1, which is a power of two.
//
// Defines: T, the type of the values.

// Leaves `a`, in every work-item, as `formula` makes it out of all their a's, two at a time as `a` and `b`.
#define COMBINE_ALL(values, a, formula) \
    values[get_local_id(0)] = a; \
    for (int away = GROUP_X / 2; away; away /= 2) { \
        barrier(CLK_LOCAL_MEM_FENCE); \
        if (get_local_id(0) < away) { \
            const T b = values[get_local_id(0) + away]; \
            values[get_local_id(0)] = a = (formula); \
        } \
    } \
    barrier(CLK_LOCAL_MEM_FENCE); \
    a = values[0]; \
    barrier(CLK_LOCAL_MEM_FENCE)
