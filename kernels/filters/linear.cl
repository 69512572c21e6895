// Tap filters of any size. A work-item computes ROWS elements, one below another, which share the look-up of each tap.
// A separable filter runs vertically into `lines`, which include the left and right border, and then horizontally.
// Defines: SEPARABLE; ROWS; LINE, the type of `lines`.

#include "common/neighborhood.cl"
#include "filters/tap_arithmetic.cl"

// `positions` holds each tap's row and column in a window of `tall` by `wide`. Outputs are `step` source pixels apart.
#define TAP_LIST ARRAY(const int, positions), ARRAY(const Total, weights), long taps, long tall, long wide, long step

// Rows beyond the image repeat its last one.
#define ROW_IN_STRIP(k) min(k, count - 1)
#define START_TOTALS \
    OPEN(positions), OPEN(weights); \
    Total totals[ROWS]; \
    EACH(k, ROWS) \
        totals[k] = IDENTITY
#define COMBINE_TAPS(value) \
    for (int t = 0; t < taps; t++) { \
        const int row = positions[2 * t], column = positions[2 * t + 1]; \
        EACH(k, ROWS) \
            totals[k] = combine(totals[k], value, weights[t], false); \
    }

// Where the windows need no border, their pixels are found without the lists of rows and columns.
#define COMBINE_SOURCE_TAPS(window) \
    if (is_interior(&window, (count - 1) * step + tall, wide)) { \
        global const PIXEL *first = window.image + (window.rows[0] * window.stride + window.columns[0] * channels + c); \
        const Offset row_step = step * window.stride; \
        COMBINE_TAPS(convert((first + (row * window.stride + column * channels))[ROW_IN_STRIP(k) * row_step])) \
    } else { \
        COMBINE_TAPS(convert(tap(&window, ROW_IN_STRIP(k) * (int)step + row, column, c))) \
    }

#define STORE_STRIP(image, value) \
    EACH(k, ROWS) \
        if (k < count) \
            ROW(image, n, top + k)[i] = value
#define FINALIZED finalize(totals[k], offset, bias, divisor, sign_offset)

#if !SEPARABLE
kernel void filter(IMAGE_OF(RESULT, dst), TAP_LIST, NEIGHBORHOOD, EPILOGUE)
{
    EACH_STRIP(dst, ROWS);
    START_TOTALS;
    const Neighborhood window = NEIGHBORHOOD_AT(n, top * step, x * step);
    COMBINE_SOURCE_TAPS(window)
    STORE_STRIP(dst, FINALIZED);
}
#else
kernel void filter_down(IMAGE_OF(LINE, lines), TAP_LIST, NEIGHBORHOOD)
{
    EACH_STRIP(lines, ROWS);
    START_TOTALS;
    const Neighborhood window = NEIGHBORHOOD_AT(n, top * step, x);
    COMBINE_SOURCE_TAPS(window)
    STORE_STRIP(lines, totals[k]);
}

kernel void filter_across(IMAGE_OF(RESULT, dst), TAP_LIST, IMAGE_OF(const LINE, lines), EPILOGUE)
{
    EACH_STRIP(dst, ROWS);
    START_TOTALS;
    global const LINE *first = ROW(lines, n, top) + (x * (int)step * channels + c);
    COMBINE_TAPS((first + column * channels)[ROW_IN_STRIP(k) * (Offset)lines_stride])
    STORE_STRIP(dst, FINALIZED);
}
#endif
