// Small filters, computed in registers. A work-item filters SPAN elements for each of ROWS rows, from
//     words[line]:   | HALO | SPAN | HALO |      for each of LINES lines, loaded as vectors of 32-bit words.
// A row is a whole number of spans, and the filter's radius fits in a halo. `border_value` is a whole row.
// A separable filter runs vertically and then horizontally, as on the CPU. Every loop is unrolled, so the compiler
// removes whatever is unused.
//
// Defines:
//     SPAN, HALO, ROWS          the tile, with SPAN and HALO in elements
//     TALL, LEFT, RIGHT         the window's height, and its extent to the left and right, in pixels
//     FIRST(TAP), SECOND(TAP)   each stage, as a list of TAP(index, row, column, weight); SECOND only if SEPARABLE
//     STEP                      2 to keep only the even rows and columns
//     SORT(EXCHANGE), SELECT(EXCHANGE), MEDIAN_WIRE     a median's networks, from cpu_variants/filters/sorting_networks.py
//     DIVIDE_BY                 a mean's divisor
//     PAIRED                    whether elements j and j + 2 share one total, in its two 16-bit halves
//     TWIN                      whether the stages TWIN_FIRST and TWIN_SECOND make a second result from the same words

#include "common/neighborhood.cl"
#include "filters/tap_arithmetic.cl"

#ifndef STEP
#define STEP 1
#endif

// The 3x3 median's networks are the default, so that its defines stay those that tuning files are keyed on.
#ifndef MEDIAN_WIRE
#define MEDIAN_WIRE 4
#define SORT(X) X(0, 2) X(0, 1) X(1, 2)
#define SELECT(X) X(0, 2) X(1, 2) X(3, 5) X(3, 4) X(4, 5) X(6, 8) X(6, 7) X(2, 4) X(2, 6) X(4, 6)
#endif

#define LINES ((ROWS - 1) * STEP + TALL)
#define WIDTH (SPAN + 2 * HALO)
#define WORDS(count) ((count) / PER_WORD(PIXEL))
#define START (HALO - LEFT * CHANNELS)

// With PAIRED, only the first two elements of each word get a total. FILL_ODD_PAIRS derives the other two from them.
#if PAIRED
#define NEXT_WORD(line, j) (IS_COMPUTED(j) ? 0 : words[line][(j) + 4 < WIDTH ? (j) / 4 + 1 : 0] << 16)
#define VALUE(line, j) ((words[line][(j) / 4] >> ((j) & 2) * 8 | NEXT_WORD(line, j)) >> (j) % 2 * 8 & 0x00FF00FF)
#define IS_COMPUTED(j) ((j) % 4 < 2)
#define FILL_ODD_PAIRS(totals) \
    EACH(j, WIDTH - 4) \
        if (!IS_COMPUTED(j)) \
            totals[j] = totals[j - 2] >> 16 | totals[j + 2] << 16
#define FINALIZE(k, total) \
    total += DIVIDE_BY / 2 * 0x10001u; \
    results[k] = (total & 0xFFFF) / DIVIDE_BY; \
    results[k + 2] = (total >> 16) / DIVIDE_BY
#else
#define VALUE(line, j) convert(UNPACKED(PIXEL, words[line], j))
#define IS_COMPUTED(j) true
#define FILL_ODD_PAIRS(totals)
#define FINALIZE(k, total) results[k] = finalize(total, offset, bias, DIVIDE_BY, sign_offset)
#endif

#define FROM_SOURCE(t, row, column, weight) total = combine(total, VALUE(y * STEP + row, j + column * CHANNELS), weight, !t);
#define FROM_SUMS(t, row, column, weight) total = combine(total, sums[j + column * CHANNELS], weight, !t);

// Replaces a halo with border pixels: `count` elements from element `target`, listed in `columns` from `column` on.
#define FILL_BORDER(halo, target, count, column) \
    EACH(line, LINES) \
        EACH(w, WORDS(HALO)) \
            words[line][WORDS(halo) + w] = 0; \
    EACH(e, count) { \
        const int pixel = columns[column + e / CHANNELS], index = max(pixel, 0) * CHANNELS + e % CHANNELS; \
        EACH(line, LINES) \
            words[line][WORDS(target + e)] |= \
                PACKED(PIXEL, (pixel < 0 ? border_value : lines[line])[index], target + e); \
    }

// These two fill `results` with output row y.
#define RUN_STAGE(STAGE, FROM) \
    EACH(k, SPAN) \
        if (IS_COMPUTED(k)) { \
            const int j = START + k; \
            Total total = 0; \
            STAGE(FROM) \
            FINALIZE(k, total); \
        }
#define RUN_SEPARABLE(VERTICAL, HORIZONTAL) \
    EACH(j, WIDTH) { \
        Total total = 0; \
        if (IS_COMPUTED(j)) { \
            VERTICAL(FROM_SOURCE) \
        } \
        sums[j] = total; \
    } \
    FILL_ODD_PAIRS(sums); \
    RUN_STAGE(HORIZONTAL, FROM_SUMS)

#define STORE_ROW(image) \
    if (top + y < (int)dst_height) { \
        global RESULT *target = ROW(image, n, top + y) + i / STEP; \
        EACH(k, SPAN / STEP) \
            results[k] = results[k / CHANNELS * STEP * CHANNELS + k % CHANNELS]; \
        STORE(RESULT, target, results, SPAN / STEP, true) \
    }

#if TWIN
#define RESULTS IMAGE_OF(RESULT, dst), IMAGE_OF(RESULT, twin)
#else
#define RESULTS IMAGE_OF(RESULT, dst)
#endif

kernel void stencil(RESULTS, NEIGHBORHOOD, long first_row, ARRAY(const Total, weights), EPILOGUE)
{
    const int i = SPAN * get_global_id(0), top = ROWS * get_global_id(1), n = get_global_id(2);
    const int length = (int)src_width * CHANNELS;
    if (i >= length || top >= (int)dst_height)
        return;
    OPEN(rows), OPEN(columns), OPEN(border_value), OPEN(weights);

    global const PIXEL *lines[LINES];
    const int first = (int)first_row + top * STEP;
    if (first >= 0 && first + LINES <= (int)src_height) {
        EACH(line, LINES)
            lines[line] = ROW(src, n, first + line);
    } else {
        EACH(line, LINES) {
            const int row = rows[min(top * STEP + line, ((int)dst_height - 1) * STEP + TALL - 1)];
            lines[line] = row < 0 ? border_value : ROW(src, n, row);
        }
    }
    uint words[LINES][WORDS(WIDTH)];
    EACH(line, LINES) {
        LOAD(uint, words[line], (global const uint *)(lines[line] + max(i - HALO, 0)), WORDS(HALO), true)
        LOAD(uint, words[line] + WORDS(HALO), (global const uint *)(lines[line] + i), WORDS(SPAN), true)
        LOAD(uint, words[line] + WORDS(HALO + SPAN),
             (global const uint *)(lines[line] + min(i + SPAN, length - HALO)), WORDS(HALO), true)
    }
    if (i == 0) {
        FILL_BORDER(0, START, LEFT * CHANNELS, 0)
    }
    if (i + SPAN == length) {
        FILL_BORDER(HALO + SPAN, HALO + SPAN, (RIGHT + 1 - STEP) * CHANNELS, LEFT + (int)src_width)
    }

    EACH(y, ROWS) {
        RESULT results[SPAN];
#if KIND == MEDIAN
        // Each column is sorted once, for all the windows that it is in.
#define EXCHANGE(a, b) { const Total least = MIN_TOTAL(wires[a], wires[b]); wires[b] = MAX_TOTAL(wires[a], wires[b]); wires[a] = least; }
        Total sorted[TALL][WIDTH], wires[TALL * TALL];
        EACH(j, WIDTH) {
            EACH(r, TALL)
                wires[r] = VALUE(y + r, j);
            SORT(EXCHANGE)
            EACH(r, TALL)
                sorted[r][j] = wires[r];
        }
        EACH(r, TALL) {
            FILL_ODD_PAIRS(sorted[r]);
        }
        EACH(k, SPAN)
            if (IS_COMPUTED(k)) {
                EACH(wire, TALL * TALL)
                    wires[wire] = sorted[wire / TALL][START + k + wire % TALL * CHANNELS];
                SELECT(EXCHANGE)
                FINALIZE(k, wires[MEDIAN_WIRE]);
            }
#elif SEPARABLE
        Total sums[WIDTH];
        RUN_SEPARABLE(FIRST, SECOND)
#else
        RUN_STAGE(FIRST, FROM_SOURCE)
#endif
        STORE_ROW(dst)
#if TWIN
        RUN_SEPARABLE(TWIN_FIRST, TWIN_SECOND)
        STORE_ROW(twin)
#endif
    }
}
