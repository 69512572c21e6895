// Two-pass reductions of dense images. Axis 2 is the plane: one channel of one image.
// In the first pass a work-group reduces one part, along axis 1, to its partial results. Each lane loads RUN pixels,
// in spans that the lanes take in turns. In the second pass, one work-group for each plane merges the parts.
// Defines: RUN; SPAN, which is 1 unless a plane is whole aligned spans of neighbours; MASKED, only if the first pass takes a MASK,
// which has a byte for each pixel.

#include "common/group_reduce.cl"
#include "common/image.cl"

#define PARTS ARRAY(const PIXEL, src), long pixels, long channels, long parts
#ifdef MASKED
#define MASK , ARRAY(const uchar, mask), long mask_batch_stride
#define LOAD_MASK(bytes, k) LOAD(uchar, bytes, mask + (mask_offset + image * mask_batch_stride + CLAMPED(k)), SPAN, true)
#else
#define MASK
#define LOAD_MASK(bytes, k) EACH(i, SPAN) bytes[i] = 1;
#endif

// Declares a lane's `values`, and whether each is `counted`. Spare ones read the last span, so that no branch keeps a
// load waiting for another.
#define POSITION(k) ((part * RUN + (k) / SPAN * SPAN) * GROUP_X + LANE * SPAN + (k) % SPAN)
#define CLAMPED(k) min(POSITION(k), (int)pixels - SPAN)
#define EACH_SPAN(k) _Pragma("unroll") for (int k = 0; k < RUN; k += SPAN)
#define LOAD_RUN \
    const int part = get_global_id(1), plane = get_global_id(2), image = plane / (int)channels; \
    src += src_offset + image * (pixels - 1) * channels + plane; \
    PIXEL values[RUN]; \
    bool counted[RUN]; \
    EACH_SPAN(k) { \
        uchar bytes[SPAN]; \
        LOAD(PIXEL, values + k, src + (long)CLAMPED(k) * (int)channels, SPAN, true) \
        LOAD_MASK(bytes, k) \
        EACH(i, SPAN) \
            counted[k + i] = (POSITION(k) < (int)pixels) & (bytes[i] != 0); \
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
