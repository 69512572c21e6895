// Colour conversions, in the arithmetic of cpu_variants/colour.py. Follows image.cl.
//
// The host describes each of R, G, B, or of Y, U, V, as a plane with its own steps, so no kernel knows the formats.
// A work-item makes two pixels in each of two rows, except in `remix` and `deep_gray`, where it makes one.

#define PLANE(name) global PIXEL *name, long name##_offset, long name##_batch_stride, long name##_stride, long name##_step
#define AT(name, row, column) name[name##_offset + n * name##_batch_stride + (row) * name##_stride + (column) * name##_step]

// `shared` is 1 if two rows share their chroma. Without `has_chroma` there is only luma.
#define YUV(name) PLANE(name##_y), PLANE(name##_u), PLANE(name##_v), long name##_has_chroma, long name##_shared

#define EACH_BLOCK \
    const int x = 2 * get_global_id(0), y = 2 * get_global_id(1), n = get_global_id(2); \
    if (x >= width || y >= height) \
        return; \
    const int rows = min(2, (int)height - y), columns = min(2, (int)width - x)

// Channel c of the result is plane c, for c below `planes`, and otherwise the constant.
kernel void remix(IMAGE_OF(PIXEL, dst), PLANE(a), PLANE(b), PLANE(c), PLANE(d), long planes, float opaque)
{
    EACH_PIXEL(dst);
    global PIXEL *to = ROW(dst, n, y) + x * dst_channels;
    for (int k = 0; k < dst_channels; k++)
        to[k] = k >= planes ? (PIXEL)opaque : k == 0 ? AT(a, y, x) : k == 1 ? AT(b, y, x) : k == 2 ? AT(c, y, x) : AT(d, y, x);
}

kernel void deep_gray(IMAGE_OF(PIXEL, dst), IMAGE(src), float w0, float w1, float w2)
{
    EACH_PIXEL(dst);
    global const PIXEL *pixel = ROW(src, n, y) + x * src_channels;
    ROW(dst, n, y)[x] = ROUNDED(pixel[0] * w0 + pixel[1] * w1 + pixel[2] * w2);
}

kernel void to_yuv(long height, long width, IMAGE(src), YUV(to), long y0, long y1, long y2, long black, long u0, long u1,
                   long u2, long v0, long v1, long v2)
{
    EACH_BLOCK;
    const int shift = 16 + to_shared;
    int a = 0, b = 0, c = 0;
    for (int r = 0; r < rows; r++) {
        for (int k = 0; k < columns; k++) {
            global const PIXEL *pixel = ROW(src, n, y + r) + (x + k) * src_channels;
            const int p = pixel[0], q = pixel[1], s = pixel[2];
            AT(to_y, y + r, x + k) = convert_uchar_sat((p * (int)y0 + q * (int)y1 + s * (int)y2 + (int)black) >> 15);
            a += p, b += q, c += s;
        }
        if (!to_has_chroma || r < to_shared)
            continue;
        const int half_way = 257 << (shift - 1), row = (y + r) >> to_shared;
        AT(to_u, row, x >> 1) = convert_uchar_sat((a * (int)u0 + b * (int)u1 + c * (int)u2 + half_way) >> shift);
        AT(to_v, row, x >> 1) = convert_uchar_sat((a * (int)v0 + b * (int)v1 + c * (int)v2 + half_way) >> shift);
        a = b = c = 0;
    }
}

static inline int times(int chroma, int weight)
{
    return ((chroma - 128) * 256 * weight + 16384) >> 15;
}

kernel void to_rgb(long height, long width, YUV(from), IMAGE_OF(PIXEL, dst), long red_at, long luma, long bias,
                   long red_v, long green_u, long green_v, long blue_u)
{
    EACH_BLOCK;
    for (int r = 0; r < rows; r++) {
        const int u = AT(from_u, (y + r) >> from_shared, x >> 1), v = AT(from_v, (y + r) >> from_shared, x >> 1);
        for (int k = 0; k < 2; k++) {
            const int level = ((int)AT(from_y, y + r, x + k) * (int)luma >> 8) + (int)bias;
            global PIXEL *pixel = ROW(dst, n, y + r) + (x + k) * dst_channels;
            pixel[red_at] = convert_uchar_sat((level + times(v, red_v)) >> 5);
            pixel[1] = convert_uchar_sat((level + times(u, green_u) + times(v, green_v)) >> 5);
            pixel[2 - red_at] = convert_uchar_sat((level + times(u, blue_u)) >> 5);
            if (dst_channels == 4)
                pixel[3] = 255;
        }
    }
}

kernel void repack(long height, long width, YUV(from), YUV(to))
{
    EACH_BLOCK;
    for (int r = 0; r < rows; r++) {
        for (int k = 0; k < columns; k++)
            AT(to_y, y + r, x + k) = AT(from_y, y + r, x + k);
        if (!to_has_chroma || r < to_shared)
            continue;
        const int upper = (y + r - to_shared) >> from_shared, lower = (y + r) >> from_shared, row = (y + r) >> to_shared;
        const int u = from_has_chroma ? AT(from_u, upper, x >> 1) + AT(from_u, lower, x >> 1) : 256;
        const int v = from_has_chroma ? AT(from_v, upper, x >> 1) + AT(from_v, lower, x >> 1) : 256;
        AT(to_u, row, x >> 1) = (u + 1) >> 1;
        AT(to_v, row, x >> 1) = (v + 1) >> 1;
    }
}
