// Samples one pixel of an (H, W, C) image at real coordinates, in the arithmetic of the CPU's sampler.
//
// Defines:
//   WHOLE_WORDS  whether the source ends on a word, so that its last pixels can be loaded as words
//   LANCZOS      for 8 taps: PAIR(k, coefficients) for the first four, as in cpu_variants/geometry/lanczos.py

#include "common/image.cl"

#if FIXED_POINT
typedef int Fraction;
#else
typedef float Fraction;
#endif

#define FAR 1073741824.0f  // Coordinates are clamped to this distance, and NaN becomes its negative.
#define LEAD ((TAPS - 1) / 2)  // the taps before the one that a coordinate falls in

enum { CONSTANT, REPLICATE, REFLECT, REFLECT101, WRAP };

typedef struct {
    global const PIXEL *data;
    global const PIXEL *border_value;
    Offset stride;
    int height, width, channels, border;
} Source;

// Returns the index that stands in for i, or -1 for the constant.
static inline int fold(int i, int size, int border)
{
    if (i >= 0 && i < size)
        return i;
    if (border == CONSTANT)
        return -1;
    if (border == REPLICATE || size == 1)
        return i < 0 ? 0 : size - 1;
    int period = border == WRAP ? size : border == REFLECT ? 2 * size : 2 * size - 2;
    i = (i % period + period) % period;
    return i < size ? i : period - i - (border == REFLECT);
}

// Splits a coordinate into the index of its first tap, which it returns, and a fraction.
static inline int split(float x, Fraction *fraction)
{
    x = x > -FAR ? (x < FAR ? x : FAR) : -FAR;  // NaN fails the first test.
    int whole = (int)x;
    float rest = x - (float)whole;
#if TAPS == 1
    *fraction = 0.0f;
    return convert_int_rte(x);
#elif FIXED_POINT
    int position = (int)(rest * 32768.0f);
    *fraction = position & 32767;
    return whole + (position >> 15);
#else
    bool step_back = rest + 1.0f < 1.0f;  // A fraction that would round to 1 counts as the next whole number.
    *fraction = step_back ? rest + 1.0f : rest > 0.0f ? rest : 0.0f;
    return whole - step_back - LEAD;
#endif
}

#if TAPS > 1 && !FIXED_POINT
static inline Real blend(const Real p[TAPS], Real t)
{
#if FLOATING
    if (t == 0.0f)  // A NaN or infinity of weight 0 must not spread.
        return p[LEAD];
#endif
#if TAPS == 2
    return p[0] + (p[1] - p[0]) * t;
#elif TAPS == 8
    const Real u = t - 0.5f, q = u * u;
    Real weights[8], total = 0.0f;
#define PAIR(k, c9, c8, c7, c6, c5, c4, c3, c2, c1, c0) { \
        const Real even = (((q * c8 + c6) * q + c4) * q + c2) * q + c0; \
        const Real odd = ((((q * c9 + c7) * q + c5) * q + c3) * q + c1) * u; \
        weights[k] = even + odd, weights[7 - k] = even - odd; \
    }
    LANCZOS
    EACH(k, 8)
        total += p[k] * weights[k];
    return total;
#else
    Real s = 1.0f - t;
    return p[0] * (t * s * s * -0.75f) + p[1] * ((t * 1.25f - 2.25f) * t * t + 1.0f)
         + p[2] * ((s * 1.25f - 2.25f) * s * s + 1.0f) + p[3] * (s * t * t * -0.75f);
#endif
}
#endif

static inline PIXEL interpolate(PIXEL p[TAPS][TAPS], Fraction tx, Fraction ty)
{
#if TAPS == 1
    return p[0][0];
#elif FIXED_POINT
    return (PIXEL)fixed_bilinear(p[0][0], p[0][1], p[1][0], p[1][1], tx, ty);
#else
    Real rows[TAPS];
    for (int r = 0; r < TAPS; r++) {
        Real row[TAPS];
        for (int k = 0; k < TAPS; k++)
            row[k] = p[r][k];
        rows[r] = blend(row, tx);
    }
    return ROUNDED(blend(rows, ty));
#endif
}

typedef struct {
    int column, row;  // of the first tap
    Fraction tx, ty;
} Location;

static inline Location locate(float x, float y)
{
    Location location;
    location.column = split(x, &location.tx);
    location.row = split(y, &location.ty);
    return location;
}

// Sets `location` as `locate` would and returns true if no tap needs the border. This is the cheap, common case.
static inline bool locate_inside(const Source *source, float x, float y, Location *location)
{
#if FIXED_POINT
    bool inside = max(as_uint(x), as_uint(y)) < as_uint(65536.0f);  // As bits, negatives and NaN are larger still.
    int px = convert_int(x * 32768.0f), py = convert_int(y * 32768.0f);
    location->column = px >> 15, location->tx = px & 32767;
    location->row = py >> 15, location->ty = py & 32767;
#else
    *location = locate(x, y);
    bool inside = (location->column | location->row) >= 0;
#endif
    return inside && location->column <= source->width - TAPS && location->row <= source->height - TAPS;
}

static inline PIXEL sample_inside(const Source *source, Location location, int c)
{
    global const PIXEL *first =
        source->data + (location.row * source->stride + (Offset)location.column * source->channels);
    PIXEL p[TAPS][TAPS];
    for (int r = 0; r < TAPS; r++)
        for (int k = 0; k < TAPS; k++)
            p[r][k] = (first + r * source->stride)[k * source->channels + c];
    return interpolate(p, location.tx, location.ty);
}

#if FIXED_POINT && CHANNELS >= 3 && WHOLE_WORDS
// Returns the eight bytes from a pixel on, out of the aligned words that hold it and its right neighbour. That takes a
// GPU a third of the loads.
static inline uint2 load_pair(global const uchar *address)
{
    const uint skipped = CHANNELS == 4 ? 0 : (size_t)address & 3;
    global const uint *words = (global const uint *)(address - skipped);
    const uint a = words[0], b = words[1];
    if (CHANNELS == 4)
        return (uint2)(a, b);
    const uint c = words[skipped < 3 ? 1 : 2];
    return (uint2)((uint)(upsample(b, a) >> 8 * skipped), (uint)(upsample(c, b) >> 8 * skipped));
}

// Interpolates channel c between the two pixels that `load_pair` gave.
static inline uint lerp_pair_x(uint2 pair, int c, uint fx)
{
#if NVIDIA >= 61
    // One instruction sets two channels of both pixels side by side, and another weighs one of those.
    uint bytes, total;
    const uint weights = 32768 + 65535 * fx, order = (CHANNELS * 0x1010 + 0x1100) + (c & 2) * 0x1111;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(pair.x), "r"(pair.y), "r"(order));
    if (c & 1)
        asm("dp2a.hi.u32.u32 %0, %1, %2, 256;" : "=r"(total) : "r"(weights), "r"(bytes));
    else
        asm("dp2a.lo.u32.u32 %0, %1, %2, 256;" : "=r"(total) : "r"(weights), "r"(bytes));
    return total >> 9;
#else
    const uint next = c + CHANNELS;
    return lerp_x_q15(pair.x >> 8 * c & 255, (next < 4 ? pair.x : pair.y) >> 8 * (next % 4) & 255, fx);
#endif
}

static inline void sample_pixel_inside(const Source *source, Location location, PIXEL *result)
{
    global const uchar *first = source->data + (location.row * source->stride + (Offset)location.column * CHANNELS);
    const uint2 top = load_pair(first), bottom = load_pair(first + source->stride);
    EACH(c, CHANNELS)
        result[c] = lerp_y_q15(lerp_pair_x(top, c, location.tx), lerp_pair_x(bottom, c, location.tx), location.ty);
}
#else
static inline void sample_pixel_inside(const Source *source, Location location, PIXEL *result)
{
#pragma unroll
    for (int c = 0; c < CHANNELS; c++)
        result[c] = sample_inside(source, location, c);
}
#endif

// Samples one channel with the border applied. With no tap in the image, it is the constant itself.
static inline PIXEL sample_anywhere(const Source *source, Location location, int c)
{
    PIXEL p[TAPS][TAPS];
    bool touched = false;
    for (int r = 0; r < TAPS; r++) {
        int row = fold(location.row + r, source->height, source->border);
        for (int k = 0; k < TAPS; k++) {
            int column = fold(location.column + k, source->width, source->border);
            bool in_image = (row | column) >= 0;
            touched |= in_image;
            p[r][k] = in_image ? source->data[row * source->stride + (Offset)column * source->channels + c]
                            : source->border_value[c];
        }
    }
    return touched ? interpolate(p, location.tx, location.ty) : source->border_value[c];
}
