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

// Levels carry 6 fraction bits and positions 15, as in cpu_variants/fixed_point.py.
inline int between(int a, int b, int fraction)
{
    return a + ((mul24(b - a, fraction) + 16384) >> 15);
}

inline int fixed_bilinear(int a, int b, int c, int d, int fx, int fy)
{
    // The step across, between(64 * a, 64 * b, fx), with the 64 taken out.
    int top = (mad24(b - a, fx, 256) >> 9) + (a << 6);
    int bottom = (mad24(d - c, fx, 256) >> 9) + (c << 6);
    return (between(top, bottom, fy) + 32) >> 6;
}
