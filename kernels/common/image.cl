// The macros and helpers that image kernels share. Pixels are interleaved, rows are dense, and strides count elements.
//
// Defines:
//   PIXEL        the element type
//   FLOATING     whether that is float or double
//   HAS_DOUBLE   only if the kernel computes in double
//   CHANNELS     1 to 4, or 0 for a run-time count
//   TAPS         for sampling: the taps along each axis
//   FIXED_POINT  for sampling: whether it is 8-bit bilinear

// The CPU targets round after every multiply, and integer results must match theirs bit for bit.
#pragma OPENCL FP_CONTRACT OFF

#ifdef HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double Real;
#else
typedef float Real;
#endif

#if FLOATING
#define ROUNDED(value) (value)
#else
#define ROUNDED(value) JOIN(convert_, PIXEL, _sat_rte)(value)
#endif

// Declares the parameters through which the host passes a batch of images.
#define IMAGE_OF(T, name) \
    global T *restrict name, long name##_offset, long name##_batch_stride, long name##_stride, \
    long name##_height, long name##_width, long name##_channels
#define IMAGE(name) IMAGE_OF(const PIXEL, name)
#define ROW(name, n, y) \
    (name + ((Offset)name##_offset + (n) * (Offset)name##_batch_stride + (y) * (Offset)name##_stride))

// Declares the parameters for any other array. `OPEN` moves its pointer to its first element.
#define ARRAY(T, name) global T *restrict name, long name##_offset
#define OPEN(name) name += name##_offset

// Names the work-item's image `n`, row `y`, column `x`, channel `c`, and element `i` of that row.
// Work-items beyond the image return.
#define EACH_ELEMENT(image) \
    const int i = get_global_id(0), y = get_global_id(1), n = get_global_id(2); \
    const int channels = CHANNELS ? CHANNELS : (int)image##_channels, x = i / channels, c = i - x * channels; \
    if (x >= image##_width || y >= image##_height) \
        return
// As EACH_ELEMENT, for a work-item that takes `rows` elements from row `top` down, of which `count` exist.
#define EACH_STRIP(image, rows) \
    const int i = get_global_id(0), top = (rows) * get_global_id(1), n = get_global_id(2); \
    const int channels = CHANNELS ? CHANNELS : (int)image##_channels, x = i / channels, c = i - x * channels; \
    const int count = min(rows, (int)image##_height - top); \
    if (x >= image##_width || count <= 0) \
        return
#define EACH_PIXEL(image) \
    const int x = get_global_id(0), y = get_global_id(1), n = get_global_id(2); \
    if (x >= image##_width || y >= image##_height) \
        return

// Converts to and from integer keys in the order of cpu_variants/simd/sort_keys.py: NaN comes last, and -0 before 0.
#if FLOATING
static inline int flip_negative(int bits) { return bits < 0 ? bits ^ 0x7FFFFFFF : bits; }
static inline int to_key(float value) { return value != value ? 0x7FC00000 : flip_negative(as_int(value)); }
static inline float from_key(int key) { return as_float(flip_negative(key)); }
#else
static inline int to_key(PIXEL value) { return value; }
static inline PIXEL from_key(int key) { return key; }
#endif

// 8-bit bilinear interpolation, in which levels carry 6 fraction bits and positions 15.
// This is the formula of cpu_variants/geometry/bilinear_q15.py, multiplied out.
static inline uint lerp_x_q15(uint a, uint b, uint fx)
{
    return (a * (32768 - fx) + b * fx + 256) >> 9;
}

static inline uint lerp_y_q15(uint top, uint bottom, uint fy)
{
    return (top * (32768 - fy) + bottom * fy + (16384 + (32 << 15))) >> 21;
}

static inline uint fixed_bilinear(uint a, uint b, uint c, uint d, uint fx, uint fy)
{
    return lerp_y_q15(lerp_x_q15(a, b, fx), lerp_x_q15(c, d, fx), fy);
}
