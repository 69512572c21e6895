// What image kernels share. Pixels are interleaved, rows are dense, and strides count elements.
//
// Defines: PIXEL, the element type; FLOATING, if that is float; CHANNELS, 1 to 4, or 0 for a run-time count;
// TAPS on each axis; FIXED_POINT, for 8-bit bilinear.

// The CPU targets round after every multiply, and integer results must match theirs bit for bit.
#pragma OPENCL FP_CONTRACT OFF

#define JOIN_(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_(a, b, c)

#if FLOATING
#define ROUNDED(value) (value)
#else
#define ROUNDED(value) JOIN(convert_, PIXEL, _sat_rte)(value)
#endif

// A batch of images, as the host passes one.
#define IMAGE(name) \
    global const PIXEL *restrict name, long name##_offset, long name##_batch_stride, long name##_stride, \
    long name##_height, long name##_width, long name##_channels

// Levels carry 6 fraction bits and positions 15. This is the formula of cpu_variants/fixed_point.py, multiplied out.
static inline uint fixed_bilinear(uint a, uint b, uint c, uint d, uint fx, uint fy)
{
    uint top = (a * (32768 - fx) + b * fx + 256) >> 9;
    uint bottom = (c * (32768 - fx) + d * fx + 256) >> 9;
    return (top * (32768 - fy) + bottom * fy + (16384 + (32 << 15))) >> 21;
}
