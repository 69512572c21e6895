// Two-pass reductions of dense images. Axis 2 is the plane: one channel of one image.
// In the first pass, each of `parts` work-items reduces every `parts`th pixel, so that adjacent work-items read
// adjacent pixels, and writes its partial results. In the second, one work-item for each plane merges them.
// Defines: MASKED, only if the first pass takes a MASK, which has a byte for each pixel.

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

#ifdef MASKED
#define MASK , ARRAY(const uchar, mask), long mask_batch_stride
#define IS_COUNTED(p) mask[mask_offset + plane / channels * mask_batch_stride + (p)]
#else
#define MASK
#define IS_COUNTED(p) true
#endif

// Adds by Kahan's summation, in which `error` is what rounding has so far taken from `total`.
static inline void kahan_add(float *total, float *error, float value)
{
    const float sum = *total + (value + *error);
    *error = isfinite(sum) ? (value + *error) - (sum - *total) : 0.0f;
    *total = sum;
}

// Returns a power of two that scales `peak` to about 1, so that squares neither overflow nor underflow.
static inline float scale_for(float peak)
{
    return ldexp(1.0f, -clamp(ilogb(peak), -120, 120));
}
