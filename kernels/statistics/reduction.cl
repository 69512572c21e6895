// Two-pass reductions of whole images.
// Images are dense. The work-item for one of `parts` takes every `parts`th pixel, so that neighbours read neighbours;
// axis 2 is the image and the channel. One work-item for each of those then merges its parts.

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
