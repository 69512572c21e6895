// Two-pass reductions of dense images. Axis 2 is the plane: one channel of one image.
// In the first pass a work-group reduces one part, along axis 1, to its partial results. Each lane loads RUN pixels,
// which lie a group's width apart. In the second pass, one work-group for each plane merges the parts.
// Defines: RUN; MASKED, only if the first pass takes a MASK, which has a byte for each pixel.

#include "common/group_reduce.cl"
#include "common/image.cl"

#define PARTS ARRAY(const PIXEL, src), long pixels, long channels, long parts
#ifdef MASKED
#define MASK , ARRAY(const uchar, mask), long mask_batch_stride
#define IS_SET(p) (mask[mask_offset + image * mask_batch_stride + (p)] != 0)
#else
#define MASK
#define IS_SET(p) true
#endif

// Declares a lane's `values`, and whether each is `counted`. Spare ones read the last pixel, so that no branch keeps a
// load waiting for another.
#define POSITION(k) (part * RUN * GROUP_X + LANE + (k) * GROUP_X)
#define CLAMPED(k) min(POSITION(k), (int)pixels - 1)
#define LOAD_RUN \
    const int part = get_global_id(1), plane = get_global_id(2), image = plane / (int)channels; \
    src += src_offset + image * (pixels - 1) * channels + plane; \
    PIXEL values[RUN]; \
    bool counted[RUN]; \
    EACH(k, RUN) { \
        values[k] = src[(long)CLAMPED(k) * (int)channels]; \
        counted[k] = (POSITION(k) < (int)pixels) & IS_SET(CLAMPED(k)); \
    }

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
