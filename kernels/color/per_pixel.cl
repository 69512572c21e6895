// The frame of kernels that apply a formula to the channels of each pixel, in float32.
// A work-item makes SPAN pixels of one row, and axis 2 is the batch.
//
// Defines:
//   SPAN                 the pixels of a work-item. If it is more than 1, spans are whole and aligned
//   CHANNELS             of the source
//   RESULT, TO_CHANNELS  the result's type and channels
//   FLOATING_RESULT      whether that type is float
//   PLANAR               whether each channel of the result has a plane of its own

#include "common/image.cl"

#if FLOATING_RESULT
#define TO_RESULT(value) (value)
#else
#define TO_RESULT(value) JOIN(convert_, RESULT, _sat_rte)(value)
#endif

#define PER_PIXEL IMAGE(src), IMAGE_OF(RESULT, dst), long plane_stride

// The body of a kernel that takes PER_PIXEL. `formula` makes a float4 from the float4 `pixel`.
#define MAP_PIXELS(formula) \
    const int x = SPAN * get_global_id(0), y = get_global_id(1), n = get_global_id(2); \
    if (x >= (int)src_width || y >= (int)src_height) \
        return; \
    PIXEL elements[SPAN * CHANNELS]; \
    RESULT results[SPAN * TO_CHANNELS]; \
    LOAD(PIXEL, elements, ROW(src, n, y) + x * CHANNELS, SPAN * CHANNELS, SPAN > 1) \
    EACH(i, SPAN) { \
        const PIXEL *own = elements + i * CHANNELS; \
        const float4 pixel = (float4)((float)own[0], (float)own[1 % CHANNELS], (float)own[2 % CHANNELS], \
                                      (float)own[3 % CHANNELS]); \
        const float4 made = formula; \
        const float channels[4] = {made.x, made.y, made.z, made.w}; \
        EACH(c, TO_CHANNELS) \
            results[PLANAR ? c * SPAN + i : i * TO_CHANNELS + c] = TO_RESULT(channels[c]); \
    } \
    if (PLANAR) { \
        EACH(c, TO_CHANNELS) { \
            STORE(RESULT, ROW(dst, n, y) + (c * (Offset)plane_stride + x), results + c * SPAN, SPAN, SPAN > 1) \
        } \
    } else { \
        STORE(RESULT, ROW(dst, n, y) + x * TO_CHANNELS, results, SPAN * TO_CHANNELS, SPAN > 1) \
    }
