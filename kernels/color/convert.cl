// 8-bit conversions to and from YUV and grey, in the arithmetic of cpu_variants/color/convert.py.
//
// The source and the result are three planes each. Interleaved planes count as one, from its first byte.
// A work-item reads SPAN pixels in each of ROWS rows into `luma`, `u` and `v`, and writes them in the other format.
// Axis 2 is the batch.
//
// Defines:
//   SPAN                        the pixels in a row of a work-item
//   WIDE                        whether spans are aligned
//   FROM, TO                    the layouts of the source and of the result, from the list below
//   FROM_SHARED, TO_SHARED      whether two rows share their chroma
//   FROM_CHANNELS, TO_CHANNELS  for RGB
//   FROM_SWAPPED, TO_SWAPPED    whether blue comes before red, V before U, or chroma before luma

#include "common/image.cl"

#define RGB 0
#define GRAY 1
#define SEMIPLANAR 2
#define PLANAR 3
#define INTERLEAVED 4

#define ROWS (1 + (FROM_SHARED || TO_SHARED))
#define PAIRS ((SPAN + 1) / 2)

#define PLANES(qualifier, name) \
    IMAGE_OF(qualifier uchar, name##0), IMAGE_OF(qualifier uchar, name##1), IMAGE_OF(qualifier uchar, name##2)
#define READ(plane, row, values, count) LOAD(uchar, values, ROW(from##plane, n, row) + item * (count), count, WIDE)
#define WRITE(plane, row, values, count) STORE(uchar, ROW(to##plane, n, row) + item * (count), values, count, WIDE)

static inline uchar clamp_u8(int level)
{
    return clamp(level, 0, 255);
}

// Returns (chroma - 128) * weight / 128, rounded, which is the CPU's Q15 product.
static inline int scale_chroma(int chroma, int weight)
{
    return (chroma * weight + (64 - 128 * weight)) >> 7;
}

kernel void convert_colour(long height, long width, PLANES(const, from), PLANES(, to),
                           long y0, long y1, long y2, long black, long u0, long u1, long u2, long v0, long v1, long v2,
                           long gain, long bias, long red_v, long green_u, long green_v, long blue_u)
{
    const int item = get_global_id(0), top = ROWS * get_global_id(1), n = get_global_id(2);
    if (SPAN * item >= (int)width || top >= (int)height)
        return;
    uchar luma[ROWS][SPAN], u[ROWS][PAIRS], v[ROWS][PAIRS], bytes[4 * SPAN];

    // Read the source.
#if FROM == RGB
    int sums[PAIRS][3];  // of the pixels that share their chroma
    EACH(r, ROWS) {
        READ(0, top + r, bytes, FROM_CHANNELS * SPAN)
        EACH(i, SPAN) {
            const uchar *p = bytes + i * FROM_CHANNELS;
            luma[r][i] = clamp_u8((p[0] * (int)y0 + p[1] * (int)y1 + p[2] * (int)y2 + (int)black) >> 15);
            EACH(c, 3)
                sums[i / 2][c] = p[c] + (r + i % 2 ? sums[i / 2][c] : 0);
        }
    }
    EACH(i, PAIRS) {
        const int shift = 15 + ROWS, half_way = 257 << (shift - 1), *s = sums[i];
        u[0][i] = clamp_u8((s[0] * (int)u0 + s[1] * (int)u1 + s[2] * (int)u2 + half_way) >> shift);
        v[0][i] = clamp_u8((s[0] * (int)v0 + s[1] * (int)v1 + s[2] * (int)v2 + half_way) >> shift);
    }
#else
    EACH(r, ROWS) {
        const int row = (top + r) >> FROM_SHARED;
#if FROM == INTERLEAVED
        READ(0, row, bytes, 2 * SPAN)
        EACH(i, SPAN)
            luma[r][i] = bytes[2 * i + FROM_SWAPPED];
        EACH(i, PAIRS)
            u[r][i] = bytes[4 * i + 1 - FROM_SWAPPED], v[r][i] = bytes[4 * i + 3 - FROM_SWAPPED];
#else
        READ(0, top + r, luma[r], SPAN)
        if (FROM == GRAY || (r && FROM_SHARED)) {
            EACH(i, PAIRS)
                u[r][i] = FROM == GRAY ? 128 : u[0][i], v[r][i] = FROM == GRAY ? 128 : v[0][i];
        } else if (FROM == SEMIPLANAR) {
            READ(1, row, bytes, SPAN)
            EACH(i, PAIRS)
                u[r][i] = bytes[2 * i + FROM_SWAPPED], v[r][i] = bytes[2 * i + 1 - FROM_SWAPPED];
        } else {
            READ(1, row, u[r], PAIRS)
            READ(2, row, v[r], PAIRS)
        }
#endif
    }
#if TO_SHARED && !FROM_SHARED
    EACH(i, PAIRS)
        u[0][i] = (u[0][i] + u[1][i] + 1) >> 1, v[0][i] = (v[0][i] + v[1][i] + 1) >> 1;
#endif
#endif

    // Write the result.
    EACH(r, ROWS) {
#if TO == RGB
        EACH(i, SPAN) {
            const int level = (luma[r][i] * (int)gain >> 8) + (int)bias;
            uchar *p = bytes + i * TO_CHANNELS;
            p[2 * TO_SWAPPED] = clamp_u8((level + scale_chroma(v[r][i / 2], red_v)) >> 5);
            p[1] = clamp_u8((level + (scale_chroma(u[r][i / 2], green_u) + scale_chroma(v[r][i / 2], green_v))) >> 5);
            p[2 - 2 * TO_SWAPPED] = clamp_u8((level + scale_chroma(u[r][i / 2], blue_u)) >> 5);
            if (TO_CHANNELS == 4)
                p[3] = 255;
        }
        WRITE(0, top + r, bytes, TO_CHANNELS * SPAN)
#elif TO == INTERLEAVED
        EACH(i, SPAN)
            bytes[2 * i + TO_SWAPPED] = luma[r][i], bytes[2 * i + 1 - TO_SWAPPED] = i % 2 ? v[r][i / 2] : u[r][i / 2];
        WRITE(0, top + r, bytes, 2 * SPAN)
#else
        WRITE(0, top + r, luma[r], SPAN)
        const int row = (top + r) >> TO_SHARED;
        if (TO == SEMIPLANAR && !(r && TO_SHARED)) {
            EACH(i, PAIRS)
                bytes[2 * i + TO_SWAPPED] = u[r][i], bytes[2 * i + 1 - TO_SWAPPED] = v[r][i];
            WRITE(1, row, bytes, SPAN)
        } else if (TO == PLANAR && !(r && TO_SHARED)) {
            WRITE(1, row, u[r], PAIRS)
            WRITE(2, row, v[r], PAIRS)
        }
#endif
    }
}
