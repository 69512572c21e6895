// What softmax and the normalisations share. A work-group takes one dense row, and axis 1 runs over the rows.
// Defines: GROUP_X.

#include "common/group_reduce.cl"

#define DENSE_ROWS global const float *src, long src_offset, global float *out, long out_offset, long length
#define SEEK_ROW \
    src += src_offset + get_global_id(1) * length; \
    out += out_offset + get_global_id(1) * length
#define EACH_ELEMENT(i) for (long i = get_local_id(0); i < length; i += GROUP_X)
