// Kernels that make each pixel from the channels of the same pixel of their sources. Images are (N, H, W, C).
// A work-item makes SPAN pixels of one row, and axis 2 is the batch.
//
// Defines:
//   SPAN         the pixels of a work-item. If it is more than 1, spans are whole and aligned
//   CHANNELS     of each source
//   TO_GRAY      selects deep_gray, a weighted sum in float32. Without it, remix needs the following
//   SOURCES      the number of sources that are used
//   TO_CHANNELS  of the result
//   PICKS(PICK)  for each of those channels, PICK(channel, source, channel of that source) or OPAQUE(channel)

#include "common/image.cl"

#define EACH_SPAN \
    const int x = SPAN * get_global_id(0), y = get_global_id(1), n = get_global_id(2); \
    if (x >= (int)dst_width || y >= (int)dst_height) \
        return

#if TO_GRAY
kernel void deep_gray(IMAGE_OF(PIXEL, dst), IMAGE(src), float w0, float w1, float w2)
{
    EACH_SPAN;
    PIXEL pixels[SPAN * CHANNELS], levels[SPAN];
    LOAD(PIXEL, pixels, ROW(src, n, y) + x * CHANNELS, SPAN * CHANNELS, SPAN > 1)
    EACH(i, SPAN)
        levels[i] = ROUNDED(pixels[i * CHANNELS] * w0 + pixels[i * CHANNELS + 1] * w1 + pixels[i * CHANNELS + 2] * w2);
    STORE(PIXEL, ROW(dst, n, y) + x, levels, SPAN, true)
}
#else
#define PICK(to, source, channel) results[i * TO_CHANNELS + to] = pixels[source][i * CHANNELS + channel];
#define OPAQUE(to) results[i * TO_CHANNELS + to] = opaque;

kernel void remix(IMAGE_OF(PIXEL, dst), IMAGE(a), IMAGE(b), IMAGE(c), IMAGE(d), float opaque)
{
    EACH_SPAN;
    global const PIXEL *sources[4] = {ROW(a, n, y), ROW(b, n, y), ROW(c, n, y), ROW(d, n, y)};
    PIXEL pixels[SOURCES][SPAN * CHANNELS], results[SPAN * TO_CHANNELS];
    EACH(s, SOURCES) {
        LOAD(PIXEL, pixels[s], sources[s] + x * CHANNELS, SPAN * CHANNELS, SPAN > 1)
    }
    EACH(i, SPAN) {
        PICKS(PICK)
    }
    STORE(PIXEL, ROW(dst, n, y) + x * TO_CHANNELS, results, SPAN * TO_CHANNELS, SPAN > 1)
}
#endif
