// Two-pass reductions of dense images. Axis 2 is the plane: one channel of one image.
// In the first pass, each of `parts` work-items reduces every `parts`th pixel, so that adjacent work-items read
// adjacent pixels, and writes two partial results. In the second, one work-item for each plane merges them.

#include "common/image.cl"

#define PARTS ARRAY(const PIXEL, src), long pixels, long channels, long parts
#define EACH_PART \
    const int part = get_global_id(0), plane = get_global_id(2); \
    if (part >= parts || get_global_id(1)) \
        return; \
    src += src_offset + plane / channels * pixels * channels + plane % channels
#define EACH_PLANE \
    const int plane = get_global_id(2); \
    if (get_global_id(0) || get_global_id(1)) \
        return
