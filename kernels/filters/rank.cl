// Filters that pick a value by its rank. A work-item makes one element.
// `places` has each tap's row and column, in raster order.

#include "common/neighborhood.cl"

#define TAP_LIST ARRAY(const int, places), long taps
#define KEY(t) to_key(tap(&frame, places[2 * (t)], places[2 * (t) + 1], c))

// Finds the value bit by bit, from the top, by counting the taps below a guess.
kernel void rank(IMAGE_OF(PIXEL, dst), FRAME, TAP_LIST, long wanted)
{
    EACH_ELEMENT(dst);
    OPEN(places);
    const Frame frame = FRAME_AT(n, y, x);
    const int bits = 8 * sizeof(PIXEL);
    int found = FLOATING ? INT_MIN : (PIXEL)-1 < 0 ? -32768 : 0;
    for (int bit = bits - 1; bit >= 0; bit--) {
        const int guess = (int)((uint)found + (1u << bit));
        int below = 0;
        for (int t = 0; t < taps; t++)
            below += KEY(t) < guess;
        found = below > wanted ? found : guess;
    }
    ROW(dst, n, y)[i] = from_key(found);
}

kernel void suppress(IMAGE_OF(PIXEL, dst), FRAME, TAP_LIST, long lowest)
{
    EACH_ELEMENT(dst);
    OPEN(places);
    const Frame frame = FRAME_AT(n, y, x);
    const int middle = taps / 2, own = KEY(middle);
    bool kept = true;
    for (int t = 0; t < middle && kept; t++)
        kept = own >= KEY(t) && own > KEY(middle + 1 + t);
    ROW(dst, n, y)[i] = from_key(kept ? own : (int)lowest);
}
