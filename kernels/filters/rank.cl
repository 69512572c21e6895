// Filters that select a value by its rank. A work-item computes one element.
// `positions` holds each tap's row and column in the window, in raster order.

#include "common/neighborhood.cl"

#define TAP_LIST ARRAY(const int, positions), long taps
#define KEY(t) to_key(tap(&window, positions[2 * (t)], positions[2 * (t) + 1], c))

// Finds the value bit by bit, from the top, by counting the taps below a guess.
kernel void rank(IMAGE_OF(PIXEL, dst), NEIGHBORHOOD, TAP_LIST, long wanted_rank)
{
    EACH_ELEMENT(dst);
    OPEN(positions);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y, x);
    const int bits = 8 * sizeof(PIXEL);
    int found = FLOATING ? INT_MIN : (PIXEL)-1 < 0 ? -32768 : 0;
    for (int bit = bits - 1; bit >= 0; bit--) {
        const int guess = (int)((uint)found + (1u << bit));
        int below = 0;
        for (int t = 0; t < taps; t++)
            below += KEY(t) < guess;
        found = below > wanted_rank ? found : guess;
    }
    ROW(dst, n, y)[i] = from_key(found);
}

// Keeps a pixel that is no less than the taps before it and greater than those after. Others get the key `lowest`.
kernel void suppress(IMAGE_OF(PIXEL, dst), NEIGHBORHOOD, TAP_LIST, long lowest)
{
    EACH_ELEMENT(dst);
    OPEN(positions);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y, x);
    const int middle = taps / 2, center = KEY(middle);
    bool kept = true;
    for (int t = 0; t < middle && kept; t++)
        kept = center >= KEY(t) && center > KEY(middle + 1 + t);
    ROW(dst, n, y)[i] = from_key(kept ? center : (int)lowest);
}
