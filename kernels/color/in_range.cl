// Marks the pixels of 2 to 4 channels that each lie between their bounds.

#include "color/per_pixel.cl"

#define INTERVAL(name) float name##_low, float name##_high
#define WITHIN(name) (pixel.name >= name##_low && pixel.name <= name##_high)

kernel void in_range(PER_PIXEL, INTERVAL(s0), INTERVAL(s1), INTERVAL(s2), INTERVAL(s3))
{
    MAP_PIXELS((float4)(
        WITHIN(s0) && WITHIN(s1) && (CHANNELS < 3 || WITHIN(s2)) && (CHANNELS < 4 || WITHIN(s3)) ? 255.0f : 0.0f))
}
