// resize, where no tap is the constant and rows are whole spans. Follows image.cl, and has the arithmetic of resize.cl.
// A work-item makes SPAN elements, whatever their channels, in each of ROWS rows; axis 2 is the batch.
//
// `columns` and their weights lie as [tap][element of a row], and `rows` and theirs as [row][tap]. FIXED_POINT has one
// fraction in place of the weights.
//
// Defines: SPAN, ROWS; ENLARGES, if neighbouring rows mostly have the same taps.

#if FIXED_POINT
#define Weight short
#define WEIGHTS 1
#else
#define Weight float
#define WEIGHTS TAPS
#endif

kernel void resize_spans(IMAGE(src), IMAGE_OF(PIXEL, dst), ARRAY(const int, rows), ARRAY(const Weight, rows_weights),
                         ARRAY(const int, columns), ARRAY(const Weight, columns_weights))
{
    const int i = SPAN * get_global_id(0), top = ROWS * get_global_id(1), n = get_global_id(2);
    const int length = (int)dst_width * (int)dst_channels;
    if (i >= length || top >= (int)dst_height)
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

    PIXEL results[ROWS][SPAN];
#if FIXED_POINT
    uint levels[2][SPAN];
    int held[2] = {-1, -1};
#endif
    EACH(r, ROWS) {
        const int y = min(top + r, (int)dst_height - 1);
        global const PIXEL *lines[TAPS];
        EACH(t, TAPS)
            lines[t] = ROW(src, n, rows[y * TAPS + t]);
#if TAPS == 1
        EACH(e, SPAN)
            results[r][e] = lines[0][places[0][e]];
#elif FIXED_POINT
        EACH(t, 2) {
            const int row = rows[y * 2 + t];
            if (ENLARGES && r && !t && row == held[1]) {
                EACH(e, SPAN)
                    levels[0][e] = levels[1][e];
            } else if (!(ENLARGES && r && row == held[t])) {
                EACH(e, SPAN)
                    levels[t][e] = fixed_across(lines[t][places[0][e]], lines[t][places[1][e]], (ushort)across[0][e]);
            }
            held[t] = row;
        }
        EACH(e, SPAN)
            results[r][e] = fixed_down(levels[0][e], levels[1][e], (ushort)rows_weights[y]);
#else
        EACH(e, SPAN) {
            float total = 0.0f;
            EACH(k, TAPS) {
                float column = 0.0f;
                EACH(t, TAPS) {
                    const float weight = rows_weights[y * TAPS + t], value = lines[t][places[k][e]];
                    column += (FLOATING && weight == 0.0f ? 0.0f : value) * weight;
                }
                total += (FLOATING && across[k][e] == 0.0f ? 0.0f : column) * across[k][e];
            }
            results[r][e] = ROUNDED(total);
        }
#endif
    }
    EACH(r, ROWS)
        if (top + r < (int)dst_height) {
            STORE(PIXEL, ROW(dst, n, top + r) + i, results[r], SPAN, true)
        }
}
