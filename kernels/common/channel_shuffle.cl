// Whatever makes each pixel from the channels of one. A work-item makes SPAN pixels of a row.
// Defines: SPAN; CHANNELS, of each source; and one of these.
// TO_GRAY.
// PICKS(PICK), which lists PICK(channel, source, channel of that) and OPAQUE(channel); with TO_CHANNELS, which counts them.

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
