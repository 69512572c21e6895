// remap. Follows sampler.cl. A work-item makes four neighbouring pixels of one row; axis 2 is the batch.
//
// Defines: ALIGNED, if every group of four is whole and aligned in the maps and the output, and can move as vectors.

#define MAP(name) global const float *restrict name, long name##_offset, long name##_batch_stride, long name##_stride
#define AT(name, n, y) ((Offset)name##_offset + n * (Offset)name##_batch_stride + y * (Offset)name##_stride)

kernel void remap(IMAGE(src), MAP(map_x), MAP(map_y), global PIXEL *restrict dst, long dst_offset, long height,
                  long width, long border, global const PIXEL *restrict border_value, long border_value_offset)
{
    const int x = 4 * get_global_id(0), y = get_global_id(1), n = get_global_id(2);
    if (x >= (int)width || y >= (int)height)
        return;
    const int channels = CHANNELS ? CHANNELS : (int)src_channels;
    const Source source = {
        src + AT(src, n, 0), border_value + border_value_offset, (Offset)src_stride,
        (int)src_height, (int)src_width, channels, (int)border,
    };
    map_x += AT(map_x, n, y) + x;
    map_y += AT(map_y, n, y) + x;
    dst += (Offset)dst_offset + ((n * (Offset)height + y) * (Offset)width + x) * channels;

#if ALIGNED && CHANNELS
    const float4 xs = *(global const float4 *)map_x, ys = *(global const float4 *)map_y;
    Place places[4];
    if (locate_inside(&source, xs.s0, ys.s0, &places[0]) & locate_inside(&source, xs.s1, ys.s1, &places[1]) &
        locate_inside(&source, xs.s2, ys.s2, &places[2]) & locate_inside(&source, xs.s3, ys.s3, &places[3])) {
        PIXEL result[4 * CHANNELS];
#pragma unroll
        for (int i = 0; i < 4; i++)
            sample_pixel_inside(&source, places[i], result + i * CHANNELS);
#pragma unroll
        for (int i = 0; i < CHANNELS; i++)
            ((global JOIN(PIXEL, 4, ) *)dst)[i] = vload4(i, result);
        return;
    }
#endif
    for (int i = 0; i < min(4, (int)width - x); i++) {
        Place place;
        const bool inside = locate_inside(&source, map_x[i], map_y[i], &place);
        if (!inside)
            place = locate(map_x[i], map_y[i]);
        for (int c = 0; c < channels; c++)
            dst[i * channels + c] = inside ? sample_inside(&source, place, c) : sample_anywhere(&source, place, c);
    }
}
