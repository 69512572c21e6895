// resize, where no tap is the constant and rows are whole spans. Follows common/image.cl, and has the arithmetic of geometry/resize.cl.
// A work-item makes SPAN elements, whatever their channels, in each of ROWS rows; axis 2 is the batch.
// `columns` and their weights lie as [tap][element of a row], and `rows` and theirs as [row][tap]. FIXED_POINT has one
// fraction in place of the weights.
// If it ENLARGES with two taps, a work-item instead has ROWS gaps between source rows, so that it reads each row once.
// `rows` then lies as [gap][the source row above it, the first output row in it].
// Defines: SPAN, ROWS, ENLARGES.

#include "common/image.cl"

#if FIXED_POINT
#define Weight short
#define WEIGHTS 1
#else
#define Weight float
#define WEIGHTS TAPS
#endif

static inline float weighed(float value, float weight)
{
    return (FLOATING && weight == 0.0f ? 0.0f : value) * weight;
}

kernel void resize_spans(IMAGE(src), IMAGE_OF(PIXEL, dst), ARRAY(const int, rows), ARRAY(const Weight, rows_weights),
                         ARRAY(const int, columns), ARRAY(const Weight, columns_weights), long count)
{
    const int i = SPAN * get_global_id(0), top = ROWS * get_global_id(1), n = get_global_id(2);
    const int length = (int)dst_width * (int)dst_channels;
    if (i >= length || top >= (int)count)
        return;
    OPEN(rows), OPEN(rows_weights), OPEN(columns), OPEN(columns_weights);
    uint places[TAPS][SPAN];
    Weight across[WEIGHTS][SPAN];
    EACH(k, TAPS) {
        LOAD(uint, places[k], (global const uint *)columns + (k * length + i), SPAN, true)
    }
    EACH(k, WEIGHTS) {
        LOAD(Weight, across[k], columns_weights + (k * length + i), SPAN, true)
    }

#if FIXED_POINT
#define Held uint
#define READ(held, line) \
    EACH(e, SPAN) \
        held[0][e] = fixed_across(line[places[0][e]], line[places[1][e]], (ushort)across[0][e])
#define BLEND(results, held, y) \
    EACH(e, SPAN) \
        results[e] = fixed_down((held)[0][0][e], (held)[1][0][e], (ushort)rows_weights[y])
#else
#define Held PIXEL
#define READ(held, line) \
    EACH(k, TAPS) \
        EACH(e, SPAN) \
            held[k][e] = line[places[k][e]]
#define BLEND(results, held, y) \
    EACH(e, SPAN) { \
        float total = 0.0f; \
        EACH(k, TAPS) { \
            float column = 0.0f; \
            EACH(t, TAPS) \
                column += weighed((held)[t][k][e], rows_weights[y * TAPS + t]); \
            total += weighed(column, across[k][e]); \
        } \
        results[e] = TAPS == 1 ? (held)[0][0][e] : ROUNDED(total); \
    }
#endif

#if ENLARGES
    Held held[ROWS + 1][WEIGHTS][SPAN];
    int firsts[ROWS + 1];
    EACH(r, ROWS + 1) {
        const int2 gap = vload2(min(top + r, (int)count), rows);
        global const PIXEL *line = ROW(src, n, gap.x);
        READ(held[r], line);
        firsts[r] = gap.y;
    }
    EACH(r, ROWS) {
#pragma unroll 1
        for (int y = firsts[r]; y < firsts[r + 1]; y++) {
            PIXEL results[SPAN];
            BLEND(results, held + r, y);
            STORE(PIXEL, ROW(dst, n, y) + i, results, SPAN, true)
        }
    }
#else
    PIXEL results[ROWS][SPAN];
    EACH(r, ROWS) {
        const int y = min(top + r, (int)count - 1);
        Held held[TAPS][WEIGHTS][SPAN];
        EACH(t, TAPS) {
            global const PIXEL *line = ROW(src, n, rows[y * TAPS + t]);
            READ(held[t], line);
        }
        BLEND(results[r], held, y);
    }
    EACH(r, ROWS)
        if (top + r < (int)count) {
            STORE(PIXEL, ROW(dst, n, top + r) + i, results[r], SPAN, true)
        }
#endif
}
