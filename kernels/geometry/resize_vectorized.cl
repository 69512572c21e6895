// Resizes (N, H, W, C) images with the arithmetic of geometry/resize.cl, if the result's rows are whole spans.
// A work-item makes SPAN elements, whatever their channels, in each of ROWS rows. Axis 2 is the batch.
//
// `columns` and their weights are [tap][element of a row], and `rows` and their weights are [row][tap]. FIXED_POINT
// has one fraction instead of the weights.
//
// With ENLARGES, which needs two taps, a work-item instead has ROWS gaps between source rows, so that it reads each
// row once. `rows` is then [gap][the source row above it, the first output row in it].
//
// `count` is the number of output rows, or of gaps.
//
// Defines: SPAN, ROWS, ENLARGES; CHANNELS, only if a negative row or column stands for the constant. That needs one tap.

#include "common/image.cl"

#if FIXED_POINT
#define Weight short
#define WEIGHTS 1
#else
#define Weight float
#define WEIGHTS TAPS
#endif

// A NaN of weight 0 must not spread.
static inline Real weighted(Real value, float weight)
{
    return (FLOATING && weight == 0.0f ? 0.0f : value) * weight;
}

kernel void resize_spans(IMAGE(src), IMAGE_OF(PIXEL, dst), ARRAY(const int, rows), ARRAY(const Weight, rows_weights),
                         ARRAY(const int, columns), ARRAY(const Weight, columns_weights), long count,
                         ARRAY(const PIXEL, border_value))
{
    const int i = SPAN * get_global_id(0), top = ROWS * get_global_id(1), n = get_global_id(2);
    const int length = (int)dst_width * (int)dst_channels;
    if (i >= length || top >= (int)count)
        return;
    OPEN(rows), OPEN(rows_weights), OPEN(columns), OPEN(columns_weights);
    uint offsets[TAPS][SPAN];
    Weight weights_x[WEIGHTS][SPAN];
    EACH(k, TAPS) {
        LOAD(uint, offsets[k], (global const uint *)columns + (k * length + i), SPAN, true)
    }
    EACH(k, WEIGHTS) {
        LOAD(Weight, weights_x[k], columns_weights + (k * length + i), SPAN, true)
    }

    // READ caches what the span needs of one source row, and BLEND makes a span of output row y from TAPS of those.
#if FIXED_POINT
#define Cached uint
#define READ(cached, line) \
    EACH(e, SPAN) \
        cached[0][e] = lerp_x_q15(line[offsets[0][e]], line[offsets[1][e]], (ushort)weights_x[0][e])
#define BLEND(results, cached, y) \
    EACH(e, SPAN) \
        results[e] = lerp_y_q15((cached)[0][0][e], (cached)[1][0][e], (ushort)rows_weights[y])
#else
#define Cached PIXEL
#define READ(cached, line) \
    EACH(k, TAPS) \
        EACH(e, SPAN) \
            cached[k][e] = line[offsets[k][e]]
#define BLEND(results, cached, y) \
    EACH(e, SPAN) { \
        Real total = 0.0f; \
        EACH(k, TAPS) { \
            Real column = 0.0f; \
            EACH(t, TAPS) \
                column += weighted((cached)[t][k][e], rows_weights[y * TAPS + t]); \
            total += weighted(column, weights_x[k][e]); \
        } \
        results[e] = TAPS == 1 ? (cached)[0][0][e] : ROUNDED(total); \
    }
#endif

#if ENLARGES
    Cached cached[ROWS + 1][WEIGHTS][SPAN];
    int firsts[ROWS + 1];
    EACH(r, ROWS + 1) {
        const int2 gap = vload2(min(top + r, (int)count), rows);
        global const PIXEL *line = ROW(src, n, gap.x);
        READ(cached[r], line);
        firsts[r] = gap.y;
    }
    EACH(r, ROWS) {
#pragma unroll 1
        for (int y = firsts[r]; y < firsts[r + 1]; y++) {
            PIXEL results[SPAN];
            BLEND(results, cached + r, y);
            STORE(PIXEL, ROW(dst, n, y) + i, results, SPAN, true)
        }
    }
#else
    PIXEL results[ROWS][SPAN];
    EACH(r, ROWS) {
        const int y = min(top + r, (int)count - 1);
#if CHANNELS
        EACH(e, SPAN)
            results[r][e] = (rows[y] | (int)offsets[0][e]) < 0 ? border_value[border_value_offset + (i + e) % CHANNELS]
                                                               : ROW(src, n, rows[y])[offsets[0][e]];
#else
        Cached cached[TAPS][WEIGHTS][SPAN];
        EACH(t, TAPS) {
            global const PIXEL *line = ROW(src, n, rows[y * TAPS + t]);
            READ(cached[t], line);
        }
        BLEND(results[r], cached, y);
#endif
    }
    EACH(r, ROWS)
        if (top + r < (int)count) {
            STORE(PIXEL, ROW(dst, n, top + r) + i, results[r], SPAN, true)
        }
#endif
}
