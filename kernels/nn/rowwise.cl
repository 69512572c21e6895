// A work-group takes one dense row: axis 1 runs over them.
// Defines: GROUP_X.

#include "common/group_reduce.cl"

#define ROWS global const float *src, long src_offset, global float *out, long out_offset, long length
#define OPEN_ROW \
    src += src_offset + get_global_id(1) * length; \
    out += out_offset + get_global_id(1) * length
#define ALONG(i) for (long i = get_local_id(0); i < length; i += GROUP_X)

// Every work-item gets the sum, or the maximum, of all their values.
static inline float shared(local float *values, float a, bool takes_max)
{
    COMBINE_ALL(values, a, takes_max ? fmax(a, b) : a + b);
    return a;
}
