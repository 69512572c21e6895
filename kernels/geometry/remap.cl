// Samples an image at coordinates from two maps, or from a matrix. Images are (N, H, W, C), and the result is dense.
// A work-item makes four neighbouring pixels of one row, and axis 2 is the batch.
//
// Defines:
//   ALIGNED  whether every group of four is whole and aligned in the maps and the result, and can move as vectors
//   WARP     selects the kernel, since some drivers compile all that a program has

#include "geometry/homography.cl"
#include "geometry/sampler.cl"

// `border_value` is a background image, or one pixel with strides of 0.
#define SAMPLING \
    IMAGE(src), ARRAY(PIXEL, dst), long height, long width, long border, ARRAY(const PIXEL, border_value), \
    long border_value_batch_stride, long border_value_stride, long border_value_step
#define MAP(name) ARRAY(const float, name), long name##_batch_stride, long name##_stride
#define AT(name, n, y) ((Offset)name##_offset + n * (Offset)name##_batch_stride + y * (Offset)name##_stride)

// Names `x`, `y`, `n` and `source`, and moves `dst` to the first of the four pixels. Spare work-items return.
#define BEGIN \
    const int x = 4 * get_global_id(0), y = get_global_id(1), n = get_global_id(2); \
    if (x >= (int)width || y >= (int)height) \
        return; \
    Source source = { \
        src + AT(src, n, 0), border_value + (AT(border_value, n, y) + x * border_value_step), (Offset)src_stride, \
        (int)src_height, (int)src_width, CHANNELS ? CHANNELS : (int)src_channels, (int)border, \
    }; \
    dst += (Offset)dst_offset + ((n * (Offset)height + y) * (Offset)width + x) * source.channels

#if ALIGNED && CHANNELS && TAPS < 8
// Samples four pixels and stores them as vectors. If any needs the border, it does nothing and returns false.
static inline bool sample_four(const Source *source, float4 xs, float4 ys, global PIXEL *dst)
{
    Location locations[4];
    if (!(locate_inside(source, xs.s0, ys.s0, &locations[0]) & locate_inside(source, xs.s1, ys.s1, &locations[1]) &
          locate_inside(source, xs.s2, ys.s2, &locations[2]) & locate_inside(source, xs.s3, ys.s3, &locations[3])))
        return false;
    PIXEL result[4 * CHANNELS];
#pragma unroll
    for (int i = 0; i < 4; i++)
        sample_pixel_inside(source, locations[i], result + i * CHANNELS);
#pragma unroll
    for (int i = 0; i < CHANNELS; i++)
        ((global JOIN(PIXEL, 4, ) *)dst)[i] = vload4(i, result);
    return true;
}
#endif

// Whether no tap can lie in the image. This is a cheap test, which misses some such positions.
static inline bool is_far_outside(const Source *source, float x, float y)
{
    return x < -TAPS || y < -TAPS || x > (float)(source->width + TAPS) || y > (float)(source->height + TAPS);
}

static inline void sample_one(const Source *source, float x, float y, global PIXEL *dst)
{
    if (source->border == CONSTANT && is_far_outside(source, x, y)) {
        for (int c = 0; c < source->channels; c++)
            dst[c] = source->border_value[c];
        return;
    }
    Location location;
    const bool inside = locate_inside(source, x, y, &location);
    if (!inside)
        location = locate(x, y);
    for (int c = 0; c < source->channels; c++)
        dst[c] = inside ? sample_inside(source, location, c) : sample_anywhere(source, location, c);
}

#if !WARP
kernel void remap(SAMPLING, MAP(map_x), MAP(map_y))
{
    BEGIN;
    map_x += AT(map_x, n, y) + x;
    map_y += AT(map_y, n, y) + x;
#if ALIGNED && CHANNELS && TAPS < 8
    if (sample_four(&source, *(global const float4 *)map_x, *(global const float4 *)map_y, dst))
        return;
#endif
    for (int i = 0; i < min(4, (int)width - x); i++, source.border_value += border_value_step)
        sample_one(&source, map_x[i], map_y[i], dst + i * source.channels);
}
#else
kernel void warp(SAMPLING, ARRAY(const float, matrix), long perspective, long top, long left)
{
    BEGIN;
#if ALIGNED && CHANNELS && TAPS < 8
    float xs[4], ys[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        xs[i] = (int)left + x + i, ys[i] = (int)top + y;
        transform(matrix + matrix_offset, perspective, xs + i, ys + i);
    }
    if (sample_four(&source, (float4)(xs[0], xs[1], xs[2], xs[3]), (float4)(ys[0], ys[1], ys[2], ys[3]), dst))
        return;
#endif
    // Indexing `xs` at run time would keep it out of the registers, so each pixel is transformed again.
    for (int i = 0; i < min(4, (int)width - x); i++, source.border_value += border_value_step) {
        float u = (int)left + x + i, v = (int)top + y;
        transform(matrix + matrix_offset, perspective, &u, &v);
        sample_one(&source, u, v, dst + i * source.channels);
    }
}
#endif
